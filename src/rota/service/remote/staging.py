"""Where the copying of a task's files meets the conversation with its runner."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from rota.engines.shell import UnreachableError
from rota.model.mailbox import MailboxRecord
from rota.model.records import AllocationRecord
from rota.runner import protocol

T = TypeVar("T")

_LONGEST_PAUSE_S = 10


class Staging(Protocol):
    """Calls for different allocations overlap. Any may be cancelled, or repeated after a restart.

    After `UnreachableError` a call is made again later. It must raise nothing else.
    """

    def applies(self, allocation: AllocationRecord) -> bool:
        """If not, neither call is made and nothing waits."""

    async def send(
        self, mailbox: MailboxRecord, allocation: AllocationRecord, order: protocol.Assign
    ) -> protocol.Assign | str:
        """Gives the order to send, or why the inputs cannot be had: then every member that could
        have started ends as a `launch_error` with that message."""

    async def fetch(
        self, mailbox: MailboxRecord, allocation: AllocationRecord, ended: protocol.Ended
    ) -> protocol.Ended:
        """Gives the record for the core. Later notices of the mailbox wait for it."""


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    pause_s = 0.25
    while True:
        try:
            return await call()
        except UnreachableError:
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
