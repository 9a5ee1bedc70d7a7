"""From the attempts that the core records to a schedule: when each could have started, too."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from rota.model.ids import provider_of
from rota.model.job import JobSpec, Request
from rota.model.ranges import RangeSet
from rota.model.records import AttemptRecord
from rota.model.schedule import Attempt, MachineLog, Schedule
from rota.model.space import Parameters, Space
from rota.model.states import Outcome
from rota.model.validate import step_order

_CUT_SHORT = (Outcome.LOST, Outcome.PREEMPTED, Outcome.CHECKPOINTED, Outcome.CANCELLED)
_ONE_TASK = Space(())


class _Chain(NamedTuple):
    run_s: float
    last: Attempt | None
    before: "_Chain | None"


class _Reach(NamedTuple):
    """Of a task, or of several that another waits for: the last end, and the longest chain."""

    end: float
    chain: _Chain

    def merged(self, other: "_Reach | None") -> "_Reach":
        if other is None:
            return self
        longer = other.chain if other.chain.run_s >= self.chain.run_s else self.chain
        return _Reach(max(self.end, other.end), longer)


_NO_CHAIN = _Chain(0, None, None)
Ran = tuple[AttemptRecord, float, Request]
"""An attempt, when it was put in its allocation, and what the task asked for then."""


class Timeline:
    """Takes jobs in the order of their ids."""

    def __init__(self) -> None:
        self._attempts: list[Attempt] = []
        self._submitted: dict[str, int] = defaultdict(int)
        self._start = float("inf")
        self._longest = _NO_CHAIN

    def add(
        self,
        number: int,
        owner: str,
        spec: JobSpec,
        submitted: float,
        opened: float,
        ran: Iterable[Ran],
        unneeded: int = 0,
    ) -> None:
        """`opened` is when the jobs that it waited for had ended. Attempts come oldest first."""
        if submitted < self._start:
            self._start = submitted
        steps, spaces = spec.steps, []
        parameters = Parameters(spec.tables) if spec.tables else None
        tasks: list[dict[int, Attempt]] = []
        wanted = -unneeded
        for step in steps:
            space = parameters.of(step) if parameters else _ONE_TASK
            spaces.append(space)
            tasks.append({})
            wanted += space.size - len(RangeSet(step.up_to_date)) if step.up_to_date else space.size
        self._submitted[owner] += wanted
        for record, placed, request in ran:
            started, finished = record.started, record.finished
            if finished is None or record.outcome is None:
                continue
            earlier = tasks[record.step].get(record.position)
            ready = earlier.finished if earlier else opened
            # Runners' clocks may differ from the server's, and nothing takes less than no time.
            attempt = Attempt(
                number,
                steps[record.step].name,
                spaces[record.step].index(record.position),
                record.number,
                owner,
                provider_of(record.machine),
                record.machine,
                request,
                submitted,
                ready if ready < started else started,
                placed if placed < started else started,
                started,
                finished if finished > started else started,
                record.outcome,
                record.cpu_s,
                record.max_mem_mib,
                earlier,
                record.outcome not in _CUT_SHORT,
            )
            self._attempts.append(attempt)
            if earlier and earlier.outcome is Outcome.SUCCEEDED and not attempt.final:
                continue  # A replica that lost the race.
            if earlier:
                earlier.final = False
            tasks[record.step][record.position] = attempt
        if len(tasks) > 1:
            self._follow_dependencies(spec, spaces, tasks, opened)
            return
        for attempt in tasks[0].values():
            if (run_s := attempt.finished - attempt.started) > self._longest.run_s:
                self._longest = _Chain(run_s, attempt, None)

    def _follow_dependencies(
        self,
        spec: JobSpec,
        spaces: Sequence[Space],
        tasks: Sequence[Mapping[int, Attempt]],
        opened: float,
    ) -> None:
        place = {step.name: at for at, step in enumerate(spec.steps)}
        reached: list[dict[int, _Reach]] = [{} for _ in spec.steps]
        for at in step_order(spec):
            gates = [
                _Gate(spaces[place[on.step]], spaces[at], on.all, reached[place[on.step]])
                for on in spec.steps[at].after
            ]
            for position, attempt in tasks[at].items():
                before = _Reach(opened, _NO_CHAIN)
                for gate in gates:
                    before = before.merged(gate.before(position))
                first = attempt
                while first.earlier:
                    first = first.earlier
                # What it waited for may have been run again since.
                first.ready = min(before.end, first.started)
                run_s = before.chain.run_s + attempt.finished - attempt.started
                chain = _Chain(run_s, attempt, before.chain)
                reached[at][position] = _Reach(attempt.finished, chain)
                if run_s >= self._longest.run_s:
                    self._longest = chain

    def schedule(self, machines: list[MachineLog]) -> Schedule:
        path: list[Attempt] = []
        chain: _Chain | None = self._longest
        while chain and chain.last:
            path.append(chain.last)
            chain = chain.before
        self._attempts.sort(key=attrgetter("started"))
        return Schedule(
            start=self._start if self._submitted else 0,
            attempts=self._attempts,
            submitted=dict(self._submitted),
            machines=machines,
            critical_path=path[::-1],
        )


class _Gate:
    """One step's dependency on another, by the values of the parameters that they share."""

    def __init__(self, up: Space, down: Space, whole: bool, reached: Mapping[int, _Reach]) -> None:
        self._down = down
        self._shared = [] if whole else [name for name in up.names if name in down.names]
        self._by_values: dict[tuple[str, ...], _Reach] = {}
        for position, reach in reached.items():
            values = self._values(up, position)
            self._by_values[values] = reach.merged(self._by_values.get(values))

    def _values(self, space: Space, position: int) -> tuple[str, ...]:
        if not self._shared:
            return ()
        return tuple(map(space.params(position).__getitem__, self._shared))

    def before(self, position: int) -> _Reach | None:
        return self._by_values.get(self._values(self._down, position))
