"""One HTTP/1.1 exchange over a Unix socket. `http.client` takes longer to import than this runs."""

import os
import socket
from collections.abc import Iterable
from io import BufferedReader
from typing import NamedTuple

from rota.model.home import socket_address

Query = Iterable[tuple[str, object]]
"""A name may repeat. A value of None is left out."""

_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._")


class NoListenerError(ConnectionError):
    """Nothing listens on the socket, so nothing was sent."""


class Reply(NamedTuple):
    status: int
    body: bytes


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


def exchange(path: str, resource: str, body: bytes | None, timeout_s: float) -> Reply:
    """GET, or POST if there is a body. A reply that stops short is a ConnectionError."""
    head = f"{'GET' if body is None else 'POST'} {resource} HTTP/1.1\r\n"
    head += "Host: localhost\r\nConnection: close\r\n"
    if body is not None:
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    with socket.socket(socket.AF_UNIX) as peer:
        # A socket with a timeout would not wait its turn when the backlog is full.
        _connect(peer, path)
        peer.settimeout(timeout_s)
        try:  # noqa: SIM105
            peer.sendall(f"{head}\r\n".encode() + (body or b""))
        except BrokenPipeError:
            pass  # A server that refuses a request early has still said why.
        with peer.makefile("rb") as stream:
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
