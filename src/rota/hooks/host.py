"""What a server holds in order to ask its site's hooks."""

import asyncio
import contextlib
import os
import sys

from msgspec.structs import replace

from rota.hooks import chain
from rota.hooks.messages import ENTRY_POINT_GROUP, Call, Discover, Failure, Reply, Source, point_of
from rota.hooks.pool import Pool
from rota.model.errors import InputError
from rota.model.hooks import Answer, EndQuestion, HookPoints, Question

AT_ONCE = 4
"""Questions in progress at each hook point. A hung hook can fill no other point's places."""


class HookHost:
    def __init__(self, files: list[str], timeout_s: float) -> None:
        self._files = [os.path.abspath(file) for file in files]
        self._pool = Pool(timeout_s)
        self._places = {point: asyncio.Semaphore(AT_ONCE) for point in HookPoints.__struct_fields__}
        self._points: dict[Source, list[str]] = {}
        """What each source served when it last loaded, in the order of asking."""
        self._announced: set[str] = set()

    async def start(self) -> HookPoints:
        """Load every hook once. Raises InputError, with file and line, if one does not load."""
        sources = [Source(file) for file in self._files]
        try:
            if _may_have_entry_points():
                sources += (await self._require(Discover())).sources
            for source in sources:
                self._points[source] = (await self._require(Call(source))).points or []
        except BaseException:
            await self.close()
            raise
        self._announced = {point for points in self._points.values() for point in points}
        return HookPoints(**dict.fromkeys(self._announced, True))

    async def ask(self, question: Question) -> Answer:
        """The answer of all hooks of the question's point. Any fault becomes its `error`.

        Cancelling this kills the hook. So does `close`, which gives the asker an `error`.
        """
        answer = Answer()
        async with self._places[point_of(question)]:
            for source in self._points:
                call = Call(source, chain.amended(question, answer), answer.retry)
                its = await self._ask_one(call, point_of(question))
                if its.refusal:
                    its = replace(its, refusal=f"{its.refusal} ({os.path.basename(source.name)})")
                answer = chain.merged(answer, its)
                # One notifier's trouble is no reason to silence the next.
                if (answer.error or answer.refusal) and not isinstance(question, EndQuestion):
                    break
        return answer

    async def close(self) -> None:
        """Kill every hook process, and wait until they are gone."""
        await self._pool.close()

    async def _require(self, call: Call | Discover) -> Reply:
        reply = await self._pool.call(call)
        if reply.failure:
            raise _error(reply.failure)
        return reply

    async def _ask_one(self, call: Call, point: str) -> Answer:
        try:
            reply = await self._pool.call(call)
        except Exception as error:
            return Answer(error=f"{call.source.name}: {point} could not be asked: {error}")
        if reply.points is not None:
            self._points[call.source] = reply.points
        if reply.failure:
            # A slip while editing a notifier must not hold every task.
            concerned = point in self._points[call.source]
            return Answer(error=str(_error(reply.failure)) if concerned else None)
        added = [point for point in self._points[call.source] if point not in self._announced]
        self._announced.update(added)
        notes = [f"{call.source.name}: restart the server to use its new {new}." for new in added]
        return replace(reply.answer, warnings=reply.answer.warnings + notes)


def _error(failure: Failure) -> InputError:
    return InputError(failure.cause, failure.mend, failure.origin)


def _may_have_entry_points() -> bool:
    """A glance that spares a server without hooks the cost of importlib.metadata."""
    for folder in sys.path:
        try:
            names = os.listdir(folder or ".")
        except OSError:
            continue
        for name in names:
            if name.endswith((".dist-info", ".egg-info")):
                path = os.path.join(folder, name, "entry_points.txt")
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    if f"[{ENTRY_POINT_GROUP}]".encode() in file.read():
                        return True
    return False
