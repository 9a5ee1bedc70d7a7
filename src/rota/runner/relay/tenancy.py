"""A runner in a folder on this node, of which nothing outlasts the relay."""

from __future__ import annotations

import fcntl
import glob
import json
import os
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from typing import NoReturn

from .. import layout, procs, scratch
from ..layout import Identity
from ..spool import Spool

_PREFIX = "rota-relay-"


class Tenancy:
    """Raises OSError if no runner can be started."""

    def __init__(self) -> None:
        _sweep(scratch.temp_dir())
        self._folder = tempfile.mkdtemp(prefix=_PREFIX, dir=scratch.temp_dir())
        self._lock = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        with suppress(OSError):
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.logs = f"{self._folder}/logs"
        self.spool = Spool(f"{self._folder}/spool")
        self._pid: int | None = None
        try:
            # With no PATH, as under HTCondor, Python does not know where it is.
            self._pid = self.spool.start(self.logs, sys.executable or os.readlink("/proc/self/exe"))
            self._tether = self._start_keeper()
        except OSError:
            self._clear()
            raise

    def leave_note(self, name: str, content: object) -> None:
        """For the runner's slots. Only this account can enter the spool."""
        with open(f"{self.spool.dir}/{name}", "w", encoding="ascii") as file:
            json.dump(content, file)

    def signal(self, number: int) -> None:
        if self._pid and self.spool.alive():
            procs.send([self._pid], number)

    def end_processes(self) -> None:
        """After this, the journal and the logs are final."""
        while self._pid and self.spool.alive():
            self.signal(signal.SIGKILL)
            time.sleep(0.002)
        self.spool.end_orphans()

    def last_words(self) -> str:
        lines = procs.read(f"{self.spool.dir}/{layout.LOG}").decode(errors="replace").splitlines()
        return lines[-1].strip() if lines else ""

    def close(self) -> None:
        self._clear()
        os.close(self._lock)
        with self._tether, suppress(OSError):
            self._tether.shutdown(socket.SHUT_WR)
            self._tether.recv(1)

    def _clear(self) -> None:
        self.end_processes()
        scratch.remove(self._folder)

    def _start_keeper(self) -> socket.socket:
        """A process that clears up if the relay is killed. A runner alone would carry on."""
        ours, theirs = socket.socketpair()
        with theirs:
            if os.fork() == 0:
                self._keep(theirs)
        return ours

    def _keep(self, tether: socket.socket) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            os.setsid()
            os.closerange(0, tether.fileno())
            os.closerange(tether.fileno() + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
            with suppress(OSError):
                tether.recv(1)
            self._clear()
        finally:
            os._exit(0)


def _sweep(temp: str) -> None:
    """Clear up after this account's relays that an engine has killed along with their keepers."""
    for folder in glob.glob(f"{glob.escape(temp)}/{_PREFIX}*"):
        with suppress(OSError, KeyError, TypeError):
            fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                spool = Spool(f"{folder}/spool")
                identity = os.fstat(fd).st_uid == os.geteuid() and Identity.load(spool.dir)
                # If TMPDIR is shared, the locks of other hosts are not seen here.
                if identity and identity.boot_id == procs.boot_id():
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if not spool.alive():
                        spool.end_orphans()
                        scratch.remove(folder)
            finally:
                os.close(fd)
