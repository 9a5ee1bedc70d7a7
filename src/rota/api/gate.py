"""Finding out who is calling, before the application sees anything of a request."""

import asyncio
from collections.abc import Callable

from litestar.types import ASGIApp, Message, Receive, Scope, Send

from rota.api.browsers import refuse
from rota.model.access import TokenRecord
from rota.model.errors import ForbiddenError, UnknownCallerError
from rota.service.roster import Roster
from rota.service.sessions import is_session
from rota.service.tokens import Tokens

_MEND = "`rota token create`, on the server's machine, makes one."
_NO_TOKEN = ("this server answers nobody without a token.", _MEND)
_BAD_TOKEN = ("the token is wrong, or has expired or been revoked.", _MEND)


class Gate:
    """A token decides if there is one, and otherwise the kernel's word on a Unix socket."""

    def __init__(
        self, app: ASGIApp, tokens: Tokens, roster: Roster, clock: Callable[[], float]
    ) -> None:
        self._app = app
        self._tokens = tokens
        self._roster = roster
        self._clock = clock

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope["state"]
        try:
            token = state.get("session") or self._token(scope)
            if token is None and "uid" not in state:
                raise UnknownCallerError(*_NO_TOKEN)
            roster = self._roster
            state["caller"] = roster.bearer(token) if token else roster.local(state["uid"])
        except (UnknownCallerError, ForbiddenError) as error:
            await refuse(scope, send, error)
            return
        if token:
            await self._while_valid(token, scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _token(self, scope: Scope) -> TokenRecord | None:
        shown = next((value for name, value in scope["headers"] if name == b"authorization"), None)
        if shown is None:
            return None
        scheme, _, text = shown.decode("latin-1").partition(" ")
        record = self._tokens.check(text) if scheme.lower() == "bearer" else None
        if record and not is_session(record):
            return record
        raise UnknownCallerError(*_BAD_TOKEN)

    async def _while_valid(
        self, token: TokenRecord, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """A long poll ends the moment that its token expires or is revoked."""
        answering = False

        async def send_and_note(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        def cut_short() -> None:
            if not life.expired():
                life.reschedule(0)

        try:
            async with asyncio.timeout(token.expires and token.expires - self._clock()) as life:
                with self._tokens.watching(token.id, cut_short):
                    await self._app(scope, receive, send_and_note)
        except TimeoutError:
            if not life.expired():
                raise
            if not answering:  # Otherwise the connection is dropped, with the answer cut short.
                await refuse(scope, send, UnknownCallerError(*_BAD_TOKEN))
