"""Reading `sinfo` and its kin into a description."""

import re
from collections import Counter

from rota.engines import capacity
from rota.engines.slurm.status import spans
from rota.model.description import Description, QueueDescription, Unit

NODE_FORMAT = (
    "NodeList:|,Partition:|,Available:|,Time:|,PriorityTier:|,StateLong:|,CPUsState:|,Memory:|,"
    "AllocMem:|,Gres:|,GresUsed:"
)
LOAD_FORMAT = "Partition:|,State:|,ArrayTaskID:"

_NUMBER = "([0-9]{1,12})"
_ROW = re.compile(
    rf"([^|]+)\|([^|]+)\|([^|]*)\|([^|]*)\|{_NUMBER}\|([^|]*)\|{_NUMBER}/[0-9]+/[0-9]+/{_NUMBER}"
    rf"\|{_NUMBER}\+?\|{_NUMBER}\|([^|]*)\|([^|]*)"
)
_CLOCK = re.compile(rf"(?:{_NUMBER}-)?(?:{_NUMBER}:)?{_NUMBER}:{_NUMBER}")
_GPUS = re.compile(rf"(?:^|,)gpu(?::([^:,]*))?:{_NUMBER}(?=,|$)")
_LICENSE = re.compile(rf"LicenseName=(\S+) Total={_NUMBER} Used={_NUMBER} Free={_NUMBER}")
_WORKING = re.compile(r"(idle|mixed|allocated|completing|planned)[~#%!+-]?")


def description(nodes: str, load: str, licenses: str, account: str | None) -> Description:
    every: dict[str, capacity.Node] = {}
    members: dict[str, list[capacity.Node]] = {}
    limits: dict[str, tuple[bool, int | None, int]] = {}
    for row in filter(None, map(_ROW.fullmatch, nodes.splitlines())):
        name, partition, available, time, tier, *facts = row.groups()
        every[name] = _node(*facts)
        members.setdefault(partition, []).append(every[name])
        limits[partition] = available == "up", _seconds(time), int(tier)
    waiting, running = _load(load)
    queues = [
        QueueDescription(
            name=(name := partition.removesuffix("*")),
            default=partition.endswith("*"),
            open=is_open,
            max_time_s=max_time_s,
            priority=priority,
            waiting=waiting[name],
            running=running[name],
            units=capacity.units(members[partition]),
            nodes=capacity.shapes(members[partition]),
        )
        for partition, (is_open, max_time_s, priority) in limits.items()
    ]
    counted = {
        name: Unit(total=int(total), used=int(used), free=int(free))
        for name, total, used, free in _LICENSE.findall(licenses)
    }
    return Description(
        units=counted | capacity.units(every.values()),
        queues=queues,
        nodes=capacity.shapes(every.values()),
        account=account,
    )


def _node(*facts: str) -> capacity.Node:
    state, cpus_used, cpus, mem, mem_used, gres, gres_used = facts
    total = {"cpus": int(cpus), "mem_mib": int(mem)}
    used = {"cpus": int(cpus_used), "mem_mib": int(mem_used)}
    gpus = _gpus(gres)
    if gpus:
        total["gpus"], used["gpus"] = gpus.total(), _gpus(gres_used).total()
    kind = next(iter(gpus)) if len(gpus) == 1 else None
    return capacity.Node(total, used, bool(_WORKING.fullmatch(state)), kind or None)


def _gpus(gres: str) -> Counter[str]:
    """By type, from the likes of `gpu:a100:4(S:0,1),tmp:9G`."""
    counts = Counter[str]()
    for kind, count in _GPUS.findall(re.sub(r"\([^)]*\)", "", gres)):
        counts[kind] += int(count)
    return counts


def _seconds(clock: str) -> int | None:
    """None for `infinite`."""
    if not (found := _CLOCK.fullmatch(clock)):
        return None
    days, hours, minutes, seconds = map(int, found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _load(text: str) -> tuple[Counter[str], Counter[str]]:
    waiting, running = Counter[str](), Counter[str]()
    for row in text.splitlines():
        if len(fields := row.split("|")) == 3:
            partitions, state, tasks = fields
            for partition in partitions.split(","):
                jobs = sum(map(len, spans(tasks))) or 1
                (waiting if state == "PENDING" else running)[partition] += jobs
    return waiting, running
