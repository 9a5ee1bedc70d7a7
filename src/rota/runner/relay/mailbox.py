"""What a relay needs of its way to the server."""

from __future__ import annotations

import json
from typing import Any, Protocol


class ClosedError(Exception):
    """The server has closed the mailbox, and has given up on whatever still runs here."""


class Mailbox(Protocol):
    fd: int | None
    """Becomes readable when there is a reason to call `exchange`."""

    @property
    def trouble(self) -> str | None:
        """Why mail does not get through just now."""

    @property
    def full(self) -> bool:
        """What else there is to say should wait on the node's disk."""

    def send(self, notices: bytes) -> None:
        """Never blocks for long, and never fails: they wait in memory if they must."""

    def exchange(self, now: float) -> tuple[list[dict[str, Any]], float]:
        """The orders that have come, and when to call again. Raises `ClosedError`."""

    def delivered(self) -> bool:
        """Whether all that was sent would outlast this process."""

    def last_resort(self) -> Mailbox | None:
        """Another way for what is not delivered, and for what follows."""


def parse(lines: bytes) -> list[dict[str, Any]]:
    """The messages in whole lines. A line that was torn by a crash is left out."""
    messages = []
    for text in lines.splitlines():
        try:
            message = json.loads(text.decode("utf-8", "surrogateescape"))
        except (ValueError, RecursionError):
            continue
        if isinstance(message, dict):
            messages.append(message)
    return messages
