"""The orders for one remote runner, from the core's effects to lines that wait for a carrier."""

import asyncio
import secrets
from collections.abc import Callable, Iterable

from msgspec import json

from rota.core import events
from rota.core.effects import Assign, Recall
from rota.model.mailbox import MailboxRecord
from rota.model.records import AllocationRecord
from rota.model.states import Outcome
from rota.runner.relay.messages import Greeting
from rota.service.messages import Orders
from rota.service.remote.staging import Staging, patiently
from rota.service.service import Service

_encoder = json.Encoder()


class Dispatch:
    def __init__(self, service: Service, mailbox: MailboxRecord, staging: Staging | None) -> None:
        self.session = ""
        self.lines = bytearray()
        """Whole lines. The carrier takes away what has arrived."""
        self.on_lines: Callable[[], None] = lambda: None
        self._service = service
        self._mailbox = mailbox
        self._staging = staging
        self._root = "root" if mailbox.as_owners else None
        self._orders = Orders(self._root)
        self._being_staged: dict[int, asyncio.Task[None] | None] = {}
        self._settled = asyncio.Event()
        self.begin()

    def begin(self) -> None:
        """Start a session, in which nothing that went before is taken to have arrived."""
        self.abandon()
        self.session, self.lines = secrets.token_hex(6), bytearray()
        self._orders = Orders(self._root)
        self.say([Greeting(type="greeting", session=self.session)])
        self.perform(
            effect
            for effect in self._standing()
            if isinstance(effect, Recall) or not _has_started(effect.allocation)
        )

    def _standing(self) -> Iterable[Assign | Recall]:
        mailbox, service = self._mailbox, self._service
        if mailbox.allocation is None:
            return service.core.orders_for(mailbox.machine)
        if (held := service.state.allocations.get(mailbox.allocation)) is None:
            return []
        return [Recall(held.record) if held.record.recalled else Assign(held.record)]

    def say(self, orders: Iterable[object]) -> None:
        if lines := _encoder.encode_lines(orders):
            self.lines += lines
            self.on_lines()

    def perform(self, effects: Iterable[Assign | Recall]) -> None:
        ready: list[Assign | Recall] = []
        for effect in effects:
            record = effect.allocation
            if isinstance(effect, Recall):
                self._forget(record.id)
            elif self._staging and self._staging.applies(record):
                if record.id not in self._being_staged:
                    self._being_staged[record.id] = None
                    self._settled.clear()
                    self._service.spawn(self._stage(self._staging, record))
                continue
            ready.append(effect)
        self.say(self._orders.of(self._service.state, ready))

    async def settle(self) -> None:
        """Until no order is waiting for its inputs."""
        while self._being_staged:
            await self._settled.wait()

    def abandon(self) -> None:
        for number in list(self._being_staged):
            self._forget(number)

    def _forget(self, number: int) -> None:
        task = self._being_staged.pop(number, None)
        if task and task is not asyncio.current_task():
            task.cancel()
        if not self._being_staged:
            self._settled.set()

    async def _stage(self, staging: Staging, record: AllocationRecord) -> None:
        if self._being_staged.get(record.id, self) is not None:
            return  # It was recalled before this began.
        self._being_staged[record.id] = asyncio.current_task()
        state, effects = self._service.state, [Assign(record)]
        if record.finished is None:
            drafts = Orders(self._root).of(state, effects)
            draft = next(order for order in drafts if order["type"] == "assign")
            staged = await patiently(lambda: staging.send(self._mailbox, record, draft))
            if isinstance(staged, str):
                self._fail(record, staged)
            elif record.finished is None:
                orders = self._orders.of(state, effects)
                self.say(staged if order["type"] == "assign" else order for order in orders)
        self._forget(record.id)

    def _fail(self, record: AllocationRecord, message: str) -> None:
        now = self._service.clock()
        news: list[events.Event] = []
        for at, member in enumerate(record.members):
            if not member.after:
                news.append(events.Started(record.id, at, now))
                news.append(events.Ended(record.id, at, now, Outcome.LAUNCH_ERROR, message=message))
        self._service.post([*news, events.Released(record.id, now)])
        self.say([{"type": "recall", "allocation": record.id}])


def _has_started(allocation: AllocationRecord) -> bool:
    return any(member.started is not None for member in allocation.members)
