"""Queued tasks, in classes that are matched and tried as one."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable
from math import inf
from operator import attrgetter
from typing import NamedTuple

from rota.core.job import Lane, Step
from rota.core.policy.health import unwanted_machines
from rota.core.policy.matching import Matcher

_ORDER = attrgetter("order")


class ClassKey(NamedTuple):
    consumer: str
    priority: int
    match: Hashable
    """The request, and whatever else matching reads."""
    avoid: tuple[str, ...]
    unwanted: frozenset[str]


class TaskClass:
    """Where one of its tasks does not fit, none does."""

    __slots__ = ("key", "lanes")

    def __init__(self, key: ClassKey) -> None:
        self.key = key
        self.lanes: list[Lane] = []
        """In order of arrival."""

    def after(self, order: tuple[int, ...]) -> Lane | None:
        """The first lane past all whose order starts with this one."""
        at = bisect_right(self.lanes, (*order, inf), key=_ORDER)
        return self.lanes[at] if at < len(self.lanes) else None


class Queue:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self.classes: dict[ClassKey, TaskClass] = {}

    def update(self, step: Step) -> None:
        """Keep exactly those of the step's lanes that have a queued task."""
        for lane in step.lanes:
            if lane.queued and lane.task_class is None:
                self.add(lane)
            elif not lane.queued:
                self.remove(lane)

    def reclassify(self, step: Step) -> None:
        for lane in step.lanes:
            self.remove(lane)
        self.update(step)

    def add(self, lane: Lane) -> None:
        job, profile = lane.step.job, lane.profile
        key = ClassKey(
            job.record.owner,
            profile.priority,
            self._matcher.key(lane.step, profile),
            profile.avoid,
            unwanted_machines(job.record),
        )
        if key not in self.classes:
            self.classes[key] = TaskClass(key)
        lane.task_class = self.classes[key]
        insort(lane.task_class.lanes, lane, key=_ORDER)

    def remove(self, lane: Lane) -> None:
        task_class, lane.task_class = lane.task_class, None
        if task_class is not None:
            del task_class.lanes[bisect_left(task_class.lanes, lane.order, key=_ORDER)]
            if not task_class.lanes:
                del self.classes[task_class.key]
