"""What every route may ask for: `ctx: Ctx` and `caller: Who`; and whom it is open to.

A route is for users alone unless it says otherwise, as in `@post("/drain", opt=ADMINS)`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from litestar.connection import ASGIConnection
from litestar.di import NamedDependency
from litestar.handlers import BaseRouteHandler

from rota.model.access import Caller, Kind
from rota.model.errors import ForbiddenError
from rota.model.views import ServerView
from rota.service.desk import Desk
from rota.service.roster import Roster
from rota.service.sessions import Sessions
from rota.service.tokens import Tokens

ADMINS = {"admin": True}
RUNNERS = {"kinds": {Kind.RUNNER}}
PEERS = {"kinds": {Kind.PEER}}
ALL_KINDS = {"kinds": set(Kind)}


@dataclass
class Context:
    desk: Desk
    tokens: Tokens
    roster: Roster
    describe: Callable[[], ServerView]
    stop: Callable[[bool], None]
    """Its argument says whether another server is about to take over."""
    open_loopback: Callable[[int], Awaitable[str]]
    """Serve plain HTTP on this port of 127.0.0.1 too (0 is any), to tokens alone. Gives the URL."""

    @cached_property
    def sessions(self) -> Sessions:
        return Sessions(self.desk.service, self.tokens)


Ctx = NamedDependency[Context]
Who = NamedDependency[Caller]


async def guard(connection: ASGIConnection[Any, Any, Any, Any], route: BaseRouteHandler) -> None:
    """Runs before a request's parameters or body are read."""
    caller: Caller = connection.scope["state"]["caller"]
    if caller.kind not in route.opt.get("kinds", {Kind.USER}):
        raise ForbiddenError(
            f"this is not open to a {caller.kind}.", "`rota token create` makes each kind of token."
        )
    if route.opt.get("admin") and not caller.admin:
        raise ForbiddenError(
            f"only an admin may do that, and {caller.name} is not one.",
            "`admins` in the server's config names them.",
        )
