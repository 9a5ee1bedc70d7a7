"""A job's folder as staging sees it: only ever through a helper that runs as the owner."""

import asyncio
import errno
import hashlib
import os
import posixpath
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress

from rota.engines.helpers import AccountShell
from rota.engines.shell import UnreachableError, other_account
from rota.runner import handover, stamps, trees
from rota.runner.cache import Piece
from rota.runner.errands import Read, Remove, Write
from rota.runner.trees import Entry

_MOST_DIGESTS = 200_000

Scans = Mapping[str, list[Entry] | OSError]
"""By path from the job's folder."""


class Owner:
    """One user's side of staging."""

    def __init__(self, name: str) -> None:
        self.shell = AccountShell(other_account(name) if os.geteuid() == 0 else None)
        self._digests: dict[tuple[str, str], str] = {}
        """By path and version."""
        self._reading = asyncio.Lock()

    async def shows(self, folder: str, sees: Callable[[str], Awaitable[bool]]) -> bool:
        """Whether a file that is made here appears there."""
        marker = f"{folder}/{trees.OURS}-{os.urandom(12).hex()}"
        try:
            await self.shell.do(Write(marker, b""))
            return await sees(marker)
        except OSError:
            return False
        finally:
            with suppress(UnreachableError):
                await asyncio.shield(self.shell.batch([Remove(marker)]))

    async def scan(self, folder: str, names: Sequence[str]) -> Scans:
        errands = [handover.Scan(posixpath.join(folder, name)) for name in names]
        return dict(zip(names, await self.shell.batch(errands, None), strict=True))

    async def digest(self, top: str, entries: Sequence[Entry]) -> list[Entry]:
        """With digests in place of versions. A file is read again only if it was touched."""
        files = [(entry.path(top), entry.content) for entry in entries if entry.kind == trees.FILE]
        known = {file: self._digests[file] for file in files if file in self._digests}
        if len(known) < len(files):
            async with self._reading:  # Many tasks may be about to read the same file.
                known |= {file: self._digests[file] for file in files if file in self._digests}
                known |= await self._read([file for file in files if file not in known])
        return [
            e._replace(content=known[e.path(top), e.content]) if e.kind == trees.FILE else e
            for e in entries
        ]

    async def _read(self, files: Sequence[tuple[str, str]]) -> dict[tuple[str, str], str]:
        settled = [file for file in files if trees.is_settled(file[1])]
        digests = await self.shell.do_all([handover.Digest(path) for path, _ in files], None)
        found = dict(zip(files, digests, strict=True))
        if len(self._digests) > _MOST_DIGESTS:
            self._digests.clear()
        self._digests.update({file: found[file] for file in settled})
        return found


class Parcel:
    """What an allocation takes with it: files, and the lists that name them. A `Source`."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._paths: dict[str, str] = {}
        self._lists: dict[str, bytes] = {}
        self.sizes: dict[str, int] = {}

    async def add(self, top: str, scanned: Sequence[Entry]) -> tuple[str, int]:
        entries = await self._owner.digest(top, scanned)
        for entry in entries:
            if entry.kind == trees.FILE:
                self._paths[entry.content] = entry.path(top)
                self.sizes[entry.content] = entry.size
        listed = trees.dump(entries)
        digest = hashlib.sha256(listed).hexdigest()
        self._lists[digest], self.sizes[digest] = listed, len(listed)
        return digest, len(listed)

    async def get(self, pieces: Sequence[Piece]) -> list[bytes]:
        files = [piece for piece in pieces if piece.digest not in self._lists]
        reads = [Read(self._paths[piece.digest], piece.offset, piece.length) for piece in files]
        try:
            data = dict(zip(files, await self._owner.shell.do_all(reads), strict=True))
        except FileNotFoundError as error:
            raise OSError(errno.EBADMSG, error.strerror, error.filename) from None
        return [
            data[p] if p in data else self._lists[p.digest][p.offset : p.offset + p.length]
            for p in pieces
        ]


def within(name: str, tops: Collection[str]) -> bool:
    return name in tops or any(parent in tops for parent in stamps.parents(name))


def version(scans: Scans, names: Sequence[str], but: Collection[str]) -> str:
    """Changes with any touch of these inputs, other than of the outputs in `but`."""
    digest = hashlib.sha256()
    for name in names:
        scanned = scans[name]
        for entry in () if isinstance(scanned, OSError) else scanned:
            path = entry.path(name).removeprefix("./")
            if entry.kind != trees.FOLDER and not within(path, but):
                digest.update(ascii((path, entry.content)).encode())
    return digest.hexdigest()
