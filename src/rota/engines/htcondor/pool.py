"""Reading a pool's slots: into a description, and to see whether a job can ever match."""

import re
from collections.abc import Iterable

from rota.classad import Ad, Clause, Expression, explain, parse, parse_ads
from rota.classad.syntax import Literal
from rota.engines import capacity
from rota.engines.htcondor.status import JsonAd, number
from rota.engines.htcondor.submit_file import TAG_ATTRIBUTE
from rota.model.description import Description, QueueDescription

WHOLE_SLOTS = "DynamicSlot =!= true"
"""A dynamic slot is a piece of a partitionable one, whose totals include it."""
SLOT_ATTRIBUTES = "Name,State,PartitionableSlot,MachineResources,GPUs_DeviceName"
STANDARD_RESOURCES = ("Cpus", "Memory", "GPUs")

_UNITS = {"cpus": "cpus", "memory": "mem_mib", "gpus": "gpus"}
_PASSING = {
    *("activity", "state", "remoteowner", "remoteuser", "clockday", "clockmin", "mycurrenttime"),
    *("consoleidle", "keyboardidle", "loadavg", "condorloadavg", "totalloadavg"),
}
"""A slot's attributes that come and go."""


def resources(slots: Iterable[JsonAd]) -> list[str]:
    """Everything that some slot counts, but for disk and swap."""
    listed = (name for slot in slots for name in str(slot.get("MachineResources", "")).split())
    names = {name.lower(): name for name in (*STANDARD_RESOURCES, *listed)}
    return [name for key, name in names.items() if key not in ("disk", "swap")]


def amounts(names: Iterable[str]) -> str:
    """Attributes for what is left of each in a slot, and for all that the slot has."""
    return ",".join(f"{name},TotalSlot{name}" for name in names)


def description(slots: list[JsonAd], schedds: list[JsonAd], account: str | None) -> Description:
    names = resources(slots)
    nodes = [_node(slot, names) for slot in slots]
    units, shapes = capacity.units(nodes), capacity.shapes(nodes)
    queue = QueueDescription(
        name="pool",
        default=True,
        waiting=sum(number(schedd, "TotalIdleJobs") for schedd in schedds),
        running=sum(number(schedd, "TotalRunningJobs") for schedd in schedds),
        units=units,
        nodes=shapes,
    )
    return Description(units=units, queues=[queue], nodes=shapes, matches_ads=True, account=account)


def account(ping: str) -> str | None:
    """Whom the schedd takes the caller for, from `condor_ping -verbose`."""
    found = re.search(r"^Remote Mapping:\s+([\w.-]+)@", ping, re.MULTILINE)
    return found[1] if found and found[1] != "unauthenticated" else None


def _node(slot: JsonAd, names: list[str]) -> capacity.Node:
    folded = {key.lower(): value for key, value in slot.items()}
    idle = slot.get("PartitionableSlot") or slot.get("State") in ("Unclaimed", "Owner", "Drained")
    total, used = {}, {}
    for name in names:
        key = name.lower()
        left = number(folded, key)
        whole = number(folded, f"totalslot{key}") or left
        if whole or key in ("cpus", "memory"):
            unit = _UNITS.get(key, name)
            total[unit], used[unit] = whole, whole - left if idle else whole
    up = slot.get("State") not in ("Owner", "Drained")
    gpu_type = slot.get("GPUs_DeviceName")
    return capacity.Node(total, used, up, gpu_type if isinstance(gpu_type, str) else None)


def _requirements(job: Ad) -> Expression:
    """A slot checks these amounts itself, so the job's own expression may not mention them."""
    amounts = [name for name in STANDARD_RESOURCES if str(job.get(f"Request{name}", 0)) != "0"]
    clauses = (f"TARGET.{name} >= Request{name}" for name in amounts)
    return parse(" && ".join([f"({job['Requirements']})", *clauses]))


def asked_of(jobs: Iterable[Ad]) -> list[str]:
    """The attributes that jobs require of a slot."""
    names = {name for job in jobs for name in _requirements(job).references}
    return sorted(name for name in names if re.fullmatch(r"\w+", name))


def mismatches(jobs: list[Ad], listed_slots: str, now: float) -> dict[str, str]:
    """By tag. A large pool has few kinds of slot, and each is judged once."""
    slots = parse_ads("\n\n".join(dict.fromkeys(listed_slots.split("\n\n"))))
    reasons = {str(job[TAG_ATTRIBUTE]).strip('"'): mismatch(job, slots, now) for job in jobs}
    return {tag: reason for tag, reason in reasons.items() if reason}


def mismatch(job: Ad, slots: list[Ad], now: float) -> str | None:
    """Why no slot could take the job even if it were empty. None when in doubt."""
    empty = {str(place): _emptied(slot) for place, slot in enumerate(slots)}
    doubtful = _PASSING | {
        name.lower()
        for slot in empty.values()
        for name in slot
        if not isinstance(slot[name].tree, Literal)
    }
    doubtful |= {name for name in asked_of([job]) if name in job and job[name].references}
    failed = [
        clause
        for clause in explain(_requirements(job), job, empty, now=now)
        if clause.failing
        and not (clause.fault or clause.used_clock)
        and not doubtful & set(re.findall(r"\w+", clause.text.lower()))
    ]
    if not empty or {slot for clause in failed for slot in clause.failing} != empty.keys():
        return None
    everywhere = [clause for clause in failed if len(clause.failing) == len(empty)]
    return "no slot in the pool has " + " and ".join(
        dict.fromkeys(map(_told, everywhere or failed))
    )


def _emptied(slot: Ad) -> Ad:
    prefix = "totalslot"
    totals = [name for name in slot if name.lower().startswith(prefix)]
    return slot.updated({name[len(prefix) :]: slot[name] for name in totals})


def _told(clause: Clause) -> str:
    if near := clause.nearest:
        return f"{clause.text} (the nearest has {near.attribute} = {near.value})"
    return clause.text
