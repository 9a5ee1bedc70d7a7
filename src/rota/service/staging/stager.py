"""One provider's staging: whether an allocation needs it, and its course from send to tidy."""

import asyncio
import errno
import hashlib
import logging
import os
import posixpath
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast

import msgspec
from msgspec.structs import replace

from rota.core.job import Job
from rota.core.state import State
from rota.engines.shell import OwnShell, Shell, UnreachableError
from rota.model.config import ProviderConfig
from rota.model.home import Home
from rota.model.mailbox import MailboxRecord
from rota.model.records import AllocationRecord
from rota.runner import protocol
from rota.runner.staging import Stage
from rota.service.staging import sending, sight
from rota.service.staging.blobs import Courier, FolderStore, Store
from rota.service.staging.fetching import Fetch
from rota.service.staging.folder import Owner
from rota.service.staging.needs import Needs, needs_of
from rota.service.staging.tickets import Depot, Ticket, Tickets

log = logging.getLogger("rota")

_TIDY_S, _TIDY_AGAIN_S = 1, 10
_TRIM_S = 60
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class Stager:
    """A `remote.staging.Staging`. Its `run` must be running too."""

    def __init__(
        self,
        home: Home,
        provider: str,
        state: Callable[[], State],
        shell_for: Callable[[str | None], Shell] | None = None,
        sees: Callable[[str, str], Awaitable[bool]] | None = None,
    ) -> None:
        """Joined machines have no shell. `sees` tells whether a mailbox's machine has a file."""
        self._folder = f"{home.dir}/staging/{provider}"
        self._provider = provider
        self._state = state
        self._shell_for = shell_for
        self._sees = sees
        self._tickets = Tickets(f"{self._folder}/tickets")
        self._owners: dict[str, Owner] = {}
        self._couriers: dict[Depot, Courier] = {}
        self._sight = sight.Sight()
        self._needs: dict[int, tuple[list[Needs], set[str]]] = {}
        self._busy = asyncio.Event()

    @property
    def _config(self) -> ProviderConfig:
        return self._state().config.provider(self._provider) or ProviderConfig(stage="never")

    def applies(self, allocation: AllocationRecord) -> bool:
        if allocation.id in self._tickets:
            return True
        if (stage := self._config.stage) != "auto":
            return stage == "always"
        job = self._state().jobs.get(allocation.job)
        return job is not None and not self._sight.known(self._view(job, allocation))

    def _view(self, job: Job, allocation: AllocationRecord) -> sight.View:
        # Not by name, which the next machine to join may have too.
        machine = None if self._shell_for else self._state().machines.get(allocation.machine)
        return sight.View(machine, job.record.owner, job.spec.dir)

    async def _is_needed(self, mailbox: MailboxRecord, job: Job, record: AllocationRecord) -> bool:
        async def look() -> bool:
            if mailbox.as_owners:  # Its tasks have accounts that must not share a cache or a token.
                return True
            if self._sees:
                return await self._owner(job).shows(job.spec.dir, partial(self._sees, mailbox.name))
            return await sight.through(self._shell(mailbox.account), self._owner(job), job.spec.dir)

        if (stage := self._config.stage) != "auto":
            return stage == "always" and not mailbox.as_owners
        return not await self._sight.find_out(self._view(job, record), look)

    async def send(
        self, mailbox: MailboxRecord, allocation: AllocationRecord, order: protocol.Assign
    ) -> protocol.Assign | str:
        job = self._state().jobs.get(allocation.job)
        ticket = self._tickets.get(allocation.id)
        if job is None or not (ticket or await self._is_needed(mailbox, job, allocation)):
            return order
        ticket = ticket or Ticket(os.urandom(8).hex(), _depot(mailbox))
        members, _ = self._needs_of(job, allocation)
        courier = self._courier(ticket.depot)
        # The runner may already have the order, so what was once sent is never packed anew.
        if ticket.members is None:
            self._save(allocation, ticket)
            sent = await sending.send(self._owner(job), job.spec.dir, members, courier, ticket.name)
            for at, usual in enumerate(order["members"]):
                if "apart" in usual:
                    sent[at] = replace(sent[at], claim=usual["apart"]["claim"])
            ticket = replace(ticket, members=sent)
            self._save(allocation, ticket)
        assert ticket.members is not None
        errors = {sent.error for sent in ticket.members}
        if len(errors) == 1 and (error := errors.pop()):
            return error
        launches = []
        for usual, needs, member in zip(order["members"], members, ticket.members, strict=True):
            stage = Stage(
                name=ticket.name,
                root=courier.store.root,
                limit=self._config.cache_mib << 20,
                folder=job.spec.dir,
                inputs=member.lists,
                outputs=needs.outputs,
                always=needs.always,
                error=member.error,
                last=needs is members[-1] and "companions" not in usual,
            )
            launches.append(needs.staged(usual, stage))
        return {**order, "members": launches}

    async def fetch(
        self, mailbox: MailboxRecord, allocation: AllocationRecord, ended: protocol.Ended
    ) -> protocol.Ended:
        job, ticket = self._state().jobs.get(allocation.job), self._tickets.get(allocation.id)
        at, succeeded = ended["member"], ended["outcome"] == "succeeded"
        if "staged" not in ended or job is None or not self._awaits(allocation.id, at):
            return ended
        if ticket is None or ticket.members is None:
            return _spoilt(ended, "lost", "The server has lost its note of what was staged.")
        sent, (members, made) = ticket.members[at], self._needs_of(job, allocation)
        fetch = Fetch(self._owner(job), job.spec, members[at], f"{ticket.name}-{at}")
        try:
            staged = msgspec.convert(ended["staged"], dict[str, tuple[str, int]])
            await fetch.gather(self._courier(ticket.depot).store, staged, sent, succeeded)
            if self._awaits(allocation.id, at):
                won = await fetch.deliver(sent, made, succeeded)
                if succeeded and not won:
                    ended = _spoilt(ended, "cancelled", "Another copy of it finished first.")
        except msgspec.ValidationError:
            ended = _spoilt(ended, "missing_output", "Its runner's list of outputs is unsound.")
        except OSError as error:
            cause = f"{error.strerror}{f' ({error.filename})' * bool(error.filename)}"
            if error.errno in _NO_ROOM and not self._is_cancelled(allocation.id, at):
                log.warning("the outputs of a%d wait for room in %s", allocation.id, job.spec.dir)
                raise UnreachableError(cause) from None
            ended = _spoilt(ended, "missing_output", f"Cannot bring its outputs home: {cause}.")
        await fetch.clear()
        return ended

    def _awaits(self, allocation: int, member: int) -> bool:
        """An attempt that was given up for lost must not overwrite what a later one has made."""
        held = self._state().allocations.get(allocation)
        members = held.record.members if held else []
        return 0 <= member < len(members) and members[member].outcome is None

    def _is_cancelled(self, allocation: int, member: int) -> bool:
        held = self._state().allocations.get(allocation)
        return held is None or held.record.members[member].cancelled

    def store_for(self, mailbox: MailboxRecord, name: str) -> Store | None:
        """The blobs that a joined machine may call for, while it has the allocation so named."""
        depot = _depot(mailbox)
        held = any(t.name == name and t.depot == depot for t in self._tickets.values())
        return self._courier(depot).store if held and depot.root is None else None

    async def run(self) -> None:
        """Clear up after allocations that have ended, until cancelled."""
        trimmed: dict[Depot, float] = {}
        try:
            while True:
                if not self._tickets:
                    self._busy.clear()
                    await self._busy.wait()
                await asyncio.sleep(_TIDY_S)
                for depot in {ticket.depot for ticket in self._tickets.values()}:
                    try:
                        await self._tidy(depot, trimmed)
                    except UnreachableError:
                        await asyncio.sleep(_TIDY_AGAIN_S)
        finally:
            await asyncio.gather(*(owner.shell.close() for owner in self._owners.values()))

    async def _tidy(self, depot: Depot, trimmed: dict[Depot, float]) -> None:
        held = {number: t.name for number, t in self._tickets.items() if t.depot == depot}
        ended = [number for number in held if number not in self._state().allocations]
        if not ended:
            return
        store = self._courier(depot).store
        await store.release([held[number] for number in ended])
        if len(ended) == len(held) or time.monotonic() > trimmed.get(depot, 0) + _TRIM_S:
            await store.trim(self._config.cache_mib << 20)
            trimmed[depot] = time.monotonic()
        for number in ended:
            self._tickets.discard(number)
            self._needs.pop(number, None)

    def _save(self, allocation: AllocationRecord, ticket: Ticket) -> None:
        try:
            self._tickets.save(allocation.id, ticket)
        except OSError as error:
            raise UnreachableError(f"Cannot write to {self._folder}: {error.strerror}.") from None
        self._busy.set()

    def _needs_of(self, job: Job, allocation: AllocationRecord) -> tuple[list[Needs], set[str]]:
        """Each member's, and all that they make."""
        if allocation.id not in self._needs:
            members = [needs_of(job.steps[member.step], member) for member in allocation.members]
            self._needs[allocation.id] = members, {p for needs in members for p in needs.returning}
        return self._needs[allocation.id]

    def _owner(self, job: Job) -> Owner:
        if (name := job.record.owner) not in self._owners:
            self._owners[name] = Owner(name)
        return self._owners[name]

    def _shell(self, account: str | None) -> Shell:
        return self._shell_for(account) if self._shell_for else OwnShell()

    def _courier(self, depot: Depot) -> Courier:
        if depot not in self._couriers:
            if depot.root is not None:
                store = FolderStore(self._shell(depot.account), depot.root)
            else:
                name = hashlib.sha256(ascii((depot.machine, depot.account)).encode()).hexdigest()
                store = FolderStore(OwnShell(), f"{self._folder}/{name[:16]}", shared=False)
            self._couriers[depot] = Courier(store)
        return self._couriers[depot]


def _depot(mailbox: MailboxRecord) -> Depot:
    if mailbox.folder is None:
        return Depot(mailbox.owner, machine=mailbox.machine)
    return Depot(mailbox.account, posixpath.dirname(posixpath.dirname(mailbox.folder)))


def _spoilt(ended: protocol.Ended, outcome: str, message: str) -> protocol.Ended:
    """A failure keeps its own outcome, which is the first thing to mend."""
    if ended["outcome"] != "succeeded":
        outcome, message = ended["outcome"], f"{ended.get('message', '')} {message}".lstrip()
    return cast(protocol.Ended, {**ended, "outcome": outcome, "message": message})
