"""Providers and their machines, as `rota providers` shows them."""

import asyncio
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from rota.core.front import UNASKED, Front
from rota.core.machine import STARTING, Allocation, Machine
from rota.core.room import GPUS, WHOLE_GPU
from rota.model.access import Caller
from rota.model.config import JOINING, LOCAL, PEER
from rota.model.description import Unit
from rota.model.ids import allocation_id
from rota.model.machine_records import PilotRecord
from rota.model.provider_views import (
    FailureView,
    GpuView,
    HolderView,
    MachineView,
    PilotView,
    ProviderView,
    QueueView,
)
from rota.model.units import format_duration
from rota.model.views import DrainView
from rota.service.clusters.provider import ClusterProvider
from rota.service.drains import Drains
from rota.service.peers.provider import PeerProvider
from rota.service.service import Service
from rota.service.views import bench_message

_DESCRIBED_WITHIN_S = 3
_RETIRED = "it is no longer in the config, and only finishes what it holds"
_PRIVATE = "Only its owner and admins can read why."


async def refresh(service: Service, names: Collection[str]) -> None:
    """Have engines describe themselves. One that is slow is shown as it last was."""
    asked = [
        provider.ask_again()
        for name, provider in service.providers.items()
        if isinstance(provider, ClusterProvider | PeerProvider) and (not names or name in names)
    ]
    if asked:
        await asyncio.wait(asked, timeout=_DESCRIBED_WITHIN_S)


def providers(service: Service, caller: Caller) -> list[ProviderView]:
    state, views = service.state, []
    machines: dict[str, list[Machine]] = {name: [] for name in service.config.providers}
    for machine in state.machines.values():
        if machine.config or machine.holders:
            machines.setdefault(machine.provider, []).append(machine)
    for name in dict.fromkeys([*machines, *(n for n, f in state.fronts.items() if f.jobs)]):
        if front := state.fronts.get(name):
            views.append(_queuing_system(service, front, caller))
        else:
            views.append(_computing_resource(service, name, machines[name]))
    return views


def _computing_resource(service: Service, name: str, machines: Sequence[Machine]) -> ProviderView:
    config, views = service.config.provider(name), [_machine(service, m) for m in machines]
    alone = [view.name for view in views] == [name]
    states = [view.state for view in views]
    state = "ready" if "ready" in states else next(iter(states), "down")
    message = views[0].message if alone else None if views else "no machine has joined it"
    return ProviderView(
        name=name,
        kind="computing_resource",
        engine=LOCAL if alone else JOINING,
        state=state,
        message=message,
        running=sum(len(view.holders) for view in views),
        units=_total([view.units for view in views]),
        gpus=views[0].gpus if alone else [],
        ad="\n".join(view.ad for view in views),
        runner_pid=service.providers[name].runner_pid,
        default=bool(config and config.default),
        machines=views,
        drain=_drain(service, name, machines),
    )


def _queuing_system(service: Service, front: Front, caller: Caller) -> ProviderView:
    config, description, now = front.settings, front.description, service.clock()
    provider, pilots = service.providers[front.name], list(front.pilots.values())
    failures = provider.failures if isinstance(provider, ClusterProvider | PeerProvider) else ()
    state, message = _health(front, now, [front, *pilots])
    if state == "benched":
        rest = format_duration((front.record.benched_until or now) - now)
        message = f"its last jobs came to nothing; it is tried again in {rest}"
        told = any(failure.message == front.record.setback for failure in failures)
        if caller.admin and front.record.setback and not told:
            message += f". {front.record.setback}"
    return ProviderView(
        name=front.name,
        kind="peer" if config.engine == PEER else "queuing_system",
        engine=config.engine,
        state=state,
        message=message,
        running=sum(len(m.holders) for m in (front, *pilots)) - len(front.pending),
        units=description.units,
        gpus=[],
        ad=front.ad.to_old_text() if front.ad else "",
        runner_pid=None,
        mode=config.mode,
        default=config.default,
        pending=len(front.pending) + sum(pilot.ad is None for pilot in pilots),
        max_jobs=config.max_jobs,
        queues=[QueueView.of(queue) for queue in description.queues],
        nodes=description.nodes,
        machines=[_machine(service, pilot) for pilot in pilots],
        holders=[_holder(held) for held in front.holders.values()],
        failures=[_as_seen_by(caller, failure) for failure in failures],
        drain=_drain(service, front.name, [front]),
    )


def _as_seen_by(caller: Caller, failure: FailureView) -> FailureView:
    return failure if caller.manages(failure.owner or "") else replace(failure, message=_PRIVATE)


def _machine(service: Service, machine: Machine) -> MachineView:
    record, room, pilot = machine.record, machine.room, machine.record.pilot
    gpus = [
        GpuView(
            id=gpu.id,
            type=gpu.type,
            mem_mib=gpu.mem_mib,
            used=room.gpu_used.get(gpu.id, 0) / WHOLE_GPU,
            foreign=gpu.id in machine.foreign_gpus,
        )
        for gpu in room.gpus
    ]
    units = {
        name: Unit(total=total, used=room.used.get(name, 0), free=max(0, room.free(name)))
        for name, total in room.capacity.items()
    }
    units[GPUS] = Unit(
        total=len(gpus),
        used=sum(gpu.used for gpu in gpus),
        free=sum(1 - gpu.used for gpu in gpus if not gpu.foreign),
    )
    state, message = _health(machine, service.clock(), [machine])
    if pilot and pilot.stopping:
        state, message = "stopping", None
    elif pilot and pilot.arrived is None:
        state, message = "pending", pilot.pending
    host = record.detected and record.detected.attributes.get("Machine")
    return MachineView(
        name=machine.name,
        state=state,
        message=message,
        host=host if isinstance(host, str) else None,
        owner=record.account,
        units=units,
        gpus=gpus,
        holders=[_holder(held) for held in machine.holders.values()],
        pilot=_pilot(pilot, record.ends) if pilot else None,
        drain=_drain(service, machine.name, [machine]),
        ad=machine.ad.to_old_text() if machine.ad else "",
    )


def _pilot(pilot: PilotRecord, ends: float | None) -> PilotView:
    return PilotView(
        native_id=pilot.native_id, requested=pilot.requested, arrived=pilot.arrived, ends=ends
    )


def _holder(allocation: Allocation) -> HolderView:
    record, job = allocation.record, allocation.job
    member = next((m for m in record.members if m.outcome is None), record.members[-1])
    return HolderView(
        allocation=allocation_id(record.id),
        owner=job.record.owner,
        job=job.id,
        task=job.steps[member.step].task_id(member.position),
        cpus=record.request.cpus,
        mem_mib=record.request.mem_mib,
        gpus=list(record.gpus),
        since=record.created,
        native_id=record.native_id,
        pending=record.pending,
        host=record.host,
    )


def _health(machine: Machine, now: float, its: Sequence[Machine]) -> tuple[str, str | None]:
    if machine.config is None:
        return "down", _RETIRED
    if machine.problem:
        return "starting" if machine.problem in (STARTING, UNASKED) else "down", machine.problem
    if machine.record.drain:
        return "draining" if any(one.holders for one in its) else "drained", None
    if machine.benched(now):
        return "benched", bench_message(machine, now)
    return "ready", None


def _drain(service: Service, name: str, machines: Sequence[Machine]) -> DrainView | None:
    drained = machines and all(machine.record.drain for machine in machines)
    return Drains(service).progress(name) if drained else None


def _total(parts: Sequence[dict[str, Unit]]) -> dict[str, Unit]:
    names = dict.fromkeys(name for part in parts for name in part)
    found = {name: [part[name] for part in parts if name in part] for name in names}
    return {
        name: Unit(
            total=sum(unit.total for unit in units),
            used=sum(unit.used for unit in units),
            free=sum(unit.free for unit in units),
        )
        for name, units in found.items()
    }
