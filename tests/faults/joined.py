"""A machine that joins by calling, and that joins again whenever its relay has gone."""

import asyncio
from contextlib import suppress

from rota.model.access import Caller
from rota.model.errors import InputError
from rota.model.mailbox import Application
from rota.runner import protocol
from rota.service.remote import directory
from tests.faults.carriers import ByCalls
from tests.faults.relay import Relay
from tests.faults.runner import Host
from tests.faults.server import AwayError
from tests.faults.world import LOST_AFTER_S, Fault


class JoiningMachine:
    def __init__(self, world, truth, server):
        self._world, self._truth, self._server = world, truth, server
        self._relay = None
        self._life = world.spawn(self._keep_joining())

    def suffer(self):
        if (relay := self._relay) is None or relay.gone:
            return
        relay.suffer()
        if self._world.strikes(Fault.NODE_DIES, relay.name):
            relay.exit("killed")
        elif self._world.strikes(Fault.PREEMPTION, relay.name):
            relay.evict("signal")

    def leave(self):
        self._life.cancel()
        if self._relay:
            self._relay.evict("signal")

    async def _keep_joining(self):
        while True:
            with suppress(InputError):
                await self._serve(await self._join())
            await self._world.pause(0.5, 10)

    async def _join(self):
        form = Application(name="box", version=protocol.VERSION, nonce=self._world.token_hex(8))
        admin = Caller(name="root", admin=True)
        while True:
            with suppress(AwayError):
                return await self._server.call(
                    lambda desk: directory.join(desk.service, form, admin), "joining"
                )
            await asyncio.sleep(1)

    async def _serve(self, admission):
        world, truth, gone = self._world, self._truth, asyncio.Event()
        carrier = ByCalls(world, self._server, admission.token)

        def may_be_lost():
            """The server counts a silence in whole seconds, and only while it is up itself."""
            return world.now - max(carrier.heard_at, truth.started_at) > LOST_AFTER_S - 2

        host, terms = Host(admission.machine, cpus=3), {"beat_s": admission.beat_s}
        self._relay = Relay(world, truth, host, terms, carrier, may_be_lost, lambda _: gone.set())
        await gone.wait()
