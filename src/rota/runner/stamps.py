"""What a file or a folder is like now, and whether it still is as it was.

Runners take stamps and clients compare them, so both are here.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, Optional

Stamp = tuple[int, int, Optional[str]]
"""A size, a version and, if the content is small, a digest of it.

With a digest to fall back on, the version changes with the least touch. Without, it is made of
only the times of change, which a careful copy keeps.
"""

MAX_READ_BYTES = 8 * 2**20
"""Of one file or folder."""
MAX_TASK_READ_BYTES = 64 * 2**20
MAX_TREE_ENTRIES = 10_000
"""Once so many are seen, a folder further down counts only by its own time."""

_BY_PRODUCTS = frozenset({".rota", ".git", "__pycache__", ".DS_Store"})
_SECOND = 10**9
_NO_VERSION = -1
_STREAM: Stamp = (0, 0, None)


class _Entry(NamedTuple):
    name: str
    size: int
    mtime: int
    is_file: bool
    ctime: int = 0
    inode: int = 0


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
            return size, _tree_version(entries, exact=digest is not None), digest
        if not stat.S_ISREG(found.st_mode):
            return _STREAM
        size, version, ctime = found.st_size, _version(found), found.st_ctime_ns
        digest = _content(path, size, version) if self._may_read(size) else None
        if digest is None:
            return size, found.st_mtime_ns, None
        # Where times are whole seconds, the file could change again and keep this one.
        if ctime % _SECOND == 0 and abs(time.time_ns() - ctime) < 2 * _SECOND:
            version = _NO_VERSION
        return size, version, digest

    def _may_read(self, size: int) -> bool:
        if size > min(MAX_READ_BYTES, self._allowance):
            return False
        self._allowance -= size
        return True


def matches(
    stamp: Stamp, folder: str, name: str, found: os.stat_result, but: Collection[str] = ()
) -> bool:
    """Whether what `os.stat` found is as stamped. Content is read only if it was touched."""
    size, version, digest = stamp
    if stat.S_ISREG(found.st_mode):
        if found.st_size != size:
            return False
        if digest is None:
            # Archives and some copying tools keep only whole seconds, or microseconds.
            times = (version, version - version % _SECOND, version - version % 1000)
            return found.st_mtime_ns in times
        now = _version(found)
        return now == version or digest == _content(os.path.join(folder, name), size, now)
    if not stat.S_ISDIR(found.st_mode):
        return stamp == _STREAM
    entries = _tree(folder, name, but)
    return sum(entry.size for entry in entries) == size and (
        _tree_version(entries, exact=digest is not None) == version
        or (digest is not None and digest == _tree_content(folder, entries))
    )


def newest(folder: str, name: str, but: Collection[str] = ()) -> int:
    """The latest time of change among the files in a folder."""
    return max((entry.mtime for entry in _tree(folder, name, but)), default=0)


def is_empty(folder: str, name: str) -> bool:
    """Whether a folder holds nothing but folders."""
    return not _tree(folder, name, ())


def state(folder: str, names: Sequence[str]) -> tuple[bytes, int]:
    """A digest that any touch of these files or folders changes, and the time of the last."""
    entries = []
    for name in names:
        try:
            found = os.stat(os.path.join(folder, name))
        except (OSError, ValueError):
            continue
        entries.append(_entry(name, found))
        if stat.S_ISDIR(found.st_mode):
            entries += _tree(folder, name, ())
    latest = max((entry.ctime for entry in entries), default=0)
    return b"%014x" % _tree_version(entries, exact=True), latest


def parents(name: str) -> Iterator[str]:
    """The folders in a path, from the innermost."""
    while name := name.rpartition("/")[0]:
        yield name


def _version(found: os.stat_result) -> int:
    return (found.st_mtime_ns * 31 + found.st_ctime_ns + found.st_ino * 0x9E3779B97F4A7C15) % 2**56


def _entry(name: str, found: os.stat_result) -> _Entry:
    is_file = stat.S_ISREG(found.st_mode)
    return _Entry(name, found.st_size, found.st_mtime_ns, is_file, found.st_ctime_ns, found.st_ino)


@lru_cache(maxsize=256)
def _content(path: str, size: int, _version: int) -> str | None:
    """The version is for the cache: every task of a sweep names the same script."""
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
    """Level by level, in order of name. Links are followed, unless they lead round in a circle."""
    entries: list[_Entry] = []
    pending = [top]
    linked: set[str] = set()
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
                    entries.append(_entry(name, found))
                elif stat.S_ISDIR(found.st_mode) and _leads_on(child.path, path, linked):
                    pending.append(name)
                else:
                    entries.append(_Entry(name, 0, 0, False))
            except OSError:
                entries.append(_Entry(name, 0, 0, False))
    return entries


def _leads_on(link: str, folder: str, seen: set[str]) -> bool:
    """Whether a link in this folder leads to one that is neither above it nor `seen`."""
    target = os.path.realpath(link).rstrip("/") + "/"
    if target in seen or f"{os.path.realpath(folder)}/".startswith(target):
        return False
    seen.add(target)
    return True


def _tree_version(entries: list[_Entry], exact: bool) -> int:
    """A number that changes with any name, size or time; and if `exact`, with any touch."""
    digest = blake2b(digest_size=7)
    for name, size, mtime, _, ctime, inode in entries:
        touch = f"{ctime}\0{inode}\0" if exact else ""
        digest.update(os.fsencode(f"{name}\0{size}\0{mtime}\0{touch}"))
    return int.from_bytes(digest.digest(), "big")


def _tree_content(folder: str, entries: list[_Entry]) -> str | None:
    digest = blake2b(digest_size=12)
    for name, size, mtime, is_file, _, _ in entries:
        content = _content.__wrapped__(os.path.join(folder, name), size, mtime) if is_file else ""
        if content is None:
            return None
        digest.update(os.fsencode(f"{name}\0{content}\0"))
    return digest.hexdigest()
