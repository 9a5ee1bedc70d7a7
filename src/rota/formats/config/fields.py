"""What the readers of the config's tables share."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from rota.formats import nodes
from rota.formats.nodes import Node

Entries = dict[str, Node]
Fields = Mapping[str, tuple[str, Callable[[Node], object]]]
"""For each key, the field that it sets and its reader."""


def table(node: Node | None, header: str) -> Entries:
    if node is None:
        return {}
    if not isinstance(node.value, dict):
        raise node.unlike("a table", f"Start it with the line {header}.")
    return node.value


def read(entries: Entries, fields: Fields) -> dict[str, Any]:
    return {field: how(entries[key]) for key, (field, how) in fields.items() if key in entries}


def path(node: Node, folder: str) -> str:
    """Of a file on the server's machine. `folder` is the config's own."""
    return os.path.normpath(os.path.join(folder, os.path.expanduser(nodes.word(node))))


def arguments(node: Node) -> list[str]:
    if not isinstance(node.value, list):
        raise node.unlike("a list", 'Give each argument alone, like ["--bind", "/scratch"].')
    return list(map(nodes.text, node.value))


def check_name(name: str, node: Node, kind: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", name):
        raise node.error(
            f'"{name}" cannot be a {kind}\'s name.',
            'Use up to 64 letters, digits, "_", "." and "-".',
        )
