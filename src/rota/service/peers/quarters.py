"""The folder where one loan runs: furnished before any guest can touch it, and read with care.

A guest may be rearranging it at any moment, so it is walked by descriptors, following no link.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from rota.model.peers import Listed
from rota.runner import cache, scratch, trees
from rota.runner.errands import CHUNK
from rota.runner.trees import Entry
from rota.service.peers.admission import MAX_DEPTH
from rota.service.peers.lodging import temp_beside

BLOCK = 4096
"""What even an empty file counts for."""
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY

Contents = Mapping[str, list[Entry]]
"""By path from the quarters."""


def read_lists(store: str, files: Mapping[str, Listed], most: int) -> tuple[Contents, int]:
    """With what they will take, by their blobs' real sizes. Past `most`, it gives up."""
    contents, weight = {}, 0
    for path, (digest, _) in files.items():
        with open(cache.blob_path(store, digest), "rb") as file:
            contents[path] = entries = trees.load(file.read(trees.MAX_LIST_BYTES))
        blobs = (cache.blob_path(store, e.content) for e in entries if e.kind == trees.FILE)
        weight += BLOCK * (len(entries) + path.count("/")) + sum(map(os.path.getsize, blobs))
        if weight > most:
            raise OSError(errno.EDQUOT, "They are more than the lender's disk limit allows")
    return contents, weight


def furnish(
    quarters: str, store: str, contents: Contents, folders: Iterable[str], ids: tuple[int, int]
) -> None:
    def make(digest: str, path: str) -> None:
        trees.copy(cache.blob_path(store, digest), path)

    outer = os.path.dirname(quarters)
    clear(quarters)
    os.mkdir(outer, 0o700)
    for folder in (quarters, temp_beside(quarters)):
        os.mkdir(folder, 0o700)
    for folder in folders:
        os.makedirs(os.path.normpath(f"{quarters}/{folder}"), exist_ok=True)
    for path, entries in contents.items():
        top = os.path.normpath(f"{quarters}/{path}")
        trees.Layer(make, "draft", replace=False).lay(entries, top)
    if ids[0] != os.geteuid():
        for folder, inner, files in os.walk(outer):
            for name in (*inner, *files):
                os.lchown(f"{folder}/{name}", *ids)
        os.chmod(outer, 0o711)


def clear(quarters: str) -> None:
    outer = os.path.dirname(quarters)
    try:
        found = os.lstat(outer)
    except OSError:
        return
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        return
    for folder in (quarters, temp_beside(quarters)):
        with suppress(FileNotFoundError):
            scratch.remove_as(os.lstat(folder).st_uid, folder)
        with suppress(OSError):
            os.rmdir(folder)
    with suppress(OSError):
        os.rmdir(outer)


def weigh(folder: str) -> int:
    """The bytes that it takes. One that hides what it holds raises `OSError`."""
    with suppress(FileNotFoundError), _opened(folder, None) as fd:
        return _weigh(fd, 0)
    return 0


def _weigh(fd: int, depth: int) -> int:
    if depth > MAX_DEPTH:
        raise OSError(errno.ELOOP, "Its folders are nested too deeply")
    total = 0
    for name in os.listdir(fd):
        with suppress(FileNotFoundError, NotADirectoryError):
            found = os.lstat(name, dir_fd=fd)
            total += max(BLOCK, found.st_blocks * 512)
            if stat.S_ISDIR(found.st_mode):
                with _opened(name, fd, os.O_DIRECTORY) as inner:
                    total += _weigh(inner, depth + 1)
    return total


@contextmanager
def _opened(name: str, folder: int | None, flags: int = 0) -> Iterator[int]:
    fd = os.open(name, _OPEN | flags, dir_fd=folder)
    try:
        yield fd
    finally:
        os.close(fd)


class Collector:
    """Copies outputs into the peer's store, as far as there is room."""

    def __init__(self, quarters: str, store: str, loan: str, room: int) -> None:
        self._quarters = quarters
        self._store = store
        self._loan = loan
        self.room = room

    def collect(self, path: str) -> Listed:
        """`path` is as `admission.within` gives it."""
        with _opened(self._quarters, None) as top:
            entries = list(self._descend(top, path.split("/"), os.fstat(top).st_uid))
        if not entries or entries[0].kind == trees.LINK:
            raise OSError(errno.EINVAL, "It is neither a file nor a folder")
        listed = trees.dump(entries)
        try:
            trees.check(entries)
        except ValueError as error:
            raise OSError(errno.EINVAL, f"It holds a link that leads out of it, {error}") from None
        return self._keep([listed]), len(listed)

    def _descend(self, folder: int, parts: list[str], owner: int) -> Iterator[Entry]:
        if len(parts) == 1:
            yield from self._walk(folder, parts[0], "", owner)
        else:
            with _opened(parts[0], folder, os.O_DIRECTORY) as inner:
                yield from self._descend(inner, parts[1:], owner)

    def _walk(self, folder: int, child: str, name: str, owner: int) -> Iterator[Entry]:
        self._spend(BLOCK)
        kind = stat.S_IFMT(os.lstat(child, dir_fd=folder).st_mode)
        if kind == stat.S_IFLNK:
            yield Entry(name, trees.LINK, content=os.readlink(child, dir_fd=folder))
        if kind not in (stat.S_IFREG, stat.S_IFDIR):
            return
        with _opened(child, folder) as fd:
            found = os.fstat(fd)
            if found.st_uid != owner or stat.S_IFMT(found.st_mode) != kind:
                raise OSError(errno.EPERM, "It holds a file that is not the guest's own")
            if kind == stat.S_IFREG:
                room = self.room
                digest = self._keep(iter(lambda: os.read(fd, CHUNK), b""))
                yield Entry(name, trees.FILE, found.st_mode & 0o777, room - self.room, digest)
                return
            if name.count("/") > MAX_DEPTH:
                raise OSError(errno.ELOOP, "Its folders are nested too deeply")
            yield Entry(name, trees.FOLDER, found.st_mode & 0o777)
            for inner in sorted(os.listdir(fd)):
                if inner != trees.OURS and not inner.startswith(f"{trees.OURS}-"):
                    yield from self._walk(fd, inner, f"{name}/{inner}" if name else inner, owner)

    def _keep(self, pieces: Iterable[bytes]) -> str:
        draft, digest = f"{self._store}/draft-{self._loan}", hashlib.sha256()
        try:
            with open(draft, "wb") as file:
                for data in pieces:
                    self._spend(len(data))
                    digest.update(data)
                    file.write(data)
            cache.pin(self._store, self._loan, [digest.hexdigest()])
            os.replace(draft, cache.blob_path(self._store, digest.hexdigest()))
        finally:
            scratch.remove(draft)
        return digest.hexdigest()

    def _spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise OSError(errno.EDQUOT, "It is more than the lender's disk limit allows")
