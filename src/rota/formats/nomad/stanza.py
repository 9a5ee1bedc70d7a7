"""An object of a Nomad job. It knows which keys were read, so that none is dropped unsaid."""

import re
from collections.abc import Collection, Iterator, Mapping
from math import ceil

from rota.formats import nodes
from rota.formats.nodes import Node
from rota.formats.source import Source
from rota.model.limits import MAX_NUMBER

_NANOSECONDS = 10**9


class Stanza:
    """As in Nomad, a key's case does not matter, and null is the same as no key."""

    def __init__(self, node: Node, source: Source) -> None:
        self.origin = node.origin
        self.source = source
        entries = nodes.mapping(node, '{"Name": "example"}')
        self._entries = {key.lower(): (key, entry) for key, entry in entries.items()}
        self._read: set[str] = set()

    def get(self, key: str) -> Node | None:
        self._read.add(key.lower())
        _, node = self._entries.get(key.lower(), (key, None))
        return None if node is None or node.null or node.value in ("", [], {}) else node

    def text(self, key: str, default: str = "") -> str:
        node = self.get(key)
        return nodes.text(node) if node else default

    def whole(self, key: str, default: int = 0) -> int:
        node = self.get(key)
        return nodes.whole(node) if node else default

    def flag(self, key: str, default: bool = False) -> bool:
        node = self.get(key)
        return nodes.flag(node) if node else default

    def seconds(self, key: str, default: int = 0) -> int:
        if not (node := self.get(key)):
            return default
        if not re.fullmatch(r"[-+.0-9eE]+", nodes.text(node)):
            return nodes.duration(node)
        return ceil(nodes.number(node, most=MAX_NUMBER * _NANOSECONDS) / _NANOSECONDS)

    def one(self, key: str) -> "Stanza":
        """An empty one if it is absent."""
        return Stanza(self.get(key) or Node({}, self.origin), self.source)

    def under(self, stronger: "Stanza") -> "Stanza":
        """Both, key by key."""
        stated = {key: node for key, node in stronger._entries.values() if not node.null}
        origin = stronger.origin if stated else self.origin
        return Stanza(Node(dict(self._entries.values()) | stated, origin), self.source)

    def many(self, key: str) -> list["Stanza"]:
        node = self.get(key)
        return [Stanza(item, self.source) for item in (nodes.items(node) if node else ())]

    def pairs(self, key: str) -> dict[str, Node]:
        node = self.get(key)
        return nodes.mapping(node, '{"NAME": "value"}') if node else {}

    def __bool__(self) -> bool:
        return any(_says_something(node) for _, node in self._entries.values())

    def close(
        self,
        silent: Collection[str] = (),
        refused: Mapping[str, str] | None = None,
        usual: Mapping[str, str] | None = None,
    ) -> None:
        """Name each key that was not read. `refused` has mends for those that a result needs.

        The `silent` ones ask for nothing, and nor do those that have their `usual` value.
        """
        mends = {key.lower(): mend for key, mend in (refused or {}).items()}
        quiet = {key.lower() for key in silent}
        harmless = [(key.lower(), value) for key, value in (usual or {}).items()]
        for key, node in self._unread():
            if mend := mends.get(key.lower()):
                self.source.refuse(f'"{key}" cannot be honoured.', mend, node.origin)
            elif key.lower() not in quiet and (key.lower(), node.value) not in harmless:
                self.source.ignore(f'"{key[:60]}"', node.origin)

    def _unread(self) -> Iterator[tuple[str, Node]]:
        for spelled, (key, node) in self._entries.items():
            if spelled not in self._read and _says_something(node):
                yield key, node


def _says_something(node: Node) -> bool:
    """Nomad writes out every key, and most hold Go's zero value."""
    if isinstance(node.value, dict):
        return any(map(_says_something, node.value.values()))
    if isinstance(node.value, list):
        return bool(node.value)
    return bool(node.value) if node.quoted else node.value not in ("null", "false", "0")
