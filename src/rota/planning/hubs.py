"""Dependencies without edges.

The tasks of two steps meet at *hubs*, one for each value of the parameters that the steps share.
So a dependency of all on all costs no more than one of each on each.
"""

from collections.abc import Sequence

from rota.model.job import StepSpec
from rota.model.ranges import Span
from rota.model.space import Axis, Parameters, Space

Names = tuple[str, ...]


def shared_names(one: StepSpec, other: StepSpec, everything: bool) -> Names:
    return () if everything else tuple(sorted({*one.each} & {*other.each}))


class Hubs:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._known: dict[tuple[Space, Names], Sequence[int]] = {}

    def of(self, space: Space, shared: Names) -> Sequence[int]:
        """For each position, a number that is the same wherever these parameters' values are."""
        if (space, shared) not in self._known:
            self._known[space, shared] = self._number(space, shared)
        return self._known[space, shared]

    def spans_at(self, space: Space, shared: Names) -> dict[int, list[Span]]:
        """The positions at each hub."""
        found: dict[int, list[Span]] = {}
        for position, hub in enumerate(self.of(space, shared)):
            spans = found.setdefault(hub, [])
            follows = spans and spans[-1][1] == position
            spans.append((spans.pop()[0] if follows else position, position + 1))
        return found

    def _number(self, space: Space, shared: Names) -> Sequence[int]:
        common = self._parameters.space(shared)
        if common.axes == space.axes and all(axis.distinct for axis in space.axes):
            return range(space.size)
        hubs = [0]
        for axis in space.axes:
            offsets = [0] * axis.size
            for other, stride in zip(common.axes, common.strides, strict=True):
                if other.table is axis.table:
                    offsets = [row * stride for row in _rows_in(other, axis)]
            hubs = [hub + offset for hub in hubs for offset in offsets]
        return hubs


def _rows_in(narrow: Axis, wide: Axis) -> Sequence[int]:
    if narrow is wide and wide.distinct:
        return range(wide.size)
    names = narrow.names
    return [narrow.rows_with(names, wide.project(row, names))[0] for row in range(wide.size)]
