"""How the server reaches a provider's commands and files: here, as another account, or by ssh."""

import asyncio
import errno
import os
import pwd
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from rota.model.errors import RotaError
from rota.runner.errands import CHUNK, Append, Errand, Read, Remove, Rename, Run, attempt

T = TypeVar("T")

ERRAND_LIMIT_S = 120.0


class UnreachableError(RotaError):
    """No answer came. What was asked may or may not have been done: unknown, never failed."""


class Completed(NamedTuple):
    status: int
    """127 for a command that is not there, and minus the signal for one that was killed."""
    stdout: str
    stderr: str


class Shell(ABC):
    """Any call may raise `UnreachableError`, and the next one tries to connect again.

    Calls may overlap, and then have no order. The errands of one call are done in order.
    """

    host: str | None = None
    """None on this machine."""
    account: str | None = None
    """The account on this machine that it works as, if that is not the server's."""

    @abstractmethod
    async def batch(
        self, errands: Sequence[Errand[T]], timeout_s: float | None = ERRAND_LIMIT_S
    ) -> list[T | OSError]:
        """Do them all in one round trip. One that fails gives its error, and the rest go on."""

    async def close(self) -> None:  # noqa: B027
        """End every process that this shell keeps."""

    async def do(self, errand: Errand[T], timeout_s: float | None = ERRAND_LIMIT_S) -> T:
        (result,) = await self.do_all([errand], timeout_s)
        return result

    async def do_all(
        self, errands: Sequence[Errand[T]], timeout_s: float | None = ERRAND_LIMIT_S
    ) -> list[T]:
        """Like `batch`, but the first error is raised."""
        results = []
        for result in await self.batch(errands, timeout_s):
            if isinstance(result, OSError):
                raise result
            results.append(result)
        return results

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: str | bytes = b"",
        env: Mapping[str, str | None] | None = None,
        cwd: str | None = None,
        timeout_s: float = 60,
    ) -> Completed:
        """Run a command, which no shell reads. In `env`, None unsets a variable.

        One that outlasts `timeout_s` is killed with its children, and counts as unreachable.
        """
        errand = Run(list(argv), os.fsencode(stdin), dict(env or {}), cwd, timeout_s)
        try:
            status, out, err = await self.do(errand, timeout_s + 15)
        except OSError as error:
            if error.errno == errno.ETIMEDOUT:
                raise UnreachableError(f"{argv[0]} gave no answer in {timeout_s:g} s.") from None
            return Completed(126, "", f"{argv[0]}: {error.strerror}\n")
        return Completed(status, out.decode(errors="replace"), err.decode(errors="replace"))

    async def download(self, path: str, offset: int = 0) -> AsyncIterator[bytes]:
        """A file of any size, a piece at a time."""
        while data := await self.do(Read(path, offset)):
            yield data
            offset += len(data)

    async def upload(self, path: str, pieces: AsyncIterable[bytes] | bytes) -> None:
        """Write a file of any size. It has its name only once it is whole."""
        draft, size = f"{path}.draft-{os.urandom(8).hex()}", 0
        try:
            await self.do(Append(draft, b""))
            async for data in _pieces(pieces) if isinstance(pieces, bytes) else pieces:
                size = await self.do(Append(draft, data, size))
            await self.do(Rename(draft, path))
        except OSError:
            await self.batch([Remove(draft)])
            raise


async def _pieces(data: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(data), CHUNK):
        yield data[start : start + CHUNK]


async def in_thread(work: Callable[[], T]) -> T:
    """A thread of its own: a silent engine would use up a pool, and hold up the server's exit."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


class OwnShell(Shell):
    """This machine, as the server's account. Threads keep a stuck file system off the loop."""

    async def batch(
        self, errands: Sequence[Errand[T]], timeout_s: float | None = ERRAND_LIMIT_S
    ) -> list[T | OSError]:
        def work() -> list[Any]:
            return [attempt(errand) for errand in errands]

        try:
            async with asyncio.timeout(timeout_s):
                return await in_thread(work)
        except TimeoutError:
            raise UnreachableError("The file system does not answer.") from None


def other_account(account: str | None) -> str | None:
    """The account, unless it is the one that this process has."""
    try:
        return None if account is None or pwd.getpwnam(account).pw_uid == os.geteuid() else account
    except KeyError:
        return account


def local_shell(account: str | None = None) -> Shell:
    """This machine, as the server's account or, for a root server, as the one named."""
    from rota.engines.helpers import AccountShell

    other = other_account(account)
    return OwnShell() if other is None else AccountShell(other)
