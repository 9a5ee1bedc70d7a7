"""A step in memory: the phase and profile of each of its tasks, as range sets."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

from rota.core.lane import Batch, Lane
from rota.core.link import JoinedLink, Link
from rota.core.profiles import first_profile
from rota.model.ids import task_id
from rota.model.job import StepSpec
from rota.model.ranges import FIRST, NOTHING, RangeSet, among_keys
from rota.model.records import (
    ENDED,
    SHOWN_AS,
    Phase,
    Profile,
    StepRecord,
    TaskRecord,
    Usage,
)
from rota.model.space import Parameters
from rota.model.states import TaskState

if TYPE_CHECKING:
    from rota.core.job import Job

_QUEUED = Phase.QUEUED
_NO_AXES = Parameters(()).space(())
# What steps share in place of containers of their own, which would be most of a large graph.
_ONLY = {phase: {phase: FIRST} for phase in Phase}
_NO_PHASES: dict[Phase, RangeSet] = {}
_NO_WATCHERS: dict[int, list[Batch]] = {}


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
        profile = first_profile(self.job.spec, self.kind)
        self.record = self._first_record(self.kind.name, [profile])
        self.lanes = [self._first_lane(profile)]

    def _first_lane(self, profile: Profile) -> Lane:
        lane = Lane(self, 0, profile)
        lane.positions = self.everything()
        return lane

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

    def record_to_read(self) -> StepRecord:
        return self.record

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
    def upstream(self) -> list[Step]:
        """Those that it waits for."""
        graph, steps = self.job.graph, self.job.steps
        return [steps[graph.sources[edge]] for edge in graph.into(self.index)]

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
        if self.space.size == 1:
            return {SHOWN_AS[phase]: 1 for phase in self.phases}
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
        """A quick `leave` and `enter`: one task goes from its lane to an allocation, or on."""
        job = self.job
        job.counts[source] -= 1
        job.counts[target] += 1
        if self.space.size > 1:
            self._advance_one_of_many(position, source, target)
            return
        self.phases = _ONLY[target]
        if source is _QUEUED:
            for lane in self.lanes:
                lane.queued = NOTHING
        elif target in ENDED:
            self.ended = FIRST
            job.unfinished -= 1

    def _advance_one_of_many(self, position: int, source: Phase, target: Phase) -> None:
        phases = self.phases
        left = phases[source]
        if left.size > 1:
            left.flip(position)
        else:
            del phases[source]
        if target in phases:
            phases[target].flip(position)
        else:
            phases[target] = RangeSet.of(position) if source in phases else left
        if source is _QUEUED:
            for lane in self.lanes:
                if len(self.lanes) == 1 or position in lane.queued:
                    lane.queued.flip(position)
        elif target in ENDED:
            if self.ended is NOTHING:
                self.ended = RangeSet()
            self.ended.flip(position)
            self.job.unfinished -= 1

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


def shown_counts(counts: dict[Phase, int]) -> dict[TaskState, int]:
    """Those that are not 0, in the order of the states."""
    shown: dict[TaskState, int] = {}
    for phase in filter(counts.get, SHOWN_AS):
        state = SHOWN_AS[phase]
        shown[state] = shown.get(state, 0) + counts[phase]
    return shown
