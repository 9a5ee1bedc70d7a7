"""The routes by which a joined machine fetches inputs and hands in outputs.

Each machine has a store of its own, which is open to it only while it has a staged allocation.
"""

from typing import Annotated, Any

from litestar import Request, Response, post
from litestar.exceptions import HTTPException
from litestar.params import PathParameter, QueryParameter

from rota.api.context import RUNNERS, Context, Ctx, Who
from rota.api.routes import Offset
from rota.model.access import Caller
from rota.service.remote import directory
from rota.service.staging.hatch import MAX_PIECE, Hatch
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


@post("/blobs/{name:str}/claim", **_OPTIONS)
async def claim_blobs(ctx: Ctx, caller: Who, name: Text, data: list[str]) -> dict[str, int]:
    return await _hatch(ctx, caller, name).claim(data)


@post("/blobs/{name:str}/{digest:str}/get", **_OPTIONS)
async def get_blob(
    ctx: Ctx,
    caller: Who,
    name: Text,
    digest: Text,
    offset: Offset = 0,
    length: Annotated[int, QueryParameter(ge=0, le=MAX_PIECE)] = MAX_PIECE,
) -> Response[bytes]:
    data = await _hatch(ctx, caller, name).get(digest, offset, length)
    return Response(data, media_type="application/octet-stream")


@post("/blobs/{name:str}/{digest:str}/put", **_OPTIONS)
async def put_blob(
    ctx: Ctx,
    caller: Who,
    name: Text,
    digest: Text,
    request: Request[Any, Any, Any],
    offset: Offset = 0,
    last: Annotated[bool, QueryParameter()] = False,
) -> None:
    await _hatch(ctx, caller, name).put(digest, offset, await request.body(), last)


HANDLERS = [claim_blobs, get_blob, put_blob]
