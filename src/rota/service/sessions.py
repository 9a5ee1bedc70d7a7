"""Browsers' sessions: a code that works once is traded for a token that only a cookie may carry."""

import secrets
from typing import NamedTuple

from rota.model.access import Caller, Kind, TokenRecord
from rota.service.service import Service
from rota.service.tokens import Tokens

BROWSER = "browser"
"""The scope of such a token."""
SESSION_S = 7 * 86400
_CODE_S = 600
_KEPT_EACH = 20
"""Of one user's codes, and of their sessions. The oldest make way."""


class Code(NamedTuple):
    text: str
    caller: Caller
    expires: float


class Sessions:
    def __init__(self, service: Service, tokens: Tokens) -> None:
        self._clock = service.clock
        self._tokens = tokens
        self._codes: list[Code] = []
        self.cookie = f"rota-{service.store.identity()}"
        """Cookies ignore ports, so each server that a browser reaches needs a name of its own."""

    def invite(self, caller: Caller) -> Code:
        now = self._clock()
        surplus = [code for code in self._codes if code.caller.name == caller.name][:-_KEPT_EACH]
        self._codes = [code for code in self._codes if code.expires > now and code not in surplus]
        self._codes.append(Code(secrets.token_urlsafe(24), caller, now + _CODE_S))
        return self._codes[-1]

    async def admit(self, shown: bytes) -> str | None:
        """The text of a new session's token, if the code is good."""
        found = (code for code in self._codes if secrets.compare_digest(code.text.encode(), shown))
        if (code := next(found, None)) is None:
            return None
        self._codes.remove(code)
        name, parent = code.caller.name, code.caller.token
        if code.expires <= self._clock() or parent not in (None, *self._ids()):
            return None
        _, text = await self._tokens.create(
            name, Kind.USER, scope=BROWSER, lifetime_s=SESSION_S, parent=parent
        )
        await self._tokens.revoke([one.id for one in self.all() if one.name == name][:-_KEPT_EACH])
        return text

    def check(self, text: str) -> TokenRecord | None:
        record = self._tokens.check(text)
        return record if record and is_session(record) else None

    async def end(self, session: TokenRecord) -> None:
        await self._tokens.revoke([session.id])

    def all(self) -> list[TokenRecord]:
        """Oldest first."""
        return list(filter(is_session, self._tokens.valid()))

    def _ids(self) -> list[str]:
        return [token.id for token in self._tokens.valid()]


def is_session(token: TokenRecord) -> bool:
    return token.kind is Kind.USER and token.scope == BROWSER
