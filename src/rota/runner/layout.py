"""What lies in a spool, and how all that a runner leaves elsewhere is named."""

from __future__ import annotations

import json
from typing import NamedTuple

from .protocol import VERSION

SOCKET = "runner.sock"
LOCK = "lock"
IDENTITY = "identity.json"
JOURNAL = "journal"
SLOTS = "slots"
CGROUP = "cgroup"
LOG = "runner.log"

MARKER = "ROTA_RUNNER"
"""A variable that every task inherits. It holds the runner's token."""


class Identity(NamedTuple):
    """Written before the runner exists, so that whoever cleans up after it can rely on it."""

    token: str
    boot_id: str
    logs: str
    temp: str
    """Where scratch folders lie."""

    @classmethod
    def load(cls, spool: str) -> Identity | None:
        try:
            with open(f"{spool}/{IDENTITY}", "rb") as file:
                found = json.load(file)
            return cls(*(found[name] for name in cls._fields))
        except (FileNotFoundError, ValueError):
            return None

    def save(self, spool: str) -> None:
        with open(f"{spool}/{IDENTITY}", "w", encoding="ascii") as file:
            json.dump({**self._asdict(), "version": VERSION}, file)

    def prefix(self, slot: int | None = None) -> str:
        """How the names of this runner's, or one slot's, scratch folders and cgroups begin."""
        return f"rota-{self.token}-" + ("" if slot is None else f"{slot}-")
