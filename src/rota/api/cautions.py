"""What whoever starts a shared server should be told."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rota.model.config import Config
from rota.model.home import Home
from rota.service.roster import Roster


def cautions(home: Home, config: Config, roster: Roster, socket: str) -> Iterator[str]:
    if not config.access.shared:
        return
    if os.geteuid() != 0:
        users = ", ".join(dict.fromkeys([*(roster.allowed or ()), *config.access.admins]))
        yield (
            f"this server is shared without root, so every task runs as {roster.owner}. "
            "Its users can do all that this account can, which includes reading each other's "
            f"logs and environments. They are: {users or 'nobody, until `allow` names them'}."
        )
    for folder in Path(socket).resolve().parents:
        if not folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH):
            yield f"others cannot reach {socket}, because {folder} is closed to them."
    trusted = (home.dir, home.config_file, *config.hooks)
    for path in dict.fromkeys(filter(None, map(_open_to_tampering, trusted))):
        yield f"another account can change {path}, and so act as {roster.owner}."


def _open_to_tampering(path: str) -> Path | None:
    """The path, or a folder on the way to it, if another account could change or replace it."""
    real = Path(path).resolve()
    for one in (real, *real.parents):
        with suppress(FileNotFoundError):
            found = one.stat()
            writable = found.st_mode & stat.S_IWOTH and not found.st_mode & stat.S_ISVTX
            if writable or found.st_uid not in (0, os.geteuid()):
                return one
    return None
