"""Draining a provider or a machine, and how far that has come."""

from rota.core import draining
from rota.core.events import DrainMachine, ResumeMachine
from rota.core.machine import Machine
from rota.model.errors import NotFoundError, suggest
from rota.model.views import DrainView
from rota.service.service import Service


class Drains:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def start(self, name: str, within_s: float) -> DrainView:
        self._machines(name)
        await self._service.request([DrainMachine(name, self._service.clock() + within_s)])
        return self.progress(name)

    async def resume(self, name: str) -> DrainView:
        self._machines(name)
        [resumed] = await self._service.request([ResumeMachine(name)])
        view = self.progress(name)
        view.resumed = bool(resumed)
        return view

    async def change(self, name: str, wait_s: float) -> DrainView:
        """Answers once something has left, or after `wait_s`."""
        self._machines(name)
        before = self.progress(name)
        if before.remaining:
            await self._service.until(lambda: self.progress(name) != before, wait_s)
        return self.progress(name)

    def progress(self, name: str) -> DrainView:
        machines = draining.named(self._service.state, name)
        drains = [machine.record.drain for machine in machines if machine.record.drain]
        held = [one.record for machine in machines for one in machine.holders.values()]
        migrating = sum(record.migrating for record in held)
        moved = sum(drain.migrated for drain in drains)
        staying = len(held) - migrating
        return DrainView(
            name=name,
            draining=bool(drains),
            deadline=min((drain.deadline for drain in drains), default=None),
            remaining=len(held),
            migrating=migrating,
            migrated=moved - migrating,
            finished=max(0, sum(drain.allocations for drain in drains) - moved - staying),
        )

    def _machines(self, name: str) -> list[Machine]:
        state = self._service.state
        if machines := draining.named(state, name):
            return machines
        known = {
            word for machine in state.everywhere() for word in (machine.name, machine.provider)
        }
        mend = suggest(name, known, "`rota providers` lists them.")
        raise NotFoundError(f'no provider or machine is called "{name}".', mend)
