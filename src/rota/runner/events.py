"""Waiting for descriptors and signals in one thread. An idle process makes no system calls."""

from __future__ import annotations

import ctypes
import os
import select
import signal
from collections.abc import Callable

from .channel import Channel

NEVER = float("inf")
_LONGEST_WAIT_S = 86400
_PR_SET_CHILD_SUBREAPER = 36


class Events:
    """Makes this process adopt its orphaned descendants, and wakes it when a child ends."""

    def __init__(self) -> None:
        if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")
        self.terminated = False
        self.child_ended = False
        self._poll = select.epoll()
        self._handlers: dict[int, Callable[[], None]] = {}
        self._writing: set[int] = set()
        self._signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self.watch(self._signals, self._drain_signals)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        signal.signal(signal.SIGHUP, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def watch(self, fd: int, handler: Callable[[], None]) -> None:
        self._handlers[fd] = handler
        self._poll.register(fd, select.EPOLLIN)

    def forget(self, fd: int) -> None:
        if self._handlers.pop(fd, None):
            self._writing.discard(fd)
            self._poll.unregister(fd)

    def send(self, channel: Channel, data: bytes = b"") -> None:
        """Send, and while some is left, call the channel's handler when there is room too."""
        channel.send(data)
        fd = channel.fd
        if bool(channel.unsent) != (fd in self._writing) and fd in self._handlers:
            self._writing ^= {fd}
            self._poll.modify(fd, select.EPOLLIN | (select.EPOLLOUT if channel.unsent else 0))

    def wait(self, seconds: float = NEVER) -> None:
        timeout = -1 if seconds == NEVER else min(max(seconds, 0), _LONGEST_WAIT_S)
        for fd, _ in self._poll.poll(timeout, 64):
            if handler := self._handlers.get(fd):
                handler()

    def _drain_signals(self) -> None:
        os.read(self._signals, 256)

    def _on_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGCHLD:
            self.child_ended = True
        else:
            self.terminated = True
