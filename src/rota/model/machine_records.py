"""What is stored of machines, pilots and fronts. As in `records`, a default never changes."""

from rota.model.config import Gpu
from rota.model.description import Description
from rota.model.job import Attribute
from rota.model.records import Record


class Detected(Record, kw_only=True):
    """What a runner has found its machine to be."""

    cpus: int
    mem_mib: int
    disk_mib: int = 0
    gpus: list[Gpu] = []
    gpu_aliases: dict[str, str] = {}
    """The ids of `gpus`, by UUID."""
    attributes: dict[str, Attribute] = {}


class Drain(Record, kw_only=True):
    since: float
    deadline: float
    allocations: int = 0
    """How many it held when the drain began."""
    migrated: int = 0


class PilotRecord(Record, kw_only=True):
    requested: float
    native_id: str | None = None
    pending: str | None = None
    arrived: float | None = None
    used: bool = False
    stopping: bool = False


class MachineRecord(Record, kw_only=True):
    """Of a machine, or of the front of a provider that has a queue of its own."""

    name: str
    detected: Detected | None = None
    """Kept, so that what a dead runner's journal says can be judged before a new one is up."""
    strikes: list[int] = []
    """Jobs whose tasks failed here and then succeeded elsewhere, since the last success here."""
    benched_until: float | None = None
    drain: Drain | None = None
    account: str | None = None
    """The one owner whose tasks it takes."""
    ends: float | None = None
    """When it will stop whatever it runs."""
    pilot: PilotRecord | None = None
    description: Description | None = None
    seen: dict[str, Attribute] = {}
    """The attributes of a front's first pilot."""
    setbacks: int = 0
    """A front's jobs in a row that came to nothing."""
    setback: str | None = None
    """What the last of them said."""
    wait_s: float | None = None
    """A moving average of how long a front's jobs have waited."""
