"""Classes kept in a policy's order between passes, so that a pass pays only for what it visits."""

from __future__ import annotations

from bisect import bisect_left
from itertools import count
from math import inf
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rota.core.queue import TaskClass

if TYPE_CHECKING:
    from collections.abc import Iterator

T = TypeVar("T")
Key = tuple[Any, ...]
_WALKS = count(1)


class Walk:
    """One visit to the queue in order. The order may change under it as tasks are placed."""

    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self.number = next(_WALKS)
        self.widest = self.most_mib = self.most_gpus = inf
        """Classes that need more CPUs, memory or GPUs than this are of no further interest."""
        self.spare = self.longest_s = inf
        """Nor are those that need more CPUs than are spare, and state a longer time."""

    def pass_over(self, task_class: TaskClass) -> None:
        task_class.passed = self.number

    def is_blocked(self, task_class: TaskClass) -> bool:
        """Whether there is no room for its next task, if this walk looks for any."""
        return False


class _Sorted(Generic[T]):
    """Items by key, with a mark before which the current walk has nothing more to find."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self._keys: list[Key] = []
        self._key_of: dict[T, Key] = {}
        self._walk = self._mark = 0

    def put(self, item: T, key: Key) -> None:
        """No two items may have equal keys."""
        keys, items = self._keys, self.items
        if (old := self._key_of.get(item)) is not None:
            at = bisect_left(keys, old)
            del keys[at], items[at]
            if at < self._mark:
                self._mark -= 1
        self._key_of[item] = key
        at = bisect_left(keys, key)
        keys.insert(at, key)
        items.insert(at, item)
        if at < self._mark:
            self._mark = at

    def drop(self, item: T) -> None:
        if (key := self._key_of.pop(item, None)) is not None:
            at = bisect_left(self._keys, key)
            del self._keys[at], self.items[at]
            self._mark -= at < self._mark


class Line(_Sorted[TaskClass]):
    def first(self, walk: Walk) -> TaskClass | None:
        """The first class that the walk still wants."""
        items, number = self.items, walk.number
        at = self._mark if self._walk == number else 0
        self._walk, found = number, None
        while at < len(items):
            one = items[at]
            if (
                one.cpus <= walk.widest
                and one.mem_mib <= walk.most_mib
                and one.gpus <= walk.most_gpus
                and one.passed != number
                and (one.cpus <= walk.spare or one.time_s <= walk.longest_s)
            ):
                found = one
                break
            at += 1
        self._mark = at
        return found

    def classes(self) -> Iterator[TaskClass]:
        return iter(self.items)


class Lines(_Sorted["Line | Lines"]):
    """A line of lines: all of one is looked at before the next."""

    def first(self, walk: Walk) -> TaskClass | None:
        items = self.items
        at = self._mark if self._walk == walk.number else 0
        self._walk, found = walk.number, None
        while at < len(items) and not (found := items[at].first(walk)):
            at += 1
        self._mark = at
        return found

    def classes(self) -> Iterator[TaskClass]:
        return (task_class for line in self.items for task_class in line.classes())
