"""Which tasks of two steps agree on every parameter that they share."""

from collections.abc import Hashable
from typing import NamedTuple

from rota.model.ranges import RangeSet, Span
from rota.model.space import Row, Space


class _Shared(NamedTuple):
    source_axis: int
    target_axis: int
    names: Row
    row_for_row: bool


class Join:
    """Maps tasks of `source` to the tasks of `target` that agree with them.

    Axes are views of the same tables, so every task agrees with at least one of the other step.
    With `everything`, shared parameters are ignored and every task agrees with every other.
    """

    __slots__ = ("_shared", "one_to_one", "source", "target")

    def __init__(self, source: Space, target: Space, everything: bool = False) -> None:
        self.source = source
        self.target = target
        self._shared = tuple(
            _Shared(source_at, target_at, names, ours is theirs and ours.distinct)
            for source_at, ours in enumerate(source.axes)
            for target_at, theirs in enumerate(target.axes)
            if not everything and (names := tuple(n for n in ours.names if n in theirs.names))
        )
        self.one_to_one = (
            source.axes == target.axes
            and len(self._shared) == len(source.axes)
            and all(shared.row_for_row for shared in self._shared)
        )

    def key(self, position: int) -> Hashable:
        """The shared values of a source task. Tasks with equal keys have equal images."""
        source = self.source
        rows = [(shared, source.row(position, shared.source_axis)) for shared in self._shared]
        return tuple(
            [
                row if one.row_for_row else source.axes[one.source_axis].project(row, one.names)
                for one, row in rows
            ]
        )

    def image(self, positions: RangeSet) -> RangeSet:
        """The target tasks that agree with any of these source tasks."""
        if self.one_to_one or not positions:
            return positions.copy()
        if not self._shared or len(positions) == self.source.size:
            return self.target.everything()
        boxes = {
            tuple([box[shared.source_axis] for shared in self._shared])
            for span in positions.spans()
            for box in self.source.boxes(*span)
        }
        return RangeSet(span for box in boxes for span in self.target.select(self._rows(box)))

    def _rows(self, box: tuple[Span, ...]) -> list[RangeSet]:
        rows = [RangeSet.span(0, axis.size) for axis in self.target.axes]
        for (source_at, target_at, names, row_for_row), span in zip(self._shared, box, strict=True):
            if row_for_row:
                rows[target_at] = RangeSet.span(*span)
                continue
            ours, theirs = self.source.axes[source_at], self.target.axes[target_at]
            values = {ours.project(row, names) for row in range(*span)}
            rows[target_at] = RangeSet.each(
                row for value in values for row in theirs.rows_with(names, value)
            )
        return rows
