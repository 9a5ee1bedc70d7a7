"""All that passes between the server and one remote runner, whatever carries it.

A carrier takes away `orders.lines`, and calls `receive` with the notices from `received` on.
How far they are read is committed together with the events that they gave rise to.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import cast

import msgspec
from msgspec.structs import replace

from rota.core import events
from rota.engines.shell import UnreachableError
from rota.model.commit import Commit
from rota.model.mailbox import Farewell, MailboxRecord
from rota.model.records import AllocationRecord
from rota.runner import protocol
from rota.runner.relay.messages import Look, Ping
from rota.service.messages import events_of, machine_up
from rota.service.remote import logs, notices
from rota.service.remote.dispatch import Dispatch
from rota.service.remote.notices import Notice
from rota.service.remote.staging import Staging, patiently
from rota.service.service import Service

log = logging.getLogger("rota")

_MAX_LINE = 8 * 2**20
_COMMIT_EVERY = 256 * 2**10
"""Logs and heartbeats are not worth a commit each, and do no harm if they are read again."""
_LOOK_S = 60
_MISSED = 3
"""After so many heartbeats have failed to come, a machine is given no more work."""


def beat_s(service: Service) -> float:
    return min(service.config.lost_after_s / 5, 30)


class Conversation:
    def __init__(
        self,
        service: Service,
        record: MailboxRecord,
        logs_folder: str,
        staging: Staging | None,
        on_news: Callable[["Conversation"], None],
    ) -> None:
        self.record = record
        self.orders = Dispatch(service, record, staging)
        self.received = self.committed = record.offset
        self.silent_s = 0.0
        """For how long it could have been heard, and was not."""
        self.unanswered_s: float | None = None
        """How much of that silence has followed a `hail`, if there has been one."""
        self._service = service
        self._core = service.core
        self._logs = logs.RemoteLogs(logs_folder, service.config.output_limit_mib)
        self._staging = staging
        self._on_news = on_news
        self._partial = b""
        self._lines: deque[tuple[bytes, int]] = deque()
        """Those that wait their turn, each with the offset of its end."""
        self._events: list[events.Event] = []
        self._read = record.offset
        self._is_news = self._complained = self._just_heard = self._is_muted = False
        self._fetching: asyncio.Future[None] | None = None
        self._clock = notices.Clock()
        self._up: events.MachineUp | None = None
        self._unpinged_s = 0.0
        self._looks: dict[str, asyncio.Future[bool]] = {}

    @property
    def current(self) -> bool:
        """After a failed commit, the service starts afresh with new conversations."""
        return self._core is self._service.core and not self.record.closed

    @property
    def busy(self) -> bool:
        """Whether notices are waiting for a task's outputs to come home."""
        return self._fetching is not None

    def receive(self, data: bytes) -> None:
        if not data or not self.current:
            return
        if self._is_muted and self._up:
            self._events.append(self._up)
        self.silent_s, self._just_heard, self._is_muted = 0, True, False
        self.unanswered_s = None
        end = self.received - len(self._partial)
        self.received += len(data)
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            end += len(line) + 1
            self._lines.append((line, end))
        if len(self._partial) > _MAX_LINE:
            self._partial = b""  # The rest of it will make no sense either.
        self._work()

    def wait(self, seconds: float) -> None:
        """So long has passed in which the carrier would have brought any notice."""
        if not self.current or self.record.farewell:
            return
        if not (self.busy or self._just_heard):
            self.silent_s += seconds
            if self.unanswered_s is not None:
                self.unanswered_s += seconds
        self._just_heard = False
        if self._up and not self._is_muted and self.silent_s > _MISSED * beat_s(self._service):
            self._is_muted = True
            self._service.post([events.MachineDown(self.record.machine, "it is silent")])
        self._unpinged_s += seconds
        if self._unpinged_s >= beat_s(self._service):
            self._unpinged_s = 0
            if self.record.arrived and self.record.allocation is None and not self.orders.lines:
                self.orders.say([Ping(type="ping")])

    def hail(self) -> None:
        """Ask for a sign of life, which its next heartbeat may be too long in giving."""
        if self.unanswered_s is None and not self.record.farewell:
            self.unanswered_s, self._just_heard = 0, True  # The wait under way does not count.
            self.orders.say([Look(type="look", path="/")])

    def flush(self) -> None:
        """Commit how far the notices are read, although nothing has come of them."""
        if self.current and self._read > self.record.offset:
            self._post()

    async def settle(self) -> None:
        """Until all that was received has been posted."""
        while self._fetching:
            await asyncio.shield(self._fetching)

    async def sees(self, path: str) -> bool:
        """Whether the file exists on its machine. May raise UnreachableError."""
        answer = self._looks.setdefault(path, asyncio.get_running_loop().create_future())
        self.orders.say([Look(type="look", path=path)])
        await asyncio.wait([answer], timeout=_LOOK_S)
        if not answer.done():
            raise UnreachableError(f"{self.record.machine} does not answer.")
        return answer.result()

    def _work(self) -> None:
        while self._lines and not self.busy:
            line, end = self._lines.popleft()
            if line and not self.record.farewell:
                self._hear(line, end)
            if not self.busy:
                self._read = end
        if self._events or self._is_news or self._read - self.record.offset >= _COMMIT_EVERY:
            self._post()

    def _hear(self, line: bytes, end: int) -> None:
        notice = notices.read(line)
        if notice is None:
            if not self._complained:
                log.warning("%s: ignored a notice: %.100r", self.record.machine, line)
            self._complained = True
        elif notice["type"] == "here":
            self._hear_of_machine(notice)
        elif notice["type"] == "beat":
            self._hear_of_time(notice["left_s"])
        elif notice["type"] == "sight":
            if answer := self._looks.pop(notice["path"], None):
                answer.set_result(notice["exists"])
        elif notice["type"] == "farewell":
            self._hear_farewell(notice)
        elif allocation := notices.subject_of(notice, self.record, self._service.state):
            self._hear_of_work(allocation.record, notice, end)

    def _hear_of_machine(self, here: Notice) -> None:
        record, facts = self.record, here["facts"]
        if not record.arrived:
            record.arrived = self._is_news = True
            if record.allocation is not None:
                host = facts["attributes"].get("Machine")
                self._events.append(events.Arrived(record.allocation, host and str(host)))
        # An answer to an earlier server does not show that it is still there.
        if record.allocation is None and here["session"] == self.orders.session:
            if facts["version"] != protocol.VERSION:
                facts["problem"] = "its runner is from another version of rota"
            ends = self._ends(here["left_s"])
            self._up = replace(machine_up(record.machine, facts), ends=ends, account=record.owner)
            self._events.append(self._up)

    def _hear_of_time(self, left_s: float | None) -> None:
        up, ends = self._up, self._ends(left_s)
        if up and up.ends is not None and ends is not None and ends < up.ends - 1:
            self._up = replace(up, ends=ends)
            self._events.append(self._up)

    def _ends(self, left_s: float | None) -> float | None:
        """A notice is always older than it seems, so the earliest estimate is the best."""
        if left_s is None:
            return None
        ends = self._service.clock() + left_s
        return min(ends, (self._up and self._up.ends) or ends)

    def _hear_farewell(self, notice: Notice) -> None:
        try:
            self.record.farewell = msgspec.convert(notice, Farewell)
        except msgspec.ValidationError:
            self.record.farewell = Farewell("broken", notice["message"])
        self._is_news = True
        if self.record.allocation is None:
            self._events.append(events.MachineDown(self.record.machine, "it has left"))

    def _hear_of_work(self, allocation: AllocationRecord, notice: Notice, end: int) -> None:
        if notice["type"] == "chunk":
            self._logs.write(allocation, notice)
            return
        if notice["type"] == "companion":
            notice["log"] = logs.name_of(allocation, notice["name"])
        if isinstance(notice.get("time"), float):
            now = self._service.clock()
            notice["time"] = self._clock.ours(notice["time"], allocation.created, now)
        if notice["type"] == "ended" and self._staging and self._staging.applies(allocation):
            self._fetching = asyncio.get_running_loop().create_future()
            ended = cast(protocol.Ended, notice)
            self._service.spawn(self._fetch(self._staging, allocation, ended, end))
        else:
            self._events += events_of([cast(protocol.Record, notice)])

    async def _fetch(
        self, staging: Staging, allocation: AllocationRecord, ended: protocol.Ended, end: int
    ) -> None:
        async def fetch() -> protocol.Ended:
            return await staging.fetch(self.record, allocation, ended) if self.current else ended

        try:
            fetched = await patiently(fetch)
        finally:
            done, self._fetching = self._fetching, None
            assert done
            done.set_result(None)
        if self.current:
            self._events += events_of([fetched])
            self._read = end
            self._work()

    def _post(self) -> None:
        offset = self.record.offset = self._read
        news, self._events = self._events, []
        is_news, self._is_news = self._is_news, False

        def write(commit: Commit) -> None:
            # Should the commit fail, this conversation is over before anything else runs.
            self.committed = offset
            commit.mailboxes.append(self.record)
            if is_news:
                asyncio.get_running_loop().call_soon(self._tell_news)

        self._service.post(news, write)

    def _tell_news(self) -> None:
        if self.current:
            if self.record.allocation is None and not self.record.farewell:
                self.orders.say([Ping(type="ping")])
            self._on_news(self)
