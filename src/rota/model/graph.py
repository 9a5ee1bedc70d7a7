"""Which steps wait for which, in arrays, so that an edge costs a few bytes and no object."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, repeat
from operator import lt

from rota.model.states import When

Condition = tuple[When, bool]
"""A dependency's `when` and `all`."""
USUAL: Condition = (When.SUCCESS, False)

_NONE = -1


def is_in_order(waits: Sequence[int], sources: Sequence[int]) -> bool:
    """Whether each step comes after those that it waits for, as is usual."""
    return all(map(lt, sources, _targets(waits)))


def _targets(waits: Sequence[int]) -> Iterator[int]:
    return chain.from_iterable(map(repeat, range(len(waits)), waits))


class Graph:
    """Steps go by their place in the job. Edges are numbered, step after step."""

    __slots__ = ("_first_out", "_next_out", "conditions", "sources", "starts", "targets")

    def __init__(
        self, waits: Sequence[int], sources: Sequence[int], conditions: Mapping[int, Condition]
    ) -> None:
        """`waits` says how many of the `sources` each step takes."""
        self.sources = sources
        self.conditions = conditions
        """By edge, where it is not the usual one."""
        self.starts = array("i", accumulate(waits, initial=0))
        self.targets = array("i", _targets(waits))
        self._first_out = first = array("i", [_NONE]) * len(waits)
        self._next_out = following = array("i", [_NONE]) * len(sources)
        for edge in reversed(range(len(sources))):
            source = sources[edge]
            following[edge], first[source] = first[source], edge

    def into(self, step: int) -> range:
        return range(self.starts[step], self.starts[step + 1])

    def out_of(self, step: int) -> Iterator[int]:
        edge = self._first_out[step]
        while edge != _NONE:
            yield edge
            edge = self._next_out[edge]

    def is_awaited(self, step: int) -> bool:
        return self._first_out[step] != _NONE

    @property
    def is_in_order(self) -> bool:
        return all(map(lt, self.sources, self.targets))

    def by_depth(self) -> list[int]:
        """Each step after those that it waits for. Those in or after a cycle are missing."""
        starts, targets = self.starts, self.targets
        first, following = self._first_out, self._next_out
        unmet = [starts[step + 1] - starts[step] for step in range(len(first))]
        order = [step for step, count in enumerate(unmet) if not count]
        for step in order:
            edge = first[step]
            while edge != _NONE:
                target, edge = targets[edge], following[edge]
                unmet[target] -= 1
                if not unmet[target]:
                    order.append(target)
        return order

    def cycle(self) -> list[int]:
        """Steps of which each waits for the next, the last being the first again; or none."""
        if self.is_in_order:
            return []
        stuck = set(range(len(self._first_out))).difference(self.by_depth())
        walked: dict[int, int] = {}
        step = min(stuck, default=None)
        while step is not None and step not in walked:
            walked[step] = len(walked)
            step = next(self.sources[e] for e in self.into(step) if self.sources[e] in stuck)
        return [] if step is None else [*list(walked)[walked[step] :], step]
