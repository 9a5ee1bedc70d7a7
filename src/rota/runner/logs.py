"""An attempt's output. The task writes straight to the file, and the slot keeps it in bounds.

One bound is the output limit. The other is a floor of free space on the disk, which the journal
and the database share: without it, nothing could be recorded, not even a purge.
"""

from __future__ import annotations

import errno
import os
import re
import time
from contextlib import suppress

from .protocol import Launch

STREAMS = {"stdout": ".out", "stderr": ".err"}
_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_FLOOR_BYTES = 128 * 2**20
"""Or a quarter of a disk that is small."""
_BRIEF_BYTES = 2**16
"""So much of a log is kept down to half of the floor, since it may say why its task failed."""
_FLOOD_BYTES = 2**20
_PATIENCE_S = 0.5
NO_ROOM = b"\n[rota: output was cut here, since its disk is nearly full]\n"
_MARK = re.compile(rb"(?:\n\[rota: output past \d+ MiB was cut]\n|%s)\Z" % re.escape(NO_ROOM))


def ends_in_a_cut(path: str) -> bool:
    """Whether a finished log ends with either mark."""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - len(NO_ROOM)))
            return bool(_MARK.search(file.read(len(NO_ROOM))))
    except FileNotFoundError:
        return False


class Shelf:
    """The folder of logs, as one slot sees it."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._short_since: float | None = None

    def begin(self, launch: Launch) -> None:
        """Comes before an attempt's logs are opened, as `end` comes after they are closed."""

    def end(self) -> None:
        pass

    def open(self, name: str, append: bool) -> int:
        path, flags = f"{self.folder}/{name}", _FLAGS if append else _FLAGS | os.O_TRUNC
        try:
            fd = os.open(path, flags, 0o600)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            return os.open(path, flags, 0o600)
        if append and os.fstat(fd).st_nlink > 1:  # See `leave_mark`.
            os.close(fd)
            os.unlink(path)
            return os.open(path, flags, 0o600)
        return fd

    def discard(self, name: str) -> None:
        os.unlink(f"{self.folder}/{name}")

    def measure(self, fd: int) -> tuple[int, int]:
        """The free bytes, and the floor. Both are 0 if the disk does not say."""
        disk = os.fstatvfs(fd)
        free = (disk.f_bfree if os.geteuid() == 0 else disk.f_bavail) * disk.f_frsize
        floor = min(_FLOOR_BYTES, disk.f_blocks * disk.f_frsize // 4)
        if free >= floor:
            self._short_since = None
        elif self._short_since is None:
            self._short_since = time.monotonic()
        return free, floor

    @property
    def stays_short(self) -> bool:
        """A passing shortage is another task's flood, which its own slot is about to cut."""
        return self._short_since is not None and time.monotonic() - self._short_since > _PATIENCE_S

    def leave_mark(self, name: str) -> None:
        """Logs that are nothing but the mark are links to one file, and so take no room."""
        path, shared = f"{self.folder}/{name}", f"{self.folder}/cut"
        with suppress(FileExistsError):
            os.link(path, shared)
        if os.stat(shared).st_size == len(NO_ROOM):
            os.unlink(path)
            try:
                os.link(shared, path)
                return
            except OSError:
                pass  # A file can have only so many names. The next log starts another.
        os.unlink(shared)


class Log:
    def __init__(self, shelf: Shelf, name: str, limit_mib: int | None, append: bool) -> None:
        self.fd = shelf.open(name, append)
        self._name = name
        self._shelf = shelf
        self._limit = None if limit_mib is None else limit_mib * 2**20
        self._mark = f"\n[rota: output past {limit_mib} MiB was cut]\n".encode()
        self.was_cut = False
        self._size = self._safe = os.fstat(self.fd).st_size if append else 0
        """How much was written while there was ample room. That is never cut for want of it."""

    @property
    def lacked_room(self) -> bool:
        return self._mark == NO_ROOM

    def has_room(self) -> bool:
        free, floor = self._shelf.measure(self.fd)
        return bool(free or not floor)

    def require_room(self) -> None:
        """An empty file can often be made on a full disk, but the task could not write to it."""
        if not self.has_room():
            raise OSError(
                errno.ENOSPC, os.strerror(errno.ENOSPC), f"{self._shelf.folder}/{self._name}"
            )

    def trim(self) -> bool:
        """Cut what is out of bounds. Tells whether it grows fast enough to need a look soon."""
        before, self._size = self._size, os.fstat(self.fd).st_size
        if self._size == before:
            return False
        flooding = self._size - before > _FLOOD_BYTES
        was_cut = self._limit is not None and self._size > self._limit
        if was_cut:
            self._cut()
        self._keep_floor(at_once=flooding)
        return flooding or was_cut or self.lacked_room

    def finish(self) -> None:
        """The last look, once nothing writes to it any more."""
        with suppress(OSError):  # It was purged, or its disk has gone.
            self.trim()
            while self._size > self._safe and not self._keep_floor():
                time.sleep(_PATIENCE_S / 25)
            if self.lacked_room and not self._limit:
                self._shelf.leave_mark(self._name)

    def close(self) -> None:
        try:
            if not self._size:
                self._shelf.discard(self._name)
        except OSError:
            pass
        with suppress(OSError):
            os.close(self.fd)

    def _keep_floor(self, at_once: bool = False) -> bool:
        """False if a cut may be due, but it is too early to say."""
        free, floor = self._shelf.measure(self.fd)
        if free >= 2 * floor:
            self._safe = self._size
        if free >= floor:
            return True
        # Down to twice the floor, so that a flood that goes on leaves room for others' logs.
        keep = max(self._safe, self._size - (2 * floor - free))
        if free + max(self._size - _BRIEF_BYTES, 0) >= floor // 2:
            keep = max(keep, _BRIEF_BYTES)
        if keep >= self._size or (self._limit is not None and keep >= self._limit):
            return True
        if not (at_once or self._shelf.stays_short):
            return False
        self._limit, self._mark = keep, NO_ROOM
        self._cut()
        return True

    def _cut(self) -> None:
        """The task appends, so it carries on at the cut and never notices."""
        assert self._limit is not None
        end = self._limit + len(self._mark)
        with suppress(OSError):
            os.ftruncate(self.fd, min(self._size, end))
            with open(f"/proc/self/fd/{self.fd}", "r+b", buffering=0) as file:
                os.pwrite(file.fileno(), self._mark, self._limit)
        self._size, self.was_cut = end, True
