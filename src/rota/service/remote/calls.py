"""A mailbox that the server holds in memory, for a relay that calls it."""

import asyncio

from msgspec import Struct

from rota.runner.relay.messages import LONG_POLL_S, MAX_POST, SESSION_HEADER
from rota.service.remote.conversation import Conversation
from rota.service.service import Service

__all__ = ["MAX_POST", "SESSION_HEADER", "Counter", "Receipt"]


class Receipt(Struct):
    received: int
    """Where the next post should start."""
    committed: int
    """What lies before this will not be asked for again."""


class Counter:
    """Where one relay picks up its orders and hands in its notices."""

    def __init__(self, service: Service, conversation: Conversation) -> None:
        self._service = service
        self.conversation = conversation
        self._taken = 0
        """How much of this session's orders the relay is known to have."""
        self._stirred = asyncio.Event()
        conversation.orders.on_lines = self.stir

    def stir(self) -> None:
        self._stirred.set()

    async def pick_up(self, session: str, offset: int) -> tuple[str, bytes]:
        """The orders from this offset; or, if it names another session, all of the current one."""
        orders = self.conversation.orders
        if session == orders.session and 0 <= offset - self._taken <= len(orders.lines):
            del orders.lines[: offset - self._taken]
            self._taken = offset
        elif self._taken or session == orders.session:
            self._taken = 0
            orders.begin()
        if not orders.lines:
            await self._wait()
        return orders.session, bytes(orders.lines)

    async def _wait(self) -> None:
        """A server that is stopping dismisses those who wait on the service."""
        self._stirred.clear()
        dismissed = self._service.until(lambda: False, LONG_POLL_S)
        waits = [asyncio.ensure_future(one) for one in (self._stirred.wait(), dismissed)]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    def hand_in(self, offset: int, data: bytes) -> Receipt:
        conversation = self.conversation
        if offset <= conversation.received and not conversation.busy:
            conversation.receive(data[conversation.received - offset :])
        if not data:  # It is waiting to leave, or has no room for more.
            conversation.flush()
        return Receipt(conversation.received, conversation.committed)
