"""Everything that the core knows, and the few ways in which tasks change."""

from collections.abc import Callable, Iterable
from heapq import heappush
from typing import TYPE_CHECKING

from msgspec import Struct

from rota.core.accounts import Accounts
from rota.core.front import Front
from rota.core.job import Job, Step
from rota.core.lane import Batch
from rota.core.ledger import Ledger
from rota.core.machine import Allocation, Machine
from rota.core.policy.matching import Matcher
from rota.core.queue import Queue
from rota.model.config import Config
from rota.model.hooks import HookPoints
from rota.model.ranges import RangeSet, among_keys
from rota.model.records import ENDED, HistoryRecord, Phase, Profile, TaskRecord

if TYPE_CHECKING:
    from rota.core.scheduler import Scheduler

_QUEUED = Phase.QUEUED
"""Before Python 3.12, a member costs as much to look up as three calls. Hence such names."""


class LastIds(Struct):
    """`Counters`, as they change."""

    job: int = 0
    allocation: int = 0
    pilot: int = 0


class State:
    scheduler: "Scheduler"
    """Set once the rest has been restored."""

    def __init__(self, config: Config, hooks: HookPoints, accounts: Accounts) -> None:
        self.config = config
        self.hooks = hooks
        self.accounts = accounts
        self.machines: dict[str, Machine] = {}
        """Those with a runner. A pilot is here from when its runner comes up."""
        self.fronts: dict[str, Front] = {}
        self.draining: dict[Machine, None] = {}
        """Those whose deadline is still to come."""
        self.benched: dict[Machine, None] = {}
        self.matcher = Matcher(config, self.machines, self.fronts)
        self.queue = Queue(self.matcher, accounts)
        self.jobs: dict[int, Job] = {}
        """Unfinished ones only."""
        self.allocations: dict[int, Allocation] = {}
        self.replicated: dict[int, Allocation] = {}
        """Those that hold one task of a step with `replicas`."""
        self.awaited: dict[int, list[int]] = {}
        """For a job, those that wait for its end."""
        self.retries_due: list[tuple[float, int, int, int]] = []
        """A heap of time, job, step and position."""
        self.unsettled: dict[Batch, None] = {}
        """Batches to form again before anything is placed."""
        self.stranded: dict[Batch, None] = {}
        """Batches that no machine could run. A pilot may offer what its front did not promise."""
        self.counters = LastIds()
        self.ledger = Ledger()
        self.now = 0.0
        """The time that came with the event being applied."""

    def machine(self, name: str) -> Machine | None:
        """A machine or a front: whatever an allocation can be on."""
        return self.machines.get(name) or self.fronts.get(name)

    def everywhere(self) -> list[Machine]:
        return [*self.machines.values(), *self.fronts.values()]

    @property
    def has_choice(self) -> bool:
        return len(self.machines) + len(self.fronts) > 1

    def note_machine(self, machine: Machine) -> None:
        self.ledger.machines[machine.name] = machine.record
        self.ledger.gone_machines.discard(machine.name)

    def came_good(self, front: Front, owner: str) -> None:
        if front.came_good(owner):
            self.note_machine(front)

    def rematch(self, batches: bool = True) -> None:
        """What a machine offers has changed. A pilot unsettles only the stranded batches."""
        self.matcher.forget()
        self.unsettle(self.stranded)
        if batches:
            self.unsettle(batch for job in self.jobs.values() for batch in job.batches)

    def move(self, step: Step, positions: RangeSet, source: Phase, target: Phase) -> None:
        """Change the phase of tasks that are all in `source`."""
        if not positions.size or source is target:
            return
        step.leave(positions, source)
        step.enter(positions, target)
        self.ledger.note_ranges(step, positions)
        if source is Phase.QUEUED or target is Phase.QUEUED:
            self.queue.update(step)
        if step.batch_spans:
            self.unsettle(step.batches_of(positions))
        if step.watchers and target in ENDED:
            for position in among_keys(positions, step.watchers):
                self.unsettle(step.watchers.pop(position))

    def advance(self, step: Step, position: int, source: Phase, target: Phase) -> None:
        """A quick `move`: one task goes from its lane to an allocation, or on towards its end."""
        step.advance(position, source, target)
        ledger = self.ledger
        ledger.jobs[step.job] = ledger.chunks[step, position // step.job.record.chunk] = None
        if source is _QUEUED:
            self.queue.update(step)
        if step.batch_spans:
            self.unsettle(step.batches_of(RangeSet.of(position)))
        if step.watchers and target in ENDED:
            self.unsettle(step.watchers.pop(position, ()))

    def unsettle(self, batches: Iterable[Batch]) -> None:
        self.unsettled.update(dict.fromkeys(batches))

    def gather(
        self, step: Step, positions: RangeSet, sources: Iterable[Phase], target: Phase
    ) -> RangeSet:
        """Change the phase of those that are in any of `sources`, and give them."""
        moved = None
        for source in sources:
            if source in step.phases:
                part = step.phases[source] & positions
                self.move(step, part, source, target)
                moved = part if moved is None else moved | part
        return RangeSet() if moved is None else moved

    def reprofile(
        self, step: Step, positions: RangeSet, change: Callable[[Profile], Profile]
    ) -> None:
        parts = [(lane, lane.positions & positions) for lane in step.lanes]
        for lane, part in parts:
            if part and (profile := change(lane.profile)) != lane.profile:
                step.change_lane(part, lane, profile)
                self.ledger.steps[step] = None
                self.ledger.note_ranges(step, part)
                self.unsettle(step.batches_of(part))
        self.queue.update(step)

    def could_run(self, step: Step) -> Callable[[Profile], bool]:
        """Tells whether some provider could ever run a task of the step with a given profile."""
        return lambda profile: not self.matcher.matches(step, profile, self.now).hopeless

    def task(self, step: Step, position: int) -> TaskRecord:
        """The task's own record, to be changed."""
        if position not in step.tasks:
            step.tasks[position] = TaskRecord(job=step.job.id, step=step.index, position=position)
        self.ledger.tasks[step, position] = step.tasks[position]
        return step.tasks[position]

    def wake_at(self, due: float, step: Step, position: int) -> None:
        heappush(self.retries_due, (due, step.job.id, step.index, position))

    def tell(
        self, about: Job | Step, event: str, message: str, position: int | None = None
    ) -> None:
        """Add to the history that people read."""
        job, step = (about.job, about.index) if isinstance(about, Step) else (about, None)
        self.ledger.history.append(HistoryRecord(job.id, step, position, self.now, event, message))
