"""What only a simulation needs to know of a provider. A server takes `watts` for its reports."""

from msgspec import Struct

MAX_NODES = 10_000


class Watts(Struct, frozen=True, kw_only=True):
    """What one CPU draws."""

    idle: float = 0
    busy: float = 0
    off: float = 0
    waking: float = 0


class PowerDown(Struct, frozen=True, kw_only=True):
    after_s: int = 0
    """How long a node idles before it is switched off."""
    wake_s: int = 0
    """How long work then waits for it."""


class Failures(Struct, frozen=True, kw_only=True):
    every_s: int
    """The mean time that one node runs before it fails."""
    repair_s: int = 3600


class SiteQueue(Struct, frozen=True, kw_only=True):
    priority: int = 0
    max_time_s: int | None = None
    max_cpus: int | None = None


class Platform(Struct, frozen=True, kw_only=True):
    nodes: int = 1
    """Each has the provider's `cpus`, `mem` and `gpus`."""
    speed: float = 1
    watts: Watts | None = None
    power_down: PowerDown | None = None
    failures: Failures | None = None
    policy: str = "easy"
    """How a queuing system or a peer orders its own queue."""
    queues: dict[str, SiteQueue] = {}
    load: float = 0
    """The share of a queuing system or a peer that its other users ask for."""
