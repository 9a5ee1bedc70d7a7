"""The capacity behind one runner, and the allocations that hold it."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rota.core.ads import machine_ad
from rota.core.room import CPUS, DISK, MEM, Room
from rota.model.config import Gpu, ProviderConfig
from rota.model.ids import provider_of
from rota.model.machine_records import Detected, MachineRecord
from rota.model.records import AllocationRecord, Profile

if TYPE_CHECKING:
    from rota.classad import Ad
    from rota.core.accounts import Accounts
    from rota.core.job import Job, Step
    from rota.core.lane import Lane

STARTING = "its runner is starting"


class Shape:
    """Allocations on one machine that can take over each other's resources."""

    __slots__ = ("holders", "key", "lead", "number")

    def __init__(self, key: Hashable, number: int) -> None:
        self.key = key
        self.number = number
        self.holders = 0
        self.lead = 0


class Allocation:
    __slots__ = ("batch", "budgets", "job", "machine", "owner", "record", "shape", "steps")

    def __init__(
        self, record: AllocationRecord, job: Job, machine: Machine, shape: Shape, accounts: Accounts
    ) -> None:
        self.record = record
        self.job = job
        self.machine = machine
        self.shape = shape
        self.owner = accounts.of(job.record.owner)
        self.budgets = accounts.limited(job.record.owner, job.record.namespace)
        members = record.members
        step = job.steps[members[0].step]
        self.steps: list[Step] = [step]
        if len(members) > 1:
            self.steps = list(dict.fromkeys(job.steps[member.step] for member in members))
        self.batch = step.batch_of(members[0].position) if step.batch_spans else None

    @property
    def profile(self) -> Profile:
        first = self.steps[0].lanes[self.record.members[0].profile].profile
        return replace(first, request=self.record.request) if self.batch else first


class Machine:
    def __init__(self, record: MachineRecord, config: ProviderConfig | None) -> None:
        """With no config, the provider has been removed, and only finishes what it holds."""
        self.name = record.name
        self.provider = provider_of(record.name)
        self.record = record
        self.config = config
        self.ad: Ad | None = None
        """None until a runner has described it."""
        self.room = Room({}, ())
        self.foreign_gpus: frozenset[str] = frozenset()
        self.problem: str | None = STARTING
        self.holders: dict[int, Allocation] = {}
        self.lead: dict[int, Allocation] = {}
        self.shapes: dict[Hashable, Shape] = {}
        self._slots = 1
        """A bit for each slot that is taken. They count from 1."""
        self.idle_since = 0.0
        if record.detected:
            self.describe(record.detected)

    def describe(self, detected: Detected) -> None:
        """What the config states overrides what was detected."""
        self.record.detected = detected
        config = self.config or ProviderConfig()
        if self.name != self.provider:  # It is one of many, and only its runner knows its size.
            config = replace(config, cpus=None, mem_mib=None, disk_mib=None, gpus=None)
        self.room.capacity = {
            **config.resources,
            CPUS: detected.cpus if config.cpus is None else config.cpus,
            MEM: detected.mem_mib if config.mem_mib is None else config.mem_mib,
            DISK: detected.disk_mib if config.disk_mib is None else config.disk_mib,
        }
        found = {gpu.id: gpu for gpu in detected.gpus}
        self.room.gpus = []
        for gpu in detected.gpus if config.gpus is None else config.gpus:
            real = found.get(detected.gpu_aliases.get(gpu.id, gpu.id), gpu)
            self.room.gpus.append(Gpu(gpu.id, gpu.type or real.type, gpu.mem_mib or real.mem_mib))
        self.ad = machine_ad(self.name, config, detected.attributes, self.room)

    def bar_gpus(self, detected_ids: Collection[str]) -> None:
        aliases = self.record.detected.gpu_aliases if self.record.detected else {}
        ours = (gpu.id for gpu in self.room.gpus)
        self.foreign_gpus = frozenset(gpu for gpu in ours if aliases.get(gpu, gpu) in detected_ids)

    def benched(self, now: float) -> bool:
        return self.record.benched_until is not None and now < self.record.benched_until

    def takes_work(self, now: float) -> bool:
        record = self.record
        if self.problem is not None or record.drain or (record.pilot and record.pilot.stopping):
            return False
        return record.benched_until is None or not self.benched(now)

    def admits(self, lane: Lane, now: float) -> bool:
        """Whether it serves the task's owner, and will last for as long as the task may."""
        account, ends = self.record.account, self.record.ends
        if account is not None and account != lane.step.job.record.owner:
            return False
        return ends is None or now + self._time_needed_s(lane) < ends

    def _time_needed_s(self, lane: Lane) -> float:
        """With no stated time, what such tasks have taken, as far as a new pilot could give it."""
        profile, life_s = lane.profile, (self.config or ProviderConfig()).pilot.usable_s
        taken_s = min(lane.step.record.usage.longest_s, life_s / 2)
        return profile.request.time_s or max(profile.outlasted_s, taken_s)

    def shape(self, key: Hashable, number: int) -> Shape:
        """The shape with this key; `number` names it if it is new."""
        return self.shapes.get(key) or self.shapes.setdefault(key, Shape(key, number))

    def add(self, allocation: Allocation) -> None:
        """Its shape must be one that `shape` has just given."""
        record = allocation.record
        if record.lead:
            self.lead[record.id] = allocation
            allocation.shape.lead += 1
        else:
            self.holders[record.id] = allocation
            self._count(allocation, 1)

    def remove(self, allocation: Allocation) -> None:
        record, shape = allocation.record, allocation.shape
        if record.lead:
            del self.lead[record.id]
            shape.lead -= 1
        else:
            del self.holders[record.id]
            self._count(allocation, -1)
        if not (shape.holders or shape.lead):
            del self.shapes[shape.key]

    def promote(self, heir: Allocation, slot: int, gpus: tuple[str, ...]) -> None:
        """An entry of the lead takes over what another has just released."""
        record = heir.record
        self.holders[record.id] = self.lead.pop(record.id)
        heir.shape.lead -= 1
        record.lead, record.slot, record.gpus = False, slot, gpus
        self._count(heir, 1)

    def _count(self, allocation: Allocation, sign: int) -> None:
        record, job = allocation.record, allocation.job
        allocation.shape.holders += sign
        self._slots ^= 1 << record.slot
        self.room.take(record.request, record.gpus, sign)
        job.active += sign
        for step in allocation.steps:
            step.active += sign
        if job.categories:
            for category in {step.category for step in allocation.steps if step.category}:
                category.active += sign

    def free_slot(self) -> int:
        return (~self._slots & (self._slots + 1)).bit_length() - 1
