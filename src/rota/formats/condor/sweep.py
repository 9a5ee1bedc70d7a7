"""Procs as steps. Those of one shape share a step, with a table of the words that differ."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby

from rota.formats.condor import marks
from rota.formats.condor.cluster import Run
from rota.formats.condor.proc import Shared
from rota.model import text
from rota.model.draft import Command, Layer, Setting
from rota.model.errors import InputError, Origin
from rota.model.job import Table
from rota.model.limits import MAX_NAME_LENGTH
from rota.model.value_checks import check_parameter_name

_MOST_KEPT_IN_ORDER = 100
_MOST_LISTED = 10_000
"""A longer run of processes is a step of its own, whose table is a range."""
_PROCESS = marks.PROCESS.strip(marks.EDGE)

_Column = tuple[str, ...]


class Names:
    """Gives each once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._asked: Counter[str] = Counter()

    def take(self, wanted: str) -> str:
        name = wanted = wanted[: MAX_NAME_LENGTH - 16]
        while name in self._taken:
            self._asked[wanted] += 1
            name = f"{wanted}_{self._asked[wanted] + 1}"
        self._taken.add(name)
        return name


class Sweeps:
    """The tables of one job."""

    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self._names = Names()
        self._ranges: dict[range, str] = {}

    def layers(self, runs: Sequence[Run]) -> Iterator[tuple[Layer, Shared]]:
        """The settings of each step."""
        for group in _groups(runs):
            yield self._layer(group), group[0].proc.shared

    def _layer(self, runs: list[Run]) -> Layer:
        first = runs[0]
        layer = dict(first.proc.shared.settings)
        taken = {key.removeprefix("env.") for key in first.proc.texts}
        columns = _Columns(runs, self._names, taken)
        key = None
        if len(runs) > 1:
            columns.process, key = columns.name(_PROCESS), self._names.take("rows")
        elif len(first.processes) > 1:
            if (key := self._ranges.get(first.processes)) is None or key in taken:
                key = self._ranges[first.processes] = columns.name(_PROCESS)
                numbers = [(first.processes[0], first.processes[-1], 1)]
                self.tables[key] = Table(names=[key], numbers=numbers)
            columns.process = key
        for name, (words, origin) in first.proc.texts.items():
            values = zip(*(run.proc.texts[name].value for run in runs), strict=True)
            templates = [Setting(columns.template(value), origin) for value in values]
            if name in ("run", "wrapper"):
                layer[name] = Setting(Command(templates), origin)
            elif name in ("inputs", "outputs"):
                layer[name] = Setting(templates, origin)
            elif words:
                layer[name] = templates[0]
        if key:
            layer["each"] = Setting([Setting(key, layer["run"].origin)], layer["run"].origin)
            if len(runs) > 1:
                self.tables[key] = columns.table()
        return layer


def _groups(runs: Sequence[Run]) -> list[list[Run]]:
    """In the file's order, unless that would take many steps."""
    if len(runs) == 1:
        return [[*runs]]
    shapes = _shapes(runs)
    pairs = groupby(zip(shapes, runs, strict=True), key=lambda pair: pair[0])
    groups = [(shape, [run for _, run in members]) for shape, members in pairs]
    if len(groups) <= _MOST_KEPT_IN_ORDER:
        return [members for _, members in groups]
    merged: dict[int, list[Run]] = {}
    for shape, members in groups:
        merged.setdefault(shape, []).extend(members)
    return list(merged.values())


def _shapes(runs: Sequence[Run]) -> Iterator[int]:
    numbers: dict[Hashable, int] = {}
    shared, agreed = None, ""
    for at, (proc, processes, item) in enumerate(runs):
        if proc.shared is not shared:
            shared = proc.shared
            agreed = repr(([(k, v) for k, (v, _) in shared.settings.items()], shared.tries))
        words = [word for setting in proc.texts.values() for word in setting.value]
        marked = [(n, *w.split(marks.EDGE)[1::2]) for n, w in enumerate(words) if marks.EDGE in w]
        lengths = [len(setting.value) for setting in proc.texts.values()]
        apart = at if len(processes) > _MOST_LISTED else None
        shape = (agreed, apart, tuple(item), *proc.texts, *lengths, *marked)
        yield numbers.setdefault(shape, len(numbers))


class _Columns:
    """One step's, with a value for each run. The items come first, under their own names."""

    def __init__(self, runs: list[Run], names: Names, taken: set[str]) -> None:
        self.process = ""
        self._runs = runs
        self._names = names
        self._taken = taken
        self._items: list[tuple[str, _Column]] = []
        self._derived: dict[_Column, str] = {}
        for name in runs[0].item if len(runs) > 1 else ():
            self._items.append((self.name(name), tuple(run.item[name] for run in runs)))

    def name(self, wanted: str) -> str:
        """A parameter is a variable too, and must not replace one that matters."""
        try:
            check_parameter_name(wanted)
        except InputError:
            wanted = "item_" + "".join(text.NAME.findall(wanted))
        while (name := self._names.take(wanted)) in self._taken:
            pass
        return name

    def template(self, values: _Column) -> str:
        if values.count(values[0]) == len(values):
            values = values[:1]
        if marks.EDGE not in values[0]:
            return self._piece(values)
        pieces = zip(*(value.split(marks.EDGE) for value in values), strict=True)
        return "".join(
            self._slot(piece[0]) if at % 2 else self._piece(piece)
            for at, piece in enumerate(pieces)
        )

    def _slot(self, name: str) -> str:
        if name != _PROCESS:
            return f"${{{name}}}"
        return f"${{{self.process}}}" if self.process else str(self._runs[0].processes[0])

    def _piece(self, values: _Column) -> str:
        if values.count(values[0]) == len(values):
            return text.escape(values[0])
        for name, items in self._items:
            before, found, after = values[0].partition(items[0] or marks.EDGE)
            if found and all(v == before + i + after for v, i in zip(values, items, strict=True)):
                return f"{text.escape(before)}${{{name}}}{text.escape(after)}"
        if values not in self._derived:
            self._derived[values] = self.name("value")
        return f"${{{self._derived[values]}}}"

    def table(self) -> Table:
        counts = [len(run.processes) for run in self._runs]
        columns = {self.process: [str(n) for run in self._runs for n in run.processes]}
        for name, values in (*self._items, *((n, values) for values, n in self._derived.items())):
            columns[name] = [v for v, n in zip(values, counts, strict=True) for _ in range(n)]
        return Table(names=list(columns), columns=list(columns.values()))


def retry_settings(retries: int, final_codes: Sequence[int], origin: Origin) -> Layer:
    if not retries:
        return {}
    return {
        "retries.attempts": Setting(retries, origin),
        "retries.final_exit_codes": Setting(tuple(final_codes), origin),
    }
