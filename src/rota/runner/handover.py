"""Staging's errands in the job's own folder. They are done by a helper that runs as its owner."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from . import apart, cache, scratch, trees
from .errands import Errand
from .fingerprints import Notebook
from .inheritance import umask
from .program import LaunchError
from .protocol import Fingerprint, Launch

INBOX = "incoming-"
_ABANDONED_S = 7 * 86400
_NOTEBOOK = Notebook()


@dataclass(frozen=True)
class Scan(Errand[list[trees.Entry]]):
    path: str

    def perform(self) -> list[trees.Entry]:
        return trees.scan(self.path)


@dataclass(frozen=True)
class Digest(Errand[str]):
    path: str

    def perform(self) -> str:
        return cache.digest_of(self.path)


@dataclass(frozen=True)
class MakeInbox(Errand[None]):
    """Prepare for a cache of outputs on their way in, and clear those that were given up."""

    path: str
    umask: int | None

    def perform(self) -> None:
        above = os.path.dirname(self.path)
        with umask(self.umask), suppress(FileExistsError):
            os.mkdir(above)
        for name in os.listdir(above):
            with suppress(OSError):
                old = f"{above}/{name}"
                if name.startswith(INBOX) and time.time() - os.lstat(old).st_mtime > _ABANDONED_S:
                    scratch.remove(old)


@dataclass(frozen=True)
class Race(Errand[bool]):
    """Whether no other copy of a task has won. If this one has succeeded, it then has."""

    folder: str
    claim: str
    copy: str
    umask: int | None
    succeeded: bool

    def perform(self) -> bool:
        claim = os.path.join(self.folder, apart.CLAIMS, self.claim)
        if not self.succeeded:
            return not os.path.exists(claim)
        launch = {"dir": self.folder, "apart": {"folder": self.folder, "claim": self.claim}}
        with umask(self.umask):
            if apart.StandIn(cast(Launch, launch), "").claim():
                os.mkdir(f"{claim}/{self.copy}")  # So that a repeat wins too.
        return os.path.exists(f"{claim}/{self.copy}")


@dataclass(frozen=True)
class Deliver(Errand[None]):
    """Move outputs from a cache into place, between the two notes that a local attempt leaves."""

    inbox: str
    lists: Mapping[str, bytes]
    """By the path where each belongs."""
    umask: int | None
    fingerprint: Fingerprint | None
    succeeded: bool

    def perform(self) -> None:
        layer = trees.Layer(self._make, os.path.basename(self.inbox), replace=True)
        succeeded = False
        with umask(self.umask):
            try:
                if self.fingerprint:
                    _NOTEBOOK.begin(self.fingerprint)
                for path, listed in self.lists.items():
                    layer.lay(trees.load(listed), path)
                succeeded = self.succeeded
            except LaunchError as error:
                raise OSError(errno.ENOSPC, str(error)) from None
            finally:
                _NOTEBOOK.end(succeeded)

    def _make(self, digest: str, path: str) -> None:
        blob = cache.blob_path(self.inbox, digest)
        if os.stat(blob).st_nlink == 1:  # Two outputs must never be one file.
            with suppress(OSError):
                os.link(blob, path)
                os.utime(path)
                return
        trees.copy(blob, path)
