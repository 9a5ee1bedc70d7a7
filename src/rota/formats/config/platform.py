"""The keys of a provider that only a simulation reads."""

from functools import partial
from typing import Any

from rota.formats import nodes
from rota.formats.config import fields
from rota.formats.nodes import Node
from rota.model.limits import MAX_NUMBER
from rota.model.platform import MAX_NODES, Failures, Platform, PowerDown, SiteQueue, Watts

_SLOWEST = 0.001


def read(provider: fields.Entries, folder: str) -> Platform:
    return Platform(**fields.read(provider, _FIELDS))


def _inline(node: Node, name: str, example: str, known: fields.Fields) -> dict[str, Any]:
    entries = nodes.mapping(node, f"{name} = {example}")
    nodes.check_keys(entries, f'"{name}"', known)
    return fields.read(entries, known)


def _speed(node: Node) -> float:
    if (speed := nodes.number(node)) < _SLOWEST:
        raise node.error(
            f"{speed} is too slow.", "1 is the workload's own speed, and 2 is twice it."
        )
    return speed


def _watts(node: Node) -> Watts:
    known = {name: (name, nodes.number) for name in Watts.__struct_fields__}
    stated = _inline(node, "watts", "{idle = 10, busy = 50}", known)
    busy = stated.get("busy", stated.get("idle", 0))
    return Watts(**{"busy": busy, "waking": busy, **stated})


def _power_down(node: Node) -> PowerDown:
    known = {"after": ("after_s", nodes.duration), "wake": ("wake_s", nodes.duration)}
    return PowerDown(**_inline(node, "power_down", '{after = "10m", wake = "2m"}', known))


def _failures(node: Node) -> Failures:
    example = '{every = "30d", repair = "2h"}'
    known = {"every": ("every_s", nodes.positive_duration), "repair": ("repair_s", nodes.duration)}
    stated = _inline(node, "failures", example, known)
    if "every_s" not in stated:
        raise node.error("this does not say how often a node fails.", f"Write it like {example}.")
    return Failures(**stated)


def _queues(node: Node) -> dict[str, SiteQueue]:
    example = '{max_time = "1h", priority = 10}'
    known: fields.Fields = {
        "priority": ("priority", partial(nodes.whole, least=-MAX_NUMBER)),
        "max_time": ("max_time_s", nodes.positive_duration),
        "max_cpus": ("max_cpus", nodes.positive),
    }
    return {
        name: SiteQueue(**_inline(entry, f"queues.{name}", example, known))
        for name, entry in nodes.mapping(node, f"queues.short = {example}").items()
    }


def _load(node: Node) -> float:
    if (load := nodes.number(node)) >= 1:
        raise node.error(
            f"a load of {load} would fill the queue for ever.", "Give a share below 1, like 0.7."
        )
    return load


_FIELDS: fields.Fields = {
    "nodes": ("nodes", partial(nodes.whole, least=1, most=MAX_NODES)),
    "speed": ("speed", _speed),
    "watts": ("watts", _watts),
    "power_down": ("power_down", _power_down),
    "failures": ("failures", _failures),
    "policy": ("policy", nodes.word),
    "queues": ("queues", _queues),
    "load": ("load", _load),
}
KEYS = tuple(_FIELDS)
