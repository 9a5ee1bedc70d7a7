"""Amounts of a machine's resources, and whether a request fits in them."""

from collections.abc import Collection, Iterable
from functools import lru_cache

from msgspec import Struct

from rota.model.config import Gpu
from rota.model.gpus import gpu_type_matches
from rota.model.job import Request

CPUS, MEM, DISK, GPUS, TIME = "cpus", "mem_mib", "disk_mib", "gpus", "time_s"
PORT = "port "
"""A static port is a resource, named like `port 8888`, of which every machine has one."""
WHOLE_GPU = 1000
"""Shares are counted in thousandths, so that they add up exactly."""


class Shortfall(Struct, frozen=True):
    resource: str
    wanted: float
    available: float


@lru_cache(maxsize=16384)
def other_demand(request: Request) -> tuple[tuple[str, int], ...]:
    """What a request takes besides CPUs and GPUs."""
    sizes = ((MEM, request.mem_mib), (DISK, request.disk_mib))
    ports = ((f"{PORT}{number}", 1) for _, number in request.ports if number)
    return (*((name, amount) for name, amount in sizes if amount), *request.resources, *ports)


def gpu_share(request: Request) -> int:
    """How much of each of its GPUs a request takes."""
    return max(1, min(WHOLE_GPU, int(request.gpus * WHOLE_GPU + 1e-6)))


def gpu_suits(gpu: Gpu, request: Request) -> bool:
    if request.gpu_mem_mib and request.gpu_mem_mib > (gpu.mem_mib or 0):
        return False
    return not request.gpu_type or gpu_type_matches(request.gpu_type, gpu.type or "")


class Room:
    """A capacity, less what has been taken. Capacity can shrink to less than is in use."""

    __slots__ = ("_capacity", "free_cpus", "gpu_mem_used", "gpu_used", "gpus", "used")

    def __init__(self, capacity: dict[str, int], gpus: Iterable[Gpu]) -> None:
        self._capacity = capacity
        self.free_cpus = capacity.get(CPUS, 0)
        """As `free` gives it. It is asked for far more than the rest. Only read it."""
        self.gpus = list(gpus)
        self.used: dict[str, int] = {}
        self.gpu_used: dict[str, int] = {}
        self.gpu_mem_used: dict[str, int] = {}

    @property
    def capacity(self) -> dict[str, int]:
        return self._capacity

    @capacity.setter
    def capacity(self, capacity: dict[str, int]) -> None:
        self._capacity = capacity
        self.free_cpus = self.free(CPUS)

    def emptied(self) -> "Room":
        return Room(self._capacity, self.gpus)

    def copy(self) -> "Room":
        room = self.emptied()
        room.used, room.gpu_used = self.used.copy(), self.gpu_used.copy()
        room.gpu_mem_used, room.free_cpus = self.gpu_mem_used.copy(), self.free_cpus
        return room

    def free(self, resource: str) -> int:
        total = self._capacity.get(resource)
        return (resource.startswith(PORT) if total is None else total) - self.used.get(resource, 0)

    def fit(self, request: Request, barred: Collection[str] = ()) -> tuple[str, ...] | Shortfall:
        """The GPUs that the request would get, or what is lacking."""
        if request.cpus > self.free_cpus:
            return Shortfall(CPUS, request.cpus, self.free_cpus if self.free_cpus > 0 else 0)
        if request.mem_mib or request.disk_mib or request.resources or request.ports:
            for resource, amount in other_demand(request):
                if amount > (free := self.free(resource)):
                    return Shortfall(resource, amount, free if free > 0 else 0)
        return self._pick_gpus(request, barred) if request.gpus else ()

    def _pick_gpus(self, request: Request, barred: Collection[str]) -> tuple[str, ...] | Shortfall:
        share, count = gpu_share(request), max(1, int(request.gpus))
        usable = [
            gpu
            for gpu in self.gpus
            if gpu.id not in barred
            and gpu_suits(gpu, request)
            and self.gpu_used.get(gpu.id, 0) + share <= WHOLE_GPU
            and self.gpu_mem_used.get(gpu.id, 0) + (request.gpu_mem_mib or 0) <= (gpu.mem_mib or 0)
        ]
        if len(usable) < count:
            return Shortfall(GPUS, request.gpus, len(usable))
        # Shares fill one GPU before the next, and large GPUs are kept for those who need them.
        usable.sort(key=lambda gpu: (-self.gpu_used.get(gpu.id, 0), gpu.mem_mib or 0))
        return tuple(gpu.id for gpu in usable[:count])

    def take(self, request: Request, gpus: Collection[str], sign: int = 1) -> None:
        self.free_cpus -= sign * request.cpus
        self.used[CPUS] = self.used.get(CPUS, 0) + sign * request.cpus
        if request.mem_mib or request.disk_mib or request.resources or request.ports:
            for resource, amount in other_demand(request):
                self.used[resource] = self.used.get(resource, 0) + sign * amount
        if gpus:
            share, mem = sign * gpu_share(request), sign * (request.gpu_mem_mib or 0)
            for gpu in gpus:
                self.gpu_used[gpu] = self.gpu_used.get(gpu, 0) + share
                self.gpu_mem_used[gpu] = self.gpu_mem_used.get(gpu, 0) + mem

    def leave_free(self, cpus: int) -> None:
        """As if just so many CPUs were free."""
        self.free_cpus, self.used[CPUS] = cpus, self._capacity[CPUS] - cpus

    def free_gpus(self) -> float:
        """No request for more fits."""
        free = sum(WHOLE_GPU - self.gpu_used.get(gpu.id, 0) for gpu in self.gpus)
        return (free + 1) / WHOLE_GPU if free > 0 else 0  # A share is rounded down.
