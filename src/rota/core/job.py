"""A job in memory: its steps, and the phase and profile of every task, as range sets."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from rota.core.link import JoinedLink, Link
from rota.core.profiles import first_profile
from rota.model.graph import USUAL, Graph
from rota.model.ids import task_id
from rota.model.job import BatchSpec, JobSpec, StepSpec, StepTable
from rota.model.join import Join
from rota.model.ranges import FIRST, NOTHING, RangeSet, among_keys
from rota.model.records import (
    ENDED,
    SHOWN_AS,
    JobRecord,
    Phase,
    Profile,
    StepRecord,
    TaskRecord,
    Usage,
)
from rota.model.space import Parameters
from rota.model.states import JobState, TaskState
from rota.model.steps import graph_of, kinds_of, names_of

if TYPE_CHECKING:
    from rota.core.queue import TaskClass

_QUEUED = Phase.QUEUED
_SPECS_KEPT = 1024
_NO_PARAMETERS = Parameters(())
_NO_AXES = _NO_PARAMETERS.space(())
_NO_COUNTS = dict.fromkeys(Phase, 0)
_NO_EDGES = Graph([0], [], {})
# What steps share in place of containers of their own, which would be most of a large graph.
_ONLY = {phase: {phase: FIRST} for phase in Phase}
_NO_PHASES: dict[Phase, RangeSet] = {}
_NO_WATCHERS: dict[int, list[Batch]] = {}


class Lane:
    """The tasks of a step that have one profile. It is what stands in the queue."""

    __slots__ = ("number", "order", "positions", "profile", "queued", "step", "task_class")

    def __init__(self, step: Step, number: int, profile: Profile) -> None:
        self.step = step
        self.number = number
        self.profile = profile
        self.order: tuple[int, ...] = (-profile.priority, step.job.id, step.index, number)
        self.positions = self.queued = NOTHING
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
    """Its sets and phases may be shared with other steps, so only its own methods change them."""

    __slots__ = (
        "active",
        "awaited",
        "batch_spans",
        "batched",
        "category",
        "ended",
        "index",
        "job",
        "joins",
        "kind",
        "lanes",
        "links_met",
        "phases",
        "recent_s",
        "record",
        "space",
        "spec",
        "tasks",
        "watchers",
    )

    def __init__(self, job: Job, index: int, kind: StepSpec) -> None:
        self.job = job
        self.index = index
        self.kind = kind
        """As `spec`, and quicker, for all but the name, `after` and each `OwnField`."""
        self.space = job.parameters.of(kind) if kind.each else _NO_AXES
        self.phases = _NO_PHASES if self.space.size == 1 else {}
        self.ended = self.batched = NOTHING
        self.awaited = job.graph.is_awaited(index)
        """Whether another step waits for it."""
        self.joins: Sequence[JoinedLink] = ()
        self.links_met = 0
        """How many of its first links are known to need no more of a whole step."""
        self.batch_spans: Sequence[tuple[int, int, Batch]] = ()
        self.watchers = {} if job.spec.batches else _NO_WATCHERS
        """Batches to form again when a task ends."""
        self.active = 0
        """Allocations that hold resources for it."""
        self.category = kind.category and job.categories.setdefault(
            kind.category[0], Category(*kind.category)
        )
        self._fill()

    def _fill(self) -> None:
        self.spec = self.kind
        self.tasks: dict[int, TaskRecord] = {}
        self.recent_s: float | None = None
        """A moving average of its tasks' run time."""
        self.keep(self._first_record(self.kind.name, [first_profile(self.job.spec, self.kind)]))

    def _first_record(self, name: str, profiles: list[Profile]) -> StepRecord:
        return StepRecord(
            job=self.job.id,
            step=self.index,
            name=name,
            profiles=profiles,
            max_parallel=self.kind.max_parallel,
            usage=Usage(),
        )

    def keep(self, record: StepRecord) -> None:
        """Take this record, before any task has a phase. All of them are in the first lane."""
        self.record = record
        self.lanes = [Lane(self, at, profile) for at, profile in enumerate(record.profiles)]
        self.lanes[0].positions = self.everything()

    def respecify(self, spec: StepSpec) -> None:
        self.job.spec.steps[self.index] = self.spec = self.kind = spec

    @property
    def id(self) -> str:
        return f"{self.job.id}/{self.name}"

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def finished(self) -> bool:
        return self.ended.size == self.space.size

    @property
    def waits(self) -> bool:
        """Whether it has any links."""
        starts = self.job.graph.starts
        return starts[self.index] < starts[self.index + 1]

    @property
    def links(self) -> list[Link]:
        return list(map(self.job.link, self.job.graph.into(self.index)))

    @property
    def dependants(self) -> list[Link]:
        return list(map(self.job.link, self.job.graph.out_of(self.index)))

    def met(self, positions: RangeSet) -> RangeSet:
        """Those that wait for no unfinished task. A link that was met is not looked at again."""
        job = self.job
        edges = job.graph.into(self.index)
        for edge in edges[self.links_met :]:
            if not (job.steps[job.graph.sources[edge]].finished or edge in job.joins):
                self.links_met = edge - edges.start
                return NOTHING
        self.links_met = len(edges)
        # Steps tend to finish in order, so the last link is the likeliest to end this early.
        for link in reversed(self.joins):
            if not (positions := positions - link.unmet):
                break
        return positions

    def everything(self) -> RangeSet:
        return FIRST if self.space.size == 1 else self.space.everything()

    def task_id(self, position: int) -> str:
        return task_id(self.job.id, self.name, self.space.index(position))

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
        if self.space.size == 1:
            self._put_the_task(phase)
            return
        if phase in self.phases:
            self.phases[phase] |= positions
        else:
            self.phases[phase] = positions.copy()
        self.job.counts[phase] += positions.size
        if phase in ENDED:
            self.ended |= positions
            self.job.unfinished -= positions.size
        elif phase is _QUEUED:
            alone = positions - self.batched if self.batch_spans else positions
            for lane in self.lanes:
                lane.queued |= alone & lane.positions if len(self.lanes) > 1 else alone

    def _put_the_task(self, phase: Phase) -> None:
        self.phases = _ONLY[phase]
        self.job.counts[phase] += 1
        if phase in ENDED:
            self.ended = FIRST
            self.job.unfinished -= 1
        elif phase is _QUEUED and not self.batch_spans:
            for lane in self.lanes:
                lane.queued = FIRST if lane.positions.size else NOTHING

    def leave(self, positions: RangeSet, phase: Phase) -> None:
        if self.space.size == 1:
            self.phases = _NO_PHASES
        elif positions.size == self.phases[phase].size:
            del self.phases[phase]
        else:
            self.phases[phase] -= positions
        self.job.counts[phase] -= positions.size
        if phase in ENDED:
            self.ended -= positions
            self.job.unfinished += positions.size
        elif phase is _QUEUED:
            for lane in self.lanes:
                lane.queued -= positions

    def advance(self, position: int, source: Phase, target: Phase) -> None:
        """A quick `leave` and `enter` for one task that has not ended, to any phase but queued."""
        phases, job = self.phases, self.job
        if self.space.size == 1:
            job.counts[source] -= 1
            for lane in self.lanes if source is _QUEUED else ():
                lane.queued = NOTHING
            self._put_the_task(target)
            return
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
            if self.ended is NOTHING:
                self.ended = RangeSet()
            self.ended.flip(position)
            job.unfinished -= 1
        elif source is _QUEUED:
            for lane in self.lanes:
                if position in lane.queued:
                    lane.queued.flip(position)

    def change_lane(self, positions: RangeSet, source: Lane, profile: Profile) -> None:
        if profile not in self.record.profiles:
            self.lanes.append(Lane(self, len(self.lanes), profile))
            self.record.profiles = [*self.record.profiles, profile]
        target = self.lanes[self.record.profiles.index(profile)]
        queued = source.queued & positions
        source.positions -= positions
        source.queued -= queued
        target.positions |= positions
        target.queued |= queued


class _TabledStep(Step):
    """A step of a large job. What it has no use for yet is made when it is first read."""

    __slots__ = ()

    def _fill(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        shared = self.job.table
        if name == "spec":
            return shared.spec(self.index)
        if name == "tasks":
            self.tasks = {}
        elif name == "record":
            self.record = self._first_record(self.name, shared.profiles(self))
        elif name == "lanes":
            self.lanes = [Lane(self, 0, shared.profiles(self)[0])]
            self.lanes[0].positions = self.everything()
        return object.__getattribute__(self, name)

    @property
    def name(self) -> str:
        return self.job.table.name(self.index)

    def respecify(self, spec: StepSpec) -> None:
        self.kind = self.job.table.respecify(self.index, spec)

    @property
    def recent_s(self) -> float | None:
        """Steps of one task can learn it only from those of their kind."""
        return self.job.table.recent_s.get(id(self.kind))

    @recent_s.setter
    def recent_s(self, seconds: float | None) -> None:
        self.job.table.recent_s[id(self.kind)] = seconds


class _Shared:
    """What a job's `_TabledStep`s keep together."""

    def __init__(self, table: StepTable) -> None:
        self.recent_s: dict[int, float | None] = {}
        self._table = table
        self._specs: dict[int, StepSpec] = {}
        self._profiles: dict[int, list[Profile]] = {}

    def name(self, at: int) -> str:
        return self._table.names[at]

    def spec(self, at: int) -> StepSpec:
        if at not in self._specs:
            if len(self._specs) == _SPECS_KEPT:
                self._specs.clear()
            self._specs[at] = self._table[at]
        return self._specs[at]

    def profiles(self, step: Step) -> list[Profile]:
        if (kind := self._table.kind[step.index]) not in self._profiles:
            self._profiles[kind] = [first_profile(step.job.spec, step.kind)]
        return self._profiles[kind]

    def respecify(self, at: int, spec: StepSpec) -> StepSpec:
        """Gives the step's new kind."""
        self._table[at] = spec
        self._specs.pop(at, None)
        return self._table.kinds[self._table.kind[at]]


class Job:
    __slots__ = (
        "_named",
        "active",
        "allocations",
        "batches",
        "categories",
        "counts",
        "graph",
        "id",
        "joins",
        "order",
        "parameters",
        "record",
        "spec",
        "steps",
        "table",
        "unfinished",
    )

    def __init__(self, record: JobRecord, spec: JobSpec) -> None:
        """The tasks have no phase yet."""
        self.id = record.id
        self.record = record
        self.spec = spec
        self.parameters = Parameters(spec.tables) if spec.tables else _NO_PARAMETERS
        self.categories: dict[str, Category] = {}
        self.graph = graph_of(spec.steps) if len(spec.steps) > 1 else _NO_EDGES
        make = Step
        if isinstance(spec.steps, StepTable):
            make, self.table = _TabledStep, _Shared(spec.steps)
        self.steps = [make(self, at, kind) for at, kind in enumerate(kinds_of(spec.steps))]
        self._named: dict[str, Step] = {}
        self.order = self.steps
        """Each step after those that it waits for."""
        self.joins: dict[int, JoinedLink] = {}
        """By edge."""
        self.counts = _NO_COUNTS.copy()
        self.unfinished = sum([step.space.size for step in self.steps])
        self.allocations: set[int] = set()
        self.active = 0
        """Allocations that hold resources for it."""
        self.batches: list[Batch] = []
        if self.graph.sources:
            self._link_steps()
        if spec.batches:
            self._index_batches()

    @property
    def step_named(self) -> dict[str, Step]:
        if not self._named:
            self._named = dict(zip(names_of(self.spec.steps), self.steps, strict=False))
        return self._named

    def link(self, edge: int) -> Link:
        if edge in self.joins:
            return self.joins[edge]
        graph, steps = self.graph, self.steps
        when, _ = graph.conditions.get(edge, USUAL)
        return Link(steps[graph.sources[edge]], steps[graph.targets[edge]], when)

    def _link_steps(self) -> None:
        graph, steps = self.graph, self.steps
        if not (isinstance(self.spec.steps, StepTable) and graph.is_in_order):
            self.order = [steps[at] for at in graph.by_depth()]
        if not self.spec.tables:
            return
        join = cache(Join)  # In a large graph, most steps have the same space.
        for step in (step for step in steps if step.space.axes):
            joins = {}
            for edge in graph.into(step.index):
                upstream = steps[graph.sources[edge]]
                when, everything = graph.conditions.get(edge, USUAL)
                if not everything and not set(upstream.kind.each).isdisjoint(step.kind.each):
                    down, up = join(upstream.space, step.space), join(step.space, upstream.space)
                    joins[edge] = JoinedLink(upstream, step, when, down, up)
            step.joins = tuple(joins.values())
            self.joins |= joins

    def _index_batches(self) -> None:
        self.batches = [Batch(self, at, batch) for at, batch in enumerate(self.spec.batches)]
        spans: dict[Step, list[tuple[int, int, Batch]]] = {}
        for batch in self.batches:
            for step, span in batch.segments:
                spans.setdefault(step, []).append((*span, batch))
        for step, its in spans.items():
            step.batch_spans = sorted(its, key=itemgetter(0))
            step.batched = RangeSet((start, stop) for start, stop, _ in its)

    def everything(self) -> dict[int, RangeSet]:
        if self.parameters is _NO_PARAMETERS:
            return dict.fromkeys(range(len(self.steps)), FIRST)
        return {step.index: step.everything() for step in self.steps}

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
