"""The routes of remote runners: joining, and the mailbox that a runner's token is for."""

from typing import Annotated, Any

from litestar import Request, Response, post
from litestar.exceptions import HTTPException
from litestar.params import QueryParameter

from rota.api.context import ALL_KINDS, RUNNERS, Context, Ctx, Who
from rota.api.routes import Offset
from rota.model.access import Caller
from rota.model.mailbox import Admission, Application
from rota.service.remote import directory
from rota.service.remote.calls import MAX_POST, SESSION_HEADER, Counter, Receipt

_GONE = 410


def _counter(ctx: Context, caller: Caller) -> Counter:
    if found := directory.mailbox_of(ctx.desk.service, caller):
        return found[1]
    raise HTTPException(status_code=_GONE, detail="this token has no open mailbox.")


@post("/runners", opt=ALL_KINDS, status_code=200)
async def join(ctx: Ctx, caller: Who, data: Application) -> Admission:
    return await directory.join(ctx.desk.service, data, caller)


@post("/mailbox/orders", opt=RUNNERS, status_code=200)
async def pick_up_orders(
    ctx: Ctx, caller: Who, session: Annotated[str, QueryParameter()] = "", offset: Offset = 0
) -> Response[bytes]:
    session, lines = await _counter(ctx, caller).pick_up(session, offset)
    return Response(lines, media_type="application/jsonl", headers={SESSION_HEADER: session})


@post("/mailbox/notices", opt=RUNNERS, status_code=200, request_max_body_size=MAX_POST)
async def hand_in_notices(
    ctx: Ctx, caller: Who, request: Request[Any, Any, Any], offset: Offset = 0
) -> Receipt:
    data = await request.body()
    return _counter(ctx, caller).hand_in(offset, data)


HANDLERS = [join, pick_up_orders, hand_in_notices]
