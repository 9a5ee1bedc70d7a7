"""What a server says of its providers: the shapes of `rota providers` and `rota doctor`."""

from rota.model.description import Cause, NodeShape, QueueDescription, Unit
from rota.model.views import DrainView, View

PYTHON_MEND = "Set `python` to the path of a Python 3.9 or newer that the nodes have."


class GpuView(View, kw_only=True):
    id: str
    type: str | None
    mem_mib: int | None
    used: float
    foreign: bool
    """Whether a process that rota did not start is using it."""


class HolderView(View, kw_only=True):
    """An allocation, while it holds resources."""

    allocation: str
    owner: str
    job: int
    task: str
    """The one that runs, or is next."""
    cpus: int
    mem_mib: int | None
    gpus: list[str]
    since: float
    native_id: str | None
    pending: str | None
    """Why an engine has not started it."""
    host: str | None


class PilotView(View, kw_only=True):
    native_id: str | None
    requested: float
    arrived: float | None
    ends: float | None


class MachineView(View, kw_only=True):
    name: str
    state: str
    """As a provider's; or for a pilot `pending` or `stopping`."""
    message: str | None
    host: str | None
    owner: str | None
    """The only user whose tasks it takes."""
    units: dict[str, Unit]
    gpus: list[GpuView]
    holders: list[HolderView]
    pilot: PilotView | None
    drain: DrainView | None
    ad: str


class QueueView(View, kw_only=True):
    name: str
    default: bool
    open: bool
    priority: int | None
    max_time_s: int | None
    load: int
    """How many jobs wait in it, rota's own among them."""
    running: int
    units: dict[str, Unit]
    nodes: list[NodeShape]

    @classmethod
    def of(cls, queue: QueueDescription) -> "QueueView":
        shared = {name: getattr(queue, name) for name in cls.__struct_fields__ if name != "load"}
        return cls(load=queue.waiting, **shared)


class FailureView(View, kw_only=True):
    """An engine job that was refused, or whose runner never came up."""

    time: float
    subject: str
    """A pilot's name or an allocation's id."""
    job: int | None
    owner: str | None
    cause: Cause
    message: str
    """With the end of its stderr, for its owner and admins."""


class ProviderView(View, kw_only=True):
    name: str
    kind: str
    """`computing_resource`, `queuing_system` or `peer`."""
    engine: str
    state: str
    """`ready`, `starting`, `benched`, `draining`, `drained` or `down`."""
    message: str | None
    running: int
    units: dict[str, Unit]
    """`cpus`, `mem_mib`, `disk_mib`, `gpus`, and each named resource, as far as they are known."""
    gpus: list[GpuView]
    ad: str
    """Its ClassAd, an attribute a line."""
    runner_pid: int | None
    mode: str | None = None
    default: bool = True
    pending: int = 0
    """rota's jobs that wait in its queue."""
    max_jobs: int | None = None
    queues: list[QueueView] = []
    nodes: list[NodeShape] = []
    machines: list[MachineView] = []
    holders: list[HolderView] = []
    """Direct allocations. The others are their machines'."""
    failures: list[FailureView] = []
    """The latest few since the server started."""
    drain: DrainView | None = None


class Check(View, kw_only=True):
    """One finding of `rota doctor`."""

    provider: str | None
    check: str
    state: str
    """`ok`, `warning`, `failed` or `skipped`."""
    message: str
    mend: str = ""
