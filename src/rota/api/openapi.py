"""The API's description, made from the routes and their types when it is first asked for."""

from collections.abc import Callable, Iterator
from functools import cache
from inspect import getdoc
from typing import Any

from litestar import Litestar, get
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.routes import HTTPRoute

from rota import __version__
from rota.model.access import Kind

Document = dict[str, Any]

_ABOUT = (
    "Routes below /v1 keep their meaning; later releases only add routes, parameters and keys. "
    "Times are Unix seconds, durations end in `_s` and sizes in `_mib`."
)
_TOKEN = {
    "type": "http",
    "scheme": "bearer",
    "description": "From `rota token create`. On the Unix socket, the caller's account serves.",
}
_ERROR = {
    "type": "object",
    "required": ["cause", "mend"],
    "properties": {
        "cause": {"type": "string", "description": "What went wrong."},
        "mend": {"type": "string", "description": "What would help. It may be empty."},
    },
}
_REFUSALS = {
    "400": "The request was wrong, and nothing was changed.",
    "401": "There was no token, or it is wrong, expired or revoked.",
    "403": "The caller may not do this.",
    "404": "An id or a name matches nothing.",
    "503": "The server is stopping, or cannot store anything just now.",
}
_OF_A_BODY = {"413": "The body is larger than this route takes."}
_OF_A_KIND = {
    Kind.PEER: {"409": "A blob is missing or damaged, or does not reach this offset."},
    Kind.RUNNER: {"410": "The token's mailbox is closed, or it holds no such allocation."},
}


def openapi_route(build: Callable[[OpenAPIConfig], Litestar]) -> HTTPRouteHandler:
    """`build` makes the application again. The one that serves would pay for this as it starts."""

    @cache
    def document() -> Document:
        return _completed(build(OpenAPIConfig("rota", __version__, description=_ABOUT)))

    @get(["/openapi.json", "/v1/openapi.json"], include_in_schema=False, sync_to_thread=True)
    def openapi() -> Document:
        return document()

    return openapi


def _completed(app: Litestar) -> Document:
    document: Document = app.openapi_schema.to_schema()
    components = document["components"]
    components["schemas"]["Error"] = _ERROR
    components["securitySchemes"] = {"token": _TOKEN}
    document["security"] = [{"token": []}]
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for operation, handler in _operations(app, document):
        name = handler.handler_name.replace("_", " ").capitalize()
        summary, _, more = (getdoc(handler.fn) or f"{name}.").partition("\n\n")
        kinds = " or ".join(sorted(handler.opt.get("kinds", {Kind.USER})))
        whom = "For admins." if handler.opt.get("admin") else f"For a {kinds}."
        operation["summary"] = " ".join(summary.split())
        operation["description"] = f"{more} {whom}".strip()
        operation["tags"] = [handler.fn.__module__.rpartition(".")[2].replace("routes", "jobs")]
        for status, why in _refusals(handler).items():
            operation["responses"][status] = {"description": why, "content": content}
    return document


def _refusals(handler: HTTPRouteHandler) -> dict[str, str]:
    refusals = _REFUSALS | (_OF_A_BODY if "POST" in handler.http_methods else {})
    for kind, own in _OF_A_KIND.items():
        if handler.opt.get("kinds") == {kind}:
            refusals |= own
    return dict(sorted(refusals.items()))


def _operations(app: Litestar, document: Document) -> Iterator[tuple[Document, HTTPRouteHandler]]:
    for route in app.routes:
        if isinstance(route, HTTPRoute):
            described = document["paths"].get(route.path_format, {})
            for method, (handler, _) in route.route_handler_map.items():
                if operation := described.get(method.lower()):
                    yield operation, handler
