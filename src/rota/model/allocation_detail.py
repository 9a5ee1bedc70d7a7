"""An allocation as its engine sees it, under the names of `rota allocs --json`.

Ids are the engine's own. Times are Unix seconds.
"""

from msgspec import Struct


class PartEvent(Struct, frozen=True, kw_only=True):
    type: str
    time: float | None = None
    message: str = ""
    exit_code: int | None = None
    signal: int | None = None


class PartState(Struct, frozen=True, kw_only=True):
    """One of the programs that share the allocation."""

    name: str
    state: str | None = None
    failed: bool = False
    restarts: int = 0
    started: float | None = None
    finished: float | None = None
    cpu_mhz: int | None = None
    mem_mib: int | None = None
    events: list[PartEvent] = []


class RescheduleEvent(Struct, frozen=True, kw_only=True):
    time: float | None
    previous: str | None
    previous_node: str | None
    delay_s: float


class AllocationDetail(Struct, frozen=True, kw_only=True):
    native_id: str
    job: str
    namespace: str
    group: str
    state: str
    """`pending`, `running`, `complete`, `failed`, `lost` or `unknown`. Complete is not success."""
    desired: str = "run"
    node: str | None = None
    job_version: int | None = None
    created: float | None = None
    modified: float | None = None
    cpus: int | None = None
    """Whole cores, if any were reserved."""
    cpu_mhz: int | None = None
    mem_mib: int | None = None
    disk_mib: int | None = None
    gpus: list[str] = []
    ports: dict[str, int] = {}
    previous: str | None = None
    next: str | None = None
    follow_up: str | None = None
    """The evaluation that will place the next one."""
    preempted_by: str | None = None
    preempted: list[str] = []
    """Those that made way for this one."""
    migrating: bool = False
    reschedule_events: list[RescheduleEvent] = []
    states: list[PartState] = []
    """Sorted by name."""
    group_tasks: list[str] | None = None
    """The tasks of its own version of the group. None where the engine sent no job with it."""
