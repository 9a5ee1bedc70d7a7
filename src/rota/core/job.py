"""A job in memory: its steps, and the phase and profile of every task, as range sets."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from rota.core.link import Link
from rota.model.ids import task_id
from rota.model.job import BatchSpec, JobSpec, StepSpec
from rota.model.join import Join
from rota.model.ranges import RangeSet, among_keys
from rota.model.records import ENDED, SHOWN_AS, JobRecord, Phase, Profile, StepRecord, TaskRecord
from rota.model.space import Parameters
from rota.model.states import JobState, TaskState
from rota.model.validate import step_order

if TYPE_CHECKING:
    from rota.core.queue import TaskClass

_QUEUED = Phase.QUEUED
_NO_PARAMETERS = Parameters(())
_NO_COUNTS = dict.fromkeys(Phase, 0)


class Lane:
    """The tasks of a step that have one profile. It is what stands in the queue."""

    __slots__ = ("number", "order", "positions", "profile", "queued", "step", "task_class")

    def __init__(self, step: Step, number: int, profile: Profile) -> None:
        self.step = step
        self.number = number
        self.profile = profile
        self.order: tuple[int, ...] = (-profile.priority, step.job.id, step.index, number)
        self.positions = RangeSet()
        self.queued = RangeSet()
        self.task_class: TaskClass | None = None

    @property
    def steps(self) -> Sequence[Step]:
        return (self.step,)


class Part(NamedTuple):
    lane: Lane
    positions: RangeSet


class Batch:
    """Tasks that the planner grouped. They stand in the queue together, never in their lanes."""

    __slots__ = ("blocker", "job", "lane", "members", "number", "out", "segments", "spec")

    def __init__(self, job: Job, number: int, spec: BatchSpec) -> None:
        self.job = job
        self.number = number
        self.spec = spec
        self.segments = [(job.steps[at], (start, stop)) for at, start, stop in spec.members]
        self.members: dict[Step, RangeSet] = {}
        for step, span in self.segments:
            self.members.setdefault(step, RangeSet()).add(*span)
        self.lane: BatchLane | None = None
        self.blocker: tuple[Step, int] | None = None
        """An unfinished task outside it that it waits for."""
        self.out: int | None = None
        """The allocation that may still start members of it."""


class BatchLane(Lane):
    """The members of a batch that can go now. Its one queued task stands for them all."""

    __slots__ = ("batch", "parts")

    def __init__(self, batch: Batch, profile: Profile, parts: list[Part]) -> None:
        super().__init__(parts[0].lane.step, -1, profile)
        self.order = (*self.order, batch.number)
        self.queued = RangeSet.of(parts[0].positions.first)
        self.batch = batch
        self.parts = parts

    @property
    def steps(self) -> Sequence[Step]:
        return list(dict.fromkeys(part.lane.step for part in self.parts))


class Category:
    """Steps of one job that share a limit on their running tasks."""

    __slots__ = ("active", "limit", "name")

    def __init__(self, name: str, limit: int) -> None:
        self.name = name
        self.limit = limit
        self.active = 0
        """Allocations that hold resources for its steps."""


class Step:
    __slots__ = (
        "active",
        "batch_spans",
        "batched",
        "category",
        "dependants",
        "ended",
        "index",
        "job",
        "lanes",
        "links",
        "phases",
        "recent_s",
        "record",
        "space",
        "spec",
        "tasks",
        "watchers",
    )

    def __init__(self, job: Job, spec: StepSpec, record: StepRecord) -> None:
        self.job = job
        self.index = record.step
        self.spec = spec
        self.record = record
        self.space = job.parameters.of(spec)
        self.phases: dict[Phase, RangeSet] = {}
        self.ended = RangeSet()
        self.lanes = [Lane(self, at, profile) for at, profile in enumerate(record.profiles)]
        self.lanes[0].positions = self.space.everything()
        self.tasks: dict[int, TaskRecord] = {}
        self.links: list[Link] = []
        self.dependants: list[Link] = []
        self.batched = RangeSet()
        self.batch_spans: list[tuple[int, int, Batch]] = []
        self.watchers: dict[int, list[Batch]] = {}
        """Batches to form again when a task ends."""
        self.active = 0
        """Allocations that hold resources for it."""
        self.category = spec.category and job.categories.setdefault(
            spec.category[0], Category(*spec.category)
        )
        self.recent_s: float | None = None
        """A moving average of its tasks' run time."""

    @property
    def id(self) -> str:
        return f"{self.job.id}/{self.spec.name}"

    def task_id(self, position: int) -> str:
        return task_id(self.job.id, self.spec.name, self.space.index(position))

    def phase_of(self, position: int) -> Phase:
        return next(phase for phase, members in self.phases.items() if position in members)

    def lane_of(self, position: int) -> Lane:
        return next(lane for lane in self.lanes if position in lane.positions)

    def batches_of(self, positions: RangeSet) -> Iterator[Batch]:
        for start, stop in positions.spans():
            at = bisect_right(self.batch_spans, start, key=itemgetter(1))
            while at < len(self.batch_spans) and self.batch_spans[at][0] < stop:
                yield self.batch_spans[at][2]
                at += 1

    def batch_of(self, position: int) -> Batch | None:
        return next(self.batches_of(RangeSet.of(position)), None) if self.batch_spans else None

    def among(self, positions: RangeSet, phases: Iterable[Phase]) -> RangeSet:
        """Those of the positions that are in one of the phases."""
        found = RangeSet()
        for phase in phases:
            if phase in self.phases:
                found |= self.phases[phase] & positions
        return found

    def records(self, positions: RangeSet) -> list[TaskRecord]:
        """Of those tasks that have one."""
        return [self.tasks[position] for position in among_keys(positions, self.tasks)]

    def counts(self) -> dict[TaskState, int]:
        return shown_counts({phase: len(members) for phase, members in self.phases.items()})

    def enter(self, positions: RangeSet, phase: Phase) -> None:
        if phase in self.phases:
            self.phases[phase] |= positions
        else:
            self.phases[phase] = positions.copy()
        self.job.counts[phase] += positions.size
        if phase in ENDED:
            self.ended |= positions
            self.job.unfinished -= positions.size
        elif phase is Phase.QUEUED:
            alone = positions - self.batched if self.batch_spans else positions
            for lane in self.lanes:
                lane.queued |= alone & lane.positions if len(self.lanes) > 1 else alone

    def leave(self, positions: RangeSet, phase: Phase) -> None:
        if positions.size == self.phases[phase].size:
            del self.phases[phase]
        else:
            self.phases[phase] -= positions
        self.job.counts[phase] -= positions.size
        if phase in ENDED:
            self.ended -= positions
            self.job.unfinished += positions.size
        elif phase is Phase.QUEUED:
            for lane in self.lanes:
                lane.queued -= positions

    def advance(self, position: int, source: Phase, target: Phase) -> None:
        """A quick `leave` and `enter` for one task that has not ended, to any phase but queued."""
        phases, job = self.phases, self.job
        left = phases[source]
        if left.size > 1:
            left.flip(position)
        else:
            del phases[source]
        if target in phases:
            phases[target].flip(position)
        else:
            phases[target] = RangeSet.of(position) if source in phases else left
        job.counts[source] -= 1
        job.counts[target] += 1
        if target in ENDED:
            self.ended.flip(position)
            job.unfinished -= 1
        elif source is _QUEUED:
            for lane in self.lanes:
                if position in lane.queued:
                    lane.queued.flip(position)

    def change_lane(self, positions: RangeSet, source: Lane, profile: Profile) -> None:
        if profile not in self.record.profiles:
            self.lanes.append(Lane(self, len(self.lanes), profile))
            self.record.profiles.append(profile)
        target = self.lanes[self.record.profiles.index(profile)]
        queued = source.queued & positions
        source.positions -= positions
        source.queued -= queued
        target.positions |= positions
        target.queued |= queued


class Job:
    __slots__ = (
        "active",
        "allocations",
        "batches",
        "categories",
        "counts",
        "id",
        "order",
        "parameters",
        "record",
        "spec",
        "step_named",
        "steps",
        "unfinished",
    )

    def __init__(self, record: JobRecord, spec: JobSpec, steps: Iterable[StepRecord]) -> None:
        """The tasks have no phase yet."""
        self.id = record.id
        self.record = record
        self.spec = spec
        self.parameters = Parameters(spec.tables) if spec.tables else _NO_PARAMETERS
        self.categories: dict[str, Category] = {}
        self.steps = [Step(self, spec.steps[step.step], step) for step in steps]
        self.step_named = {step.spec.name: step for step in self.steps}
        self.order = self.steps
        """Each step after those that it waits for."""
        self.counts = _NO_COUNTS.copy()
        self.unfinished = sum([step.space.size for step in self.steps])
        self.allocations: set[int] = set()
        self.active = 0
        """Allocations that hold resources for it."""
        self.batches: list[Batch] = []
        if len(self.steps) > 1:
            self._link_steps()
        if spec.batches:
            self._index_batches()

    def _link_steps(self) -> None:
        self.order = [self.steps[at] for at in step_order(self.spec)]
        join = cache(Join)  # In a large graph, most steps have the same space.
        for step in self.steps:
            for dependency in step.spec.after:
                link = Link(self.step_named[dependency.step], step, dependency, join)
                step.links.append(link)
                link.upstream.dependants.append(link)

    def _index_batches(self) -> None:
        self.batches = [Batch(self, at, batch) for at, batch in enumerate(self.spec.batches)]
        for batch in self.batches:
            for step, span in batch.segments:
                step.batch_spans.append((*span, batch))
        for step in self.steps:
            step.batch_spans.sort(key=itemgetter(0))
            step.batched = RangeSet((start, stop) for start, stop, _ in step.batch_spans)

    def everything(self) -> dict[int, RangeSet]:
        return {step.index: step.space.everything() for step in self.steps}

    def by_step(self, tasks: dict[int, RangeSet]) -> list[tuple[Step, RangeSet]]:
        return [(self.steps[at], tasks[at]) for at in sorted(tasks) if tasks[at]]

    @property
    def over(self) -> bool:
        return not self.unfinished and not self.allocations

    @property
    def halted(self) -> bool:
        """Whether it has had as many failures as it allows, or an exit code that ends it."""
        if self.record.aborted_by:
            return True
        return self.spec.max_fails is not None and self.record.fails >= self.spec.max_fails

    @property
    def state(self) -> JobState:
        counts = self.counts
        if self.over:
            if counts[Phase.FAILED]:
                return JobState.FAILED
            gave_up = counts[Phase.CANCELLED] or counts[Phase.BLOCKED]
            return JobState.CANCELLED if gave_up else JobState.SUCCEEDED
        busy = counts[Phase.RUNNING] or counts[Phase.IN_REVIEW]
        # The instant between two of its tasks does not make a running job queued.
        if busy or (self.allocations and self.record.started is not None):
            return JobState.RUNNING
        ready = counts[Phase.QUEUED] or counts[Phase.ASSIGNED] or counts[Phase.DELAYED]
        return JobState.HELD if counts[Phase.HELD] and not ready else JobState.QUEUED


def shown_counts(counts: dict[Phase, int]) -> dict[TaskState, int]:
    """Those that are not 0, in the order of the states."""
    shown: dict[TaskState, int] = {}
    for phase in filter(counts.get, SHOWN_AS):
        state = SHOWN_AS[phase]
        shown[state] = shown.get(state, 0) + counts[phase]
    return shown
