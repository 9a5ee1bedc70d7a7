"""How much room a server's home takes, where this command can see it."""

import os
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from rota.client import wire
from rota.client.connection import Connection
from rota.model.disk import sizes_within
from rota.model.home import Home
from rota.model.units import format_size

_LARGE_MIB = 2048


class HomeSize(NamedTuple):
    database_mib: float
    logs_mib: float
    uncounted: bool
    """Whether there are more logs than were looked at."""

    @property
    def is_large(self) -> bool:
        return self.uncounted or self.database_mib + self.logs_mib >= _LARGE_MIB

    def __str__(self) -> str:
        logs = f"{'over ' * self.uncounted}{_shown(self.logs_mib)}"
        return f"{_shown(self.database_mib)} of database, {logs} of logs"


def measure(connection: Connection, folder: str | None, most_files: int) -> HomeSize | None:
    if folder is None or not isinstance(connection.route, wire.Local):
        return None
    home = Home(folder, "")
    if not (os.access(home.database, os.R_OK) and os.access(home.logs, os.R_OK)):
        return None
    database = 0
    for path in (home.database, f"{home.database}-wal"):
        with suppress(OSError):
            database += os.path.getsize(path)
    logs = list(islice(sizes_within(home.logs), most_files))
    return HomeSize(
        round(database / 2**20, 3), round(sum(logs) / 2**20, 3), len(logs) == most_files
    )


def _shown(mib: float) -> str:
    return format_size(mib) if mib >= 1 else f"{mib * 1024:.0f}K"
