"""The routes that lead to the web pages, which are imported when the first is asked for."""

import asyncio
from functools import cache
from typing import TYPE_CHECKING, Any

from litestar import Request, Response, get, post
from litestar.params import JSONBody

from rota.api.context import Ctx, Who
from rota.model.errors import ForbiddenError, InputError
from rota.model.logins import LoginRequest, LoginView
from rota.service.desk import Desk

if TYPE_CHECKING:
    from rota.web.site import Site


@post("/logins")
async def create_login(ctx: Ctx, caller: Who, data: JSONBody[LoginRequest]) -> LoginView:
    """Make an address that logs one browser in, once."""
    if data.port and not caller.admin:
        raise ForbiddenError(
            "only an admin may choose the port of a shared server's pages.",
            "Leave out --port. A tunnel can bring them to any port of your own machine.",
        )
    tls = ctx.tokens.endpoint.url
    base = tls if data.port is None else await ctx.open_loopback(data.port)
    if base is None:
        raise InputError("the server has no TLS port.", "Set `listen` under [server].")
    await asyncio.to_thread(lambda: _site(ctx.desk).prepare())
    code = ctx.sessions.invite(caller)
    return LoginView(
        url=f"{base}/login?code={code.text}",
        expires=code.expires,
        port=None if data.port is None else int(base.rpartition(":")[2]),
        tls_url=tls and f"{tls}/login?code={code.text}",
    )


@get(["/", "/{path:path}"], include_in_schema=False)
async def page(ctx: Ctx, caller: Who, request: Request[Any, Any, Any]) -> Response[bytes]:
    query = request.scope["query_string"].decode("latin-1")
    refreshing = "rota-refresh" in request.headers
    answer = _site(ctx.desk).answer(caller, request.scope["path"], query, refreshing)
    return Response(
        answer.body, status_code=answer.status, media_type=answer.kind, headers=answer.headers
    )


@cache
def _site(desk: Desk) -> "Site":
    from rota.web.site import Site

    return Site(desk)


HANDLERS = [create_login]
