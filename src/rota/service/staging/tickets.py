"""What is remembered of each staged allocation until it has ended, through restarts too."""

import json
import os
from contextlib import suppress

import msgspec
from msgspec import Struct

from rota.runner.errands import List, MakeFolder, Remove, Write


class Sent(Struct, frozen=True):
    """One member's inputs."""

    lists: dict[str, tuple[str, int]] = {}
    version: str = ""
    error: str | None = None
    claim: str | None = None
    """What it races for, if it is one of several copies."""


class Depot(Struct, frozen=True):
    """Where a cache is."""

    account: str | None = None
    root: str | None = None
    """On the provider. None for a joined machine, whose blobs wait in the server's home."""
    machine: str | None = None


class Ticket(Struct):
    name: str
    """Unique among all servers that share a cache."""
    depot: Depot
    members: list[Sent] | None = None
    """None until all has been sent."""


class Tickets(dict[int, Ticket]):
    """By allocation. Each is also a file, which is small and in the server's own home."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        for name in List(folder).perform():
            # Not msgspec's own decoder, which refuses names that are not UTF-8.
            with suppress(ValueError), open(f"{folder}/{name}", "rb") as file:
                self[int(name)] = msgspec.convert(json.load(file), Ticket)

    def save(self, allocation: int, ticket: Ticket) -> None:
        MakeFolder(self._folder).perform()
        text = json.dumps(msgspec.to_builtins(ticket))
        Write(os.path.join(self._folder, str(allocation)), text.encode()).perform()
        self[allocation] = ticket

    def discard(self, allocation: int) -> None:
        with suppress(OSError):
            Remove(os.path.join(self._folder, str(allocation))).perform()
        del self[allocation]
