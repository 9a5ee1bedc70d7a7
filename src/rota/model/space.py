"""A step's tasks as positions in the product of its parameter axes, never as a list."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate
from math import prod

from rota.model.columns import PackedColumn, is_known_distinct
from rota.model.errors import InputError
from rota.model.job import StepSpec, Table
from rota.model.limits import MAX_SELECTED_RUNS
from rota.model.ranges import RangeSet, Span

Row = tuple[str, ...]


class Numbers:
    """A column of ascending whole numbers, kept as runs."""

    def __init__(self, runs: Iterable[tuple[int, int, int]]) -> None:
        self._runs = [range(first, last + 1, stride) for first, last, stride in runs]
        self._firsts = [run.start for run in self._runs]
        self._offsets = [0, *accumulate(map(len, self._runs))]

    def __len__(self) -> int:
        return self._offsets[-1]

    def __getitem__(self, row: int) -> str:
        return str(self.number(row))

    def number(self, row: int) -> int:
        at = bisect_right(self._offsets, row) - 1
        return self._runs[at][row - self._offsets[at]]

    def row_of(self, number: int) -> int | None:
        at = bisect_right(self._firsts, number) - 1
        if at < 0 or number not in self._runs[at]:
            return None
        return self._offsets[at] + self._runs[at].index(number)


class Axis:
    """Some columns of one table: its rows if they are all its columns, else the distinct ones."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self.table = table
        self.names = tuple(names)
        self.numbers = Numbers(table.numbers) if table.numbers else None
        self._columns: Sequence[Numbers | PackedColumn | Sequence[str]]
        if self.numbers is not None:
            self._columns = [self.numbers]
        else:
            self._columns = columns = [table.columns[table.names.index(name)] for name in names]
            if len(names) < len(table.names) and not is_known_distinct(columns):
                distinct = dict.fromkeys(zip(*columns, strict=True))
                self._columns = list(zip(*distinct, strict=True))
        self.size = len(self._columns[0])
        self._groups: dict[Row, dict[Row, list[int]]] = {}
        self._distinct: bool | None = None
        if self.numbers is not None or is_known_distinct(self._columns):
            self._distinct = True

    def row(self, row: int) -> Row:
        return tuple([column[row] for column in self._columns])

    def project(self, row: int, names: Row) -> Row:
        return tuple([self._columns[self.names.index(name)][row] for name in names])

    def rows_with(self, names: Row, values: Row) -> list[int]:
        if self.numbers is not None:
            whole = re.fullmatch(r"-?[0-9]{1,18}", values[0])
            row = self.numbers.row_of(int(values[0])) if whole else None
            return [] if row is None else [row]
        if names not in self._groups:
            groups = self._groups[names] = {}
            for row in range(self.size):
                groups.setdefault(self.project(row, names), []).append(row)
        return self._groups[names].get(values, [])

    @property
    def distinct(self) -> bool:
        """Whether no row repeats another."""
        if self._distinct is None:
            self._distinct = len({self.row(row) for row in range(self.size)}) == self.size
        return self._distinct


class Space:
    """The tasks of one step. A position counts through the axes, the last varying fastest."""

    __slots__ = ("_indices", "axes", "size", "strides")

    def __init__(self, axes: Sequence[Axis], indexed: bool = False) -> None:
        self.axes = tuple(axes)
        self.size = prod(axis.size for axis in axes)
        self.strides = tuple(prod(a.size for a in axes[at + 1 :]) for at in range(len(axes)))
        self._indices = axes[0].numbers if indexed else None

    @property
    def names(self) -> list[str]:
        return [name for axis in self.axes for name in axis.names]

    def everything(self) -> RangeSet:
        return RangeSet.span(0, self.size)

    def row(self, position: int, axis: int) -> int:
        return position // self.strides[axis] % self.axes[axis].size

    def params(self, position: int) -> dict[str, str]:
        params: dict[str, str] = {}
        for at, axis in enumerate(self.axes):
            params.update(zip(axis.names, axis.row(self.row(position, at)), strict=True))
        return params

    def index(self, position: int) -> int:
        """The number in a task's id."""
        return position if self._indices is None else self._indices.number(position)

    def position(self, index: int) -> int | None:
        if self._indices is not None:
            return self._indices.row_of(index)
        return index if 0 <= index < self.size else None

    def where(self, name: str, values: Collection[str]) -> RangeSet:
        """The tasks whose parameter has one of these values; none if they lack the parameter.

        A value that no task has is read as several between commas.
        """
        rows = [RangeSet.span(0, axis.size) for axis in self.axes]
        for at, axis in enumerate(self.axes):
            if name in axis.names:
                rows[at] = RangeSet.each(
                    row
                    for value in values
                    for one in ([value] if axis.rows_with((name,), (value,)) else value.split(","))
                    for row in axis.rows_with((name,), (one,))
                )
                outer = self.size // (self.strides[at] * axis.size)
                if len(rows[at]) < axis.size and outer * rows[at].runs > MAX_SELECTED_RUNS:
                    raise InputError(
                        f"the tasks with that {name} lie scattered in {outer * rows[at].runs:,} "
                        f"runs, and the limit is {MAX_SELECTED_RUNS:,}.",
                        'Select by the parameter that comes first in the step\'s "each".',
                    )
                return RangeSet(self.select(rows)) if rows[at] else RangeSet()
        return RangeSet()

    def select(self, rows: Sequence[RangeSet]) -> Iterator[Span]:
        """The positions in the product of these rows of each axis."""
        # Trailing axes that are taken whole make one unbroken run.
        last = len(rows) - 1
        while last > 0 and len(rows[last]) == self.axes[last].size:
            last -= 1
        bases = [0]
        for at in range(last):
            bases = [base + row * self.strides[at] for base in bases for row in rows[at]]
        stride = self.strides[last]
        for base in bases:
            for start, stop in rows[last].spans():
                yield base + start * stride, base + stop * stride

    def boxes(self, start: int, stop: int) -> Iterator[list[Span]]:
        """Cut a range of positions into a few products, each one range of rows per axis."""
        while start < stop:
            at, stride = next(
                (at, stride)
                for at, stride in enumerate(self.strides)
                if start % stride == 0 and start + stride <= stop
            )
            rows = [self.row(start, axis) for axis in range(at + 1)]
            count = min((stop - start) // stride, self.axes[at].size - rows[at])
            yield [
                *((row, row + 1) for row in rows[:at]),
                (rows[at], rows[at] + count),
                *((0, axis.size) for axis in self.axes[at + 1 :]),
            ]
            start += count * stride


class Parameters:
    """A job's tables. Steps that name the same parameters get the same axes and spaces."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = tables
        self._table_of = {name: at for at, table in enumerate(tables) for name in table.names}
        self._axes: dict[Row, Axis] = {}
        self._spaces: dict[tuple[Row, bool], Space] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._table_of

    def __iter__(self) -> Iterator[str]:
        return iter(self._table_of)

    def of(self, step: StepSpec) -> Space:
        return self.space(step.each, step.indexed)

    def space(self, names: Sequence[str], indexed: bool = False) -> Space:
        key = (tuple(names), indexed)
        if key not in self._spaces:
            tables = dict.fromkeys(self._table_of[name] for name in names)
            axes = [self._axis(self._tables[at], names) for at in tables]
            self._spaces[key] = Space(axes, indexed)
        return self._spaces[key]

    def _axis(self, table: Table, wanted: Collection[str]) -> Axis:
        names = tuple(name for name in table.names if name in wanted)
        if names not in self._axes:
            self._axes[names] = Axis(table, names)
        return self._axes[names]
