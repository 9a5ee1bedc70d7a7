"""The routes by which another lab borrows this server's machine. Each is safe to repeat."""

import errno
from collections.abc import Awaitable
from typing import Annotated, Any, TypeVar

from litestar import Response, get, post
from litestar.exceptions import HTTPException
from litestar.params import JSONBody, PathParameter
from msgspec import json

from rota.api.context import PEERS, Ctx, Who
from rota.model.errors import UnavailableError
from rota.model.peers import MAX_BODY, Digest, GuestBatch, LogSlice, News, Poll, Slice
from rota.model.provider_views import Check
from rota.service.peers import checks

T = TypeVar("T")

_OPTIONS: dict[str, Any] = {"opt": PEERS, "status_code": 200, "request_max_body_size": MAX_BODY}
_DAMAGED = 409
Loan = Annotated[str, PathParameter()]


async def _on_disk(work: Awaitable[T]) -> T:
    """The lender's paths are left out of what the borrower is told."""
    try:
        return await work
    except OSError as error:
        if error.errno in (errno.EBADMSG, errno.ESPIPE, errno.ENOENT):
            raise HTTPException(status_code=_DAMAGED, detail=error.strerror or "") from None
        raise UnavailableError(f"{error.strerror}.") from None


@post("/peer/poll", **_OPTIONS)
async def poll_loans(ctx: Ctx, caller: Who, data: JSONBody[Poll]) -> News:
    """Say which loans are still wanted, and hear what has become of them."""
    return await ctx.desk.lending.poll(caller, data)


@post("/peer/loans/{loan:str}", **_OPTIONS)
async def begin_loan(ctx: Ctx, caller: Who, loan: Loan, data: JSONBody[GuestBatch]) -> int:
    """Queue a batch whose files have been sent. Gives its guest job's id."""
    return await _on_disk(ctx.desk.lending.admit(caller, loan, data))


@post("/peer/loans/{loan:str}/claim", **_OPTIONS)
async def claim_for_loan(
    ctx: Ctx, caller: Who, loan: Loan, data: JSONBody[list[Digest]]
) -> dict[str, int]:
    """Keep blobs for a loan. Gives those that are lacking, each with its bytes so far."""
    return await _on_disk(ctx.desk.lending.host(caller).claim(loan, data))


@post("/peer/loans/{loan:str}/log", **_OPTIONS)
async def read_loan_log(
    ctx: Ctx, caller: Who, loan: Loan, data: JSONBody[LogSlice]
) -> Response[bytes]:
    """A piece of a log, as a string in base 64."""
    piece = await _on_disk(ctx.desk.lending.host(caller).read_log(loan, data))
    return Response(json.encode(piece), media_type="application/json")


@post("/peer/blobs/put", **_OPTIONS)
async def put_peer_blobs(ctx: Ctx, caller: Who, data: JSONBody[list[Slice]]) -> None:
    """Add to blobs in the caller's own store."""
    await _on_disk(ctx.desk.lending.host(caller).locker.put(data))


@post("/peer/blobs/get", **_OPTIONS)
async def get_peer_blobs(ctx: Ctx, caller: Who, data: JSONBody[list[Slice]]) -> list[bytes]:
    """Read from blobs in the caller's own store."""
    return await _on_disk(ctx.desk.lending.host(caller).locker.get(data))


@get("/peers/checks")
async def check_lending(ctx: Ctx, caller: Who) -> list[Check]:
    """Whether each peer could borrow from this server. Only admins are told."""
    if not caller.admin:
        return []
    return await checks.of_borrowers(ctx.desk.service, ctx.desk.lending, ctx.tokens)


HANDLERS = [
    poll_loans,
    begin_loan,
    claim_for_loan,
    read_loan_log,
    put_peer_blobs,
    get_peer_blobs,
    check_lending,
]
