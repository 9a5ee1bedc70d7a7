"""Which running tasks get a spare copy, and which copies must make way."""

from collections.abc import Iterator
from math import inf

from rota.core.lane import Lane
from rota.core.limits import may_start
from rota.core.machine import Allocation
from rota.core.policy.awaited import awaited_machines
from rota.core.policy.placement import Placement
from rota.core.room import Shortfall
from rota.core.state import State

_TRIES_PER_COPY = 3
_LEAST_HEAD_START_S = 1

Race = list[Allocation]
"""Those that hold one task, oldest first."""


class Stragglers:
    """One look, once all that can start has been placed."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.look_again = inf
        races: dict[tuple[int, int, int], Race] = {}
        for allocation in state.replicated.values():
            record, member = allocation.record, allocation.record.members[0]
            if not (record.recalled or record.lead or member.outcome):
                races.setdefault((record.job, member.step, member.position), []).append(allocation)
        self._races = list(races.values())
        self._awaited = awaited_machines(state)

    def in_the_way(self) -> list[Allocation]:
        return [copy for race in self._races for copy in race[1:] if copy.machine in self._awaited]

    def copies(self) -> Iterator[tuple[Allocation, Placement]]:
        """One more for each task at most, those with the fewest first. Apply each in turn."""
        for race in sorted(self._races, key=len):
            first, latest = race[0], race[-1].record.members[0]
            step = first.steps[0]
            if latest.started is None or len(race) >= step.spec.replicas:
                continue
            if (task := step.tasks.get(latest.position)) and task.hold_next:
                continue
            # Copies that end at once would be replaced for as long as the first one lasts.
            tried = task.attempts - (latest.round or 0) + 1 if task else 1
            if tried >= _TRIES_PER_COPY * step.spec.replicas:
                continue
            usage = step.record.usage
            due = latest.started + max(_LEAST_HEAD_START_S, usage.total_s / max(1, usage.runs))
            if due > self._state.now:
                self.look_again = min(self.look_again, due)
            elif placement := self._place(step.lanes[latest.profile], race):
                yield first, placement

    def _place(self, lane: Lane, race: Race) -> Placement | None:
        state, now = self._state, self._state.now
        if not may_start(state, lane):
            return None
        # The machine may be what is slow.
        used = {allocation.machine for allocation in race}
        matching = state.matcher.matches(lane.step, lane.profile, now).ranks
        for machine in sorted(matching, key=used.__contains__):
            if machine not in self._awaited and machine.takes_work(now):
                gpus = machine.room.fit(lane.profile.request, machine.foreign_gpus)
                if not isinstance(gpus, Shortfall) and machine.admits(lane, now):
                    return Placement(lane, machine, gpus)
        return None
