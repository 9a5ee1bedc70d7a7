"""The application: the routes, and errors in the one shape that clients read."""

import logging
from typing import Any

from litestar import Litestar, Request, Response, Router
from litestar.di import Provide
from litestar.exceptions import HTTPException
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.types import ASGIApp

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
_STATUS = {
    NotFoundError: 404,
    InputError: 400,
    UnknownCallerError: 401,
    ForbiddenError: 403,
    UnavailableError: 503,
}


def create_app(context: Context) -> ASGIApp:
    async def provide_context() -> Context:
        return context

    def build(described: OpenAPIConfig | None, *others: HTTPRouteHandler) -> Litestar:
        versioned = Router("/v1", route_handlers=[h for module in MODULES for h in module.HANDLERS])
        return Litestar(
            [versioned, metrics.metrics, *others],
            guards=[guard],
            dependencies={
                "ctx": Provide(provide_context),
                "caller": Provide(_caller),
                "selected": Provide(routes.selection),
            },
            exception_handlers={Exception: _error_response},
            openapi_config=described,
            logging_config=None,
        )

    app = build(None, pages.page, openapi_route(build))
    gate = Gate(app, context.tokens, context.roster, context.desk.service.clock)
    return Browsers(gate, context.sessions)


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
