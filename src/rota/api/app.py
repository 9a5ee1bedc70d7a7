"""The application: the routes, and errors in the one shape that clients read."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

from litestar import Litestar, Request, Response, Router
from litestar.di import Provide
from litestar.exceptions import HTTPException
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.plugins import PluginProtocol
from litestar.types import ASGIApp, Receive, Scope, Send

from rota.api import (
    blobs,
    clusters,
    drains,
    feed,
    metrics,
    pages,
    peers,
    routes,
    runners,
    shares,
    simulation,
    tokens,
)
from rota.api.bodies import CheckedRequest
from rota.api.browsers import Browsers
from rota.api.context import Context, guard
from rota.api.gate import Gate
from rota.api.openapi import openapi_route
from rota.model.access import Caller
from rota.model.errors import (
    ForbiddenError,
    InputError,
    NotFoundError,
    RotaError,
    UnavailableError,
    UnknownCallerError,
)
from rota.model.views import ErrorView

log = logging.getLogger("rota")

MODULES = (
    routes,
    tokens,
    drains,
    feed,
    clusters,
    simulation,
    runners,
    blobs,
    shares,
    pages,
    peers,
)
"""Each has `HANDLERS`, whose paths are below `/v1`."""
Handlers = Sequence[Router | HTTPRouteHandler]
_UNVERSIONED, _ANY_SECTION = "", "/v1/server"
_VERSIONED = [handler for module in MODULES for handler in module.HANDLERS]
_OPENAPI = openapi_route(
    lambda described: _build([Router("/v1", route_handlers=_VERSIONED), metrics.metrics], described)
)
_STATUS = {
    NotFoundError: 404,
    InputError: 400,
    UnknownCallerError: 401,
    ForbiddenError: 403,
    UnavailableError: 503,
}


class _Application(Litestar):
    @staticmethod
    def _get_default_plugins(plugins: list[PluginProtocol]) -> list[PluginProtocol]:
        """Litestar would import pydantic and attrs wherever they happen to be installed."""
        return plugins


def create_app(context: Context) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scope["state"]["context"] = context
        section = _section(scope["path"])
        if section not in sections():
            # An unknown route must get its answer as JSON, and not as a page.
            is_route = section.startswith("/v1/") and section not in _OPENAPI.paths
            section = _ANY_SECTION if is_route else _UNVERSIONED
        await prepared(section)(scope, receive, send)

    gate = Gate(app, context.tokens, context.roster, context.desk.service.clock)
    return Browsers(gate, context.sessions)


@cache
def sections() -> dict[str, list[HTTPRouteHandler]]:
    found: dict[str, list[HTTPRouteHandler]] = {}
    for handler in _VERSIONED:
        found.setdefault(_section(f"/v1{min(handler.paths)}"), []).append(handler)
    return found


@cache
def prepared(section: str) -> Litestar:
    """Preparing every route would take a third of a start, and most are never asked for."""
    if section == _UNVERSIONED:
        return _build([metrics.metrics, pages.page, _OPENAPI])
    return _build([Router("/v1", route_handlers=sections()[section])])


def _build(handlers: Handlers, described: OpenAPIConfig | None = None) -> Litestar:
    return _Application(
        handlers,
        request_class=CheckedRequest,
        guards=[guard],
        dependencies={
            "ctx": Provide(_context),
            "caller": Provide(_caller),
            "selected": Provide(routes.selection),
        },
        exception_handlers={Exception: _error_response},
        openapi_config=described,
        logging_config=None,
    )


def _section(path: str) -> str:
    """Such as `/v1/log` for `/v1/log/data`."""
    return "/".join(path.split("/", 3)[:3])


async def _context(request: Request[Any, Any, Any]) -> Context:
    context: Context = request.scope["state"]["context"]
    return context


async def _caller(request: Request[Any, Any, Any]) -> Caller:
    caller: Caller = request.scope["state"]["caller"]
    return caller


def _error_response(request: Request[Any, Any, Any], error: Exception) -> Response[ErrorView]:
    if isinstance(error, RotaError):
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 500)
        return Response(ErrorView(cause=error.cause, mend=error.mend), status_code=status)
    if isinstance(error, HTTPException) and error.status_code < 500:
        problems = error.extra if isinstance(error.extra, list) else []
        causes = [f"{problem.get('key')}: {problem.get('message')}" for problem in problems]
        view = ErrorView(cause="; ".join(causes) or error.detail)
        if error.status_code == 404 or "unknown field" in view.cause:
            view.mend = "If rota has been upgraded, restart its server: rota server stop"
        return Response(view, status_code=error.status_code)
    log.error("%s failed", request.url.path, exc_info=error)
    view = ErrorView(cause=f"the server met a bug: {error!r}.", mend="Its log has the details.")
    return Response(view, status_code=500)
