"""The routes for tokens. Users manage their own, and admins everyone's."""

import re

from litestar import get, post
from litestar.params import JSONBody
from msgspec.structs import asdict

from rota.api.context import Ctx, Who
from rota.model.access import (
    NAME,
    Caller,
    IssuedToken,
    Kind,
    Revocation,
    TokenRecord,
    TokenRequest,
    TokenView,
)
from rota.model.errors import ForbiddenError, InputError, NotFoundError
from rota.service.roster import Roster

MAX_TOKENS = 100
"""For each user who is not an admin."""


@post("/tokens")
async def create_token(ctx: Ctx, caller: Who, data: JSONBody[TokenRequest]) -> IssuedToken:
    """Make a token, and give its text this once."""
    name = caller.name if data.name is None else data.name
    if (data.kind, name) != (Kind.USER, caller.name):
        _check_may_vouch(ctx.roster, caller, data.kind, name)
    if not caller.admin and len(_managed(ctx, caller)) >= MAX_TOKENS:
        raise InputError(
            f"you have {MAX_TOKENS} tokens, which is the limit.", "`rota token revoke` frees some."
        )
    record, text = await ctx.tokens.create(
        name, data.kind, note=data.note, lifetime_s=data.lifetime_s, parent=caller.token
    )
    return IssuedToken(**asdict(_view(record)), token=text, url=ctx.tokens.endpoint.url)


def _check_may_vouch(roster: Roster, caller: Caller, kind: Kind, name: str) -> None:
    if not caller.admin:
        whom = "another user" if kind is Kind.USER else f"a {kind}"
        raise ForbiddenError(f"only an admin may make a token for {whom}.", "Ask one.")
    if not re.fullmatch(NAME, name):
        raise InputError(
            f'"{name[:80]}" cannot be a {kind}\'s name.',
            'Use up to 64 letters, digits, "_", "." and "-".',
        )
    if kind is Kind.USER:
        if name == roster.owner:
            raise ForbiddenError(f"only {name} may make a token for the server's own account.")
        try:
            roster.user(name)
        except ForbiddenError as error:
            raise InputError(error.cause, error.mend) from None


@get("/tokens")
async def list_tokens(ctx: Ctx, caller: Who) -> list[TokenView]:
    """List the caller's tokens, or for an admin everyone's."""
    return list(map(_view, _managed(ctx, caller)))


@post("/tokens/revoke", status_code=200)
async def revoke_tokens(ctx: Ctx, caller: Who, data: JSONBody[Revocation]) -> list[TokenView]:
    """Revoke tokens, and any that were made by way of them."""
    managed = {record.id for record in _managed(ctx, caller)}
    for wanted in data.ids:
        if wanted not in managed:
            if any(record.id == wanted for record in ctx.tokens.valid()):
                raise ForbiddenError(f"token {wanted} is not yours.", "Ask an admin.")
            raise NotFoundError(f'there is no token "{wanted[:20]}".', "See `rota token list`.")
    return list(map(_view, await ctx.tokens.revoke(data.ids)))


def _managed(ctx: Ctx, caller: Caller) -> list[TokenRecord]:
    own = Kind.USER, caller.name
    return [one for one in ctx.tokens.valid() if caller.admin or (one.kind, one.name) == own]


def _view(record: TokenRecord) -> TokenView:
    return TokenView(**{field: getattr(record, field) for field in TokenView.__struct_fields__})


HANDLERS = [create_token, list_tokens, revoke_tokens]
