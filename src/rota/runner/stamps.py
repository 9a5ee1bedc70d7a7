"""What a file or a folder is like now, and whether it still is as it was.

Runners take stamps and clients compare them, so both are here.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Collection, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, Optional

Stamp = tuple[int, int, Optional[str]]
"""Size, time of change in nanoseconds, and a digest of the content if that is small."""

MAX_READ_BYTES = 8 * 2**20
"""Of one file or folder."""
MAX_TASK_READ_BYTES = 64 * 2**20
MAX_TREE_ENTRIES = 10_000
"""Once so many are seen, a folder further down counts only by its own time."""

_BY_PRODUCTS = frozenset({".rota", ".git", "__pycache__", ".DS_Store"})
_SECOND = 10**9
_NO_TIME = -1
_STREAM: Stamp = (0, 0, None)


class _Entry(NamedTuple):
    name: str
    size: int
    mtime: int
    is_file: bool


class Stamper:
    """Takes one attempt's stamps, reading no more than `MAX_TASK_READ_BYTES` for them."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._allowance = MAX_TASK_READ_BYTES

    def take(self, names: Sequence[str], but: Collection[str] = ()) -> dict[str, Stamp | None]:
        """None for what does not exist. The paths in `but` are no part of any folder."""
        return {name: self._stamp(name, but) for name in names}

    def _stamp(self, name: str, but: Collection[str]) -> Stamp | None:
        path = os.path.join(self._folder, name)
        try:
            found = os.stat(path)
        except (OSError, ValueError):
            return None
        if stat.S_ISDIR(found.st_mode):
            entries = _tree(self._folder, name, but)
            size = sum(entry.size for entry in entries)
            digest = _tree_content(self._folder, entries) if self._may_read(size) else None
            return size, _tree_time(entries), digest
        if not stat.S_ISREG(found.st_mode):
            return _STREAM
        size, mtime = found.st_size, found.st_mtime_ns
        digest = _content(path, size, mtime, found.st_ctime_ns) if self._may_read(size) else None
        # Where times are whole seconds, the file could change again and keep this one.
        if digest and mtime % _SECOND == 0 and abs(time.time_ns() - mtime) < 2 * _SECOND:
            mtime = _NO_TIME
        return size, mtime, digest

    def _may_read(self, size: int) -> bool:
        if size > min(MAX_READ_BYTES, self._allowance):
            return False
        self._allowance -= size
        return True


def matches(
    stamp: Stamp, folder: str, name: str, found: os.stat_result, but: Collection[str] = ()
) -> bool:
    """Whether what `os.stat` found is as stamped. Content is read only if the time differs."""
    size, mtime, digest = stamp
    if stat.S_ISREG(found.st_mode):
        now = found.st_mtime_ns
        if found.st_size != size:
            return False
        # Archives and some copying tools keep only whole seconds, or microseconds.
        if now == mtime or now in (mtime - mtime % _SECOND, mtime - mtime % 1000):
            return True
        path = os.path.join(folder, name)
        return digest is not None and digest == _content(path, size, now, found.st_ctime_ns)
    if not stat.S_ISDIR(found.st_mode):
        return stamp == _STREAM
    entries = _tree(folder, name, but)
    return sum(entry.size for entry in entries) == size and (
        _tree_time(entries) == mtime
        or (digest is not None and digest == _tree_content(folder, entries))
    )


def newest(folder: str, name: str, but: Collection[str] = ()) -> int:
    """The latest time of change among the files in a folder."""
    return max((entry.mtime for entry in _tree(folder, name, but)), default=0)


@lru_cache(maxsize=256)
def _content(path: str, size: int, *_times: int) -> str | None:
    """The times are for the cache: every task of a sweep names the same script."""
    digest = blake2b(digest_size=12)
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            # In small pieces, since a slot's own peak memory blurs the figures of its tasks.
            while size > 0 and (data := file.read(min(size, 2**16))):
                digest.update(data)
                size -= len(data)
    except OSError:
        return None
    return digest.hexdigest()


def _tree(folder: str, top: str, but: Collection[str]) -> list[_Entry]:
    """Level by level, in order of name. Links to files are followed, and those to folders not."""
    entries: list[_Entry] = []
    pending = [top]
    for current in pending:
        path = os.path.join(folder, current)
        try:
            if len(entries) + len(pending) > MAX_TREE_ENTRIES and current != top:
                # Its size is unknown, so it must never pass for small.
                entries.append(
                    _Entry(current, MAX_READ_BYTES + 1, os.stat(path).st_mtime_ns, False)
                )
                continue
            with os.scandir(path) as listing:
                children = sorted(listing, key=lambda child: child.name)
        except OSError:
            continue
        for child in children:
            name = child.name if current == "." else f"{current}/{child.name}"
            if child.name in _BY_PRODUCTS or name in but:
                continue
            try:
                if child.is_dir(follow_symlinks=False):
                    pending.append(name)
                elif stat.S_ISREG((found := child.stat()).st_mode):
                    entries.append(_Entry(name, found.st_size, found.st_mtime_ns, True))
                else:
                    entries.append(_Entry(name, 0, 0, False))
            except OSError:
                entries.append(_Entry(name, 0, 0, False))
    return entries


def _tree_time(entries: list[_Entry]) -> int:
    """A number that changes with any name, size or time in the folder."""
    digest = blake2b(digest_size=7)
    for name, size, mtime, _ in entries:
        digest.update(os.fsencode(f"{name}\0{size}\0{mtime}\0"))
    return int.from_bytes(digest.digest(), "big")


def _tree_content(folder: str, entries: list[_Entry]) -> str | None:
    digest = blake2b(digest_size=12)
    for name, size, mtime, is_file in entries:
        content = _content.__wrapped__(os.path.join(folder, name), size, mtime) if is_file else ""
        if content is None:
            return None
        digest.update(os.fsencode(f"{name}\0{content}\0"))
    return digest.hexdigest()
