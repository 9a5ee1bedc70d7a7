"""What is stored of each runner on another host: where its mailbox is, and how far it is read."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from rota.model.config import JOINED

MACHINE_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"


class Application(Struct, frozen=True, kw_only=True):
    """A machine asks to join."""

    name: Annotated[str, Meta(pattern=rf"\A{MACHINE_NAME}\Z")]
    provider: str = JOINED
    version: int
    """Of the runner's protocol."""
    is_root: bool = False
    nonce: Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
    """The same when a request is repeated. It names the mailbox."""


class Admission(Struct, frozen=True, kw_only=True):
    machine: str
    """With a number added, if the name was taken."""
    beat_s: float
    owner: str | None = None
    token: str = ""
    """For its mailbox, unless it joined through a folder."""


def mailbox_name(application: Application) -> str:
    return f"joined-{application.nonce}"


class Farewell(Struct, frozen=True):
    """Why a relay has left, in its own words. Nothing follows it, and its tasks have ended."""

    reason: Literal["done", "dismissed", "idle", "deadline", "signal", "broken"]
    """`done` is a direct job whose allocation is released. After `signal` (the engine's doing)
    and `broken` (its runner died), attempts may be left without an end."""
    message: str


class MailboxRecord(Struct, kw_only=True, omit_defaults=True):
    name: str
    """Never used twice. An engine job's is `TAG.INDEX`."""
    provider: str
    machine: str
    """As the core names it. For a direct job, that is the provider."""
    allocation: int | None = None
    """A direct job's only work."""
    account: str | None = None
    """Whose shell reaches the folder."""
    owner: str | None = None
    """The only user whose work a joined machine takes."""
    folder: str | None = None
    """The mailbox's own, as the provider sees it. None for a machine that joined by calling."""
    as_owners: bool = False
    """Whether its runner is root, and runs each task as the account that submitted it."""
    token: str | None = None
    """The id of its token, if the relay calls the server. The folder is then a last resort."""
    offset: int = 0
    """How much of the notices is committed."""
    arrived: bool = False
    farewell: Farewell | None = None
    closed: bool = False
    """Only its folder and its token are left to remove."""
    notes: dict[str, str] = {}
    """For the provider's own use."""
