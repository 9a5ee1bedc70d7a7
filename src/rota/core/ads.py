"""Machines and steps seen as ClassAds, under HTCondor's names where it has one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rota.classad import Ad, parse
from rota.core.room import CPUS, DISK, MEM, Room
from rota.model import text
from rota.model.config import ProviderConfig
from rota.model.ids import provider_of
from rota.model.job import Attribute
from rota.model.records import Profile

if TYPE_CHECKING:
    from rota.core.job import Step

_KIB = 1024


def machine_ad(
    name: str, config: ProviderConfig, detected: Mapping[str, Attribute], room: Room
) -> Ad:
    """Amounts are totals, not what is free, so that a match does not come and go with the load."""
    amounts = {
        "Cpus": room.capacity[CPUS],
        "Memory": room.capacity[MEM],
        "Disk": room.capacity[DISK] * _KIB,
        "GPUs": len(room.gpus),
        **config.resources,
    }
    facts: dict[str, object] = {
        "MyType": "Machine",
        "Name": name,
        "Provider": provider_of(name),
        **detected,
    }
    facts |= amounts | {f"Total{key}": value for key, value in amounts.items()}
    if room.gpus:
        largest = max(room.gpus, key=lambda gpu: gpu.mem_mib or 0)
        facts |= {"GPUs_DeviceName": largest.type, "GPUs_GlobalMemoryMb": largest.mem_mib}
    stated = Ad.of(facts).updated(config.attributes)
    return stated.updated({"START": parse(config.start or "true"), "Requirements": parse("START")})


def job_attributes(step: Step, profile: Profile) -> dict[str, object]:
    """The plain values of a step's job ad. A job cannot overrule those that rota states."""
    job, request = step.job, profile.request
    stated: dict[str, object] = {
        "MyType": "Job",
        "ClusterId": job.id,
        "JobName": job.record.name,
        "JobBatchName": job.record.name,
        "Step": step.spec.name,
        "Namespace": job.record.namespace,
        "Owner": job.record.owner,
        "SubmitUsername": job.record.owner,
        "SubmitMachine": job.spec.submit_host,
        "QDate": int(job.record.submitted),
        "JobPrio": profile.priority,
        "Cmd": text.fill(step.spec.argv[0], {}),
        "Iwd": job.record.dir,
        **{f"Request{name}": amount for name, amount in request.resources},
        "RequestCpus": request.cpus,
        "RequestMemory": request.mem_mib or 0,
        "RequestDisk": (request.disk_mib or 0) * _KIB,
        "RequestGPUs": int(request.gpus) if request.gpus >= 1 else request.gpus or 0,
        "RequestTime": request.time_s,
    }
    if not step.spec.attributes:
        return stated
    taken = {"requirements", "rank", *map(str.lower, stated)}
    own = {key: value for key, value in step.spec.attributes.items() if key.lower() not in taken}
    return {**own, **stated}


def job_ad(step: Step, profile: Profile) -> Ad:
    expressions = {"Requirements": profile.request.requires, "Rank": profile.request.rank}
    parsed = {name: parse(source) for name, source in expressions.items() if source}
    values = {key: v for key, v in job_attributes(step, profile).items() if v is not None}
    return Ad.of({**values, **parsed})
