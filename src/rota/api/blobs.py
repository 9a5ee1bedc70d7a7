"""The routes by which a joined machine fetches inputs and hands in outputs.

Each machine has a store of its own, which is open to it only while it has a staged allocation.
"""

from collections.abc import Awaitable
from typing import Annotated, Any

import msgspec
from litestar import Request, Response, post
from litestar.exceptions import HTTPException
from litestar.params import PathParameter, QueryParameter

from rota.api.context import RUNNERS, Context, Ctx, Who
from rota.api.routes import Offset
from rota.model.access import Caller
from rota.model.errors import InputError
from rota.service.remote import directory
from rota.service.staging.hatch import MAX_PIECE, REFUSAL_HEADER, Hatch
from rota.service.staging.stager import Stager

_GONE = 410
_OPTIONS: dict[str, Any] = {"opt": RUNNERS, "status_code": 200, "request_max_body_size": MAX_PIECE}
Text = Annotated[str, PathParameter()]


def _hatch(ctx: Context, caller: Caller, name: str) -> Hatch:
    if found := directory.mailbox_of(ctx.desk.service, caller):
        office, counter = found
        if isinstance(office.staging, Stager) and (
            store := office.staging.store_for(counter.conversation.record, name)
        ):
            return Hatch(store, name)
    raise HTTPException(status_code=_GONE, detail="this token has no such allocation.")


async def _answer(work: Awaitable[bytes]) -> Response[bytes]:
    """A runner repeats a request that fails, so what will never work is not sent as a failure."""
    try:
        data, headers = await work, {}
    except OSError as error:
        data, headers = b"", {REFUSAL_HEADER: ascii(error.strerror)[1:-1]}
    return Response(data, media_type="application/octet-stream", headers=headers)


@post("/blobs/{name:str}/claim", **_OPTIONS)
async def claim_blobs(
    ctx: Ctx, caller: Who, name: Text, request: Request[Any, Any, Any]
) -> Response[bytes]:
    hatch = _hatch(ctx, caller, name)
    try:
        digests = msgspec.json.decode(await request.body(), type=list[str])
    except msgspec.DecodeError:
        raise InputError("the body is not a list of digests.") from None
    return await _answer(hatch.claim(digests))


@post("/blobs/{name:str}/{digest:str}/get", **_OPTIONS)
async def get_blob(
    ctx: Ctx,
    caller: Who,
    name: Text,
    digest: Text,
    offset: Offset = 0,
    length: Annotated[int, QueryParameter(ge=0, le=MAX_PIECE)] = MAX_PIECE,
) -> Response[bytes]:
    return await _answer(_hatch(ctx, caller, name).get(digest, offset, length))


@post("/blobs/{name:str}/{digest:str}/put", **_OPTIONS)
async def put_blob(
    ctx: Ctx,
    caller: Who,
    name: Text,
    digest: Text,
    request: Request[Any, Any, Any],
    offset: Offset = 0,
    last: Annotated[bool, QueryParameter()] = False,
) -> Response[bytes]:
    hatch = _hatch(ctx, caller, name)
    return await _answer(hatch.put(digest, offset, await request.body(), last))


HANDLERS = [claim_blobs, get_blob, put_blob]
