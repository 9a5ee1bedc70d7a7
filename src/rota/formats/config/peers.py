"""`[peers.NAME]`."""

from collections.abc import Collection

from rota.formats import nodes
from rota.formats.config import fields, platform
from rota.model.config import PEER, ProviderConfig
from rota.model.peers import PeerConfig

TABLES = ("peers",)
_PEER: fields.Fields = {"trust": ("trust", nodes.positive)}
_PROVIDER: fields.Fields = {"cpus": ("cpus", nodes.positive), "mem": ("mem_mib", nodes.size)}


def read(
    tables: fields.Entries, folder: str, providers: Collection[str]
) -> tuple[dict[str, PeerConfig], dict[str, ProviderConfig]]:
    """The peers, and a provider for each that this server may borrow from."""
    peers, lenders = {}, {}
    for name, node in fields.table(tables.get("peers"), "[peers.NAME]").items():
        fields.check_name(name, node, "peer")
        if name in providers:
            raise node.error(f'"{name}" is already the name of a provider.', "Rename one.")
        entries = fields.table(node, "[peers.NAME]")
        nodes.check_keys(entries, f"[peers.{name}]", (*_PEER, *_PROVIDER, *platform.KEYS))
        peers[name] = PeerConfig(**fields.read(entries, _PEER))
        if "cpus" in entries:
            lenders[name] = ProviderConfig(
                engine=PEER,
                platform=platform.read(entries, folder),
                **fields.read(entries, _PROVIDER),
            )
    return peers, lenders
