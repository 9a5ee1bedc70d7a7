"""A relay's two ways to its server: a real folder, or calls to the server's real counter."""

import asyncio
from itertools import count
from math import inf

from rota.model.access import Caller
from rota.runner.relay.folder import FolderMailbox
from rota.runner.relay.mailbox import ClosedError, parse
from rota.service.remote import directory
from tests.faults.server import AwayError
from tests.faults.world import Fault


class _Carrier:
    def __init__(self, world):
        self.disturbed_until = -inf
        """The last moment at which a fault held up its mail."""
        self._world = world
        self._relay = None
        self._cut_until = -inf
        self._notices = bytearray()
        self._on_delivery = None

    def cut_off(self, for_s):
        self._cut_until = max(self._cut_until, self._world.now + for_s)
        self._disturb(for_s)

    def _disturb(self, for_s=3):
        self.disturbed_until = max(self.disturbed_until, self._world.now + for_s)

    def when_delivered(self, callback):
        self._on_delivery = callback

    def stir(self):
        """Its folder has changed."""


class ByFolder(_Carrier):
    def __init__(self, world, folder):
        super().__init__(world)
        self._mailbox = FolderMailbox(folder)
        self._moments = count(step=10)
        """By which it is always time for the mailbox to look at its folder."""
        self._timer = None

    def open(self, relay):
        self._relay = relay
        self.stir()

    def send(self, notices):
        self._notices += notices
        self.stir()

    def stir(self):
        if self._timer is None:
            world = self._world
            delay_s = world.between(0.001, 0.05)
            if world.strikes(Fault.LATE_MESSAGE, self._relay.name):
                self._disturb(delay_s := world.between(0.1, 3))
            self._timer = world.after(delay_s, self._exchange)

    def _exchange(self):
        world, self._timer = self._world, None
        if world.now < self._cut_until:
            self._timer = world.after(self._cut_until - world.now, self._exchange)
            return
        size = len(self._notices)
        if size and world.strikes(Fault.TORN_MESSAGE, self._relay.name):
            size = int(size * world.chance.random())
            self.stir()
        self._mailbox.send(bytes(self._notices[:size]))
        del self._notices[:size]
        try:
            for order in self._mailbox.exchange(next(self._moments))[0]:
                self._relay.obey(order)
        except ClosedError:
            self._relay.exit("closed")
        if self._on_delivery and not self._notices:
            self._on_delivery()

    def close(self):
        if self._timer:
            self._timer.cancel()
        self._timer = self  # So that nothing stirs it again.


class ByCalls(_Carrier):
    """It does what `HttpsMailbox` does in its two threads."""

    def __init__(self, world, server, token):
        super().__init__(world)
        self.heard_at = world.now
        self._server, self._token = server, token
        self._committed = self._received = 0
        self._news = asyncio.Event()
        self._tasks = []

    def open(self, relay):
        self._relay = relay
        self._tasks = [self._world.spawn(work) for work in (self._fetch(), self._post())]

    def send(self, notices):
        self._notices += notices
        self._news.set()

    def close(self):
        for task in self._tasks:
            task.cancel()

    async def _call(self, ask):
        async def request(desk):
            token = desk.tokens.check(self._token)
            found = token and directory.mailbox_of(desk.service, Caller(name="", scope=token.scope))
            return found and await ask(found[1])

        pause_s = 0.1
        while True:
            if self._world.now < self._cut_until:
                await asyncio.sleep(self._cut_until - self._world.now)
            try:
                answer = await self._server.call(request, self._relay.name, on_fault=self._disturb)
            except AwayError:
                await asyncio.sleep(pause_s := min(2 * pause_s, 2))
                continue
            if answer is None:
                self._relay.exit("closed")
                raise asyncio.CancelledError
            if self._world.now >= self._cut_until:
                return answer

    async def _fetch(self):
        session, read = "", 0
        while True:
            told, data = await self._call(lambda c, s=session, at=read: c.pick_up(s, at))
            if told != session:
                session, read = told, 0
                self._news.set()
            read += len(data)
            for order in parse(data):
                self._relay.obey(order)

    async def _post(self):
        while True:
            await self._news.wait()
            self._news.clear()
            offset, body = self._received, bytes(self._notices[self._received - self._committed :])

            async def hand_in(counter, offset=offset, body=body):
                before = counter.conversation.received
                receipt = counter.hand_in(offset, body)
                if receipt.received > before:
                    self.heard_at = self._world.now
                return receipt

            receipt = await self._call(hand_in)
            del self._notices[: max(receipt.committed - self._committed, 0)]
            self._committed = max(receipt.committed, self._committed)
            self._received = max(receipt.received, self._committed)
            if self._on_delivery and not self._notices:
                self._on_delivery()
            elif self._on_delivery or self._received < self._committed + len(self._notices):
                self._news.set()
                await asyncio.sleep(0.05)
