"""A folder of blobs, each named by the SHA-256 of its content, and the errands that tend it.

`cache/DIGEST` is whole and checked; `cache/DIGEST.part` is on its way. `pins/NAME` lists blobs
that some allocation still needs. Like `errands`, this file is sent to login nodes.
"""

from __future__ import annotations

import errno
import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from .errands import CHUNK, Append, Errand, List, Remove

PIN_LIFE_S = 90 * 86400
"""By then, its server is taken to have gone for good."""
# A provider's `dir` may have had folders of these names, and what else they hold is left alone.
_BLOB = re.compile(r"[0-9a-f]{64}(\.\w+)?")
_PIN = re.compile(r"[0-9a-f]{16}|[0-9a-f]{1,32}-[0-9]+")
"""A mailbox's name, or a loan's."""
_PIECE = 2**16
"""Small, since a slot's own peak memory blurs the figures of its tasks."""


class Piece(NamedTuple):
    digest: str
    offset: int
    length: int
    last: bool


def pieces(digest: str, held: int, size: int) -> Iterator[Piece]:
    """What is still to come of a blob. There is always a last piece, to have it checked."""
    start = min(held, size)
    for offset in range(start, max(size, start + 1), CHUNK):
        length = min(CHUNK, size - offset)
        yield Piece(digest, offset, length, offset + length == size)


def blob_path(root: str, digest: str) -> str:
    return f"{root}/cache/{digest}"


def digest_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
        while data := file.read(_PIECE):
            digest.update(data)
    return digest.hexdigest()


def pin(root: str, name: str, digests: Iterable[str]) -> None:
    for folder in (root, f"{root}/cache", f"{root}/pins"):
        os.makedirs(folder, 0o700, exist_ok=True)
    fd = os.open(f"{root}/pins/{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with open(fd, "w") as file:
        file.write("".join(f"\n{digest}" for digest in digests))


def has(root: str, digest: str) -> bool:
    """Asking counts as a use."""
    try:
        os.utime(blob_path(root, digest))
    except FileNotFoundError:
        return False
    return True


@dataclass(frozen=True)
class Claim(Errand[dict[str, int]]):
    """Pin blobs. Gives those that are lacking, each with how many of its bytes have come."""

    root: str
    name: str
    digests: Sequence[str]

    def perform(self) -> dict[str, int]:
        pin(self.root, self.name, self.digests)
        lacking = {digest: 0 for digest in self.digests if not has(self.root, digest)}
        for digest in lacking:
            with suppress(FileNotFoundError):
                lacking[digest] = os.stat(f"{blob_path(self.root, digest)}.part").st_size
        return lacking


@dataclass(frozen=True)
class Put(Errand[None]):
    """Add a piece to a blob. With the last, it is checked: `EBADMSG` says that it was dropped."""

    root: str
    digest: str
    offset: int
    data: bytes
    last: bool

    def perform(self) -> None:
        path = blob_path(self.root, self.digest)
        part = f"{path}.part"
        try:
            if os.path.exists(path):
                return
            Append(part, self.data, self.offset).perform()
            if not self.last:
                return
            if digest_of(part) != self.digest:
                os.unlink(part)
                raise OSError(errno.EBADMSG, "The content is not what its digest says", path)
            if os.stat(part).st_size >= _PIECE:
                with open(part, "rb") as file:
                    os.fsync(file.fileno())
            os.replace(part, path)
        except OSError:
            if not os.path.exists(path):  # Or else another sender was quicker.
                raise


@dataclass(frozen=True)
class Trim(Errand[None]):
    """Remove the blobs that have been unused for longest, until the cache is within its limit."""

    root: str
    limit: int

    def perform(self) -> None:
        blobs = []
        for name in filter(_BLOB.fullmatch, List(f"{self.root}/cache").perform()):
            with suppress(FileNotFoundError):
                found = os.lstat(blob_path(self.root, name))
                blobs.append((found.st_mtime_ns, name, found.st_size))
        excess = sum(size for _, _, size in blobs) - self.limit
        pinned = self._pinned() if excess > 0 else set()
        for used, name, size in sorted(blobs):
            if excess <= 0:
                break
            path = blob_path(self.root, name)
            with suppress(FileNotFoundError):
                # One that was used since the listing may have been pinned since, too.
                if name.partition(".")[0] not in pinned and os.lstat(path).st_mtime_ns == used:
                    os.unlink(path)
                    excess -= size

    def _pinned(self) -> set[str]:
        pinned: set[str] = set()
        for name in filter(_PIN.fullmatch, List(f"{self.root}/pins").perform()):
            with suppress(FileNotFoundError), open(path := f"{self.root}/pins/{name}") as file:
                if time.time() - os.fstat(file.fileno()).st_mtime < PIN_LIFE_S:
                    pinned.update(file.read().split())
                else:
                    Remove(path).perform()
        return pinned
