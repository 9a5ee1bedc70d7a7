"""The record of what happened: JSON lines, in segments that are named by their first byte."""

from __future__ import annotations

import json
import os
from bisect import bisect_right
from contextlib import suppress

from .channel import clean_line
from .protocol import Record

SEGMENT_BYTES = 2**20
_CHUNK_BYTES = 2**16


class Journal:
    """The writing side. Records that the disk refuses wait in memory, in order."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._starts = [0]
        self._fd = self._create(0)
        self._unwritten = bytearray()
        self._written = 0
        self.durable = 0
        """The byte after the last whole record on disk."""
        self.pressing = 0
        """The byte after the last record that the server should hear of at once."""
        self.problem: str | None = None

    @property
    def first(self) -> int:
        return self._starts[0]

    def append(self, record: Record, pressing: bool = True) -> int:
        """Queue a record for `flush`, and give the byte after it."""
        self._unwritten += clean_line(record)
        end = self._written + len(self._unwritten)
        if pressing:
            self.pressing = end
        return end

    def flush(self) -> None:
        try:
            while self._unwritten:
                count = os.pwrite(self._fd, self._unwritten, self._written - self._starts[-1])
                if whole := self._unwritten.rfind(b"\n", 0, count) + 1:
                    self.durable = self._written + whole
                self._written += count
                del self._unwritten[:count]
        except OSError as error:
            self.problem = f"Cannot write to {self._folder}: {error.strerror}."
            return
        self.problem = None
        if self._written - self._starts[-1] >= SEGMENT_BYTES:
            with suppress(OSError):  # A long segment does no harm.
                old, self._fd = self._fd, self._create(self._written)
                self._starts.append(self._written)
                os.close(old)

    def lines(self, offset: int) -> bytes:
        """Some whole records from this byte on; at least one if it is below `durable`."""
        start = self._starts[bisect_right(self._starts, offset) - 1]
        if start == self._starts[-1]:
            return _whole_lines(self._fd, offset - start)
        with open(_segment(self._folder, start), "rb", buffering=0) as file:
            return _whole_lines(file.fileno(), offset - start)

    def trim(self, committed: int) -> None:
        while len(self._starts) > 1 and self._starts[1] <= committed:
            with suppress(OSError):
                os.unlink(_segment(self._folder, self._starts.pop(0)))

    def close(self) -> None:
        os.close(self._fd)

    def _create(self, start: int) -> int:
        return os.open(_segment(self._folder, start), os.O_RDWR | os.O_CREAT, 0o600)


def read(folder: str, offset: int) -> tuple[list[Record], int]:
    """The records from this byte up to the end or to any damage, and the byte after them."""
    records: list[Record] = []
    for start in _starts(folder):
        if start > offset and records:
            break  # A crash of the machine lost the end of the segment before.
        offset = max(offset, start)
        with open(_segment(folder, start), "rb") as file:
            file.seek(offset - start)
            for text in file:
                try:
                    record = json.loads(text.decode())
                except (ValueError, RecursionError):
                    return records, offset
                if not text.endswith(b"\n") or not isinstance(record, dict):
                    return records, offset
                records.append(record)  # type: ignore[arg-type]
                offset += len(text)
    return records, offset


def size(folder: str) -> int:
    """The byte after all that was written, whole or not."""
    starts = _starts(folder)
    return starts[-1] + os.stat(_segment(folder, starts[-1])).st_size if starts else 0


def _starts(folder: str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdecimal())
    except FileNotFoundError:
        return []


def _segment(folder: str, start: int) -> str:
    return f"{folder}/{start:016d}"


def _whole_lines(fd: int, position: int) -> bytes:
    count = _CHUNK_BYTES
    while b"\n" not in (data := os.pread(fd, count, position)) and len(data) == count:
        count *= 2
    return data[: data.rfind(b"\n") + 1]
