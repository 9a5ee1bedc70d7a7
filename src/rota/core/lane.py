"""What stands in the queue: tasks of a step that ask alike, or a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rota.model.job import BatchSpec
from rota.model.ranges import NOTHING, RangeSet
from rota.model.records import Profile

if TYPE_CHECKING:
    from rota.core.job import Job, Step
    from rota.core.queue import TaskClass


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
