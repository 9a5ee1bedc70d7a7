"""`[scheduling]`, and the tables of users, groups and namespaces."""

from collections.abc import Iterator
from typing import Any

from rota.formats import nodes
from rota.formats.config import fields
from rota.formats.nodes import Node
from rota.model.sharing import EVERYONE, PLUGINS, POLICIES, ConsumerConfig, Limits, SharingConfig

_LEAST_WEIGHT = 0.001


def _weight(node: Node) -> float:
    weight = nodes.number(node)
    if weight < _LEAST_WEIGHT:
        raise node.error(
            f"a weight must be at least {_LEAST_WEIGHT}.",
            "To keep work from starting, set max_running = 0.",
        )
    return weight


def _group(node: Node) -> str:
    fields.check_name(nodes.word(node), node, "group")
    return nodes.word(node)


_SCHEDULING: fields.Fields = {
    "half_life": ("half_life_s", nodes.positive_duration),
    "favour_half_life": ("favour_half_life_s", nodes.positive_duration),
    "min_run": ("min_run_s", nodes.duration),
    "overdue": ("overdue_s", nodes.positive_duration),
}
_LIMITS: fields.Fields = {
    "max_cpus": ("cpus", nodes.whole),
    "max_mem": ("mem_mib", nodes.size),
    "max_gpus": ("gpus", nodes.number),
    "max_running": ("running", nodes.whole),
    "max_queued": ("queued", nodes.whole),
}
_GROUP: fields.Fields = {"weight": ("weight", _weight), "may_jump": ("may_jump", nodes.flag)}
_USER: fields.Fields = {**_GROUP, "group": ("group", _group)}
SCHEDULING_KEYS = ("policy", *_SCHEDULING)
TABLES = ("users", "groups", "namespaces")


def read(scheduling: fields.Entries, tables: fields.Entries, folder: str) -> SharingConfig:
    users = {name: _consumer(one, _USER) for name, one in _each(tables, "users", _USER)}
    groups = {name: _consumer(one, _GROUP) for name, one in _each(tables, "groups", _GROUP)}
    namespaces = {name: _limits(one) for name, one in _each(tables, "namespaces", {})}
    settings: dict[str, Any] = fields.read(scheduling, _SCHEDULING)
    if "policy" in scheduling:
        settings["policy"] = _policy(scheduling["policy"], folder)
    return SharingConfig(
        other_users=users.pop(EVERYONE, ConsumerConfig()),
        other_groups=groups.pop(EVERYONE, ConsumerConfig()),
        other_namespaces=namespaces.pop(EVERYONE, Limits()),
        users=users,
        groups=groups,
        namespaces=namespaces,
        **settings,
    )


def _policy(node: Node, folder: str) -> str:
    name = nodes.word(node)
    if name.endswith(".py"):
        return fields.path(node, folder)
    if name.lower() in POLICIES:
        return name.lower()
    from importlib.metadata import entry_points

    return nodes.choice(node, (*POLICIES, *sorted(entry_points(group=PLUGINS).names)))


def _each(
    tables: fields.Entries, kind: str, own: fields.Fields
) -> Iterator[tuple[str, fields.Entries]]:
    """Each table of a kind, laid over the one for everyone."""
    header = f"[{kind}.NAME]"
    found = {
        name: fields.table(node, header)
        for name, node in fields.table(tables.get(kind), header).items()
    }
    for name, entries in found.items():
        nodes.check_keys(entries, f"[{kind}.{name}]", (*own, *_LIMITS))
        yield name, found.get(EVERYONE, {}) | entries


def _limits(entries: fields.Entries) -> Limits:
    return Limits(**fields.read(entries, _LIMITS))


def _consumer(entries: fields.Entries, own: fields.Fields) -> ConsumerConfig:
    return ConsumerConfig(limits=_limits(entries), **fields.read(entries, own))
