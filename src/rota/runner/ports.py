"""Giving out ports, each to one allocation at a time among all the runners of a machine."""

from __future__ import annotations

import errno
import random
import socket
from collections.abc import Iterator, Mapping

from .program import LaunchError

DYNAMIC = range(20000, 32001)
"""Below those that Linux gives to outgoing connections."""


class Ports:
    """One allocation's. Raises LaunchError unless it can have them all."""

    def __init__(self, wanted: Mapping[str, int], preferred: Mapping[str, int]) -> None:
        self.numbers: dict[str, int] = {}
        self._locks: list[socket.socket] = []
        try:
            # Those with a number go first, so that no other takes it from them.
            for label in sorted(wanted, key=lambda one: (not wanted[one], one not in preferred)):
                self.numbers[label] = self._find(label, wanted[label], preferred.get(label))
        except (LaunchError, OSError) as error:
            self.release()
            if isinstance(error, OSError):
                raise LaunchError(f"Cannot reserve a port: {error.strerror}.") from None
            raise

    def release(self) -> None:
        while self._locks:
            self._locks.pop().close()

    def _find(self, label: str, static: int, preferred: int | None) -> int:
        for number in [static] if static else _candidates(preferred):
            if self._reserve(number):
                return number
        if static:
            raise LaunchError(f'Port {static} ("{label}") is in use on {socket.gethostname()}.')
        raise LaunchError(f'No port from {DYNAMIC[0]} to {DYNAMIC[-1]} is free for "{label}".')

    def _reserve(self, number: int) -> bool:
        # An abstract name is seen by just those who share the port, and goes with its holder.
        lock = socket.socket(socket.AF_UNIX)
        try:
            lock.bind(f"\0rota-port-{number}")
            free = not _in_use(number)
        except OSError:
            free = False
        if free:
            self._locks.append(lock)
        else:
            lock.close()
        return free


def _candidates(preferred: int | None) -> Iterator[int]:
    if preferred:
        yield preferred
    start = random.randrange(len(DYNAMIC))
    yield from DYNAMIC[start:]
    yield from DYNAMIC[:start]


def _in_use(number: int) -> bool:
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            with socket.socket(family) as probe:
                # As servers do, so that what a restarted one left closing does not count.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(("", number))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False
