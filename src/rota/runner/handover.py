"""Staging's errands in the job's own folder. They are done by a helper that runs as its owner."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from . import apart, cache, trees
from .errands import Errand
from .fingerprints import Notebook
from .inheritance import umask
from .program import LaunchError
from .protocol import Fingerprint, Launch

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
    """Makes the folder above a cache for outputs on their way in, as a local task would."""

    path: str
    umask: int | None

    def perform(self) -> None:
        with umask(self.umask), suppress(FileExistsError):
            os.mkdir(os.path.dirname(self.path))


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
