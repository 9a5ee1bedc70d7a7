"""A store as it is offered to a caller, whose words are checked before they name a file."""

import errno
from collections.abc import Awaitable, Sequence
from typing import TypeVar

from rota.model.errors import InputError, UnavailableError
from rota.runner.cache import Piece
from rota.runner.errands import CHUNK
from rota.runner.trees import DIGEST
from rota.service.staging.blobs import Store

T = TypeVar("T")

MAX_PIECE = CHUNK


class Hatch:
    """A caller repeats what was unavailable, and gives up on an `InputError`."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name

    async def claim(self, digests: Sequence[str]) -> dict[str, int]:
        return await _plainly(self._store.claim(self._name, list(map(_checked, digests))))

    async def get(self, digest: str, offset: int, length: int) -> bytes:
        piece = Piece(_checked(digest), offset, length, last=False)
        return (await _plainly(self._store.get([piece])))[0]

    async def put(self, digest: str, offset: int, data: bytes, last: bool) -> None:
        await _plainly(self._store.put([Piece(_checked(digest), offset, len(data), last)], [data]))


def _checked(digest: str) -> str:
    if not DIGEST.fullmatch(digest):
        raise InputError("a blob is named by its SHA-256, in lower-case hex.")
    return digest


async def _plainly(work: Awaitable[T]) -> T:
    try:
        return await work
    except OSError as error:
        kind = UnavailableError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise kind(f"{error.strerror}.") from None
