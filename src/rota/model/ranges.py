"""Sets of whole numbers kept as ranges, so that a million tasks in one state cost two numbers."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, starmap

Span = tuple[int, int]
"""A half-open range: start included, stop excluded."""


class RangeSet:
    __slots__ = ("_bounds", "size")

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        """Spans may overlap and come in any order."""
        # Starts and stops alternate, so a number is inside when an odd count of bounds is <= it.
        self._bounds: list[int] = []
        self.size = 0
        """As `len` gives it, for code that runs for every task. Only read it."""
        bounds = self._bounds
        for start, stop in sorted(spans) if spans else ():
            if bounds and start <= bounds[-1]:
                self.size += max(stop - bounds[-1], 0)
                bounds[-1] = max(stop, bounds[-1])
            elif start < stop:
                self.size += stop - start
                bounds += (start, stop)

    @classmethod
    def of(cls, number: int) -> "RangeSet":
        made = cls.__new__(cls)
        made._bounds, made.size = [number, number + 1], 1
        return made

    @classmethod
    def each(cls, numbers: Iterable[int]) -> "RangeSet":
        return cls((number, number + 1) for number in numbers)

    @classmethod
    def span(cls, start: int, stop: int) -> "RangeSet":
        if start >= stop:
            return cls()
        made = cls.__new__(cls)
        made._bounds, made.size = [start, stop], stop - start
        return made

    def __len__(self) -> int:
        return self.size

    def __contains__(self, number: int) -> bool:
        return bisect_right(self._bounds, number) % 2 == 1

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(starmap(range, self.spans()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RangeSet) and self._bounds == other._bounds

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"RangeSet({list(self.spans())})"

    @property
    def first(self) -> int:
        return self._bounds[0]

    @property
    def runs(self) -> int:
        """How many separate ranges it has, which is what it costs."""
        return len(self._bounds) // 2

    @property
    def last(self) -> int:
        return self._bounds[-1] - 1

    def spans(self) -> Iterator[Span]:
        bounds = iter(self._bounds)
        return zip(bounds, bounds, strict=True)

    def within(self, start: int, stop: int) -> list[Span]:
        """The parts of this set that lie in a range."""
        if start >= stop:
            return []
        bounds = self._bounds
        if len(bounds) == 2:
            low, high = bounds
            if high <= start or stop <= low:
                return []
            return [(low if low > start else start, high if high < stop else stop)]
        low = bisect_right(bounds, start)
        far = low + stop - start  # No more bounds than numbers lie in the range.
        high = bisect_left(bounds, stop, low, far if far < len(bounds) else len(bounds))
        if low == high:
            return [(start, stop)] if low & 1 else []
        bounds = bounds[low:high]
        if low & 1:
            bounds.insert(0, start)
        if high & 1:
            bounds.append(stop)
        edges = iter(bounds)
        return list(zip(edges, edges))  # noqa: B905 (a keyword would double its cost)

    def slice(self, offset: int, limit: int) -> "RangeSet":
        """At most `limit` members, after skipping the `offset` smallest."""
        page = RangeSet()
        for start, stop in self.spans():
            if page.size >= limit:
                break
            if offset < stop - start:
                page.add(start + offset, min(stop, start + offset + limit - page.size))
            offset = offset - (stop - start) if offset > stop - start else 0
        return page

    def copy(self) -> "RangeSet":
        made = RangeSet.__new__(RangeSet)
        made._bounds = self._bounds.copy()
        made.size = self.size
        return made

    def add(self, start: int, stop: int) -> None:
        if start < stop:
            self._paint([start, stop], inside=True)

    def remove(self, start: int, stop: int) -> None:
        if start < stop:
            self._paint([start, stop], inside=False)

    def flip(self, number: int) -> None:
        """Add it if it is absent, and remove it if it is present."""
        bounds = self._bounds
        at = bisect_right(bounds, number)
        self.size += -1 if at & 1 else 1
        touches_next = at < len(bounds) and bounds[at] == number + 1
        if at and bounds[at - 1] == number:
            if touches_next:
                del bounds[at - 1 : at + 1]
            else:
                bounds[at - 1] = number + 1
        elif touches_next:
            bounds[at] = number
        else:
            bounds[at:at] = number, number + 1

    def _paint(self, others: list[int], inside: bool) -> None:
        """Put the ranges with these bounds inside or outside the set, in one splice."""
        old, edges = self._bounds, iter(others)
        first = high = bisect_left(old, others[0])
        new: list[int] = []
        for start, stop in zip(edges, edges, strict=True):
            low = bisect_left(old, start, high)
            new += old[high:low]
            high = bisect_right(old, stop, low)
            was = [start] * (low % 2) + old[low:high] + [stop] * (high % 2)
            self.size += (stop - start) * inside - sum(was[1::2]) + sum(was[::2])
            new += [start] * (low % 2 != inside) + [stop] * (high % 2 != inside)
        old[first:high] = new

    def _holds(self, other: "RangeSet") -> bool | None:
        """Whether it has all of the other or none of it, where one look-up shows that.

        Most sets in a scheduler are one task, or lie within one range, so this is the usual case.
        """
        at = bisect_right(self._bounds, other._bounds[0])
        if at == len(self._bounds) or other._bounds[-1] <= self._bounds[at]:
            return at % 2 == 1
        return None

    def __ior__(self, other: "RangeSet") -> "RangeSet":
        if not self.size:
            self._bounds, self.size = other._bounds.copy(), other.size
        elif other.size == 1:
            if other._bounds[0] not in self:
                self.flip(other._bounds[0])
        elif other.size and not self._holds(other):
            self._paint(other._bounds, inside=True)
        return self

    def __isub__(self, other: "RangeSet") -> "RangeSet":
        if self._bounds == other._bounds:
            self._bounds, self.size = [], 0
        elif other.size == 1:
            if other._bounds[0] in self:
                self.flip(other._bounds[0])
        elif self.size and other.size:
            self._paint(other._bounds, inside=False)
        return self

    def __or__(self, other: "RangeSet") -> "RangeSet":
        return self.copy().__ior__(other)

    def __and__(self, other: "RangeSet") -> "RangeSet":
        if self._bounds == other._bounds:
            return self.copy()
        few, many = (self, other) if self.size <= other.size else (other, self)
        if not few.size or (held := many._holds(few)) is False:
            return RangeSet()
        if held:
            return few.copy()
        if many.runs < few.runs:
            few, many = many, few
        made = RangeSet()
        for span in few.spans():
            for start, stop in many.within(*span):
                made._bounds += (start, stop)
                made.size += stop - start
        return made

    def __sub__(self, other: "RangeSet") -> "RangeSet":
        if not self.size or (held := other._holds(self)):
            return RangeSet()
        if held is False:
            return self.copy()
        return self.copy().__isub__(self & other if other.runs > self.runs else other)


class SharedRangeSet(RangeSet):
    """One that many hold, and that never changes: `|=` and `-=` give another."""

    __slots__ = ()

    def __ior__(self, other: RangeSet) -> RangeSet:
        return self | other

    def __isub__(self, other: RangeSet) -> RangeSet:
        return self - other

    def _refuse(self, *_: object) -> None:
        raise TypeError("a shared RangeSet cannot change")

    add = remove = flip = _refuse  # type: ignore[assignment]


NOTHING: RangeSet = SharedRangeSet()
FIRST: RangeSet = SharedRangeSet([(0, 1)])


def among_keys(numbers: RangeSet, keys: Collection[int]) -> list[int]:
    """The numbers that are keys too, at the cost of the smaller side."""
    if len(numbers) < len(keys):
        return [number for number in numbers if number in keys]
    return [key for key in keys if key in numbers]
