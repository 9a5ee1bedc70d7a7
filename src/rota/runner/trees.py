"""A file or a folder as a list of entries: taken on one host, and laid out on another.

A list from another host is never trusted. Once it has passed `check`, laying it out writes only
at or below its top, and leaves no link that leads out of there.
"""

from __future__ import annotations

import errno
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from . import scratch

FILE, FOLDER, LINK = "file", "folder", "link"
MAX_ENTRIES = 200_000
MAX_LIST_BYTES = 64 * 2**20
OURS = ".rota"
DIGEST = re.compile(r"[0-9a-f]{64}")
_MAX_DEPTH = 200


class Entry(NamedTuple):
    name: str
    """From the top, which has the empty name. A folder comes before what is in it."""
    kind: str
    mode: int = 0
    size: int = 0
    content: str = ""
    """A link's target, or a file's digest. Fresh from `scan`, a file's `version`."""

    def path(self, top: str) -> str:
        return f"{top}/{self.name}" if self.name else top


def scan(top: str) -> list[Entry]:
    """A link is kept if it stays within the folder. Any other stands for what it leads to."""
    entries = []
    for entry in _walk(top, "", 0, ()):
        entries.append(entry)
        if len(entries) > MAX_ENTRIES:
            raise OSError(errno.E2BIG, f"It holds more than {MAX_ENTRIES:,} files", top)
    if not entries:
        raise OSError(errno.EINVAL, "It is neither a file nor a folder", top)
    return entries


def _walk(path: str, name: str, depth: int, above: tuple[tuple[int, int], ...]) -> Iterator[Entry]:
    """`depth` counts the folders since the top, or since the last link that was followed."""
    found = os.stat(path)
    if stat.S_ISREG(found.st_mode):
        yield Entry(name, FILE, found.st_mode & 0o777, found.st_size, version(found))
    if not stat.S_ISDIR(found.st_mode) or (place := (found.st_dev, found.st_ino)) in above:
        return
    if len(above) >= _MAX_DEPTH:
        raise OSError(errno.ELOOP, "Its folders are nested too deeply", path)
    yield Entry(name, FOLDER, found.st_mode & 0o777)
    for child in sorted(os.listdir(path)):
        inner, named = f"{path}/{child}", f"{name}/{child}" if name else child
        if _is_ours(child):
            continue
        if not os.path.islink(inner):
            yield from _walk(inner, named, depth + 1, (*above, place))
        elif _stays_within(target := os.readlink(inner), depth):
            yield Entry(named, LINK, content=target)
        elif os.path.exists(inner):
            yield from _walk(inner, named, 0, (*above, place))


def _is_ours(name: str) -> bool:
    return name == OURS or name.startswith(f"{OURS}-")


def _stays_within(target: str, depth: int) -> bool:
    """After another link, `..` could lead anywhere. So it may only come first."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    ups = parts.count("..")
    return target[:1] not in ("", "/") and ups <= depth and ".." not in parts[ups:]


def version(found: os.stat_result) -> str:
    return f"{found.st_ctime_ns} {found.st_mtime_ns} {found.st_size} {found.st_ino}"


def is_settled(version: str) -> bool:
    """Whether a further change would show, however coarse the file system's clock."""
    changed = int(version.partition(" ")[0])
    return time.time_ns() - changed > (5 * 10**7 if changed % 10**9 else 2 * 10**9)


def dump(entries: Sequence[Entry]) -> bytes:
    return json.dumps(entries, separators=(",", ":")).encode()


def load(data: bytes) -> list[Entry]:
    """Raises `OSError` for a list that `scan` could not have made."""
    try:
        entries = [Entry(*row) for row in json.loads(data)]
        check(entries)
    except (ValueError, TypeError, RecursionError) as error:
        raise OSError(errno.EPROTO, f"The list of files is unsound ({error})") from None
    return entries


def check(entries: Sequence[Entry]) -> None:
    kinds: dict[str, str] = {}
    if not 0 < len(entries) <= MAX_ENTRIES:
        raise ValueError("its length")
    for entry in entries:
        if tuple(map(type, entry)) != (str, str, int, int, str):
            raise ValueError("its form")
        name, kind, mode, size, content = entry
        parent, _, last = name.rpartition("/")
        if kinds:
            placed = kinds.get(parent) == FOLDER and name not in kinds and name[0] != "/"
            placed = placed and last not in ("", ".", "..") and not _is_ours(last)
            placed = placed and name.count("/") < _MAX_DEPTH
        else:
            placed = name == "" and kind != LINK
        sound = {
            FILE: bool(DIGEST.fullmatch(content)),
            FOLDER: True,
            LINK: _stays_within(content, name.count("/")),
        }.get(kind)
        is_path = b"\0" not in os.fsencode(name + content)
        if not (placed and sound and is_path and 0 <= mode <= 0o777 and size >= 0):
            raise ValueError(ascii(name[:100]))
        kinds[name] = kind


class Layer(NamedTuple):
    """Lays entries out. Each file appears whole, and so does a folder that was not there."""

    make: Callable[[str, str], object]
    """Given a digest and a path, makes that file."""
    draft: str
    """Names what is unfinished. A repeat clears away what a killed run has left."""
    replace: bool

    def lay(self, entries: Sequence[Entry], top: str) -> None:
        top = top.rstrip("/")
        os.makedirs(os.path.dirname(top), exist_ok=True)
        if entries[0].kind == FOLDER and not os.path.lexists(top):
            draft = self._beside(top)
            try:
                self._fill(entries, draft)
                with suppress(OSError):  # Another task has made it meanwhile.
                    os.rename(draft, top)
                    return
            finally:
                scratch.remove(draft)
        self._fill(entries, top)

    def _beside(self, path: str) -> str:
        draft = f"{os.path.dirname(path)}/{OURS}-{self.draft}"
        scratch.remove(draft)
        return draft

    def _fill(self, entries: Sequence[Entry], top: str) -> None:
        made = []
        for entry in entries:
            path = entry.path(top)
            if entry.kind != FOLDER:
                if self.replace or not os.path.lexists(path):
                    self._put(entry, path)
                continue
            try:
                os.mkdir(path, 0o700)
                made.append(entry)
            except FileExistsError:
                # The top is a path of the owner's choosing, and may be a link of theirs.
                if not os.path.isdir(path) or (entry.name and os.path.islink(path)):
                    raise OSError(errno.ENOTDIR, "A file or a link is in the way", path) from None
        for entry in made:
            inherited = os.stat(entry.path(top)).st_mode & stat.S_ISGID
            os.chmod(entry.path(top), entry.mode | inherited | 0o700)

    def _put(self, entry: Entry, path: str) -> None:
        draft = self._beside(path)
        try:
            if entry.kind == LINK:
                os.symlink(entry.content, draft)
            else:
                self.make(entry.content, draft)
                os.chmod(draft, entry.mode)
            os.replace(draft, path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        finally:
            scratch.remove(draft)


def copy(source: str, target: str) -> None:
    """The copy is private until it is given its mode."""
    os.close(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    shutil.copyfile(source, target)
