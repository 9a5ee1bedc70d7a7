"""The numbers in a plan's ids for batches."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from operator import itemgetter

from rota.model.job import JobSpec
from rota.model.ranges import RangeSet, Span
from rota.planning.order import step_places


class Numbering:
    """Batches are numbered in the order of their first tasks. Those of one task are not listed."""

    def __init__(self, job: JobSpec, sizes: list[int]) -> None:
        self.starting_at = {batch.members[0][:2]: batch for batch in job.batches}
        following: list[list[Span]] = [[] for _ in job.steps]
        for batch in job.batches:
            (at, start, stop), *rest = batch.members
            following[at].append((start + 1, stop))
            for at, start, stop in rest:
                following[at].append((start, stop))
        self._firsts: dict[int, list[Span]] = {}
        self._offsets: dict[int, list[int]] = {}
        total = 0
        for at in step_places(job):
            others = RangeSet([*following[at], *job.steps[at].up_to_date])
            spans = self._firsts[at] = list((RangeSet.span(0, sizes[at]) - others).spans())
            lengths = (stop - start for start, stop in spans)
            *self._offsets[at], total = accumulate(lengths, initial=total)
        self._held: list[list[tuple[int, int, int]]] = [[] for _ in job.steps]
        for (at, position), batch in self.starting_at.items():
            (number,) = self._starting_in(at, position, position + 1)
            for member, start, stop in batch.members:
                self._held[member].append((start, stop, number))
        for held in self._held:
            held.sort()

    def first_tasks(self) -> Iterator[tuple[int, int]]:
        for at, spans in self._firsts.items():
            yield from ((at, position) for span in spans for position in range(*span))

    def holding(self, at: int, start: int, stop: int) -> list[int]:
        """The batches that have any of these tasks, perhaps more than once."""
        held, found = self._held[at], self._starting_in(at, start, stop)
        place = bisect_right(held, start, key=itemgetter(1))
        while place < len(held) and held[place][0] < stop:
            found.append(held[place][2])
            place += 1
        return found

    def _starting_in(self, at: int, start: int, stop: int) -> list[int]:
        spans = self._firsts[at]
        found: list[int] = []
        place = bisect_right(spans, start, key=itemgetter(1))
        while place < len(spans) and spans[place][0] < stop:
            first, end = spans[place]
            shift = self._offsets[at][place] - first
            found += range(max(first, start) + shift, min(end, stop) + shift)
            place += 1
        return found
