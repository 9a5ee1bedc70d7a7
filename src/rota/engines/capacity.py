"""An engine's nodes: adding them up for a description, and asking for their GPUs."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from rota.model.description import NodeShape, Unit


class Node(NamedTuple):
    total: dict[str, int]
    """By the name of a unit. `cpus` and `mem_mib` are always there."""
    used: dict[str, int]
    up: bool
    """Whether it takes new work."""
    gpu_type: str | None = None


def units(nodes: Collection[Node]) -> dict[str, Unit]:
    total, used, free = Counter[str](), Counter[str](), Counter[str]()
    for node in nodes:
        for name, amount in node.total.items():
            total[name] += amount
            used[name] += node.used.get(name, 0)
            free[name] += max(amount - node.used.get(name, 0), 0) if node.up else 0
    return {name: Unit(total=total[name], used=used[name], free=free[name]) for name in total}


def shapes(nodes: Collection[Node]) -> list[NodeShape]:
    """Nodes that are down count too: a job that needs one can wait for it."""
    counted = Counter(
        (node.total["cpus"], node.total["mem_mib"], node.total.get("gpus", 0), node.gpu_type or "")
        for node in nodes
    )
    return [
        NodeShape(count=count, cpus=cpus, mem_mib=mem_mib, gpus=gpus, gpu_type=kind or None)
        for (cpus, mem_mib, gpus, kind), count in sorted(counted.items())
    ]


def gpu_pattern(gpu_type: str) -> str:
    """A regular expression for names with those whole words, as `gpu_type_matches` has it."""
    gap = "[^A-Za-z0-9]"
    return f"(?i)(^|{gap})" + f"{gap}+".join(re.findall(r"[^\W_]+", gpu_type)) + f"({gap}|$)"
