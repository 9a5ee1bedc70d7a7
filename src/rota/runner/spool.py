"""A runner's folder, as its server sees it. There is one for each runner that ever starts."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from . import journal, layout, orphans, procs, scratch
from .layout import Identity
from .protocol import Record

# The first process exits before anything is imported, so the caller waits only for Python itself.
# The package is imported on its own, from a folder or an archive, without the one around it.
_BOOT = """\
import os, sys
if pid := os.fork():
    os.write(1, b"%d" % pid)
    os._exit(0)
os.dup2(2, 1)
os.setsid()
folder, package = os.path.split(sys.argv[2])
sys.path.append(folder)
__import__(package + ".main").main.main(*sys.argv[3:])
"""


class Spool:
    def __init__(self, dir: str | os.PathLike[str]) -> None:  # noqa: A002
        self.dir = os.path.abspath(dir)

    def start(self, logs_dir: str | os.PathLike[str], python: str = sys.executable) -> int:
        """Start a detached runner and give its pid. It is alive and connectable at once.

        Raises OSError if it cannot be started, or if this spool has been used before.
        """
        os.makedirs(self.dir, 0o700, exist_ok=True)
        os.chmod(self.dir, 0o700)
        with ExitStack() as stack:
            lock = stack.enter_context(open(f"{self.dir}/{layout.LOCK}", "xb"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.mkdir(f"{self.dir}/{layout.JOURNAL}")
            os.mkdir(f"{self.dir}/{layout.SLOTS}")
            token, logs = os.urandom(6).hex(), os.path.abspath(logs_dir)
            Identity(token, procs.boot_id(), logs, scratch.temp_dir()).save(self.dir)
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            with self._address() as address:
                listener.bind(address)
            listener.listen(64)
            log = stack.enter_context(open(f"{self.dir}/{layout.LOG}", "ab"))
            package = os.path.dirname(os.path.abspath(__file__))
            arguments = ["rota-runner", package, self.dir, str(listener.fileno())]
            first = subprocess.run(
                [python, "-I", "-S", "-X", "utf8", "-c", _BOOT, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name != layout.MARKER},
                pass_fds=(lock.fileno(), listener.fileno()),
                start_new_session=True,
                check=False,
            )
        if not first.stdout.isdigit():
            raise OSError(f"The runner did not start. See {self.dir}/{layout.LOG}.")
        return int(first.stdout)

    def connect(self) -> socket.socket:
        """A blocking socket to the runner. Raises OSError if it is dead, and never waits."""
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.setblocking(False)
            with self._address() as address:
                connection.connect(address)
            connection.setblocking(True)
        except OSError:
            connection.close()
            raise
        return connection

    def alive(self) -> bool:
        """Once this is false, the journal is final. It may lag the connection's end a moment."""
        try:
            with open(f"{self.dir}/{layout.LOCK}", "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def read(self, offset: int) -> tuple[list[Record], int]:
        """A dead runner's records from a committed offset, and the byte after the last."""
        return journal.read(f"{self.dir}/{layout.JOURNAL}", offset)

    def ends_at(self, offset: int) -> bool:
        """If not where `read` stopped, the journal is torn or damaged, and records are missing."""
        return journal.size(f"{self.dir}/{layout.JOURNAL}") == offset

    def version(self) -> int:
        """Of the messages that its runner knows. One may be left over from an earlier release."""
        with suppress(ValueError):
            return int(json.loads(procs.read(f"{self.dir}/{layout.IDENTITY}")).get("version", 1))
        return 1

    def rebooted(self) -> bool:
        """Whether the machine has restarted since, so that the journal's tail may be missing."""
        identity = Identity.load(self.dir)
        if identity is None:  # A crash of the machine leaves recent files empty.
            return os.path.exists(f"{self.dir}/{layout.IDENTITY}")
        return identity.boot_id != procs.boot_id()

    def end_orphans(self) -> None:
        """Block until every process and scratch folder of a dead runner's tasks is gone."""
        if identity := Identity.load(self.dir):
            if identity.boot_id == procs.boot_id():
                orphans.end(self.dir, identity)
            scratch.sweep(identity.temp, identity.prefix())

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.dir)

    @contextmanager
    def _address(self) -> Iterator[str]:
        """An address holds 107 bytes, and the folder's path may be longer."""
        folder = os.open(self.dir, os.O_PATH | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{folder}/{layout.SOCKET}"
        finally:
            os.close(folder)
