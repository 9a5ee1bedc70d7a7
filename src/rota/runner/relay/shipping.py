"""Sending a log home as it grows."""

from __future__ import annotations

import os
from binascii import b2a_base64, crc32
from collections.abc import Iterator
from contextlib import suppress

from ..channel import line

CHUNK = 192 * 2**10


class Shipment:
    def __init__(self, path: str, label: dict[str, object], limit: int | None) -> None:
        self._path = path
        self._label = {"type": "chunk", **label}
        self._limit = limit
        self._sent = self._checksum = 0
        self._final = False

    def take(self) -> bytes:
        """The next chunk, or nothing if no more is there yet."""
        # What lies beyond the limit is about to be cut, and a mark put in its place.
        room = CHUNK if self._final or self._limit is None else self._limit - self._sent
        try:
            with open(self._path, "rb", buffering=0) as file:
                if os.fstat(file.fileno()).st_size < self._sent:
                    return self._start_afresh()
                data = os.pread(file.fileno(), min(room, CHUNK), self._sent)
        except OSError:
            return b""
        return self._chunk(data) if data else b""

    def rest(self) -> Iterator[bytes]:
        """Its writer has ended. May be dropped after any chunk, and called again."""
        if not self._final:
            self._final = True
            if self._sent and self._overwritten():
                yield self._start_afresh()
        yield from iter(self.take, b"")
        if self._sent:
            with suppress(OSError):
                os.unlink(self._path)

    def _overwritten(self) -> bool:
        """As by `> /dev/stdout`, or by the mark of a cut."""
        checksum, left = 0, self._sent
        try:
            with open(self._path, "rb", buffering=0) as file:
                while left and (data := file.read(min(left, 2**20))):
                    checksum, left = crc32(data, checksum), left - len(data)
        except OSError:
            return True  # An empty log is not kept.
        return bool(left) or checksum != self._checksum

    def _start_afresh(self) -> bytes:
        self._sent = self._checksum = 0
        return self._chunk(b"")

    def _chunk(self, data: bytes) -> bytes:
        text = b2a_base64(data, newline=False).decode()
        notice = line({**self._label, "offset": self._sent, "data": text})
        self._sent += len(data)
        self._checksum = crc32(data, self._checksum)
        return notice
