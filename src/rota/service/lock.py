"""One server per home, even where several hosts share the home."""

import errno
import fcntl
import os
import socket
import time
from contextlib import suppress

from rota.model.errors import UnavailableError

_SILENT_FOR_S = 60


class AlreadyRunningError(UnavailableError):
    """Another server on this host holds the home."""


class HomeLock:
    """A kernel lock, which ends with the process.

    Some network mounts keep locks to one host, so there the file also names its holder, who
    keeps touching it.
    """

    def __init__(self, path: str, on_network: bool) -> None:
        self._path = path
        self._holder = f"{socket.gethostname()} {os.getpid()}\n".encode()
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            self._take(on_network)
        except UnavailableError:
            os.close(self._fd)
            raise

    def _take(self, on_network: bool) -> None:
        here = socket.gethostname()
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked_out = False
        except OSError as error:
            locked_out = error.errno in (errno.EAGAIN, errno.EACCES)
            if not locked_out:
                raise UnavailableError(
                    f"cannot lock {self._path}: {error.strerror}.",
                    "Set ROTA_HOME to a folder on a filesystem that has locks.",
                ) from None
        host, _, pid = os.pread(self._fd, 512, 0).decode(errors="replace").strip().partition(" ")
        heard_lately = time.time() - os.fstat(self._fd).st_mtime < _SILENT_FOR_S
        if host and host != here and on_network and (locked_out or heard_lately):
            raise UnavailableError(
                f"the server for this home runs on {host}, as process {pid}.",
                f"Log in to {host}, or set ROTA_HOME to a folder of this machine's own.",
            )
        if locked_out:
            raise AlreadyRunningError("a server is already running for this home.")
        os.pwrite(self._fd, self._holder, 0)
        os.ftruncate(self._fd, len(self._holder))

    def beat(self) -> bool:
        """Show that the holder lives. False if the home has been deleted, or is another's now."""
        try:
            if not self._is_ours():
                return False
            os.utime(self._fd)
            return os.path.samestat(os.fstat(self._fd), os.stat(self._path))
        except OSError as error:
            return error.errno not in (errno.ENOENT, errno.ESTALE)

    def _is_ours(self) -> bool:
        return os.pread(self._fd, 512, 0) == self._holder

    def release(self) -> None:
        with suppress(OSError):
            if self._is_ours():
                os.ftruncate(self._fd, 0)
        os.close(self._fd)
