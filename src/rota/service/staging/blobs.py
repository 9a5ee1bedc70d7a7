"""Stores of content, and copying between them in pieces, from wherever the last try stopped."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from rota.engines.shell import Shell
from rota.runner import cache
from rota.runner.cache import Piece
from rota.runner.errands import CHUNK, Read, Remove

_LOAD_BYTES = 2 * CHUNK
_LOAD_PIECES = 500
_AT_ONCE = 2
"""Loads on their way. The other sessions of a connection stay free for polling."""
_PATIENCE_S = 3600
"""Checking a large blob takes long, and ssh itself notices a connection that has died."""


class Source(Protocol):
    async def get(self, pieces: Sequence[Piece]) -> list[bytes]: ...


class Store(Source, Protocol):
    """Blobs by SHA-256. Every call is safe to repeat. `UnreachableError` means "try again later",
    and `OSError` that it cannot be done."""

    root: str | None
    """Where a runner finds the cache, or None if it has to call the server for blobs."""

    async def claim(self, name: str, digests: Sequence[str]) -> dict[str, int]:
        """Keep these until `name` is released. Gives those lacking, each with its bytes so far."""

    async def put(self, pieces: Sequence[Piece], data: Sequence[bytes]) -> None:
        """A blob's last piece has it checked. One that fails is dropped, with `EBADMSG`."""

    async def release(self, names: Sequence[str]) -> None:
        """Forget their claims, and remove the folders that their tasks ran in."""

    async def trim(self, limit: int) -> None: ...


class FolderStore:
    """A `runner.cache` that a shell reaches."""

    def __init__(self, shell: Shell, folder: str, *, shared: bool = True) -> None:
        self._shell = shell
        self._folder = folder
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self.root = folder if shared else None

    async def claim(self, name: str, digests: Sequence[str]) -> dict[str, int]:
        held = await self._shell.do(cache.Claim(self._folder, name, digests))
        return {digest: max(held[digest], 0) for digest in digests if digest in held}

    async def get(self, pieces: Sequence[Piece]) -> list[bytes]:
        reads = [Read(cache.blob_path(self._folder, p.digest), p.offset, p.length) for p in pieces]
        async with self._turns:
            return await self._shell.do_all(reads, _PATIENCE_S)

    async def put(self, pieces: Sequence[Piece], data: Sequence[bytes]) -> None:
        puts = [
            cache.Put(self._folder, piece.digest, piece.offset, part, piece.last)
            for piece, part in zip(pieces, data, strict=True)
        ]
        async with self._turns:
            await self._shell.do_all(puts, _PATIENCE_S)

    async def release(self, names: Sequence[str]) -> None:
        paths = [f"{self._folder}/{kind}/{name}" for name in names for kind in ("work", "pins")]
        await self._shell.batch([Remove(path) for path in paths], _PATIENCE_S)

    async def trim(self, limit: int) -> None:
        await self._shell.batch([cache.Trim(self._folder, limit)], _PATIENCE_S)


class Courier:
    """Fills one store. A blob that many tasks need at once is still sent only once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._under_way: dict[str, asyncio.Event] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def copy(self, source: Source, sizes: Mapping[str, int], name: str) -> None:
        lacking = await self.store.claim(name, list(sizes))
        while lacking:
            others = {d: self._under_way[d] for d in lacking if d in self._under_way}
            mine = {d: held for d, held in lacking.items() if d not in others}
            done = asyncio.Event()
            self._under_way.update(dict.fromkeys(mine, done))
            try:
                for load in _loads(mine, sizes):
                    await self._carry(source, load)
            finally:
                done.set()
                for digest in mine:
                    del self._under_way[digest]
            for event in others.values():
                await event.wait()
            lacking = await self.store.claim(name, list(others)) if others else {}

    async def _carry(self, source: Source, load: Sequence[Piece]) -> None:
        async with self._turns:
            data = await source.get(load)
            # A source that is short of what it promised fails the check at once.
            pieces = [
                piece._replace(last=piece.last or len(part) < piece.length)
                for piece, part in zip(load, data, strict=True)
            ]
            await self.store.put(pieces, data)


def _loads(held: Mapping[str, int], sizes: Mapping[str, int]) -> Iterator[list[Piece]]:
    """Small files share a round trip."""
    load: list[Piece] = []
    weight = 0
    for digest, start in held.items():
        for piece in cache.pieces(digest, start, sizes[digest]):
            load.append(piece)
            weight += piece.length
            if weight >= _LOAD_BYTES or len(load) >= _LOAD_PIECES:
                yield load
                load, weight = [], 0
    if load:
        yield load
