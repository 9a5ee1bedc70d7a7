"""JSON lines over a socket that never blocks."""

from __future__ import annotations

import json
import re
import socket
import sys
from typing import Any

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode
_SURROGATE = re.compile("[\ud800-\udfff]")


def line(message: object) -> bytes:
    return (_encode(message) + "\n").encode()


def clean_line(message: object) -> bytes:
    """A line for the server. Bytes of a name that are not UTF-8 are spelled out, as in `\\xe9`."""
    plain = line(message)
    return line(_clean(message)) if b"\\ud" in plain else plain


def _clean(value: object) -> object:
    if isinstance(value, str):
        return _SURROGATE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", value)
    if isinstance(value, dict):
        return {_clean(key): _clean(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_clean(item) for item in value]
    return value


class Channel:
    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self.socket = sock
        self.fd = sock.fileno()
        self.unsent = bytearray()
        self.ended = False
        """The other side has gone, and all that it sent has been received."""
        self._partial = bytearray()

    def receive(self) -> list[Any]:
        """The whole messages that have arrived."""
        try:
            data = self.socket.recv(65536)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        self.ended = not data
        self._partial += data
        if b"\n" not in data:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        messages = []
        for text in lines:
            try:
                messages.append(_decode(text.decode("utf-8", "surrogateescape"))[0])
            except (ValueError, RecursionError) as error:
                print(f"Ignored a line that is not JSON: {error}", file=sys.stderr)
        return messages

    def send(self, data: bytes = b"") -> None:
        """Write as much as the socket takes. The rest waits in `unsent` for the next call."""
        self.unsent += data
        try:
            del self.unsent[: self.socket.send(self.unsent, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent.clear()  # `receive` will report the end.
