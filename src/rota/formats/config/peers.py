"""`[peers.NAME]`."""

from collections.abc import Collection
from functools import partial
from urllib.parse import urlsplit

from rota.formats import nodes
from rota.formats.config import fields, platform
from rota.formats.nodes import Node
from rota.model.config import PEER, ProviderConfig
from rota.model.peers import MAX_LOANS, PeerConfig

TABLES = ("peers",)
_POLL_S = 5


def read(
    tables: fields.Entries, folder: str, providers: Collection[str]
) -> tuple[dict[str, PeerConfig], dict[str, ProviderConfig]]:
    """The peers, and a provider for each that this server may borrow from."""
    peers, lenders = {}, {}
    lending, borrowing = _lending(folder), _borrowing(folder)
    for name, node in fields.table(tables.get("peers"), "[peers.NAME]").items():
        fields.check_name(name, node, "peer")
        if name in providers:
            raise node.error(f'"{name}" is already the name of a provider.', "Rename one.")
        entries = fields.table(node, "[peers.NAME]")
        nodes.check_keys(entries, f"[peers.{name}]", (*lending, *borrowing, *platform.KEYS))
        peers[name] = PeerConfig(**fields.read(entries, lending))
        _check(name, entries, peers[name])
        if "url" in entries or "cpus" in entries:  # A simulation needs only a size.
            stated = {"poll_s": _POLL_S, **fields.read(entries, borrowing)}
            lenders[name] = ProviderConfig(
                engine=PEER, platform=platform.read(entries, folder), **stated
            )
    return peers, lenders


def _lending(folder: str) -> fields.Fields:
    return {
        "trust": ("trust", nodes.positive),
        "account": ("account", nodes.word),
        "sandbox": ("sandbox", nodes.flag),
        "network": ("network", nodes.flag),
        "disk": ("disk_mib", nodes.size),
        "grace": ("grace_s", nodes.duration),
        "dir": ("dir", partial(fields.path, folder=folder)),
    }


def _borrowing(folder: str) -> fields.Fields:
    return {
        "url": ("address", _url),
        "token_file": ("token_file", partial(fields.path, folder=folder)),
        "poll": ("poll_s", nodes.positive_duration),
        "max_jobs": ("max_jobs", partial(nodes.whole, least=1, most=MAX_LOANS)),
        "cpus": ("cpus", nodes.positive),
        "mem": ("mem_mib", nodes.size),
    }


def _url(node: Node) -> str:
    url = nodes.word(node)
    try:
        parts = urlsplit(url)
        extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
        if parts.scheme == "https" and parts.hostname and parts.port != 0 and not extras:
            return url
    except ValueError:
        pass
    raise node.error(
        "this is not the URL of a rota server.",
        'Write it like "https://bio.example.org:7447". `rota server status` there shows it.',
    )


def _check(name: str, entries: fields.Entries, peer: PeerConfig) -> None:
    if "url" in entries and "token_file" not in entries:
        raise entries["url"].error(
            f"borrowing from {name} takes a token too.",
            f'Ask for one (`rota token create --peer`), and add token_file = "{name}.token".',
        )
    if "token_file" in entries and "url" not in entries:
        raise entries["token_file"].error(
            f"a token is for borrowing from {name}, which has no url.",
            "Add its url. A peer that only borrows from this server needs neither.",
        )
    if peer.sandbox is False and peer.account is None:
        raise entries["sandbox"].error(
            "with no sandbox, a guest needs an account of its own.", 'Add account = "NAME".'
        )
