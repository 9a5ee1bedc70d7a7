"""A mailbox in a folder that both hosts see, which may be on NFS.

Each file has one writer, so nothing is locked. Files are opened afresh for every read and write,
which is when NFS asks its server. Both streams come in segments, which their readers remove.
"""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .mailbox import ClosedError, parse
from .messages import Terms

TERMS = "terms.json"
"""The server removes this first when it closes the mailbox."""
CLAIM = "claim"
APPLICATION = "application.json"
"""Left by a machine that wants to join. The server answers with the terms, or a refusal."""
REFUSAL = "refusal"
NOTICES_SEGMENT = 2**20
PACE = 40
"""Either side looks again after this fraction of the time for which nothing has happened."""

_ORDERS = "orders."
_FASTEST_S = 0.005
_SLOWEST_S = 1.0


def notices_at(folder: str, offset: int) -> tuple[str, int]:
    """The file that holds this byte of the notices, and where. A line may span two files."""
    segment, position = divmod(offset, NOTICES_SEGMENT)
    return f"{folder}/notices.{segment}", position


def orders_file(folder: str, segment: int) -> str:
    """A server begins a new one whenever it likes, and then never adds to those before."""
    return f"{folder}/{_ORDERS}{segment}"


def orders_segments(names: Iterable[str]) -> list[int]:
    numbers = (name[len(_ORDERS) :] for name in names if name.startswith(_ORDERS))
    return sorted(int(number) for number in numbers if number.isdecimal())


def claim(folder: str) -> Terms:
    """Only one caller ever succeeds. The others get FileExistsError."""
    with open(f"{folder}/{CLAIM}", "x", encoding="utf-8") as file:
        file.write(f"{os.uname().nodename} {os.getpid()}\n")
    with open(f"{folder}/{TERMS}", "rb") as terms:
        found: Terms = json.load(terms)
    return found


class FolderMailbox:
    fd: int | None = None

    def __init__(self, folder: str, offset: int = 0) -> None:
        """Notices start at `offset`."""
        self.trouble: str | None = None
        self._folder = folder
        self._written = offset
        self._unwritten = bytearray()
        self._segment = self._read = 0
        self._stirred = True
        self._stirred_at = self._due = 0.0

    @property
    def full(self) -> bool:
        return bool(self._unwritten)

    def send(self, notices: bytes) -> None:
        self._unwritten += notices
        self._flush()
        # Orders are likely to follow the end of an allocation, and not a log or a heartbeat.
        self._stirred = self._stirred or b'"released"' in notices or b'"here"' in notices

    def exchange(self, now: float) -> tuple[list[dict[str, Any]], float]:
        orders = []
        if now >= self._due:
            try:
                orders = self._orders()
            except OSError as error:
                self.trouble = f"cannot read {self._folder}: {error.strerror}"
            else:
                self._flush()
            self._due = now + min(max((now - self._stirred_at) / PACE, _FASTEST_S), _SLOWEST_S)
        if orders or self._stirred:
            self._stirred, self._stirred_at = False, now
            self._due = min(self._due, now + _FASTEST_S)
        return orders, self._due

    def delivered(self) -> bool:
        return not self._unwritten

    def last_resort(self) -> None:
        return None

    def _orders(self) -> list[dict[str, Any]]:
        try:
            names = os.listdir(self._folder)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE):
                raise
            names = []
        if TERMS not in names:
            raise ClosedError
        orders = []
        for segment in orders_segments(names):
            if segment > self._segment:
                with suppress(OSError):
                    os.unlink(orders_file(self._folder, self._segment))
                self._segment, self._read = segment, 0
            if segment == self._segment:
                try:
                    orders += self._read_on()
                except OSError:
                    if not orders:
                        raise
                    break
        return orders

    def _read_on(self) -> list[dict[str, Any]]:
        with open(orders_file(self._folder, self._segment), "rb") as file:
            file.seek(self._read)
            # Pages that another host has yet to write out read as zeros.
            data = file.read().partition(b"\0")[0]
        whole = data.rfind(b"\n") + 1
        self._read += whole
        return parse(data[:whole])

    def _flush(self) -> None:
        self.trouble = None
        try:
            while self._unwritten:
                path, position = notices_at(self._folder, self._written)
                data = self._unwritten[: NOTICES_SEGMENT - position]
                if position + len(data) == NOTICES_SEGMENT:
                    # NFS would remember for a minute that the reader had looked for it in vain.
                    _write(notices_at(self._folder, self._written + len(data))[0], 0, b"")
                _write(path, position, data)
                self._written += len(data)
                del self._unwritten[: len(data)]
        except OSError as error:
            self.trouble = f"cannot write to {self._folder}: {error.strerror}"


def _write(path: str, position: int, data: bytes | bytearray) -> None:
    """Safe to repeat: NFS may report a full disk only as the file is closed."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(position)
        file.write(data)
