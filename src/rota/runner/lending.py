"""Logs for a slot that has given up root, and so cannot enter the folder that holds them.

The runner opens them and passes the descriptors on. So no user can name a log, or put a link in
its place. Each belongs to its task's account only so that `/dev/stdout` can be opened.
"""

from __future__ import annotations

import array  # noqa: F401 - `socket` imports it late, when Python's own files may be out of reach.
import os
import socket
from contextlib import suppress

from .accounts import Account
from .logs import STREAMS, Shelf
from .protocol import Launch


def _names(launch: Launch) -> list[str]:
    return [launch["log"] + suffix for stream, suffix in STREAMS.items() if stream not in launch]


class Lender:
    """The runner's side, for one slot."""

    def __init__(self, sock: socket.socket, folder: str, account: Account) -> None:
        sock.setblocking(False)
        self.socket = sock
        self._shelf = Shelf(folder)
        self._account = account
        self._lent: list[str] = []

    def lend(self, launch: Launch, append: bool) -> None:
        """Raises OSError if the logs cannot be made."""
        self._lent, fds = _names(launch), []
        try:
            for name in self._lent:
                fds.append(self._shelf.open(name, append))
                os.fchown(fds[-1], self._account.uid, self._account.gid)
            with suppress(ConnectionError):  # The slot has died, as its runner is about to find.
                socket.send_fds(self.socket, [b"."], fds)
        finally:
            for fd in fds:
                os.close(fd)

    def take_back(self) -> None:
        while self._lent:
            with suppress(OSError):
                if not os.stat(path := f"{self._shelf.folder}/{self._lent.pop()}").st_size:
                    os.unlink(path)


class BorrowedShelf(Shelf):
    """The slot's side."""

    def __init__(self, sock: socket.socket, folder: str) -> None:
        super().__init__(folder)
        self._socket = sock
        self._fds: dict[str, int] = {}

    def begin(self, launch: Launch) -> None:
        fds = socket.recv_fds(self._socket, 1, len(STREAMS))[1]
        for fd in fds:
            os.set_inheritable(fd, False)
        self._fds = dict(zip(_names(launch), fds))

    def end(self) -> None:
        while self._fds:
            os.close(self._fds.popitem()[1])

    def open(self, name: str, append: bool) -> int:
        return os.dup(self._fds[name])

    def discard(self, name: str) -> None:
        """The runner does."""

    def leave_mark(self, name: str) -> None:
        """Accounts share no file."""
