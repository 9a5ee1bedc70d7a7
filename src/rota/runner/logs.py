"""An attempt's output. The task writes straight to the file, and the slot keeps it in bounds."""

from __future__ import annotations

import errno
import os
from contextlib import suppress

_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND


class Log:
    def __init__(self, path: str, limit_mib: int | None) -> None:
        try:
            self.fd = os.open(path, _FLAGS, 0o600)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            self.fd = os.open(path, _FLAGS, 0o600)
        self._path = path
        self._limit_mib = limit_mib
        self._size = 0

    def has_room(self) -> bool:
        disk = os.fstatvfs(self.fd)
        return bool(disk.f_bavail or not disk.f_blocks or (disk.f_bfree and os.geteuid() == 0))

    def require_room(self) -> None:
        """An empty file can often be made on a full disk, but the task could not write to it."""
        if not self.has_room():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self._path)

    def trim(self) -> bool:
        """Cut what is past the limit. Tells whether it grows fast enough to need a look soon."""
        before, size = self._size, os.fstat(self.fd).st_size
        self._size = size
        if self._limit_mib is None or size == before:
            return False
        limit = self._limit_mib * 2**20
        if size <= limit:
            return size - before > 2**20
        # The task appends, so it carries on at the cut and never notices.
        mark = f"\n[rota: output past {self._limit_mib} MiB was cut]\n".encode()
        with suppress(OSError):
            os.ftruncate(self.fd, min(size, limit + len(mark)))
            with open(f"/proc/self/fd/{self.fd}", "r+b", buffering=0) as file:
                os.pwrite(file.fileno(), mark, limit)
        self._size = limit + len(mark)
        return True

    def close(self) -> None:
        try:
            self.trim()
            if not self._size:
                os.unlink(self._path)
        except OSError:
            pass  # It was purged, or its disk has gone.
        with suppress(OSError):
            os.close(self.fd)
