"""Leaving a note in the job's folder of how outputs were made, for the next submission to read.

Each slot appends JSON lines to a file of its own. So no file per task piles up, and no two writers
share one, which NFS would not make safe. An attempt writes `started` before its process exists,
and `succeeded` or `failed` once its processes are gone.
"""

from __future__ import annotations

import errno
import os
import time
from contextlib import suppress
from typing import Any

from .channel import line
from .leftovers import Leftovers
from .program import LaunchError
from .protocol import Fingerprint
from .stamps import Stamper

VERSION = 1
FOLDER = ".rota/fingerprints"
SUFFIX = ".jsonl"
ABANDONED_S = 3600
"""A file that has rested for so long is never written to again, so clients may merge it."""

_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.ENOENT)
_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW


def new_name() -> str:
    return os.urandom(8).hex() + SUFFIX


class Notebook:
    def __init__(self) -> None:
        self._files: dict[str, tuple[str, float]] = {}
        """By job's folder: this slot's file, and when it was last written to."""
        self._open: tuple[Fingerprint, dict[str, Any], dict[str, Any]] | None = None
        self._unmarked: tuple[Fingerprint, dict[str, Any], dict[str, Any]] | None = None
        self._leftovers: Leftovers | None = None

    def begin(self, task: Fingerprint, racing: bool = False) -> None:
        """Stamp what the outputs are about to be made from, and mark them as unfinished.

        One of several copies leaves no trace unless it wins, and then calls `mark`.
        """
        stamper, outputs = Stamper(task["folder"]), frozenset(task["outputs"])
        attempt = {"v": VERSION, "attempt": os.urandom(8).hex(), "keys": task["keys"]}
        began = time.time_ns()
        scripts = stamper.take(task["scripts"], outputs)
        origins = {
            "began": began,
            "digest": task["digest"],
            "inputs": stamper.take(task["inputs"], outputs),
            "scripts": {name: stamp for name, stamp in scripts.items() if stamp},
        }
        self._unmarked = task, attempt, origins
        if not racing:
            self.mark(began)

    def mark(self, now_ns: int | None = None) -> None:
        if self._unmarked is None:
            return
        (task, attempt, origins), self._unmarked = self._unmarked, None
        try:
            note = {**attempt, "event": "started", "time": now_ns or time.time_ns()}
            self._write(task["folder"], note)
        except OSError as error:
            if error.errno in _READ_ONLY:
                return  # A client sees that too, and then takes no output on trust.
            where = os.path.join(task["folder"], FOLDER)
            raise LaunchError(f"Cannot write to {where}: {error.strerror}.") from None
        self._open = task, attempt, origins
        if task["outputs"]:
            self._leftovers = Leftovers(task["folder"], FOLDER, task["outputs"])
            self._leftovers.begin()

    def objection(self) -> str | None:
        """Why the attempt has not made its outputs, although it exited 0 and they exist."""
        if output := self._leftovers and self._leftovers.untouched():
            return (
                f'It exited with code 0 without touching "{output}", which an attempt that failed '
                "or was lost left behind. Delete that and try again."
            )
        return None

    def end(self, succeeded: bool, checkpointed: bool = False) -> None:
        leftovers, self._leftovers, self._unmarked = self._leftovers, None, None
        if leftovers and (succeeded or checkpointed):
            leftovers.clear()
        if self._open is None:
            return
        (task, attempt, origins), self._open = self._open, None
        note = {**attempt, "event": "succeeded" if succeeded else "failed", "time": time.time_ns()}
        if succeeded:
            note.update(origins, outputs=Stamper(task["folder"]).take(task["outputs"]))
        with suppress(OSError):  # The mark stands, so the task merely runs again next time.
            self._write(task["folder"], note)

    def _write(self, job_folder: str, note: dict[str, Any]) -> None:
        folder, now = os.path.join(job_folder, FOLDER), time.time()
        # A write that fails may leave half a line, so the file is taken up again only afterwards.
        name, used = self._files.pop(job_folder, ("", 0))
        if now - used >= ABANDONED_S:
            name = new_name()
        try:
            fd = os.open(f"{folder}/{name}", _FLAGS, 0o666)
        except FileNotFoundError:
            create(folder)
            fd = os.open(f"{folder}/{name}", _FLAGS, 0o666)
        # Closing is what makes NFS show it to other hosts.
        with open(fd, "wb") as file:
            file.write(line(note))
        self._files[job_folder] = name, now


def create(folder: str) -> None:
    for path in (os.path.dirname(folder), folder):  # Never the job's folder, if that has gone.
        with suppress(FileExistsError):
            os.mkdir(path)
    with suppress(OSError), open(f"{folder}/.gitignore", "xb") as file:
        file.write(b"*\n")
