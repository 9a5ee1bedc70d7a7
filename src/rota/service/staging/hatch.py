"""A store as it is offered to a caller, whose words are checked before they name a file."""

from collections.abc import Sequence

import msgspec

from rota.model.errors import InputError
from rota.runner.cache import Piece
from rota.runner.errands import CHUNK as MAX_PIECE
from rota.runner.trees import DIGEST
from rota.runner.upstream import REFUSAL_HEADER
from rota.service.staging.blobs import Store

__all__ = ["MAX_PIECE", "REFUSAL_HEADER", "Hatch"]


class Hatch:
    """Each call gives the body of its answer."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name

    async def claim(self, digests: Sequence[str]) -> bytes:
        lacking = await self._store.claim(self._name, [_checked(digest) for digest in digests])
        return msgspec.json.encode(lacking)

    async def get(self, digest: str, offset: int, length: int) -> bytes:
        return (await self._store.get([Piece(_checked(digest), offset, length, last=False)]))[0]

    async def put(self, digest: str, offset: int, data: bytes, last: bool) -> bytes:
        await self._store.put([Piece(_checked(digest), offset, len(data), last)], [data])
        return b""


def _checked(digest: str) -> str:
    if not DIGEST.fullmatch(digest):
        raise InputError("a blob is named by its SHA-256, in lower-case hex.")
    return digest
