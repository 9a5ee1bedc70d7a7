"""A job's parameters: read, replaced from the command line, and looked up by name."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

from rota.model.draft import Declaration, Setting
from rota.model.errors import InputError, Origin, suggest
from rota.model.job import Table
from rota.model.space import Axis, Numbers
from rota.model.value_checks import check_parameter_name


class Tables:
    def __init__(self, declared: Mapping[str, Declaration], given: Mapping[str, Declaration]):
        self.warnings: list[str] = []
        self._tables: dict[str, Table] = {}
        self._origins: dict[str, Origin] = {}
        self._owner: dict[str, str] = {}
        """For each parameter, the declaration that gives it."""
        self._unusable: dict[str, InputError] = {}
        self._by_row: set[str] = set()
        self._follows: dict[tuple[str, ...], bool] = {}
        narrowing = dict(given)
        for name, declaration in declared.items():
            replaced = name in given and (given[name].linked or not declaration.linked)
            self._add(name, narrowing.pop(name) if replaced else declaration)
        for name, declaration in narrowing.items():
            self._narrow(name, declaration)

    def __contains__(self, name: str) -> bool:
        return name in self._owner

    @property
    def names(self) -> Collection[str]:
        return self._owner.keys()

    def origin(self, name: str) -> Origin:
        return self._origins[self._owner[name]]

    def unusable(self, name: str) -> InputError | None:
        """Why the column of this name is not a parameter, if there is such a column."""
        return self._unusable.get(name)

    def each(self, written: Iterable[Setting]) -> list[str]:
        """The parameters that an `each` stands for. A sheet's name stands for all its columns."""
        names: list[str] = []
        for name, origin in written:
            table = self._tables.get(name)
            # When a sheet is named after a column that repeats, the name means that column.
            if table and (name not in self or self.follows(table.names, [name])):
                self._by_row.add(name)
                names += table.names
            elif name in self:
                names.append(name)
            elif name in self._unusable:
                raise self._unusable[name].at(origin)
            else:
                mend = suggest(name, [*self.names, *self._tables], 'Declare it under "params".')
                raise InputError(f'"{name}" is not a parameter.', mend, origin)
        return list(dict.fromkeys(names))

    def follows(self, names: Collection[str], each: Collection[str]) -> bool:
        """Whether these columns of one table have one value for each value of those in `each`."""
        table = self._tables[self._owner[next(iter(names))]]
        fixed = [name for name in table.names if name in each]
        wider = [name for name in table.names if name in each or name in names]
        if not fixed or fixed == wider:
            return bool(fixed)
        if (key := (*fixed, "", *wider)) not in self._follows:
            self._follows[key] = len(_distinct(table, fixed)) == len(_distinct(table, wider))
        return self._follows[key]

    def only_value(self, name: str) -> str | None:
        table = self._tables[self._owner[name]]
        if table.numbers:
            numbers = Numbers(table.numbers)
            return numbers[0] if len(numbers) == 1 else None
        column = table.columns[table.names.index(name)]
        return column[0] if all(value == column[0] for value in column) else None

    def constants(self, swept: Collection[str]) -> dict[str, str]:
        """The single-valued parameters of the tables that no step sweeps."""
        idle = [t for t in self._tables.values() if not any(name in swept for name in t.names)]
        found = {name: self.only_value(name) for table in idle for name in table.names}
        return {name: value for name, value in found.items() if value is not None}

    def used(self, names: Collection[str]) -> list[Table]:
        """The tables that have any of these parameters."""
        return [
            # Naming every column gives a table's rows, which are to repeat only if asked for.
            table if key in self._by_row or table.numbers else _without_repeats(table)
            for key, table in self._tables.items()
            if any(name in names for name in table.names)
        ]

    def _add(self, key: str, declaration: Declaration) -> None:
        table = declaration.read()
        if declaration.linked:
            table = self._usable(key, table, declaration.origin)
            self.warnings += [f"{declaration.origin}: {doubt}" for doubt in _doubts(key, table)]
        else:
            self._by_row.add(key)
        for name in (key, *table.names):
            if (other := self._owner.get(name, name if name in self._tables else key)) != key:
                raise InputError(
                    f'both "{key}" and "{other}" ({self._origins[other]}) give the name "{name}".',
                    "Rename one of them.",
                    declaration.origin,
                )
        self._tables[key], self._origins[key] = table, declaration.origin
        self._owner |= dict.fromkeys(table.names, key)

    def _usable(self, key: str, table: Table, origin: Origin) -> Table:
        kept = {}
        for name, column in zip(table.names, table.columns, strict=True):
            try:
                check_parameter_name(name)
                kept[name] = column
            except InputError as error:
                self._unusable[name] = InputError(f'in "{key}", {error.cause}', error.mend)
        if not kept:
            first = self._unusable[table.names[0]]
            raise InputError(first.cause, f"The first row names the columns. {first.mend}", origin)
        return Table(names=list(kept), columns=list(kept.values()))

    def _narrow(self, name: str, given: Declaration) -> None:
        """Keep the rows in which a column has one of the given values."""
        if name in self._tables and name not in self:
            raise InputError(
                f'"{name}" stands for rows, so values cannot replace it.',
                f"Name one of its columns: {', '.join(self._tables[name].names)}.",
                given.origin,
            )
        if name not in self:
            mend = suggest(name, self.names, 'Declare it under "params" first.')
            raise InputError(f'the job has no parameter called "{name}".', mend, given.origin)
        key, values = self._owner[name], given.read()
        table = self._tables[key]
        if name not in values.names:
            raise InputError(f'it gives no values for "{name}".', "List some.", given.origin)
        if table.names == values.names:
            self._tables[key] = values
            return
        column, axis = table.columns[table.names.index(name)], Axis(values, [name])
        present, wanted = set(column), set()
        for (value,) in map(axis.row, range(axis.size)):
            if value not in present:
                mend = suggest(
                    value, islice(column, 1000), "Choose among its values, or add a row."
                )
                raise InputError(f'no row of "{key}" has {name} "{value}".', mend, given.origin)
            wanted.add(value)
        rows = [at for at, value in enumerate(column) if value in wanted]
        columns = [[column[at] for at in rows] for column in table.columns]
        self._tables[key] = Table(names=table.names, columns=columns)


def _doubts(key: str, table: Table) -> Iterator[str]:
    """Rows that spreadsheets often have, and that were hardly meant to become tasks."""
    name, first = table.names[0], list(table.columns[0])
    if first[-1].lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
        yield f'the last row of "{key}", "{first[-1]}", is read as a row like the others.'
    if "" in first:
        yield f'row {first.index("") + 1} below the header of "{key}" has an empty "{name}".'


def _distinct(table: Table, names: list[str]) -> dict[tuple[str, ...], None]:
    return dict.fromkeys(zip(*(table.columns[table.names.index(n)] for n in names), strict=True))


def _without_repeats(table: Table) -> Table:
    if len(set(table.columns[0])) == len(table.columns[0]):
        return table
    rows = _distinct(table, table.names)
    if len(rows) == len(table.columns[0]):
        return table
    return Table(names=table.names, columns=[list(column) for column in zip(*rows, strict=True)])
