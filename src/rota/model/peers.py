"""Other labs' servers."""

from msgspec import Struct


class PeerConfig(Struct, frozen=True, kw_only=True):
    trust: int | None = None
    """Its class: 1 is served before 2, and any before a peer with none."""
