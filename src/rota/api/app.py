"""The application: the routes, and errors in the one shape that clients read."""

import logging
from typing import Any

from litestar import Litestar, Request, Response
from litestar.exceptions import HTTPException

from rota.api.routes import Context, version_1
from rota.model.errors import InputError, NotFoundError, RotaError, UnavailableError
from rota.model.views import ErrorView

log = logging.getLogger("rota")

_STATUS = {NotFoundError: 404, InputError: 400, UnavailableError: 503}


def create_app(context: Context) -> Litestar:
    return Litestar(
        [version_1(context)],
        exception_handlers={Exception: _error_response},
        openapi_config=None,
        logging_config=None,
    )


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
