"""What is stored of each runner on another host: where its mailbox is, and how far it is read."""

from typing import Literal

from msgspec import Struct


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
    token_hash: str | None = None
    """Set if the relay calls the server, and so does not use the folder once it has started."""
    offset: int = 0
    """How much of the notices is committed."""
    arrived: bool = False
    farewell: Farewell | None = None
    notes: dict[str, str] = {}
    """For the provider's own use."""
