"""`[retention]`."""

from rota.formats import nodes
from rota.formats.config import fields
from rota.formats.nodes import Node
from rota.model.config import RetentionConfig


def _with_unit(node: Node, example: str) -> Node:
    """Here `30`, meant as days and read as minutes, would delete what was to be kept."""
    if not any(map(str.isalpha, nodes.text(node))):
        raise node.error("this needs a unit.", f'Write it like "{example}", or leave it out.')
    return node


def _age(node: Node) -> int:
    return nodes.positive_duration(_with_unit(node, "30d"))


def _size(node: Node) -> int:
    return nodes.size(_with_unit(node, "20G"))


KEYS: fields.Fields = {
    "job_age": ("job_age_s", _age),
    "database_size": ("database_mib", _size),
    "log_age": ("log_age_s", _age),
    "log_size": ("log_mib", _size),
}


def read(entries: fields.Entries) -> RetentionConfig:
    return RetentionConfig(**fields.read(entries, KEYS))
