"""What browsers need and other clients do not: logging in, cookies, and keeping origins apart."""

import base64
import hashlib
from html import escape
from urllib.parse import parse_qs

from litestar.types import ASGIApp, Message, Receive, Scope, Send
from msgspec import json

from rota.model.access import TokenRecord
from rota.model.errors import ForbiddenError, RotaError, UnknownCallerError
from rota.model.views import ErrorView
from rota.service.sessions import SESSION_S, Sessions

Headers = list[tuple[bytes, bytes]]

_CHANGES = {
    *(f"/v1/actions/{verb}" for verb in ("cancel", "hold", "release", "retry")),
    *("/v1/drain", "/v1/resume", "/logout"),
}
"""A browser sends a cookie to every port of a host, so one must never be enough to run code."""
_LOG_IN = "Run `rota ui` in a terminal, and open the address that it prints."
_STYLE = (
    ":root{color-scheme:light dark}body{font:16px/1.5 system-ui,sans-serif;max-width:30em;"
    "margin:22vh auto;padding:0 20px}h1{font-size:22px}code{padding:2px 6px;border-radius:5px;"
    "background:#8883}"
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{_STYLE_HASH}'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
_PRECAUTIONS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Browsers:
    """It stands before the gate, and hands it the session of a request that may use one."""

    def __init__(self, gate: ASGIApp, sessions: Sessions) -> None:
        self._gate = gate
        self._sessions = sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if "uid" in scope["state"]:  # No browser speaks to a Unix socket.
            await self._gate(scope, receive, send)
            return

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = list(message["headers"])
                if all(name != b"cache-control" for name, _ in own):
                    own.append((b"cache-control", b"no-store"))
                message["headers"] = own + _PRECAUTIONS
            await send(message)

        try:
            answered = await self._receive(scope, send_safely)
        except RotaError as error:
            await refuse(scope, send_safely, error)
            return
        if not answered:
            await self._gate(scope, receive, send_safely)

    async def _receive(self, scope: Scope, send: Send) -> bool:
        """Whether the request has had its answer."""
        route, session = (scope.get("method"), scope["path"]), self._session(scope)
        if route == ("GET", "/login"):
            await self._log_in(scope, send, session)
            return True
        if session is None or _header(scope, b"authorization"):
            return False
        _check_origin(scope)
        if route[0] not in ("GET", "HEAD") and route[1] not in _CHANGES:
            raise ForbiddenError("a browser's session may not do that.", "Use the command line.")
        if route == ("POST", "/logout"):
            await self._sessions.end(session)
            notice = _notice("You are signed out", _LOG_IN)
            await _answer(send, 200, notice, [_HTML, self._cookie(scope, "", 0)])
            return True
        scope["state"]["session"] = session
        return False

    async def _log_in(self, scope: Scope, send: Send, session: TokenRecord | None) -> None:
        code = parse_qs(scope["query_string"].decode("latin-1")).get("code", [""])[0]
        text = await self._sessions.admit(code.encode())
        if text is None and session is None:
            raise UnknownCallerError("this address has been used, or has expired.", _LOG_IN)
        headers = [self._cookie(scope, text, SESSION_S)] if text else []
        if _header(scope, b"sec-fetch-site") == "cross-site":
            # A redirect would still count as the other site's, and go without the cookie.
            onwards = [_HTML, (b"refresh", b"0; url=/"), *headers]
            await _answer(send, 200, _notice("Signing in", ""), onwards)
        else:
            await _answer(send, 303, b"", [(b"location", b"/"), *headers])

    def _name(self, scope: Scope) -> str:
        return ("__Host-" if scope["scheme"] == "https" else "") + self._sessions.cookie

    def _cookie(self, scope: Scope, text: str, lifetime_s: int) -> tuple[bytes, bytes]:
        flags = f"Path=/; Max-Age={lifetime_s}; HttpOnly; SameSite=Strict"
        secure = "; Secure" if scope["scheme"] == "https" else ""
        return b"set-cookie", f"{self._name(scope)}={text}; {flags}{secure}".encode()

    def _session(self, scope: Scope) -> TokenRecord | None:
        cookies = (part.strip().partition("=") for part in _header(scope, b"cookie").split(";"))
        ours = (
            self._sessions.check(text) for name, _, text in cookies if name == self._name(scope)
        )
        return next(filter(None, ours), None)


def _check_origin(scope: Scope) -> None:
    """SameSite lets other ports of the same host through. Those may only link to a page."""
    origin, own = _header(scope, b"origin"), f"{scope['scheme']}://{_header(scope, b'host')}"
    at_home = _header(scope, b"sec-fetch-site") in ("", "none", "same-origin")
    if scope.get("method") in ("GET", "HEAD"):
        followed = _header(scope, b"sec-fetch-dest") == "document"
        allowed = origin in ("", own) and (at_home or followed)
    else:
        allowed = origin == own and at_home
    if not allowed:
        raise ForbiddenError("this request did not come from one of rota's own pages.")


async def refuse(scope: Scope, send: Send, error: RotaError) -> None:
    """The connection closes with it, and the request's body is never read."""
    unknown = isinstance(error, UnknownCallerError)
    status = 401 if unknown else 403 if isinstance(error, ForbiddenError) else 503
    headers = [(b"connection", b"close"), *[(b"www-authenticate", b"Bearer")] * unknown]
    if "text/html" not in _header(scope, b"accept"):
        body = json.encode(ErrorView(cause=error.cause, mend=error.mend))
        await _answer(send, status, body, [(b"content-type", b"application/json"), *headers])
    elif unknown and scope["path"] != "/login":
        await _answer(send, status, _notice("You are not signed in", _LOG_IN), [_HTML, *headers])
    else:
        title = error.cause[:1].upper() + error.cause[1:].rstrip(".")
        await _answer(send, status, _notice(title, error.mend), [_HTML, *headers])


_HTML = (b"content-type", b"text/html; charset=utf-8")


def _notice(title: str, advice: str) -> bytes:
    """A page that needs no other file, since a stranger is given none."""
    parts = escape(advice).split("`")
    text = "".join(f"<code>{part}</code>" if at % 2 else part for at, part in enumerate(parts))
    return (
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
        f'<link rel="icon" href="data:,"><title>rota</title><style>{_STYLE}</style>'
        f"<main><h1>{escape(title)}</h1><p>{text}</p></main></html>"
    ).encode()


def _header(scope: Scope, wanted: bytes) -> str:
    return next((value.decode("latin-1") for name, value in scope["headers"] if name == wanted), "")


async def _answer(send: Send, status: int, body: bytes, headers: Headers) -> None:
    headers = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body, "more_body": False})
