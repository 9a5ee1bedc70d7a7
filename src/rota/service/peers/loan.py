"""One allocation on a peer, as its borrower follows it from sending to release."""

import asyncio
import errno
import os
import re
import time
from binascii import b2a_base64
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from rota.core import events
from rota.core.machine import Allocation
from rota.engines.shell import UnreachableError
from rota.model.companions import names_of
from rota.model.config import ProviderConfig
from rota.model.description import Cause
from rota.model.ids import allocation_id
from rota.model.job import Positive
from rota.model.peers import TAKEN_BACK, UNKNOWN, LogSlice, Report, Run, Stream, Terms, Wish
from rota.model.states import Outcome
from rota.model.units import format_size
from rota.service.launch import launch
from rota.service.peers import packing
from rota.service.peers.line import Blobs, DeclinedError, Line
from rota.service.remote.logs import RemoteLogs
from rota.service.service import Service
from rota.service.staging import sending
from rota.service.staging.blobs import Courier, Source
from rota.service.staging.fetching import Fetch
from rota.service.staging.folder import Owner
from rota.service.staging.needs import needs_of
from rota.service.staging.tickets import Depot, Sent, Ticket, Tickets

_PAUSE_S = 1
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_ROOM_FOR_A_MARK = 256


class Porter(Courier):
    """It does not start on what the lender would never have room for."""

    terms = Terms()

    async def copy(self, source: Source, sizes: Mapping[str, int], name: str) -> None:
        # They are there twice: in the store, and where the task runs.
        if 2 * sum(sizes.values()) > self.terms.disk_mib << 20:
            lent = format_size(self.terms.disk_mib)
            raise DeclinedError(Cause.REFUSED, f"its inputs need more than the {lent} it lends.")
        if sizes:
            await super().copy(source, sizes, name)


@dataclass
class Means:
    """What all the loans from one peer share."""

    peer: str
    config: ProviderConfig
    service: Service
    line: Line
    porter: Porter
    tickets: Tickets
    logs: RemoteLogs
    owners: dict[str, Owner] = field(default_factory=dict)


class Loan:
    def __init__(self, means: Means, allocation: Allocation) -> None:
        self._means = means
        self._job, self.record = allocation.job, allocation.record
        self.owner = self._job.record.owner
        self._name = f"{means.service.store.identity()}-{self.record.id}"
        members = self.record.members
        self._needs = [needs_of(self._job.steps[member.step], member) for member in members]
        self.offered = self.record.id in means.tickets
        """Whether the lender may have the batch."""
        self._report, self._skew_s = Report(), 0.0
        self._news = asyncio.Event()
        self._copied: dict[tuple[int | str, Stream], int] = {}
        self._unwanted_at: float | None = None

    def is_given_up(self) -> bool:
        """Whether nothing more is wanted of it, and the lender has had ample time to say so."""
        if not self.offered:
            return self.record.recalled
        members = self.record.members
        if not all(one.outcome or one.returned or one.cancelled for one in members):
            return False
        self._unwanted_at = self._unwanted_at or time.monotonic()
        grace_s = max(self._job.steps[member.step].spec.grace_s for member in members)
        patience_s = grace_s + self._means.service.config.lost_after_s
        return time.monotonic() - self._unwanted_at > patience_s

    def wish(self) -> Wish:
        record = self.record
        return Wish(
            stamp=self._report.stamp if record.native_id else UNKNOWN,
            heard=[at for at, member in enumerate(record.members) if member.outcome],
            recalled=record.recalled,
            stop=[at for at, m in enumerate(record.members) if m.cancelled or record.eviction],
        )

    def hear(self, report: Report, skew_s: float) -> None:
        self._report, self._skew_s = report, skew_s
        self._news.set()

    async def run(self) -> events.Released | events.Dropped:
        """Gives the event that ends the allocation."""
        while True:
            try:
                if self.record.native_id is None and (failed := await self._send()):
                    return failed
                await self._news.wait()
                if end := await self._follow(self._report):
                    return end
            except UnreachableError:
                await asyncio.sleep(_PAUSE_S)
            except OSError as error:
                return events.Dropped(self.record.id, Cause.VANISHED, f"{error.strerror}.")
            except DeclinedError as error:
                if error.why is not Cause.QUEUE_FULL or self.record.native_id is None:
                    return events.Dropped(self.record.id, error.why, error.cause)
                await asyncio.sleep(_PAUSE_S)

    @property
    def _files(self) -> Owner:
        if self.owner not in self._means.owners:
            self._means.owners[self.owner] = Owner(self.owner)
        return self._means.owners[self.owner]

    async def _send(self) -> events.Released | None:
        means, record, now = self._means, self.record, self._means.service.clock
        await means.service.until(lambda: not means.service.state.fronts[means.peer].problem, None)
        # The lender may already have the batch, so what was once packed is never packed anew.
        sent = self._sent() or await self._pack()
        if error := sent[0].error:
            failure = events.Ended(record.id, 0, now(), Outcome.LAUNCH_ERROR, message=error)
            await means.service.request([events.Started(record.id, 0, now()), failure])
            return events.Released(record.id, now())
        self.offered = True
        batch = packing.pack(
            self._job, record, list(zip(self._needs, sent, strict=False)), means.config
        )
        job = await means.line.call(Positive, f"loans/{self._name}", batch)
        await means.service.request([events.Enqueued(record.id, str(job))])
        return None

    def _sent(self) -> list[Sent]:
        ticket = self._means.tickets.get(self.record.id)
        return (ticket and ticket.members) or []

    async def _pack(self) -> list[Sent]:
        """As far as a member that cannot go. That one leads the next batch, and fails there."""
        means, job = self._means, self._job
        members = list(zip(self.record.members, self._needs, strict=False))
        for member, needs in members:
            if obstacle := packing.obstacle(job.steps[member.step], member, needs):
                raise DeclinedError(Cause.REFUSED, obstacle)
        sent = await sending.send(self._files, job.spec.dir, self._needs, means.porter, self._name)
        sent = sent[: max(1, next((at for at, one in enumerate(sent) if one.error), len(sent)))]
        for at, (member, _) in enumerate(members[: len(sent)]):
            if member.round is not None:
                apart = launch(job.steps[member.step], member, 0, means.config)["apart"]
                sent[at] = replace(sent[at], claim=apart["claim"])
        try:
            means.tickets.save(self.record.id, Ticket(self._name, Depot(), sent))
        except OSError as error:
            raise UnreachableError(f"cannot keep a note of it: {error.strerror}.") from None
        return sent

    async def _follow(self, report: Report) -> events.Released | events.Dropped | None:
        """Only what the borrower asked for is believed. Files are home before an outcome is."""
        service, record, count = self._means.service, self.record, len(self._sent())
        if not count:
            return events.Dropped(record.id, Cause.VANISHED, "The note of what was sent is lost.")
        runs = [run for run in report.runs if run.task < count]
        runs = [run for run in runs if not record.members[run.task].returned]
        await self._copy_logs(report, {run.task for run in runs})
        for run in runs:
            member = record.members[run.task]
            if any(record.members[at].outcome is not Outcome.SUCCEEDED for at in member.after):
                continue
            if member.started is None:
                start = events.Started(record.id, run.task, self._time(run.started))
                await service.request([events.Arrived(record.id), start])
            # An ousted task ends with its allocation, or it would be sent straight back.
            ousted = report.cause is Cause.REFUSED and run.outcome in TAKEN_BACK
            if run.outcome and not (member.outcome or ousted):
                await service.request([await self._ending(run, run.outcome)])
        if report.over:
            return self._end(report)
        if record.arrived is None and report.pending != record.pending:
            news = events.Enqueued(record.id, record.native_id or "", report.pending)
            await service.request([news])
        unstarted = any(m.started is None and not m.returned for m in record.members)
        if record.recalled and record.arrived and unstarted and not report.pending:
            await service.request([events.Recalled(record.id)])
        if report is self._report:
            self._news.clear()
        return None

    def _end(self, report: Report) -> events.Released | events.Dropped:
        record, peer = self.record, self._means.peer
        if report.cause is Cause.REFUSED:
            return events.Dropped(record.id, Cause.REFUSED, report.message)
        # For this cause the core backs off, so a lender that drops all it takes is not flooded.
        if report.cause:
            return events.Dropped(record.id, Cause.VANISHED, f"{peer} no longer has it.")
        if record.arrived is None and not record.recalled:
            return events.Dropped(record.id, Cause.VANISHED, f"It was cancelled at {peer}.")
        return events.Released(record.id, self._means.service.clock())

    def _time(self, theirs: float | None, least: float | None = None) -> float:
        now = self._means.service.clock()
        ours = now if theirs is None else theirs + self._skew_s
        return min(now, max(ours, least or self.record.created))

    async def _copy_logs(self, report: Report, tasks: set[int]) -> None:
        means, steps = self._means, (self._job.steps[m.step] for m in self.record.members)
        writers = {at for at in tasks if self.record.members[at].outcome is None}
        names = {name for step in steps for name in names_of(step.spec)}
        limit = (means.service.config.output_limit_mib << 20) + _ROOM_FOR_A_MARK
        for writer, stream, size in report.logs:
            while writer in writers or writer in names:
                if (offset := self._copied.get((writer, stream), 0)) >= min(size, limit):
                    break
                wanted = LogSlice(writer=writer, stream=stream, offset=offset)
                data = await means.line.call(bytes, f"loans/{self._name}/log", wanted)
                if not (data := data[: size - offset]):
                    break
                chunk = {"writer": writer, "stream": stream, "offset": offset}
                means.logs.write(self.record, {**chunk, "data": b2a_base64(data)})
                self._copied[writer, stream] = offset + len(data)

    async def _ending(self, run: Run, outcome: Outcome) -> events.Ended:
        record, message = self.record, run.message
        if outcome in TAKEN_BACK:
            outcome = Outcome.PREEMPTED
            message = record.eviction or f"{self._means.peer} took its machine back."
            if record.members[run.task].cancelled:
                message = "It was stopped on request."
        elif message:
            own = f"--stderr {allocation_id(record.id)}/"
            message = re.sub(r"--stderr a[0-9]+/", own, message)
        if trouble := await self._fetch(run, outcome is Outcome.SUCCEEDED):
            if outcome is Outcome.SUCCEEDED:
                outcome, message = trouble
            else:
                message = f"{message or ''} {trouble[1]}".lstrip()
        finished = self._time(run.finished, record.members[run.task].started)
        figures = run.exit_code, run.signal, run.max_mem_mib, run.cpu_s
        return events.Ended(record.id, run.task, finished, outcome, *figures, message)

    async def _fetch(self, run: Run, succeeded: bool) -> tuple[Outcome, str] | None:
        """Gives what went wrong, if anything did."""
        fetch = Fetch(
            self._files, self._job.spec, self._needs[run.task], f"{self._name}-{run.task}"
        )
        made, trouble = {path for needs in self._needs for path in needs.returning}, None
        sent = self._sent()[run.task]
        try:
            await fetch.gather(Blobs(self._means.line), run.outputs, sent, succeeded)
            if not await fetch.deliver(sent, made, succeeded) and succeeded:
                trouble = Outcome.CANCELLED, "Another copy of it finished first."
        except OSError as error:
            name = os.fsencode(error.filename or "").decode(errors="backslashreplace")
            cause = f"{error.strerror}{f' ({name})' * bool(name)}"
            if error.errno in _NO_ROOM and not self.record.members[run.task].cancelled:
                raise UnreachableError(cause) from None
            trouble = Outcome.MISSING_OUTPUT, f"Cannot bring its outputs home: {cause}."
        if run.outputs:
            await fetch.clear()
        return trouble
