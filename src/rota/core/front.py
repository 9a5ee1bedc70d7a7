"""A provider that has a queue of its own, as work sees it before any machine there is known."""

from itertools import islice
from math import ceil

from msgspec.structs import replace

from rota.core.ads import machine_ad
from rota.core.machine import Allocation, Machine
from rota.core.room import CPUS, DISK, GPUS, MEM, TIME, Shortfall
from rota.model.config import Gpu, ProviderConfig
from rota.model.description import Description, NodeShape, QueueDescription
from rota.model.job import Options, Request
from rota.model.limits import MAX_NUMBER
from rota.model.machine_records import MachineRecord

UNASKED = "it has not answered yet"


def queue_for(description: Description, options: Options) -> QueueDescription | None:
    """The one that a job with these options goes to."""
    named = options.get("slurm.partition") or options.get("partition")
    return next((q for q in description.queues if (q.name == named if named else q.default)), None)


class Front(Machine):
    """Its room is the largest job that it takes. Its holders are its direct allocations."""

    def __init__(self, record: MachineRecord, config: ProviderConfig | None) -> None:
        self.settings = config or ProviderConfig()
        self.description = Description()
        self.max_time_s: int | None = None
        self.pending: dict[int, Allocation] = {}
        """The holders whose runner has not come up, oldest first."""
        self.pilots: dict[str, Machine] = {}
        self.cpus_when_described = 0
        """How much of the load in the description was rota's own."""
        self.full_until: dict[str, float] = {}
        """By owner, since a site limits each account's jobs."""
        self.suspects: set[str] = set()
        """The owners whose jobs came to nothing. It is benched only for them."""
        self.last_used = 0
        """The last allocation that it was given."""
        self.last_pilots: dict[str, int] = {}
        """The number of each owner's latest pilot."""
        super().__init__(record, config)
        self.problem = UNASKED
        if record.description:
            self.learn(record.description)

    @property
    def direct(self) -> bool:
        return self.settings.mode == "direct"

    @property
    def jobs(self) -> int:
        return len(self.holders) + len(self.pilots)

    @property
    def cpus(self) -> int:
        """That rota has asked for there, whether or not they have been granted."""
        return self.room.used.get(CPUS, 0) + len(self.pilots) * self.settings.pilot.cpus

    def takes_work(self, now: float) -> bool:
        return self.jobs < self.settings.max_jobs and self.is_open

    @property
    def is_open(self) -> bool:
        return self.problem is None and not self.record.drain

    def benched_for(self, owner: str, now: float) -> bool:
        return self.benched(now) and (owner in self.suspects or not self.suspects)

    def shuns(self, owner: str, now: float) -> bool:
        return self.benched_for(owner, now) or now < self.full_until.get(owner, 0)

    def waiting_since(self) -> float | None:
        """When the oldest of rota's jobs that still wait there was asked for."""
        times = [held.record.created for held in islice(self.pending.values(), 1)]
        pilots = (machine.record.pilot for machine in self.pilots.values())
        times += (pilot.requested for pilot in pilots if pilot and pilot.arrived is None)
        return min(times, default=None)

    def came_good(self, owner: str) -> bool:
        """Work of this owner's has started there. Gives whether its record has changed."""
        self.suspects.discard(owner)
        if self.suspects or not self.record.setbacks:
            return False
        self.record.setbacks, self.record.setback, self.record.benched_until = 0, None, None
        return True

    def learn(self, description: Description) -> bool:
        """Gives whether what matches it may have changed."""
        before = self._terms()
        self.description = self.record.description = description
        self.cpus_when_described = self.cpus
        self._fit_pilots_to_their_queue()
        config, largest = self.settings, self._largest()
        self.room.capacity = {
            **config.resources,
            CPUS: config.cpus or largest.cpus,
            MEM: config.mem_mib or largest.mem_mib,
            DISK: config.disk_mib or MAX_NUMBER,
        }
        gpus = [Gpu(str(at), largest.gpu_type) for at in range(largest.gpus)]
        self.room.gpus = gpus if config.gpus is None else config.gpus
        self.max_time_s = min(filter(None, (config.max_time_s, self._longest_s())), default=None)
        attributes = {"OpSys": "LINUX", **self.record.seen, **description.attributes}
        self.ad = machine_ad(self.name, config, attributes, self.room)
        return self._terms() != before

    def lack(self, request: Request) -> Shortfall | None:
        """Why it could never take the request. What is not known is left for the engine to say."""
        if shortfall := self.too_long(request.time_s or 0):
            return shortfall
        if not self.direct:
            fit = self.room.emptied().fit(self.as_asked_of_a_pilot(request))
            return fit if isinstance(fit, Shortfall) else None
        stated = {CPUS: request.cpus, MEM: request.mem_mib, DISK: request.disk_mib}
        most = {name: unit.total for name, unit in self.description.units.items()}
        most |= self.room.capacity
        if self.description.nodes or self.settings.gpus is not None:
            most[GPUS], stated[GPUS] = len(self.room.gpus), ceil(request.gpus)
        if request.spread and self.settings.engine == "slurm":  # Only Slurm knows how it fits.
            stated = {DISK: request.disk_mib}
        for name, amount in (*stated.items(), *request.resources):
            unknown = name not in most and self.name in request.providers
            if amount and amount > most.get(name, 0) and not unknown:
                return Shortfall(name, amount, most.get(name, 0))
        return None

    def as_asked_of_a_pilot(self, request: Request) -> Request:
        """Nobody knows what kind of GPU a pilot will get, unless the config says."""
        unknown = {
            field: None
            for field, fact in (("gpu_type", "type"), ("gpu_mem_mib", "mem_mib"))
            if not any(getattr(gpu, fact) for gpu in self.room.gpus)
        }
        return replace(request, **unknown) if request.gpus else request

    def too_long(self, time_s: int) -> Shortfall | None:
        limit = self.max_time_s
        return Shortfall(TIME, time_s, limit) if limit and time_s > limit else None

    def has_resources_for(self, request: Request) -> bool:
        """Named resources of its config, such as licences, are counted over all of its jobs."""
        counted = self.settings.resources
        return all(n <= self.room.free(name) for name, n in request.resources if name in counted)

    def add(self, allocation: Allocation) -> None:
        super().add(allocation)
        self.last_used = allocation.record.id
        if allocation.record.arrived is None:
            self.pending[allocation.record.id] = allocation

    def remove(self, allocation: Allocation) -> None:
        super().remove(allocation)
        self.pending.pop(allocation.record.id, None)

    def _fit_pilots_to_their_queue(self) -> None:
        """A longer one would never start."""
        if config := self.config:
            queue, pilot = queue_for(self.description, config.options), config.pilot
            time_s = min(pilot.time_s, (queue and queue.max_time_s) or pilot.time_s)
            self.settings = replace(config, pilot=replace(pilot, time_s=time_s))

    def _terms(self) -> object:
        room, found = self.room, self.description
        return self.ad and (self.ad.to_old_text(), room.gpus, self.max_time_s, set(found.units))

    def _largest(self) -> NodeShape:
        pilot, nodes = self.settings.pilot, self.description.nodes
        most_mib = max((node.mem_mib for node in nodes), default=MAX_NUMBER)
        if not self.direct:
            return NodeShape(
                count=1,
                cpus=pilot.cpus,
                mem_mib=pilot.mem_mib or most_mib,
                gpus=pilot.gpus,
                gpu_type=pilot.gpu_type,
            )
        return NodeShape(
            count=1,
            cpus=max((node.cpus for node in nodes), default=MAX_NUMBER),
            mem_mib=most_mib,
            gpus=max((node.gpus for node in nodes), default=0),
        )

    def _longest_s(self) -> int | None:
        if not self.direct:
            return self.settings.pilot.usable_s
        limits = [queue.max_time_s or 0 for queue in self.description.queues]
        return max(limits) if limits and all(limits) else None
