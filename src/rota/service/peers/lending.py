"""The lender's side: who is served, on what terms, and clearing up after them."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator

from rota.core.machine import Machine
from rota.core.room import CPUS, MEM, WHOLE_GPU
from rota.model.access import Caller, Kind
from rota.model.config import LOCAL
from rota.model.errors import ForbiddenError, RotaError
from rota.model.home import Home
from rota.model.job import Attribute
from rota.model.peers import GuestBatch, News, Offer, Poll, Terms
from rota.model.sharing import PEER_PREFIX
from rota.runner.errands import List
from rota.service.peers.host import Host, folder_for
from rota.service.peers.lodging import Lodging
from rota.service.service import Service
from rota.service.submissions import Submissions
from rota.service.tokens import Tokens

log = logging.getLogger("rota")

_TEND_S = 0.5
_TRY_AGAIN_S = 5
_PRIVATE_ATTRIBUTES = ("Machine", "UtsnameNodename", "UtsnameRelease", "UtsnameVersion")


class Lending:
    def __init__(
        self, service: Service, submissions: Submissions, home: Home, tokens: Tokens
    ) -> None:
        self._service = service
        self._tokens = tokens
        owners = (job.record.owner for job in service.state.jobs.values())
        guests = [name.removeprefix(PEER_PREFIX) for name in owners if name.startswith(PEER_PREFIX)]
        names = dict.fromkeys([*service.config.peers, *List(folder_for(home)).perform(), *guests])
        self._hosts = {name: Host(name, service, submissions, home) for name in names}
        self._flaws: dict[str, tuple[str | None, float]] = {}
        self._called = asyncio.Event()

    def host(self, caller: Caller) -> Host:
        name = caller.name.removeprefix(PEER_PREFIX)
        if name not in self._service.config.peers:
            raise ForbiddenError(
                f'it does not know the peer "{name}", for which the token was made.',
                f"Its admin can add [peers.{name}] to its config, and restart it.",
            )
        self._called.set()
        return self._hosts[name]

    async def flaw(self, name: str) -> str | None:
        """Why this peer's work cannot be run here."""
        flaw, until = self._flaws.get(name, (None, 0))
        if name not in self._flaws or (flaw and time.monotonic() > until):
            config = self._hosts[name].config
            flaw = await asyncio.to_thread(Lodging.of(config).flaw)
            if not (flaw or os.access(config.dir, os.W_OK | os.X_OK)):
                flaw = "its folder for guests cannot be written to"
            self._flaws[name] = flaw, time.monotonic() + _TRY_AGAIN_S
        return flaw or (None if list(self._machines()) else "it has no machine of its own to lend")

    async def admit(self, caller: Caller, loan: str, batch: GuestBatch) -> int:
        host = self.host(caller)
        if flaw := await self.flaw(caller.name.removeprefix(PEER_PREFIX)):
            raise ForbiddenError(f"{flaw}.")
        return await asyncio.shield(host.admit(loan, batch, caller.token))

    async def poll(self, caller: Caller, poll: Poll) -> News:
        host = self.host(caller)
        reports = await host.poll(poll, caller.token)
        flaw = await self.flaw(caller.name.removeprefix(PEER_PREFIX))
        machines, now = list(self._machines()), self._service.clock()
        terms = Terms(
            machines=[_offer(machine, now) for machine in machines],
            attributes=_attributes(machines),
            disk_mib=host.config.disk_mib,
            grace_s=host.config.grace_s,
            lodging=str(Lodging.of(host.config)),
            refusal=flaw,
        )
        return News(now=now, terms=terms, reports=reports)

    def open_jobs(self) -> set[int]:
        """Guest jobs whose borrower may still ask after them."""
        return {s.job.id for host in self._hosts.values() for s in host.stays.values() if s.job}

    def _machines(self) -> Iterator[Machine]:
        for machine in self._service.state.machines.values():
            if (config := machine.config) and config.engine == LOCAL and config.default:
                yield machine

    async def run(self) -> None:
        """Until cancelled. With no guest here, it does nothing."""
        while True:
            if not any(host.stays for host in self._hosts.values()):
                self._called.clear()
                await self._called.wait()
            await asyncio.sleep(_TEND_S)
            for name, host in self._hosts.items():
                try:
                    await host.tend(self._tokens.ids_of(Kind.PEER, name))
                except Exception as error:
                    bug = not isinstance(error, RotaError | OSError)
                    log.error("tending the work of %s: %s", name, error, exc_info=bug)
                    await asyncio.sleep(_TRY_AGAIN_S)


def _offer(machine: Machine, now: float) -> Offer:
    room, takes = machine.room, machine.takes_work(now)
    free = (gpu for gpu in room.gpus if gpu.id not in machine.foreign_gpus)
    return Offer(
        cpus=room.capacity.get(CPUS, 0),
        mem_mib=room.capacity.get(MEM, 0),
        gpus=len(room.gpus),
        free_cpus=max(0, room.free(CPUS)) if takes else 0,
        free_mem_mib=max(0, room.free(MEM)) if takes else 0,
        free_gpus=sum(max(0, 1 - room.gpu_used.get(g.id, 0) / WHOLE_GPU) for g in free) * takes,
    )


def _attributes(machines: list[Machine]) -> dict[str, bool | int | float | str]:
    """What `requires` may ask of a guest's machine. It must hold for all of them."""
    each: list[dict[str, Attribute]] = [
        {**machine.record.detected.attributes, **machine.config.attributes}
        for machine in machines
        if machine.record.detected and machine.config
    ]
    return {
        name: value
        for name, value in (each[0] if each else {}).items()
        if name not in _PRIVATE_ATTRIBUTES and not isinstance(value, list)
        if all(other.get(name) == value for other in each)
    }
