"""The runner's end of its socket: orders in, notices out."""

from __future__ import annotations

import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .channel import Channel, clean_line
from .events import NEVER, Events
from .journal import Journal
from .protocol import Facts, Order

# Waking the server for each record would slow both, so those that are not pressing wait for more.
_GATHER_S = 0.004


class Link:
    """Holds at most one notice in memory: a slow server's backlog stays in the journal."""

    def __init__(
        self,
        listener: socket.socket,
        events: Events,
        journal: Journal,
        obey: Callable[[Order], None],
    ) -> None:
        self.server: Channel | None = None
        self._listener = listener
        self._events = events
        self._journal = journal
        self._obey = obey
        self._offset = 0
        self._gather_until = NEVER
        self._told: Facts | None = None
        listener.setblocking(False)
        events.watch(listener.fileno(), self._accept)

    def tell(self, facts: Facts, now: float) -> float:
        """Send the facts if they are news, and then records, for as long as the socket has room.

        It may wait for more records, and then gives the time to be called again.
        """
        journal = self._journal
        if facts is self._told and journal.pressing <= self._offset < journal.durable:
            self._gather_until = min(self._gather_until, now + _GATHER_S)
            if now < self._gather_until:
                return self._gather_until
        self._gather_until = NEVER
        server = self.server
        while server and not server.unsent:
            if facts is not self._told:
                self._told = facts
                self._events.send(server, clean_line(facts))
            elif self._offset < journal.durable and (lines := journal.lines(self._offset)):
                self._offset += len(lines)
                records = lines[:-1].replace(b"\n", b",")
                notice = b'{"type":"records","records":[%b],"offset":%d}\n'
                self._events.send(server, notice % (records, self._offset))
            else:
                break
        return NEVER

    def _accept(self) -> None:
        try:
            channel = Channel(self._listener.accept()[0])
        except OSError:
            return
        self._events.watch(channel.fd, partial(self._receive, channel))

    def _receive(self, channel: Channel) -> None:
        if channel.unsent:
            self._events.send(channel)
        for order in channel.receive():
            try:
                self._handle(channel, order)
            except (KeyError, TypeError, AttributeError) as error:
                print(f"Ignored a malformed order: {error!r}", file=sys.stderr)
        if channel.ended:
            self._hang_up(channel)

    def _handle(self, channel: Channel, order: Any) -> None:
        if order["type"] == "hello":
            self._offset = max(order["offset"], self._journal.first)
            if self.server and self.server is not channel:
                self._hang_up(self.server)
            self.server, self._told = channel, None
        if channel is self.server:
            if order["type"] == "committed":
                self._offset = max(self._offset, min(order["offset"], self._journal.durable))
            self._obey(order)

    def _hang_up(self, channel: Channel) -> None:
        self._events.forget(channel.fd)
        channel.socket.close()
        if channel is self.server:
            self.server = None
