"""Hook processes, started when all others are busy and ended when long idle."""

import asyncio

from rota.hooks.messages import Call, Discover, Failure, Reply
from rota.hooks.process import HookProcess, NotTakenError

IDLE_S = 60
_CLOSED = Reply(failure=Failure(None, "the server stopped before the hook could answer."))


class Pool:
    """Its callers bound its size: it holds a process for each call in progress."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._idle: dict[HookProcess, asyncio.TimerHandle] = {}
        self._busy: set[HookProcess] = set()
        self._endings: set[asyncio.Task[int]] = set()
        self._closed = False

    async def call(self, call: Call | Discover) -> Reply:
        while not self._closed:
            fresh = not self._idle
            try:
                reply = await self._call(await self._take(), call)
            except (NotTakenError, OSError) as error:
                if not fresh:  # It died while it was idle.
                    continue
                reply = Reply(failure=Failure(None, f"no process for hooks could start: {error}"))
            return _CLOSED if self._closed and reply.failure else reply
        return _CLOSED

    async def close(self) -> None:
        self._closed = True
        for process in (*self._idle, *self._busy):
            self._retire(process)
        if self._endings:
            await asyncio.wait(self._endings)

    async def _take(self) -> HookProcess:
        if not self._idle:
            return await HookProcess.start()
        process, timer = self._idle.popitem()  # The latest, so that spare ones stay idle.
        timer.cancel()
        return process

    async def _call(self, process: HookProcess, call: Call | Discover) -> Reply:
        if self._closed:
            await process.end()
            return _CLOSED
        self._busy.add(process)
        try:
            reply = await process.call(call, self._timeout_s)
        except BaseException:
            self._retire(process)
            raise
        finally:
            self._busy.discard(process)
        if process.usable and not self._closed:
            loop = asyncio.get_running_loop()
            self._idle[process] = loop.call_later(IDLE_S, self._retire, process)
        return reply

    def _retire(self, process: HookProcess) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        ending = asyncio.create_task(process.end())
        self._endings.add(ending)
        ending.add_done_callback(self._endings.discard)
