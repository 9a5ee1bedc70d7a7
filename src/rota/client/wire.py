"""One HTTP/1.1 exchange with a server. `http.client` takes longer to import than this runs."""

import os
import socket
from collections.abc import Iterable
from io import BufferedReader
from typing import TYPE_CHECKING, NamedTuple

from rota.model.errors import UnavailableError
from rota.model.home import socket_address

if TYPE_CHECKING:
    from rota.runner.pinned import Token

Query = Iterable[tuple[str, object]]
"""A name may repeat. A value of None is left out."""

_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._")
_CONNECT_WITHIN_S = 20
_SMALL_BODY = 2**14
_CONTINUE = 100


class NoListenerError(ConnectionError):
    """Nothing listens on the socket, so nothing was sent."""


class Reply(NamedTuple):
    status: int
    body: bytes


class Local:
    """A Unix socket, where the kernel tells the server who is calling."""

    headers = ""

    def __init__(self, path: str) -> None:
        self.name = self.path = path

    def connect(self, timeout_s: float) -> socket.socket:
        peer = socket.socket(socket.AF_UNIX)
        try:
            _connect(peer, self.path)  # With a timeout, it would not wait its turn in the backlog.
        except OSError:
            peer.close()
            raise
        return peer


class Tunnel:
    """The socket of a server on another machine, by way of ssh."""

    headers = ""

    def __init__(self, url: str) -> None:
        self.name = self.url = url
        self.may_start = False

    def connect(self, timeout_s: float) -> socket.socket:
        from rota.client import ssh

        return ssh.connect(self.url, self.may_start)


class Remote:
    """A server's TLS port. The token goes to nothing but the server that made it."""

    def __init__(self, url: str, token: "Token") -> None:
        self.name = self.url = url
        self.token = token
        self.headers = f"Authorization: Bearer {token.text}\r\n"

    def connect(self, timeout_s: float) -> socket.socket:
        from rota.runner import pinned

        try:
            return pinned.connect(self.url, self.token, min(timeout_s, _CONNECT_WITHIN_S))
        except ConnectionRefusedError:
            raise NoListenerError from None
        except pinned.ImpostorError as error:
            raise UnavailableError(
                f"the token was not sent to {self.url}: {error}.",
                "Check ROTA_SERVER. If the server has a new certificate, make a new token.",
            ) from None


Route = Local | Tunnel | Remote


def target(path: str, query: Query) -> str:
    fields = [f"{name}={_quote(str(value))}" for name, value in query if value is not None]
    return f"{path}?{'&'.join(fields)}" if fields else path


def _quote(text: str) -> str:
    return "".join(chr(byte) if byte in _PLAIN else f"%{byte:02X}" for byte in os.fsencode(text))


def listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as peer:
        try:
            _connect(peer, path)
        except NoListenerError:
            return False
    return True


def listener_pid(path: str) -> int | None:
    """The kernel says whose a socket is, even when that process answers nothing."""
    with socket.socket(socket.AF_UNIX) as peer:
        peer.setblocking(False)
        try:
            _connect(peer, path)
        except OSError:
            return None
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return memoryview(credentials).cast("i")[0] or None


def exchange(peer: socket.socket, resource: str, body: bytes | None, headers: str = "") -> Reply:
    """GET, or POST if there is a body. A reply that stops short is a ConnectionError."""
    head = f"{'GET' if body is None else 'POST'} {resource} HTTP/1.1\r\n"
    head += f"Host: localhost\r\nConnection: close\r\n{headers}"
    if body is not None:
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    with peer.makefile("rb") as stream:
        if body is None or len(body) <= _SMALL_BODY or peer.family == socket.AF_UNIX:
            return _ask(peer, f"{head}\r\n".encode() + (body or b""), stream)
        # A server that refuses hangs up, and TCP would lose its reason behind the unread body.
        reply = _ask(peer, f"{head}Expect: 100-continue\r\n\r\n".encode(), stream)
        return _ask(peer, body, stream) if reply.status == _CONTINUE else reply


def _ask(peer: socket.socket, data: bytes, stream: BufferedReader) -> Reply:
    try:  # noqa: SIM105
        peer.sendall(data)
    except BrokenPipeError:
        pass  # A server that refuses a request early has still said why.
    try:
        return _read_reply(stream)
    except (ValueError, IndexError):
        raise ConnectionResetError("the reply was not HTTP") from None


def _connect(peer: socket.socket, path: str) -> None:
    try:
        with socket_address(path) as address:
            peer.connect(address)
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise NoListenerError from None


def _read_reply(stream: BufferedReader) -> Reply:
    status = int(_read_line(stream).split()[1])
    headers = {}
    while line := _read_line(stream):
        name, _, value = line.lower().partition(b":")
        headers[name] = value.strip()
    if status == _CONTINUE:
        return Reply(status, b"")
    if b"content-length" in headers:
        return Reply(status, _read_exactly(stream, int(headers[b"content-length"])))
    if headers.get(b"transfer-encoding") != b"chunked":
        return Reply(status, stream.read())
    chunks = []
    while size := int(_read_line(stream).partition(b";")[0], 16):
        chunks.append(_read_exactly(stream, size))
        _read_line(stream)
    return Reply(status, b"".join(chunks))


def _read_line(stream: BufferedReader) -> bytes:
    line = stream.readline(2**16)
    if not line.endswith(b"\n"):
        raise ConnectionResetError("the reply stopped short")
    return line.rstrip()


def _read_exactly(stream: BufferedReader, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise ConnectionResetError("the reply stopped short")
    return data
