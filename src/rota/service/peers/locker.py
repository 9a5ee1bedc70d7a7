"""One peer's blobs on the lender, and the limit on all that the peer keeps there."""

import asyncio
from collections.abc import Callable, Sequence

from rota.engines.shell import OwnShell
from rota.model.errors import InputError, UnavailableError
from rota.model.peers import MAX_LOAD, Slice
from rota.model.units import format_size
from rota.runner.cache import Piece
from rota.service.peers.quarters import BLOCK, weigh
from rota.service.staging.blobs import FolderStore

_DIGEST_LINE = 65


class Locker:
    def __init__(self, folder: str, limit: int, loans: Callable[[], list[int]]) -> None:
        """`loans` gives what each of the peer's loans takes outside this folder."""
        self.folder = folder
        self.limit = limit
        self.store = FolderStore(OwnShell(), folder)
        self._loans = loans
        self._used: int | None = None
        """Never less than the truth."""
        self._weighing = asyncio.Lock()

    async def room(self, wanted: int = 0) -> int:
        """What is left, once blobs that no loan needs have made way for as much as is wanted."""
        async with self._weighing:
            if self._used is None or self._left() < wanted:
                self._used = await asyncio.to_thread(weigh, self.folder)
            # The limit counts whole blocks and a trim bytes, so the first try may not be enough.
            for kept in ((self.limit - sum(self._loans()) - wanted) // 2, 0):
                if self._left() < wanted:
                    await self.store.trim(max(0, kept))
                    self._used = await asyncio.to_thread(weigh, self.folder)
            return self._left()

    def _left(self) -> int:
        return self.limit - sum(self._loans()) - (self._used or 0)

    def spend(self, size: int) -> None:
        if self._used is not None:
            self._used += size

    async def require(self, size: int) -> None:
        if await self.room(size) >= size:
            return
        if len(self._loans()) > 1:
            raise UnavailableError("all the disk that it lends is in use.")
        raise InputError(f"its inputs need more than the {format_size(self.limit >> 20)} it lends.")

    async def _take(self, size: int) -> None:
        await self.require(size)
        self.spend(size)

    async def claim(self, loan: str, digests: Sequence[str]) -> dict[str, int]:
        await self._take(BLOCK + _DIGEST_LINE * len(digests))
        return await self.store.claim(loan, digests)

    async def put(self, slices: Sequence[Slice]) -> None:
        await self._take(sum(BLOCK + len(one.data) for one in slices))
        pieces = [Piece(one.digest, one.offset, len(one.data), one.last) for one in slices]
        await self.store.put(pieces, [one.data for one in slices])

    async def get(self, slices: Sequence[Slice]) -> list[bytes]:
        if sum(one.length for one in slices) > MAX_LOAD:
            raise InputError(f"one call reads {MAX_LOAD:,} bytes at most.")
        return await self.store.get([Piece(s.digest, s.offset, s.length, False) for s in slices])
