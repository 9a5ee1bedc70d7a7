"""`[peers.NAME]`."""

from collections.abc import Collection

from rota.formats import nodes
from rota.formats.config import fields
from rota.model.config import ProviderConfig
from rota.model.peers import PeerConfig

TABLES = ("peers",)


def read(
    tables: fields.Entries, folder: str, providers: Collection[str]
) -> tuple[dict[str, PeerConfig], dict[str, ProviderConfig]]:
    """The peers, and a provider for each that this server may borrow from."""
    if "peers" in tables:
        raise nodes.not_built('"peers"', tables["peers"].origin)
    return {}, {}
