"""Shells whose errands are done by helpers: processes that stay for as long as there is work.

A helper runs as someone else or somewhere else, so its answers are checked like any input.
"""

import asyncio
import os
import signal
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar, get_args

import msgspec

from rota.engines import dropped
from rota.engines.shell import ERRAND_LIMIT_S, Shell, UnreachableError
from rota.runner.errands import GREETING, HEADER, Errand, frame, unframe

T = TypeVar("T")

IDLE_S = 45.0
"""An idle helper is dismissed after this long."""
PATIENCE_S = 2 * IDLE_S
"""One that was not dismissed, because the connection went silent, leaves by itself."""
_START_LIMIT_S = 60
_LARGEST_ANSWER = 512 << 20
_Answers = list[tuple[Any, tuple[int, str, str | None] | None]]


class Helper:
    """One process, asked one thing at a time."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._process = process
        self.stdin, self.stdout = process.stdin, process.stdout
        self.dismissal: asyncio.TimerHandle | None = None
        self._said = b""
        self._listening = asyncio.create_task(self._listen())

    @classmethod
    async def start(cls, argv: Sequence[str]) -> "Helper":
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True, limit=1 << 20
            )
        except OSError as error:
            raise UnreachableError(f"Cannot run {argv[0]}: {error.strerror}.") from None
        return cls(process)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None and not self.stdout.at_eof()

    async def _listen(self) -> None:
        assert self._process.stderr is not None
        while data := await self._process.stderr.read(4096):
            self._said = (self._said + data)[-4096:]

    async def ask(self, errands: Sequence[Errand[T]]) -> list[T | OSError]:
        self.stdin.write(frame([[type(errand).__name__, vars(errand)] for errand in errands]))
        await self.stdin.drain()
        text, tail = HEADER.unpack(await self.stdout.readexactly(HEADER.size))
        if text + tail > _LARGEST_ANSWER:
            raise ValueError("too long")
        said = unframe(await self.stdout.readexactly(text), await self.stdout.readexactly(tail))
        return [
            OSError(*error) if error else msgspec.convert(result, _result_type(errand))
            for errand, (result, error) in zip(
                errands, msgspec.convert(said, _Answers), strict=True
            )
        ]

    async def end(self, grace_s: float = 0) -> str:
        """Hang up, and give the last line that it wrote on its standard error."""
        self.stdin.close()
        try:
            await asyncio.wait([self._listening], timeout=grace_s)
        finally:
            if self._process.returncode is None:
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._listening.cancel()
        with suppress(TimeoutError):  # Its own children may hold the pipes.
            async with asyncio.timeout(1):
                await self._process.wait()
        return self._said.decode(errors="replace").strip().rpartition("\n")[2].strip()


def _result_type(errand: Any) -> Any:
    return get_args(errand.__orig_bases__[0])[0]


class HelpedShell(Shell):
    """Keeps a few helpers, so that a slow command does not hold up a poll."""

    def __init__(self, most: int) -> None:
        self._turns = asyncio.Semaphore(most)
        self._helpers: set[Helper] = set()
        self._idle: list[Helper] = []
        self._leaving: set[asyncio.Task[str]] = set()

    @abstractmethod
    async def _command(self) -> list[str]:
        """What starts a helper."""

    async def _introduce(self, helper: Helper) -> None:
        await helper.stdout.readuntil(GREETING)

    @abstractmethod
    def _unreachable(self, words: str) -> UnreachableError: ...

    async def batch(
        self, errands: Sequence[Errand[T]], timeout_s: float | None = ERRAND_LIMIT_S
    ) -> list[T | OSError]:
        if not errands:
            return []
        async with self._turns:
            rested = self._wake()
            helper = rested or await Helper.start(await self._command())
            self._helpers.add(helper)
            try:
                if not rested:
                    async with asyncio.timeout(_START_LIMIT_S):
                        await self._introduce(helper)
                async with asyncio.timeout(timeout_s):
                    results = await helper.ask(errands)
            except TimeoutError:
                self._dismiss(helper)
                raise self._unreachable("No answer came in time.") from None
            except (EOFError, OSError):
                words = await asyncio.shield(self._dismiss(helper, grace_s=1))
                raise self._unreachable(words or "The connection was closed.") from None
            except (ValueError, TypeError, RecursionError, asyncio.LimitOverrunError):
                self._dismiss(helper)
                raise self._unreachable("Its answer made no sense.") from None
            except BaseException:
                self._dismiss(helper)
                raise
            helper.dismissal = asyncio.get_running_loop().call_later(
                IDLE_S, self._dismiss, helper, 1
            )
            self._idle.append(helper)
            return results

    def _wake(self) -> Helper | None:
        while self._idle:
            helper = self._idle.pop()
            if helper.dismissal:
                helper.dismissal.cancel()
            if helper.alive:
                return helper
            self._dismiss(helper)
        return None

    def _dismiss(self, helper: Helper, grace_s: float = 0) -> asyncio.Task[str]:
        if helper.dismissal:
            helper.dismissal.cancel()
        if helper in self._idle:
            self._idle.remove(helper)
        self._helpers.discard(helper)
        leaving = asyncio.create_task(helper.end(grace_s))
        self._leaving.add(leaving)
        leaving.add_done_callback(self._leaving.discard)
        return leaving

    async def close(self) -> None:
        for helper in list(self._helpers):
            self._dismiss(helper, grace_s=1)
        await asyncio.gather(*self._leaving)


class AccountShell(HelpedShell):
    """This machine, as another account, which only root can do, or else as the server's."""

    def __init__(self, account: str | None) -> None:
        super().__init__(most=4)
        self.account = account

    async def _command(self) -> list[str]:
        return dropped.command(self.account, str(PATIENCE_S))

    def _unreachable(self, words: str) -> UnreachableError:
        return UnreachableError(f"Cannot work as {self.account or 'its own account'}: {words}")
