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
        self.number = next(_WALKS)
        self.widest = inf
        """Classes that need more CPUs than this are of no further interest."""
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
        if item in self._key_of:
            self.drop(item)
        at = bisect_left(self._keys, key)
        self._key_of[item] = key
        self._keys.insert(at, key)
        self.items.insert(at, item)
        self._mark = min(self._mark, at)

    def drop(self, item: T) -> None:
        if (key := self._key_of.pop(item, None)) is not None:
            at = bisect_left(self._keys, key)
            del self._keys[at], self.items[at]
            self._mark -= at < self._mark

    def _rest(self, walk: Walk) -> range:
        if self._walk != walk.number:
            self._walk, self._mark = walk.number, 0
        return range(self._mark, len(self.items))


class Line(_Sorted[TaskClass]):
    def first(self, walk: Walk) -> TaskClass | None:
        """The first class that the walk still wants."""
        items, widest, number = self.items, walk.widest, walk.number
        for at in self._rest(walk):
            one = items[at]
            fits = one.cpus <= widest and (one.cpus <= walk.spare or one.time_s <= walk.longest_s)
            if fits and one.passed != number:
                self._mark = at
                return one
        self._mark = len(items)
        return None

    def classes(self) -> Iterator[TaskClass]:
        return iter(self.items)


class Lines(_Sorted["Line | Lines"]):
    """A line of lines: all of one is looked at before the next."""

    def first(self, walk: Walk) -> TaskClass | None:
        for at in self._rest(walk):
            if found := self.items[at].first(walk):
                self._mark = at
                return found
        self._mark = len(self.items)
        return None

    def classes(self) -> Iterator[TaskClass]:
        return (task_class for line in self.items for task_class in line.classes())
