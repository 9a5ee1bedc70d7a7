"""JSON lines over a socket that never blocks."""

from __future__ import annotations

import json
import socket
import sys
from typing import Any

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode


def line(message: object) -> bytes:
    return (_encode(message) + "\n").encode()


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
