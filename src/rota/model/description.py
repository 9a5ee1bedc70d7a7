"""What a queuing system says of itself, and of the jobs that it ends."""

from enum import StrEnum

from msgspec import Struct

from rota.model.job import Attribute


class Cause(StrEnum):
    """Why an engine's job, or a machine, went without its runner having finished."""

    REMOVED = "removed"
    HELD = "held"
    PREEMPTED = "preempted"
    NODE_FAILED = "node_failed"  # Or was drained.
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    VANISHED = "vanished"  # Nobody knows.
    FAILED_TO_START = "failed_to_start"
    REFUSED = "refused"  # The same request would never run there.
    QUEUE_FULL = "queue_full"  # The same request may be taken later.


class _Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Unit(_Part, frozen=True, kw_only=True):
    total: float
    used: float
    free: float
    """Less than what is unused, if some of that is down."""


class NodeShape(_Part, frozen=True, kw_only=True):
    """Totals hide that two nodes of 4 CPUs are not one of 8."""

    count: int
    cpus: int
    mem_mib: int
    gpus: int = 0
    gpu_type: str | None = None


class QueueDescription(_Part, frozen=True, kw_only=True):
    name: str
    default: bool = False
    open: bool = True
    priority: int | None = None
    max_time_s: int | None = None
    waiting: int = 0
    """Jobs, rota's own among them."""
    running: int = 0
    units: dict[str, Unit] = {}
    nodes: list[NodeShape] = []


class Description(_Part, frozen=True, kw_only=True):
    units: dict[str, Unit] = {}
    """`cpus`, `mem_mib`, `gpus`, and named resources. One that is unknown is absent, never 0."""
    queues: list[QueueDescription] = []
    nodes: list[NodeShape] = []
    """With none, any size may fit, as in a pool that grows on demand."""
    attributes: dict[str, Attribute] = {}
    """For the provider's ad."""
    matches_ads: bool = False
    """Whether the engine itself holds a direct job to its `requires`."""
    account: str | None = None
    """Whose jobs really run as."""

    @property
    def waiting(self) -> int:
        return sum(queue.waiting for queue in self.queues)
