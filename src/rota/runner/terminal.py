"""Handing a task's terminal to the client that submitted it, on the same machine.

The client listens before it submits, and puts a ticket in the job: an address, and a secret. The
slot connects, checks whose process answers, and sends the secret with the terminal's master side.
From then on bytes go straight between the two. Each side learns of the other's end by the socket.
"""

from __future__ import annotations

import array  # noqa: F401 - `socket` imports it late, when Python's own files may be out of reach.
import hmac
import os
import pwd
import socket
import struct
from contextlib import ExitStack, suppress

from .program import LaunchError
from .protocol import Terminal

_PATIENCE_S = 10
_CREDENTIALS = struct.Struct("iII")


def _address(ticket: str) -> str:
    return "\0rota-terminal-" + ticket.partition(".")[0]


class Reception:
    """The client's side."""

    def __init__(self) -> None:
        self.ticket = f"{os.urandom(16).hex()}.{os.urandom(16).hex()}"
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(_address(self.ticket))
        self.listener.listen()

    def accept(self) -> tuple[socket.socket, int] | None:
        """A connection and the terminal, or None for a stranger. Answer with a byte when ready."""
        connection = self.listener.accept()[0]
        fds: list[int] = []
        with suppress(OSError):
            connection.settimeout(_PATIENCE_S / 5)
            said, fds, *_ = socket.recv_fds(connection, 256, 1)
            if fds and hmac.compare_digest(said, self.ticket.encode()):
                return connection, fds[0]
        for fd in fds:
            os.close(fd)
        connection.close()
        return None


class ClientGoneError(Exception):
    pass


class Line:
    """The slot's side. The socket becomes readable when the client has gone."""

    def __init__(self, terminal: Terminal) -> None:
        with ExitStack() as stack:
            try:
                master, slave = os.openpty()
            except OSError as error:
                raise LaunchError(f"Cannot open a terminal: {error.strerror}.") from None
            try:
                self.socket = stack.enter_context(socket.socket(socket.AF_UNIX))
                # It stays open, or the client could not tell a quiet command from an ended one.
                stack.callback(os.close, slave)
                self.path = os.ttyname(slave)
                self._hand_over(terminal, master)
            except OSError:
                raise ClientGoneError from None
            finally:
                os.close(master)
            self.close = stack.pop_all().close

    def _hand_over(self, terminal: Terminal, master: int) -> None:
        self.socket.settimeout(_PATIENCE_S)
        self.socket.connect(_address(terminal["ticket"]))
        # Anyone may listen at the address once the client has gone.
        found = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if not _may_attach(_CREDENTIALS.unpack(found)[1], terminal["owner"]):
            raise ClientGoneError
        socket.send_fds(self.socket, [terminal["ticket"].encode()], [master])
        if not self.socket.recv(1):
            raise ClientGoneError


def _may_attach(uid: int, owner: str) -> bool:
    with suppress(KeyError):
        if uid == pwd.getpwnam(owner).pw_uid:
            return True
    return uid == os.geteuid()
