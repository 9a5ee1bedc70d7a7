"""A lender's dealings with one peer. Nothing here can name another peer's loans or blobs."""

import asyncio
import errno
import hashlib
import logging
import os
import re
import time
from collections.abc import Collection
from contextlib import suppress

from rota.core.restore import restore_job
from rota.model.description import Cause
from rota.model.errors import InputError, NotFoundError, UnavailableError
from rota.model.home import Home
from rota.model.peers import (
    LOAN_NAME,
    LONGEST_POLL_S,
    MAX_LOAD,
    MAX_LOANS,
    UNKNOWN,
    GuestBatch,
    LogSlice,
    PeerConfig,
    Poll,
    Report,
    Wish,
)
from rota.model.requests import Submission
from rota.model.sharing import PEER_PREFIX
from rota.model.states import Outcome
from rota.model.units import format_size
from rota.model.validate import validate_job
from rota.runner import cache, scratch
from rota.runner.errands import List, Read
from rota.service.peers import admission, quarters
from rota.service.peers.locker import Locker
from rota.service.peers.lodging import Lodging
from rota.service.peers.stay import Stay
from rota.service.service import Service
from rota.service.submissions import Submissions

log = logging.getLogger("rota")

_GONE = Report(stamp=UNKNOWN, over=True, cause=Cause.VANISHED, message="It has no such work.")
_GLANCE_S = 0.25
"""Logs grow with no commit to tell of it."""


def folder_for(home: Home) -> str:
    return f"{home.dir}/guests"


class Host:
    def __init__(self, peer: str, service: Service, submissions: Submissions, home: Home) -> None:
        self.owner = PEER_PREFIX + peer
        self.config = service.config.peers.get(peer, PeerConfig())
        self.welcome = peer in service.config.peers
        self.stays: dict[str, Stay] = {}
        self.locker = Locker(
            f"{folder_for(home)}/{peer}",
            self.config.disk_mib << 20,
            lambda: [stay.weight for stay in self.stays.values()],
        )
        self._service = service
        self._submissions = submissions
        self._home = home
        self._weigh_at = 0.0
        jobs = service.state.jobs.values()
        running = [job.record.token for job in jobs if job.record.owner == self.owner]
        for loan in dict.fromkeys([*List(f"{self.locker.folder}/pins").perform(), *running]):
            self._find_job(self._open(loan))

    def _open(self, loan: str) -> Stay:
        # The same after a restart, and not a name that another account could take first.
        secret = f"{self._service.store.identity()} {self._home.dir} {self.owner} {loan}"
        name = hashlib.sha256(secret.encode()).hexdigest()[:20]
        folder = f"{os.path.realpath(self.config.dir)}/rota-guest-{name}/files"
        self.stays[loan] = Stay(loan, folder, self._service, self._home.logs)
        return self.stays[loan]

    def _find_job(self, stay: Stay) -> None:
        state, store = self._service.state, self._service.store
        if record := store.job_by_token(self.owner, stay.name):
            stay.attach(state.jobs.get(record.id) or restore_job(store.whole_job(record)))

    def stay(self, loan: str, *, begin: bool = False) -> Stay:
        stay = self.stays.get(loan)
        if stay is None and begin and not self._service.store.job_by_token(self.owner, loan):
            if not re.match(LOAN_NAME, loan):
                raise InputError("this cannot be a loan's name.")
            if len(self.stays) >= MAX_LOANS:
                raise UnavailableError(f"it takes {MAX_LOANS:,} batches from a peer at most.")
            cache.pin(self.locker.folder, loan, [])  # Which is how a restart knows of it.
            stay = self._open(loan)
        if stay is None or stay.closing:
            raise NotFoundError("it has no such work.")
        stay.asked_at = time.monotonic()
        return stay

    async def claim(self, loan: str, digests: list[str]) -> dict[str, int]:
        return await self.locker.claim(self.stay(loan, begin=True).name, digests)

    async def admit(self, loan: str, batch: GuestBatch, token: str | None) -> int:
        """Gives the guest job's id, and the same again for a repeat."""
        stay = self.stay(loan, begin=True)
        stay.token = token
        async with stay.turn:
            self.stay(loan)
            if stay.job is None:
                name = f"{self.owner.removeprefix(PEER_PREFIX)}-a{loan.partition('-')[2]}"
                spec = admission.guest_job(name, batch, stay.quarters, self.config)
                validate_job(spec)
                await self._furnish(stay, batch)
                submission = Submission(job=spec, token=loan, refuse_unrunnable=True)
                await self._submissions.submit(self.owner, submission)
                self._find_job(stay)
        assert stay.job is not None
        return stay.job.id

    async def _furnish(self, stay: Stay, batch: GuestBatch) -> None:
        locker, ids = self.locker, Lodging.of(self.config).ids()
        files = {admission.within(batch.folder, path): one for path, one in batch.files.items()}
        folders = {admission.within(batch.folder, task.dir) for task in batch.tasks}
        try:
            contents, weight = await asyncio.to_thread(
                quarters.read_lists, locker.folder, files, locker.limit
            )
            stay.weight = 0
            await locker.require(weight)
            stay.weight = weight
            await asyncio.to_thread(
                quarters.furnish,
                stay.quarters,
                locker.folder,
                contents,
                {batch.folder, *folders},
                ids,
            )
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise UnavailableError("its disk is full.") from None
            raise InputError(f"cannot lay out its inputs: {error.strerror}.") from None

    async def poll(self, poll: Poll, token: str | None) -> dict[int, Report]:
        """Do as the borrower wishes. Gives what has changed, after a wait if nothing has."""
        deadline = time.monotonic() + LONGEST_POLL_S * poll.wait
        own = self._loans_of(poll.identity)
        for number, stay in own.items():
            if number in poll.wishes:
                stay.asked_at, stay.token = time.monotonic(), token
            elif number <= poll.last:
                stay.closing = True
        while True:
            for number, stay in own.items():
                await self._settle(stay, poll.wishes.get(number))
            reports = {n: self._report(own.get(n), wish) for n, wish in poll.wishes.items()}
            news = {n: one for n, one in reports.items() if one.stamp != poll.wishes[n].stamp}
            left_s, own = deadline - time.monotonic(), self._loans_of(poll.identity)
            if news or left_s <= 0 or max(own, default=0) > poll.last:
                return news
            await self._stir(list(own.values()), min(left_s, _GLANCE_S))

    async def _stir(self, stays: list[Stay], timeout_s: float) -> None:
        """Return when a job has come or gone, or any of their tasks has started or ended."""

        def progress() -> object:
            jobs = self._service.state.jobs
            return len(jobs), [stay.live and dict(stay.live.record.counts) for stay in stays]

        before = progress()
        await self._service.until(lambda: progress() != before, timeout_s)

    def _loans_of(self, identity: str) -> dict[int, Stay]:
        named = ((*loan.partition("-"), stay) for loan, stay in self.stays.items())
        return {int(number): stay for whose, _, number, stay in named if whose == identity}

    def _report(self, stay: Stay | None, wish: Wish) -> Report:
        return _GONE if stay is None or stay.closing or stay.job is None else stay.report(wish)

    async def _settle(self, stay: Stay, wish: Wish | None = None) -> None:
        ended = stay.uncollected()
        if cancel := stay.cancellation(wish):
            await self._service.request([cancel])
        room_is_coming = not stay.ousted and any(other.ousted for other in self.stays.values())
        if ended and not (stay.closing or stay.turn.locked() or room_is_coming):
            # Large outputs must not hold up the news of other loans.
            await asyncio.wait([asyncio.ensure_future(self._collect(stay))], timeout=_GLANCE_S)

    async def _collect(self, stay: Stay) -> None:
        async with stay.turn:
            for attempt in [] if stay.closing else stay.uncollected():
                with suppress(OSError):
                    stay.weight = await asyncio.to_thread(stay.weigh)
                room = await self.locker.room(stay.weight)
                collector = quarters.Collector(stay.quarters, self.locker.folder, stay.name, room)
                run = await asyncio.to_thread(stay.collect, attempt, collector)
                self.locker.spend(room - collector.room)
                # If another loan has taken the room, this one may just as well be sent again.
                heaviest = all(stay.weight >= other.weight for other in self.stays.values())
                if run.outcome is Outcome.PREEMPTED is not attempt.outcome and heaviest:
                    stay.ousted = "Its outputs are more than the disk that is lent has room for."
                stay.ended[attempt.step] = run

    async def read_log(self, loan: str, wanted: LogSlice) -> bytes:
        path = self.stay(loan).log_path(wanted.writer, wanted.stream)
        with suppress(FileNotFoundError):
            return await asyncio.to_thread(Read(path or "", wanted.offset, MAX_LOAD).perform)
        return b""

    async def tend(self, tokens: Collection[str]) -> None:
        """What must happen though the borrower is silent. `tokens` are those of its that hold."""
        for stay in list(self.stays.values()):
            if not stay.closing and (why := self._why_unwelcome(stay, tokens)):
                log.warning("loan %s of %s is ended: %s", stay.name, self.owner, why)
                stay.closing = True
            await self._settle(stay)
            if stay.closing and stay.live is None and not stay.turn.locked():
                await self._clear(stay)
        if (began := time.monotonic()) >= self._weigh_at:
            await self._hold_to_the_limit()
            self._weigh_at = began + 10 * (time.monotonic() - began)

    def _why_unwelcome(self, stay: Stay, tokens: Collection[str]) -> str | None:
        if not self.welcome:
            return "the peer is no longer in the config"
        if not tokens or (stay.token and stay.token not in tokens):
            return "its token has expired or been revoked"
        if time.monotonic() - stay.asked_at >= self._service.config.lost_after_s:
            return "there has been no word of it"
        return None

    async def _clear(self, stay: Stay) -> None:
        await asyncio.to_thread(quarters.clear, stay.quarters)
        if stay.log_folder:
            await asyncio.to_thread(scratch.remove, stay.log_folder)
        await self.locker.store.release([stay.name])
        del self.stays[stay.name]

    async def _hold_to_the_limit(self) -> None:
        running = [s for s in self.stays.values() if s.live and s.live.allocations and not s.ousted]
        for stay in running:
            try:
                stay.weight = await asyncio.to_thread(stay.weigh)
            except OSError as error:
                stay.ousted = f"What it keeps on the disk cannot be measured: {error.strerror}."
        leaving = any(stay.ousted for stay in self.stays.values())
        if running and not leaving and await self.locker.room() < 0:
            limit = format_size(self.config.disk_mib)
            heaviest = max(running, key=lambda stay: stay.weight)
            heaviest.ousted = f"It took more than the {limit} of disk that is lent."
