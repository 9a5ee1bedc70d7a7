"""Nomad's allocations in rota's terms. Any part of one may be missing, null or empty."""

from datetime import datetime
from typing import Any

from rota.engines.nomad.api import Json
from rota.model.allocation_detail import AllocationDetail, PartEvent, PartState, RescheduleEvent

_NS = 10**9


def dig(found: Any, *keys: str) -> Any:
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def detail(allocation: Json) -> AllocationDetail:
    """From an item of a list of allocations, or from a whole one."""
    version = allocation.get("JobVersion")
    resources = allocation.get("AllocatedResources")
    tasks = dig(resources, "Tasks") or {}
    states = allocation.get("TaskStates") or {}

    def total(*keys: str) -> int | None:
        return None if resources is None else sum(dig(task, *keys) or 0 for task in tasks.values())

    disk_mib = total("Disk", "DiskMB")
    cores = sum(len(dig(task, "Cpu", "ReservedCores") or []) for task in tasks.values())
    return AllocationDetail(
        native_id=allocation.get("ID") or "",
        job=allocation.get("JobID") or "",
        namespace=allocation.get("Namespace") or dig(allocation, "Job", "Namespace") or "default",
        group=allocation.get("TaskGroup") or "",
        state=allocation.get("ClientStatus") or "pending",
        desired=allocation.get("DesiredStatus") or "run",
        node=allocation.get("NodeName") or None,
        job_version=dig(allocation, "Job", "Version") if version is None else version,
        created=_seconds(allocation.get("CreateTime")),
        modified=_seconds(allocation.get("ModifyTime")),
        cpus=cores or None,
        cpu_mhz=total("Cpu", "CpuShares"),
        mem_mib=total("Memory", "MemoryMB"),
        # Disk is the group's: the sum over tasks alone is nearly always 0.
        disk_mib=None if disk_mib is None else disk_mib + (dig(resources, "Shared", "DiskMB") or 0),
        gpus=devices(allocation).get("gpu", []),
        ports=_ports(dig(resources, "Shared")),
        previous=allocation.get("PreviousAllocation") or _rescheduled_from(allocation),
        next=allocation.get("NextAllocation") or None,
        follow_up=allocation.get("FollowupEvalID") or None,
        preempted_by=allocation.get("PreemptedByAllocation") or None,
        preempted=allocation.get("PreemptedAllocations") or [],
        migrating=bool(dig(allocation, "DesiredTransition", "Migrate")),
        reschedule_events=list(map(_reschedule, _reschedules(allocation))),
        states=[_state(name, states[name] or {}, tasks.get(name)) for name in sorted(states)],
        group_tasks=_group_tasks(allocation),
    )


def devices(allocation: Json) -> dict[str, list[str]]:
    """Their ids, by type."""
    held: dict[str, list[str]] = {}
    for task in (dig(allocation, "AllocatedResources", "Tasks") or {}).values():
        for device in dig(task, "Devices") or []:
            held.setdefault(device.get("Type"), []).extend(device.get("DeviceIDs") or [])
    return held


def _reschedules(allocation: Json) -> list[Json]:
    return dig(allocation, "RescheduleTracker", "Events") or []


def _rescheduled_from(allocation: Json) -> str | None:
    """A list's items have no `PreviousAllocation`."""
    events = _reschedules(allocation)
    return (events[-1].get("PrevAllocID") or None) if events else None


def _reschedule(event: Json) -> RescheduleEvent:
    return RescheduleEvent(
        time=_seconds(event.get("RescheduleTime")),
        previous=event.get("PrevAllocID") or None,
        previous_node=event.get("PrevNodeID") or None,
        delay_s=(event.get("Delay") or 0) / _NS,
    )


def _state(name: str, state: Json, resources: Json | None) -> PartState:
    return PartState(
        name=name,
        state=state.get("State"),
        failed=bool(state.get("Failed")),
        restarts=state.get("Restarts") or 0,
        started=instant(state.get("StartedAt")),
        finished=instant(state.get("FinishedAt")),
        cpu_mhz=dig(resources, "Cpu", "CpuShares"),
        mem_mib=dig(resources, "Memory", "MemoryMB"),
        events=list(map(_event, state.get("Events") or [])),
    )


def _event(event: Json) -> PartEvent:
    """Every event has an exit code of 0, which means something in one kind only."""
    ended = event.get("Type") == "Terminated"
    return PartEvent(
        type=event.get("Type") or "",
        time=_seconds(event.get("Time")),
        message=event.get("DisplayMessage") or event.get("Message") or "",
        exit_code=event.get("ExitCode") if ended else None,
        signal=(event.get("Signal") or None) if ended else None,
    )


def _ports(shared: Json | None) -> dict[str, int]:
    listed = [
        port
        for network in dig(shared, "Networks") or []
        for kind in ("ReservedPorts", "DynamicPorts")
        for port in network.get(kind) or []
    ]
    return {port["Label"]: port["Value"] for port in (*listed, *(dig(shared, "Ports") or []))}


def _group_tasks(allocation: Json) -> list[str] | None:
    for group in dig(allocation, "Job", "TaskGroups") or []:
        if group.get("Name") == allocation.get("TaskGroup"):
            return [task["Name"] for task in group.get("Tasks") or []]
    return None


def _seconds(nanoseconds: int | None) -> float | None:
    return nanoseconds / _NS if nanoseconds else None


def instant(text: str | None) -> float | None:
    """Go writes a time that is not set as the year 1."""
    return datetime.fromisoformat(text).timestamp() if text and text[:4] != "0001" else None
