"""The server's end of one hook process."""

import asyncio
import contextlib
import signal
import socket
import sys
from typing import Self

import msgspec

from rota.hooks.messages import MAX_REPLY_BYTES, Call, Discover, Entered, Failure, Reply
from rota.model.units import format_duration

_START_PATIENCE_S = 120
_EXIT_PATIENCE_S = 10
_DECODER: msgspec.json.Decoder[Entered | Reply] = msgspec.json.Decoder(Entered | Reply)


class NotTakenError(Exception):
    """The process ended before it took the call, so no hook has seen it."""


class HookProcess:
    """Takes one call at a time. Closing the channel ends it, with all that it started."""

    def __init__(
        self,
        keeper: asyncio.subprocess.Process,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._keeper = keeper
        self._reader = reader
        self._writer = writer

    @classmethod
    async def start(cls) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_unix_connection(sock=ours, limit=MAX_REPLY_BYTES)
            try:
                keeper = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-u", "-m", "rota.hooks.child"),
                    stdin=theirs.fileno(),
                    stdout=2,
                    start_new_session=True,  # Ctrl-C at the server's terminal is not for hooks.
                )
            except BaseException:
                writer.close()
                raise
        return cls(keeper, reader, writer)

    @property
    def usable(self) -> bool:
        return not self._writer.is_closing()

    async def call(self, call: Call | Discover, timeout_s: float) -> Reply:
        """A hook that hangs or dies gives a failure, and leaves the process unusable."""
        self._writer.write(msgspec.json.encode(call) + b"\n")
        place = None
        try:
            message = await self._receive(_START_PATIENCE_S)
            while isinstance(message, Entered):
                place = message
                message = await self._receive(timeout_s)
        except TimeoutError:
            await self.end()
            limit = format_duration(timeout_s if place else _START_PATIENCE_S)
            cause = f"took longer than {limit}, and was killed."
        except (OSError, ValueError, msgspec.DecodeError):
            cause = f"ended its process with {_ending(await self.end())}."
        else:
            return message
        if place is None:
            raise NotTakenError(f"Python {cause}")
        return Reply(failure=Failure(place.origin, f"{place.what} {cause}"))

    async def end(self) -> int:
        """Wait until every process is gone. Gives the exit code, negative for a signal."""
        self._writer.transport.abort()
        try:
            async with asyncio.timeout(_EXIT_PATIENCE_S):
                return await self._keeper.wait()
        except TimeoutError:  # It waits for a process that is stuck in the kernel.
            with contextlib.suppress(ProcessLookupError):
                self._keeper.kill()
            return await self._keeper.wait()

    async def _receive(self, timeout_s: float) -> Entered | Reply:
        # Not asyncio.timeout: when the server itself stalls, a reply that came in time must win.
        line = asyncio.ensure_future(self._reader.readline())
        try:
            await asyncio.wait([line], timeout=timeout_s)
        finally:
            unfinished = line.cancel()
        if unfinished:
            raise TimeoutError
        return _DECODER.decode(line.result())


def _ending(code: int) -> str:
    return f"exit code {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
