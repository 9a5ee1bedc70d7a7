"""What a command or a script is run for: an array's indices, `:::` lists and `--param`."""

from collections.abc import Sequence

from rota.formats import slurm
from rota.formats.nodes import Node
from rota.formats.parallel import Placeholders, split_arguments
from rota.formats.source import declared
from rota.model.draft import Declaration, Layer, Setting
from rota.model.errors import InputError, Origin
from rota.model.job import Table

COMMAND_LINE = Origin("command line")


class Sweep:
    def __init__(
        self,
        words: Sequence[str],
        array: Node | None,
        params: dict[str, Declaration],
        warnings: list[str],
    ) -> None:
        self.words, tables = split_arguments(words, warnings)
        lists = {n: list(c) for t in tables for n, c in zip(t.names, t.columns, strict=True)}
        self.placeholders = Placeholders(lists, warnings)
        self.params = dict(params)
        self.job_settings: Layer = {}
        self.indices: Table | None = None
        each = list(params)
        if array:
            if tables:
                raise array.error("an array cannot have ::: lists.", "Use one.")
            self.indices, most = slurm.read_array(array)
            self.job_settings["max_parallel"] = Setting(most, array.origin)
            tables, each = [self.indices], []
        for table in tables:
            if taken := next((name for name in table.names if name in params), None):
                mend = "Choose another name."
                raise InputError(f'"{taken}" is taken.', mend, params[taken].origin)
            self.params[table.names[0]] = declared(table, COMMAND_LINE)
            each += table.names
        origin = array.origin if array else COMMAND_LINE
        self.each = Setting([Setting(name, origin) for name in each], origin)
