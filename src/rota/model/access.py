"""Who may use a server: its settings for that, its callers, and their tokens."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from rota.model.errors import ForbiddenError

NAME = r"\w[\w.@$\\-]{0,63}"
"""Of a user, group, runner or peer. Directory services put `@` and a backslash in names."""
MAX_TOKEN_LIFETIME_S = 100 * 365 * 86400


class AccessConfig(Struct, frozen=True, kw_only=True):
    shared: bool = False
    socket: str | None = None
    """An absolute path to listen at, besides the home's own socket."""
    listen: tuple[str, int] | None = None
    """The host and port for TLS. Port 0 is any that is free."""
    address: tuple[str, int | None] | None = None
    """The host by which others reach `listen`, and the port if that differs."""
    cert: str | None = None
    key: str | None = None
    allow: list[str] | None = None
    """Users, and Unix groups as `@name`."""
    admins: list[str] = []


class Kind(StrEnum):
    USER = "user"
    RUNNER = "runner"
    PEER = "peer"


class Caller(Struct, frozen=True, kw_only=True):
    """Whom the server has found a request to be from."""

    name: str
    """As the owner of a job has it, so a peer's starts with `peer:`."""
    kind: Kind = Kind.USER
    admin: bool = False
    scope: str = ""
    """What its token is confined to, such as one provider. The routes of its kind check it."""
    token: str | None = None
    """The id of the token that it showed, unless the kernel vouched for it."""

    def manages(self, owner: str) -> bool:
        """Whether it may change that user's work, and read what is private in it."""
        return self.admin or (self.kind is not Kind.RUNNER and self.name == owner)

    def check_manages(self, job: int, owner: str, deed: str) -> None:
        if not self.manages(owner):
            raise ForbiddenError(
                f"job {job} belongs to {owner}, so you may not {deed}.", f"Ask {owner} or an admin."
            )


class TokenRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    """Not secret. It is part of the token's text."""
    digest: str
    """The SHA-256 of the secret, which is kept nowhere."""
    name: str
    kind: Kind
    created: float
    scope: str = ""
    note: str = ""
    expires: float | None = None
    parent: str | None = None
    """The token whose holder asked for this one. Revoking that revokes this."""


class TokenRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kind: Kind = Kind.USER
    name: str | None = None
    """By default the caller's."""
    note: Annotated[str, Meta(max_length=200)] = ""
    lifetime_s: Annotated[int, Meta(gt=0, le=MAX_TOKEN_LIFETIME_S)] | None = None


class Revocation(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    ids: list[str]


class TokenView(Struct, kw_only=True):
    id: str
    name: str
    kind: Kind
    scope: str
    note: str
    created: float
    expires: float | None


class IssuedToken(TokenView, kw_only=True):
    token: str
    """The whole text, which is given this once."""
    url: str | None
    """Where to use it, if the server listens on the network."""
