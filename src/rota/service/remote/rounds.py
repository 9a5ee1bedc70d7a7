"""Carrying orders and notices to and from one account's folders, all in one call of its shell."""

import asyncio
import errno
import logging
import time
from collections.abc import Callable, Collection
from functools import partial
from math import inf
from typing import Any

from rota.engines.shell import Shell, UnreachableError
from rota.runner.errands import Append, Errand, List, Read, Remove
from rota.runner.relay.folder import NOTICES_SEGMENT, PACE, notices_at, orders_file, orders_segments
from rota.service.remote.conversation import Conversation

log = logging.getLogger("rota")

ORDERS_SEGMENT = 2**20
_FASTEST_S = 0.005
_FASTEST_UNHURRIED_S = 0.05
_USUAL_READ, _MOST_READ = 128 * 2**10, 4 * NOTICES_SEGMENT
_HOLE_S = 10

_Step = tuple[Errand[Any], Callable[[Any], None]]


class Stop:
    """One folder on the round."""

    def __init__(self, conversation: Conversation, folder: str) -> None:
        self.conversation = conversation
        self.problem: OSError | None = None
        """Why orders cannot be left."""
        self.behind = False
        """Whether there may be more to read at once."""
        self.stirred_at = self.visited_at = time.monotonic()
        self._folder = folder
        self._segment: int | None = None
        self._written = 0
        self._kept_from = max(conversation.committed // NOTICES_SEGMENT - 2, 0)
        self._hole_at: float | None = None

    def due(self, slowest_s: float) -> float:
        """The longer that nothing has happened, the less often it is looked at."""
        conversation, record = self.conversation, self.conversation.record
        if conversation.orders.lines and not self.problem:
            return 0
        if self.behind and not conversation.busy:
            return 0
        takes_work = record.allocation is None and record.arrived
        fastest_s = _FASTEST_S if takes_work else _FASTEST_UNHURRIED_S
        quiet_s = inf if record.farewell else self.visited_at - self.stirred_at
        return self.visited_at + min(max(quiet_s / PACE, fastest_s), slowest_s)

    def deliveries(self) -> list[_Step]:
        lines = self.conversation.orders.lines
        if not lines or self.conversation.record.token:
            return []
        if self._segment is None:
            return [(List(self._folder), self._listed)]
        path = orders_file(self._folder, self._segment)
        return [(Append(path, bytes(lines), self._written), partial(self._appended, len(lines)))]

    def collections(self, most: int) -> list[_Step]:
        conversation, steps = self.conversation, list[_Step]()
        if not conversation.busy:
            path, position = notices_at(self._folder, conversation.received)
            limit = min(most if self.behind else _USUAL_READ, NOTICES_SEGMENT - position)
            take = partial(self._read, conversation.received, limit)
            steps.append((Read(path, position, limit), take))
        if conversation.received // NOTICES_SEGMENT > conversation.committed // NOTICES_SEGMENT:
            conversation.flush()  # The relay may be waiting for the room.
        while self._kept_from < conversation.committed // NOTICES_SEGMENT:
            spent = notices_at(self._folder, self._kept_from * NOTICES_SEGMENT)[0]
            steps.append((Remove(spent), lambda _: None))
            self._kept_from += 1
        return steps

    def _listed(self, names: list[str] | OSError) -> None:
        """What an earlier server wrote may end in half a line, so a new segment is begun."""
        if isinstance(names, OSError):
            self._complain(names)
        else:
            self._segment, self._written = max(orders_segments(names), default=-1) + 1, 0
            self.problem = None

    def _appended(self, count: int, result: int | OSError) -> None:
        if isinstance(result, OSError):
            self._complain(result)
            if result.errno == errno.ESPIPE:
                self._segment = None
                self.conversation.orders.begin()
            return
        self.problem, self.stirred_at = None, time.monotonic()
        del self.conversation.orders.lines[:count]
        self._written += count
        if self._written >= ORDERS_SEGMENT and self._segment is not None:
            self._segment, self._written = self._segment + 1, 0

    def _complain(self, error: OSError) -> None:
        if not self.problem:
            log.warning("cannot write to %s: %s", self._folder, error.strerror)
        self.problem = error

    def _read(self, offset: int, limit: int, result: bytes | OSError) -> None:
        stale = offset != self.conversation.received or not self.conversation.current
        data = b"" if stale or isinstance(result, OSError) else self._before_a_hole(result)
        self.behind = len(data) == limit
        if data:
            record, before = self.conversation.record, self.conversation.record.offset
            self.conversation.receive(data)
            if self.behind or record.offset != before:  # A heartbeat stirs nothing.
                self.stirred_at = time.monotonic()

    def _before_a_hole(self, data: bytes) -> bytes:
        """On NFS, pages that are on their way read as zeros. If they stay so, it is damage."""
        whole, hole, _ = data.partition(b"\0")
        if whole or not hole:
            self._hole_at = None
            return whole
        self._hole_at = self._hole_at or time.monotonic()
        return data if time.monotonic() - self._hole_at > _HOLE_S else b""


class Round:
    def __init__(self, shell: Callable[[], Shell], slowest_s: float) -> None:
        self.stops: dict[str, Stop] = {}
        self._shell = shell
        self._slowest_s = slowest_s
        self._stirred = asyncio.Event()
        self._turn = asyncio.Lock()

    def add(self, stop: Stop) -> None:
        self.stops[stop.conversation.record.name] = stop
        stop.conversation.orders.on_lines = self._stirred.set
        self._stirred.set()

    async def run(self) -> None:
        loop, pause_s = asyncio.get_running_loop(), 0.0
        while True:
            self._stirred.clear()
            now = time.monotonic()
            dues = {stop: stop.due(self._slowest_s) for stop in self.stops.values()}
            if (first := min(dues.values(), default=inf)) > now:
                alarm = loop.call_later(min(first - now, 86400), self._stirred.set)
                await self._stirred.wait()
                alarm.cancel()
                continue
            # Those that are half way to their turn come along.
            stops = [stop for stop, due in dues.items() if due - now <= now - stop.visited_at]
            try:
                await self._visit(stops)
                pause_s = 0
            except UnreachableError:
                pause_s = min(pause_s + self._slowest_s, 5 * self._slowest_s)
                await asyncio.sleep(pause_s)

    async def deliver(self, stops: Collection[Stop]) -> None:
        """Leave all their orders now. Raises OSError or UnreachableError."""
        while waiting := [stop for stop in stops if stop.conversation.orders.lines]:
            await self._visit(waiting)
            for stop in waiting:
                if stop.problem:
                    raise stop.problem

    async def collect(self, stops: Collection[Stop]) -> None:
        """Read them to the end. Raises UnreachableError."""
        while stops:
            for stop in stops:
                await stop.conversation.settle()
            await self._visit(stops)
            stops = [stop for stop in stops if stop.behind or stop.conversation.busy]

    async def _visit(self, stops: Collection[Stop]) -> None:
        async with self._turn:
            most = max(_MOST_READ // (sum(stop.behind for stop in stops) or 1), _USUAL_READ)
            steps = [step for stop in stops for step in stop.collections(most)]
            steps += [step for stop in stops for step in stop.deliveries()]
            results = await self._shell().batch([errand for errand, _ in steps])
            for (_, take), result in zip(steps, results, strict=True):
                take(result)
            now = time.monotonic()
            for stop in stops:
                # A longer gap is the server's own absence, or its shell's.
                stop.conversation.wait(min(now - stop.visited_at, 2 * self._slowest_s))
                stop.visited_at = now
