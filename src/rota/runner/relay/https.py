"""A mailbox that the server holds, reached by HTTPS or through its socket.

One thread waits for orders in a long poll, and another posts notices. Both name the byte that they
have reached, so a request may be lost or repeated, and the server may restart at any moment.
"""

from __future__ import annotations

import http.client
import json
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..events import NEVER
from .folder import FolderMailbox
from .mailbox import ClosedError, Mailbox, parse
from .messages import LONG_POLL_S, MAX_POST, SESSION_HEADER, Callback

_CONNECT_S = 10
_LONGEST_PAUSE_S = 2
_MAX_UNCOMMITTED = 4 * MAX_POST
_COMMIT_GAP_S = 0.01
_GATHER_S = 0.008
"""A request costs the server as much as several short tasks do."""
_KEEP_OPEN_S = 1
_CLOSED = (http.client.UNAUTHORIZED, http.client.GONE)
"""A mailbox takes its token with it."""


class Line(http.client.HTTPConnection):
    """One connection to the server, which is made again as needed."""

    def __init__(self, callback: Callback) -> None:
        super().__init__("rota")
        self._callback = callback

    def connect(self) -> None:
        server, token = self._callback["server"], self._callback["token"]
        self.sock = _dial_tls(server, token) if "://" in server else _dial_socket(server)
        self.sock.settimeout(2 * LONG_POLL_S)

    def post(self, path: str, body: bytes) -> tuple[http.client.HTTPResponse, bytes]:
        """Raises `ClosedError`, or OSError for all that may pass."""
        headers = {"Authorization": f"Bearer {self._callback['token']}"}
        try:
            self.request("POST", f"/v1/mailbox/{path}", body, headers)
            response = self.getresponse()
            data = response.read()
        except (OSError, http.client.HTTPException, ValueError) as error:
            self.close()
            raise OSError(getattr(error, "strerror", None) or str(error)) from None
        if response.status in _CLOSED:
            raise ClosedError
        if response.status != http.client.OK:
            raise OSError(f"it answers {response.status} {response.reason}")
        return response, data

    def interrupt(self) -> None:
        """From another thread."""
        with suppress(OSError):
            if sock := self.sock:
                socket.socket.shutdown(sock, socket.SHUT_RDWR)


def _dial_socket(path: str) -> socket.socket:
    """An address holds 107 bytes, and the path may be longer."""
    file = os.open(path, os.O_PATH)
    sock = socket.socket(socket.AF_UNIX)
    try:
        sock.connect(f"/proc/self/fd/{file}")
    except OSError:
        sock.close()
        raise
    finally:
        os.close(file)
    return sock


def _dial_tls(url: str, token: str) -> socket.socket:
    try:
        from .. import pinned
    except ImportError:
        raise OSError("this Python has no ssl module") from None
    return pinned.connect(url, pinned.Token.parse(token), _CONNECT_S)


class HttpsMailbox:
    def __init__(self, callback: Callback, folder: str | None = None) -> None:
        """`folder` takes the last notices, if the server is away when the relay must leave."""
        self._troubles: dict[Line, str] = {}
        self.fd: int | None
        self.fd, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._callback = callback
        self._folder = folder
        self._changed = threading.Condition()
        self._orders: list[dict[str, Any]] = []
        self._session, self._read = "", 0
        self._notices = bytearray()
        """From `_committed` on."""
        self._committed = self._received = 0
        self._stalled_s = 0.0
        self._insisting = self._resend = self._closed = False
        self._ended = threading.Event()
        self._lines = [Line(callback), Line(callback)]
        self._threads: list[threading.Thread] = []

    def reach(self, within_s: float, interrupted: Callable[[], bool]) -> None:
        """Raises OSError unless the server answers in time."""
        pause_s = 0.05
        while True:
            try:
                self._lines[1].post("notices?offset=0", b"")
                return
            except OSError:
                if (within_s := within_s - pause_s) < 0 or interrupted():
                    raise
            self._ended.wait(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    @property
    def trouble(self) -> str | None:
        return next(iter(self._troubles.copy().values()), None)

    @property
    def full(self) -> bool:
        return len(self._notices) > _MAX_UNCOMMITTED

    def send(self, notices: bytes) -> None:
        with self._changed:
            self._notices += notices
            self._changed.notify()

    def exchange(self, now: float) -> tuple[list[dict[str, Any]], float]:
        if not self._threads:  # Not before, since the relay forks as it starts.
            for step, line in zip((self._fetch, self._post), self._lines):
                thread = threading.Thread(target=self._repeat, args=(step, line), daemon=True)
                self._threads.append(thread)
                thread.start()
        assert self.fd is not None
        with suppress(BlockingIOError):
            os.read(self.fd, 4096)
        if self._closed:
            raise ClosedError
        with self._changed:
            orders, self._orders = self._orders, []
        return orders, NEVER

    def delivered(self) -> bool:
        with self._changed:
            self._insisting = True
            self._changed.notify()
            return not self._notices

    def last_resort(self) -> Mailbox | None:
        if self._folder is None:
            return None
        self._end()
        with self._changed:
            mailbox = FolderMailbox(self._folder, self._committed)
            mailbox.send(bytes(self._notices))
        return mailbox

    def close(self) -> None:
        self._end()
        for thread in self._threads:
            thread.join(1)  # One that is still dialling ends by itself.
        with self._changed:
            for fd in (self.fd, self._wake):
                if fd is not None:
                    os.close(fd)
            self.fd = None

    def _end(self) -> None:
        with self._changed:
            self._ended.set()
            self._changed.notify()
        for line in self._lines:
            line.interrupt()

    def _repeat(self, step: Callable[[Line], None], line: Line) -> None:
        failures = 0
        while not self._ended.is_set() and not self._closed:
            try:
                step(line)
                failures = 0
                self._troubles.pop(line, None)
            except ClosedError:
                self._closed = True
            except (OSError, ValueError, KeyError, TypeError) as error:
                # The first is no news: the server hangs up on a connection that has been quiet.
                if failures:
                    self._troubles[line] = f"cannot reach {self._callback['server']}: {error}"
                    self._ended.wait(min(0.05 * 2 ** min(failures, 9), _LONGEST_PAUSE_S))
                failures += 1
            with self._changed, suppress(BlockingIOError):
                if self.fd is not None:
                    os.write(self._wake, b".")
        line.close()

    def _fetch(self, line: Line) -> None:
        response, data = line.post(f"orders?session={self._session}&offset={self._read}", b"")
        with self._changed:
            if (session := response.headers.get(SESSION_HEADER, "")) != self._session:
                # A new server has only what the last one committed.
                self._session, self._read, self._resend = session, 0, True
                self._changed.notify()
            self._read += len(data)
            self._orders += parse(data)

    def _post(self, line: Line) -> None:
        with self._changed:
            if not self._changed.wait_for(self._has_news, _KEEP_OPEN_S):
                line.close()  # A server that ends TLS would wait for an answer that nobody gives.
                self._changed.wait_for(self._has_news)
            start, self._resend = self._received - self._committed, False
            offset, body = self._received, bytes(self._notices[start : start + MAX_POST])
        if self._ended.is_set():
            return
        answer = json.loads(line.post(f"notices?offset={offset}", body)[1])
        with self._changed:
            del self._notices[: max(answer["committed"] - self._committed, 0)]
            self._committed = max(answer["committed"], self._committed)
            self._received = max(answer["received"], self._committed)
        self._troubles.clear()  # A long poll takes its time to show that all is well again.
        # Nothing moves while the server commits, or while it brings a task's outputs home.
        moved = self._received != offset or not self._notices
        self._stalled_s = 0 if moved else min(1.5 * self._stalled_s + _COMMIT_GAP_S, 1)
        self._ended.wait(self._stalled_s or (0 if len(body) == MAX_POST else _GATHER_S))

    def _has_news(self) -> bool:
        unsent = self._received < self._committed + len(self._notices)
        awaited = self.full or (self._insisting and bool(self._notices))
        return unsent or awaited or self._resend or self._ended.is_set()
