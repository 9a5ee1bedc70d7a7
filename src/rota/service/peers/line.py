"""Calls to a lender, over TLS that its token pins. Each is safe to repeat."""

import asyncio
import errno
import http.client
import socket
import ssl
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from msgspec import DecodeError, json

from rota.engines.shell import UnreachableError
from rota.model.config import ProviderConfig
from rota.model.description import Cause
from rota.model.errors import RotaError
from rota.model.peers import MAX_BODY, MAX_LOAD, MAX_MESSAGE, News, Poll, Size, Slice
from rota.model.views import ErrorView
from rota.runner import cache, pinned
from rota.runner.cache import Piece

T = TypeVar("T")

_CONNECT_S = 10
_AT_ONCE = 4
_DAMAGED = 409
_CAUSES = {
    400: Cause.REFUSED,
    403: Cause.FAILED_TO_START,
    500: Cause.FAILED_TO_START,
    404: Cause.VANISHED,
    413: Cause.REFUSED,
    503: Cause.QUEUE_FULL,
}


class DeclinedError(RotaError):
    """The lender has heard the call, and will not do it."""

    def __init__(self, why: Cause, cause: str, mend: str = "") -> None:
        super().__init__(cause, mend)
        self.why = why


class Line:
    def __init__(self, name: str, config: ProviderConfig, timeout_s: float) -> None:
        self._name = name
        self._config = config
        self._timeout_s = timeout_s
        self._threads = ThreadPoolExecutor(_AT_ONCE + 1, f"peer-{name}")
        self._turns = asyncio.Semaphore(_AT_ONCE)
        """One thread is left over, so that no transfer holds up a poll."""
        self._open: set[http.client.HTTPConnection] = set()
        self._idle: dict[pinned.Token, list[http.client.HTTPConnection]] = {}
        """By the token that vouches for their other end."""

    async def call(self, kind: type[T], path: str, body: object) -> T:
        async with self._turns:
            return await self._call(kind, path, body)

    async def poll(self, poll: Poll) -> News:
        """The socket's timeout is not enough: an answer may come a byte at a time."""
        try:
            async with asyncio.timeout(2 * self._timeout_s):
                return await self._call(News, "poll", poll)
        except TimeoutError:
            raise UnreachableError("it does not finish its answers.") from None

    async def _call(self, kind: type[T], path: str, body: object) -> T:
        if len(data := json.encode(body)) > MAX_BODY:
            raise DeclinedError(Cause.REFUSED, f"its commands take over {MAX_BODY >> 20}M.")
        loop = asyncio.get_running_loop()
        status, answer = await loop.run_in_executor(self._threads, self._exchange, path, data)
        try:
            if status == 200:
                return json.decode(answer, type=kind)
            error = json.decode(answer, type=ErrorView)
        except (DecodeError, UnicodeError, RecursionError) as flaw:
            raise UnreachableError(f"its answer makes no sense ({flaw}).") from None
        cause, mend = error.cause[:MAX_MESSAGE], error.mend[:MAX_MESSAGE]
        if status == _DAMAGED:
            raise OSError(errno.EBADMSG, cause)
        if status in _CAUSES:
            raise DeclinedError(_CAUSES[status], cause, mend)
        if status == 401:
            file = self._config.token_file
            mend = f"Ask {self._name} for a new one (`rota token create --peer`), for {file}."
        raise UnreachableError(cause, mend)

    def _exchange(self, path: str, data: bytes) -> tuple[int, bytes]:
        token, url = self._token(), self._config.address or ""
        idle = self._idle.setdefault(token, [])
        try:
            with suppress(IndexError, ConnectionError, ssl.SSLError):
                return self._ask(idle.pop(), token, path, data)  # It may have lapsed.
            connection = http.client.HTTPConnection(*pinned.host_and_port(url))
            connection.auto_open = False  # It would do so without TLS.
            connection.sock = pinned.connect(url, token, min(_CONNECT_S, self._timeout_s))
            connection.sock.settimeout(self._timeout_s)
            self._open.add(connection)
            return self._ask(connection, token, path, data)
        except pinned.ImpostorError as error:
            mend = f"Check `url`, and that the token is one that {self._name} made."
            raise UnreachableError(f"{url}: {error}.", mend) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = getattr(error, "strerror", None) or error
            mend = "Check `url`, and that its server runs with `listen` set."
            raise UnreachableError(f"{url} does not answer: {reason}.", mend) from None

    def _ask(
        self, connection: http.client.HTTPConnection, token: pinned.Token, path: str, data: bytes
    ) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {token.text}", "Content-Type": "application/json"}
        kept = False
        try:
            connection.request("POST", f"/v1/peer/{path}", data, headers)
            reply = connection.getresponse()
            answer = reply.read(MAX_BODY)
            kept = reply.isclosed() and not reply.will_close
            return reply.status, answer
        finally:
            if kept:
                self._idle[token].append(connection)
            else:
                self._open.discard(connection)
                connection.close()

    def _token(self) -> pinned.Token:
        """Read for each call, so that a new one needs no restart."""
        path = self._config.token_file
        mend = f"Put there what `rota token create --peer NAME` prints at {self._name}."
        if path is None:
            raise UnreachableError("it has no url.", "Give its url and token_file in the config.")
        try:
            with open(path, "rb") as file:
                text = file.read(4096)
            is_wide = text.startswith((b"\xff\xfe", b"\xfe\xff"))
            return pinned.Token.parse(text.decode("utf-16" if is_wide else "utf-8"))
        except OSError as error:
            raise UnreachableError(f"cannot read {path}: {error.strerror}.", mend) from None
        except ValueError:
            raise UnreachableError(f"{path} does not hold a rota token.", mend) from None

    def hang_up(self) -> None:
        """A lender that is stopping would wait for idle connections to end."""
        for idle in list(self._idle.values()):
            with suppress(IndexError):
                while True:
                    self._open.discard(connection := idle.pop())
                    connection.close()

    def close(self) -> None:
        self.hang_up()
        self._threads.shutdown(wait=False, cancel_futures=True)
        for connection in list(self._open):
            with suppress(OSError, AttributeError):
                socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)


class Blobs:
    """The lender's store, as a `staging.blobs.Store`. The lender itself tidies it."""

    root: str | None = None

    def __init__(self, line: Line) -> None:
        self._line = line

    async def claim(self, name: str, digests: Sequence[str]) -> dict[str, int]:
        held = await self._line.call(dict[str, Size], f"loans/{name}/claim", digests)
        return {digest: held[digest] for digest in digests if digest in held}

    async def put(self, pieces: Sequence[Piece], data: Sequence[bytes]) -> None:
        slices = [
            Slice(digest=piece.digest, offset=piece.offset, data=part, last=piece.last)
            for piece, part in zip(pieces, data, strict=True)
        ]
        await self._line.call(type(None), "blobs/put", slices)

    async def get(self, pieces: Sequence[Piece]) -> list[bytes]:
        if len(pieces) == 1 and (whole := pieces[0]).length > MAX_LOAD:  # A long list of files.
            parts = cache.pieces(whole.digest, whole.offset, whole.offset + whole.length)
            return [b"".join([(await self.get([part]))[0] for part in parts])]
        slices = [Slice(digest=p.digest, offset=p.offset, length=p.length) for p in pieces]
        data = await self._line.call(list[bytes], "blobs/get", slices)
        if len(data) != len(pieces):
            raise OSError(errno.EPROTO, "The lender sent something else")
        return [part[: piece.length] for piece, part in zip(pieces, data, strict=True)]

    async def release(self, names: Sequence[str]) -> None:
        pass

    async def trim(self, limit: int) -> None:
        pass
