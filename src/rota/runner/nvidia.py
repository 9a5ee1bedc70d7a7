"""What to ask nvidia-smi, and what its answers mean."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from .machine import Attributes

FORMAT = "--format=csv,noheader,nounits"
# The name comes last, as it may hold commas. Drivers before 510 refuse `compute_cap`.
DEVICES = "--query-gpu=index,uuid,memory.total,memory.used,driver_version,compute_cap,name"
OLD_DEVICES = DEVICES.replace("compute_cap", "count")
PROCESSES = "--query-compute-apps=gpu_uuid,pid"


class Device(NamedTuple):
    id: str
    uuid: str
    mem_mib: int | None
    used_mib: int | None
    driver: str
    capability: float | None
    name: str

    def is_among(self, ids: Collection[str]) -> bool:
        """An id is an index, or a UUID or the start of one."""
        return any(self.uuid.startswith(x) if x.startswith("GPU-") else x == self.id for x in ids)


class Suspects(NamedTuple):
    """What the runner knows of the pids in an answer."""

    ours: Collection[int]
    alive: Collection[int]
    comparable: bool
    """In a container, nvidia-smi lists the host's pids, or made-up ones, or none."""


def devices(answer: str) -> list[Device]:
    found = []
    for text in answer.splitlines():
        row = [cell.strip() for cell in text.split(",", 6)]
        if len(row) == 7 and _number(row[0]) is not None and row[1].startswith("GPU-"):
            index, uuid, total, used, driver, capability, name = row
            level = float(capability) if re.fullmatch(r"[0-9]+\.[0-9]+", capability) else None
            found.append(Device(index, uuid, _number(total), _number(used), driver, level, name))
    return found


def users(answer: str) -> dict[str, list[int]]:
    """Pids by the UUID of the GPU that they use. A hidden one is 0."""
    found: dict[str, list[int]] = {}
    for text in answer.splitlines():
        uuid, comma, pid = text.partition(",")
        if comma:
            found.setdefault(uuid.strip(), []).append(_number(pid.strip()) or 0)
    return found


def visible(found: list[Device], setting: str | None) -> list[Device]:
    """Apply CUDA_VISIBLE_DEVICES as CUDA does: the list ends at the first invalid entry."""
    if setting is None:
        return found
    chosen: list[Device] = []
    for entry in map(str.strip, setting.split(",")):
        named = [device for device in found if device.is_among([entry])]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def is_foreign(device: Device, pids: list[int], suspects: Suspects, assigned: bool) -> bool:
    """`assigned` says that a task of ours has the GPU, or had it a moment ago."""
    if suspects.comparable:
        others = [pid for pid in pids if pid not in suspects.ours]
        # A pid that is gone may be our task's, which the driver is still cleaning up after.
        return any(pid in suspects.alive or not assigned for pid in others)
    if assigned:
        return False
    # A display takes some memory too, and is no reason to leave a GPU unused.
    return bool(pids) or (device.used_mib or 0) > max(1024, (device.mem_mib or 0) / 20)


def attributes(found: list[Device]) -> Attributes:
    """Properties that all the GPUs share are `CUDAName`, and the others `CUDA0Name`."""
    if not found:
        return {}
    made: Attributes = {"DetectedGPUs": ", ".join(device.uuid[:12] for device in found)}
    properties: dict[str, list[str | float | None]] = {
        "DeviceName": [device.name for device in found],
        "DeviceUuid": [device.uuid.removeprefix("GPU-") for device in found],
        "GlobalMemoryMb": [device.mem_mib for device in found],
        "Capability": [device.capability for device in found],
        "NvidiaDriver": [device.driver for device in found],
    }
    for name, values in properties.items():
        for device, value in zip(found, values):
            if value is not None:
                made[f"CUDA{'' if len(set(values)) == 1 else device.id}{name}"] = value
    return made


def _number(text: str) -> int | None:
    """None for `[N/A]`, `[Insufficient Permissions]` and the like."""
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else None
