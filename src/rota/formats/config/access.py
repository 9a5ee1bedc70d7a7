"""The keys of `[server]` that say who may reach it."""

import re
from ipaddress import IPv6Address

from rota.formats import nodes
from rota.formats.config import fields
from rota.formats.nodes import Node
from rota.model.access import NAME, AccessConfig

SERVER_KEYS = ("shared", "socket", "listen", "address", "cert", "key", "allow", "admins")

_NEEDS = {"address": "listen", "cert": "listen", "key": "cert"}
_LABEL = r"[A-Za-z0-9-]{1,63}"
_PLACE = re.compile(
    rf"(?:\[(?P<six>[0-9A-Fa-f:.]+)\]|(?P<host>{_LABEL}(?:\.{_LABEL})*))(?::(?P<port>[0-9]{{1,5}}))?"
)
_LONGEST_HOST = 253


def read(server: fields.Entries, tables: fields.Entries, folder: str) -> AccessConfig:
    def path(node: Node) -> str:
        return fields.path(node, folder)

    readers = (nodes.flag, path, _listen, _address, path, path, _people, _people)
    known = {key: (key, how) for key, how in zip(SERVER_KEYS, readers, strict=True)}
    config = AccessConfig(**fields.read(server, known))
    for key, needed in _NEEDS.items():
        if key in server and needed not in server:
            raise server[key].error(
                f'"{key}" does nothing without "{needed}".', f'Set "{needed}", or remove "{key}".'
            )
    return config


def _listen(node: Node) -> tuple[str, int]:
    mend = 'Write it like "0.0.0.0:7447", or "[::]:7447" for IPv6 too.'
    host, port = _place(node, nodes.word(node), mend)
    if port is None:
        raise node.unlike("a host and a port", mend)
    return host, port


def _address(node: Node) -> tuple[str, int | None]:
    mend = (
        'Give the name that others know this machine by, like "lab.example.org" or "10.0.0.5:443".'
    )
    host, port = _place(node, nodes.word(node).removeprefix("https://").rstrip("/"), mend)
    if host in ("0.0.0.0", "::") or port == 0:
        raise node.error("nobody could connect to this address.", mend)
    return host, port


def _place(node: Node, text: str, mend: str) -> tuple[str, int | None]:
    found = _PLACE.fullmatch(text)
    if not found or int(found["port"] or 0) >= 2**16 or len(found["host"] or "") > _LONGEST_HOST:
        raise node.unlike("a host and a port", mend)
    try:
        host = found["host"] or str(IPv6Address(found["six"]))
    except ValueError:
        raise node.unlike("an IPv6 address in the brackets", mend) from None
    return host, int(found["port"]) if found["port"] else None


def _people(node: Node) -> list[str]:
    entries = nodes.names(node)
    for entry in entries:
        if not re.fullmatch(f"@?{NAME}", nodes.word(entry)):
            raise entry.unlike(
                "a user's name, or @ and a Unix group's", 'Write it like ["ana", "@vision"].'
            )
    return list(map(nodes.word, entries))
