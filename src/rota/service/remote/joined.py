"""The provider whose machines come of their own accord, by `rota runner`."""

import asyncio
import logging
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

import msgspec
from msgspec.structs import replace

from rota.core.effects import Assign, Order, Recall
from rota.core.events import MachineGone
from rota.engines.shell import OwnShell, UnreachableError
from rota.model.access import Caller, Kind
from rota.model.description import Cause
from rota.model.errors import ForbiddenError, InputError, RotaError
from rota.model.home import Home
from rota.model.mailbox import Admission, Application, MailboxRecord, mailbox_name
from rota.model.units import format_duration
from rota.runner import protocol
from rota.runner.errands import List, MakeFolder, Read, Resolve, Write
from rota.runner.relay.folder import APPLICATION, REFUSAL
from rota.service.remote.conversation import Conversation, beat_s
from rota.service.remote.office import PostOffice, furnish, mailbox_folder
from rota.service.service import Service
from rota.service.staging.stager import Stager

log = logging.getLogger("rota")

MAX_MACHINES = 1000
_LOOK_S = 1


class JoinedMachines:
    runner_pid = None

    def __init__(self, name: str, home: Home) -> None:
        self._name = name
        self._shell = OwnShell()
        self._service: Service
        self._stirred = asyncio.Event()
        self._admitting = asyncio.Lock()
        self.office = PostOffice(name, home.logs, lambda _: self._shell, self._hear_news)
        self._stager = Stager(home, name, lambda: self._service.state, None, self.office.sees)
        self.office.staging = self._stager

    async def run(self, service: Service) -> None:
        self._service = service
        self.office.resume(service)
        service.spawn(self.office.run())
        service.spawn(self._stager.run())
        if (config := service.config.provider(self._name)) and config.dir:
            service.spawn(self._watch_folder(config.dir))
        while True:
            self._stirred.clear()
            for conversation in list(self.office.conversations.values()):
                if gone := self._departure(conversation):
                    log.info("%s has left. %s", gone.machine, gone.message)
                    await self.office.close([conversation.record.name], [gone])
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_S if self.office.conversations else None):
                    await self._stirred.wait()

    def perform(self, effects: Sequence[Order]) -> None:
        self.office.perform(effect for effect in effects if isinstance(effect, Assign | Recall))

    async def close(self) -> None:
        """Its machines wait for the next server."""

    def _hear_news(self, _conversation: Conversation) -> None:
        self._stirred.set()

    def _departure(self, conversation: Conversation) -> MachineGone | None:
        record, limit_s = conversation.record, self._service.config.lost_after_s
        if farewell := record.farewell:
            cause = {"broken": Cause.NODE_FAILED, "signal": Cause.PREEMPTED}.get(farewell.reason)
            return MachineGone(record.machine, cause, farewell.message)
        if conversation.silent_s >= limit_s:
            message = f"Its machine was silent for {format_duration(limit_s)}."
            return MachineGone(record.machine, Cause.VANISHED, message)
        return None

    async def admit(self, application: Application, caller: Caller) -> Admission:
        """For a machine that calls. Unless an admin vouches for it, it serves only the caller."""
        if caller.kind is Kind.PEER or caller.scope:
            raise ForbiddenError(
                "this token cannot join a machine.", "`rota token create --runner NAME` makes one."
            )
        owner = None if caller.admin or caller.kind is Kind.RUNNER else caller.name
        async with self._admitting:
            record = self._enrol(application, owner)
            known = self.office.conversations.get(record.name)
            if known:  # The answer was lost on its way.
                if known.record.arrived or known.record.owner != owner or not known.record.token:
                    raise InputError("this machine has joined already.")
                record = known.record
                await self.office.tokens.revoke([known.record.token])
            token = await self.office.issue_token(record, parent=caller.token)
            await (self.office.save(record) if known else self.office.register([record]))
        return replace(self._welcome(record), token=token)

    def _enrol(self, application: Application, owner: str | None) -> MailboxRecord:
        if application.version != protocol.VERSION:
            raise InputError(
                "this machine and the server have different versions of rota.",
                "Install the server's version here. `rota server status` shows it.",
            )
        taken = {one.record.machine for one in self.office.conversations.values()}
        if len(taken) >= MAX_MACHINES:
            raise InputError(f"{self._name} has {MAX_MACHINES} machines, and takes no more.")
        wanted = f"{self._name}/{application.name}"
        names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
        shared = self.office.service.config.access.shared
        return MailboxRecord(
            name=mailbox_name(application),
            provider=self._name,
            machine=next(name for name in names if name not in taken),
            owner=owner,
            # Otherwise, all who may submit would be root there.
            as_owners=application.is_root and shared and owner is None,
        )

    def _welcome(self, record: MailboxRecord) -> Admission:
        log.info("%s has joined", record.machine)
        self._stirred.set()
        return Admission(machine=record.machine, beat_s=beat_s(self._service), owner=record.owner)

    async def _watch_folder(self, folder: str) -> None:
        """Only the server's own account can write there, so whoever does needs no token."""
        told = ""
        for record in [one.record for one in self.office.conversations.values()]:
            if record.folder and not record.arrived:  # The last server may not have answered it.
                with suppress(OSError, UnreachableError):
                    await self._shell.do_all(furnish(record, self._welcome(record)))
        while True:
            try:
                root = await self._shell.do(Resolve(folder))
                await self._shell.do(MakeFolder(mailbox_folder(root, "")))
                await asyncio.to_thread(_require_private, mailbox_folder(root, ""))
                for name in await self._shell.do(List(mailbox_folder(root, ""))):
                    if name not in self.office.conversations:
                        await self._consider(mailbox_folder(root, name))
            except (OSError, UnreachableError) as error:
                if told != (told := str(error)):
                    log.error("provider %s cannot use its dir: %s", self._name, error)
            await asyncio.sleep(_LOOK_S)

    async def _consider(self, folder: str) -> None:
        try:
            if await self._shell.do(List(folder)) != [APPLICATION]:
                return
            text = await self._shell.do(Read(f"{folder}/{APPLICATION}"))
            application = msgspec.json.decode(text, type=Application)
        except (OSError, ValueError):
            return
        if mailbox_name(application) != os.path.basename(folder):
            return
        async with self._admitting:
            try:
                record = replace(self._enrol(application, None), folder=folder)
            except InputError as refusal:
                await self._shell.do(Write(f"{folder}/{REFUSAL}", _words(refusal)))
                return
            (conversation,) = await self.office.register([record])
        self.office.carry(conversation)
        await self._shell.do_all(furnish(record, self._welcome(record)))


def _require_private(folder: str) -> None:
    found = os.stat(folder)
    if found.st_uid != os.geteuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"others than the server's account can write to {folder}")


def _words(error: RotaError) -> bytes:
    return f"{error.cause}\n{error.mend}".encode()
