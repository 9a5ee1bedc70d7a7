"""The relay's end of the runner's socket: it stands in for the server."""

from __future__ import annotations

from collections.abc import Iterable

from ..channel import Channel, line
from ..events import Events
from ..protocol import VERSION, Facts, Order, Record, Stop
from .outbox import Outbox
from .tenancy import Tenancy

_ACKNOWLEDGE_EVERY = 64 * 2**10


class Attendant:
    def __init__(self, tenancy: Tenancy, events: Events, outbox: Outbox) -> None:
        self.facts: Facts | None = None
        self.held: dict[int, int | None] = {}
        """The allocations that the runner has, each with the member that is running."""
        self.released: int | None = None
        """The latest."""
        self.ended = 0
        """How many members have."""
        self._tenancy = tenancy
        self._events = events
        self._outbox = outbox
        self._offset = self._acknowledged = 0
        self._eviction: str | None = None
        self._channel = Channel(tenancy.spool.connect())
        events.watch(self._channel.fd, self._receive)
        self.tell([{"type": "hello", "version": VERSION, "offset": 0}])

    @property
    def gone(self) -> bool:
        return self._channel.ended

    def tell(self, orders: Iterable[Order]) -> None:
        lines = []
        for order in orders:
            if order["type"] == "assign":
                self._outbox.expect(order)
                self.held[order["allocation"]] = None
            lines.append(line(order))
        if lines and not self.gone:
            self._events.send(self._channel, b"".join(lines))

    def evict(self, message: str) -> None:
        """Stop whatever runs as `preempted`, and start nothing more."""
        self._eviction = message
        # Newest first, so that the runner drops its lead before it frees a slot for it.
        self.tell([self._stop(number) for number in sorted(self.held, reverse=True)])

    def finish(self) -> None:
        """End the runner and its tasks, and take what else is in its journal."""
        self._events.forget(self._channel.fd)
        self._channel.ended = True
        self._tenancy.end_processes()
        self._channel.socket.close()
        self._note(self._tenancy.spool.read(self._offset)[0])

    def _stop(self, number: int) -> Order:
        member = self.held[number]
        if member is None or self._eviction is None:
            return {"type": "recall", "allocation": number}
        return Stop(
            type="stop",
            allocation=number,
            member=member,
            outcome="preempted",
            message=self._eviction,
        )

    def _receive(self) -> None:
        if self._channel.unsent:
            self._events.send(self._channel)
        for notice in self._channel.receive():
            if notice["type"] == "facts":
                self.facts = notice
            elif notice["type"] == "records":
                self._offset = notice["offset"]
                self._note(notice["records"])
        if self.gone:
            self._events.forget(self._channel.fd)
        elif self._offset - self._acknowledged >= _ACKNOWLEDGE_EVERY:
            self._acknowledged = self._offset
            self.tell([{"type": "committed", "offset": self._offset}])

    def _note(self, records: list[Record]) -> None:
        self._outbox.add(records)
        for record in records:
            number = record["allocation"]
            if record["type"] == "started":
                self.held[number] = record["member"]
                if self._eviction:  # It crossed with the recall.
                    self.tell([self._stop(number)])
            elif record["type"] == "ended":
                self.held[number] = None
                self.ended += 1
            elif record["type"] == "released":
                self.held.pop(number, None)
                self.released = number
