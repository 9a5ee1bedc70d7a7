"""What a server tells its clients. These are also the shapes that `--json` prints.

Times are Unix seconds, durations end in `_s` and sizes in `_mib`.
"""

from msgspec import Struct

from rota.model.allocation_detail import AllocationDetail, PartState
from rota.model.description import Cause
from rota.model.states import JobState, Outcome, TaskState

Counts = dict[TaskState, int]
"""Only states that have a task appear."""


class View(Struct, kw_only=True):
    """Unknown fields are ignored, so that an older client reads a newer server."""


class ErrorView(View, kw_only=True):
    cause: str
    mend: str = ""


class Submitted(View, kw_only=True):
    id: int
    tasks: int
    warnings: list[str]


class StepView(View, kw_only=True):
    id: str
    name: str
    tasks: int
    counts: Counts
    after: list[str]
    max_parallel: int | None
    mean_run_s: float | None
    """Of its tasks that have succeeded."""


class JobView(View, kw_only=True):
    id: int
    name: str
    owner: str
    namespace: str
    version: int
    state: JobState
    counts: Counts
    tasks: int
    priority: int
    max_parallel: int | None
    dir: str
    submitted: float
    started: float | None
    finished: float | None
    steps: list[StepView] | None = None
    """Only where asked for."""
    time_left_s: float | None = None


class AttemptView(View, kw_only=True):
    number: int
    allocation: str
    provider: str
    machine: str
    outcome: Outcome | None
    exit_code: int | None
    signal: int | None
    started: float
    finished: float | None
    max_mem_mib: float | None
    cpu_s: float | None
    gpus: list[str]
    message: str | None
    """The cause of the outcome, in a sentence."""


class TaskView(View, kw_only=True):
    id: str
    job: int
    step: str
    index: int
    params: dict[str, str]
    state: TaskState
    reason: str | None
    """For a skipped task `up_to_date` or `dependency`; for a failed one, its last outcome."""
    cpus: int
    mem_mib: int | None
    gpus: float
    time_s: int | None
    priority: int
    attempts: list[AttemptView]


class HistoryEntry(View, kw_only=True):
    time: float
    subject: str
    """The id of the job, step or task."""
    event: str
    message: str


class RescheduleView(View, kw_only=True):
    """The decision that a task runs again."""

    time: float
    previous: str
    machine: str
    delay_s: float
    message: str


class AllocationView(View, kw_only=True):
    id: str
    job: int = 0
    namespace: str = ""
    provider: str
    machine: str
    native_id: str | None
    tasks: list[str]
    state: str
    """`pending`, `running`, `complete`, `failed` or `lost`."""
    job_version: int
    cpus: int
    mem_mib: int | None
    disk_mib: int | None
    time_s: int | None
    gpus: list[str]
    created: float
    finished: float | None
    host: str | None = None
    ports: dict[str, int] = {}
    cause: Cause | None = None
    """What an engine did to it."""
    message: str | None = None
    """Why it waits, or why it was ended."""
    previous: str | None = None
    next: str | None = None
    next_try: float | None = None
    """When its replacement is due, while that waits out a delay."""
    preempted_by: str | None = None
    preempted: list[str] = []
    """Those that made way for it."""
    migrating: bool = False
    """Whether a drain moved its work."""
    reschedule_events: list[RescheduleView] = []
    """The latest few that led to it, oldest first."""
    states: list[PartState] = []
    """Of its tasks, `setup`, `cleanup` and sidecars."""
    engine: AllocationDetail | None = None
    """The engine's own allocation, where it has such a thing."""


class DifferenceView(View, kw_only=True):
    subject: str
    """The id of the job, step or task."""
    tasks: int
    field: str
    old: str
    new: str


class VersionView(View, kw_only=True):
    version: int
    time: float
    diff: list[DifferenceView]
    """From the version before."""


class CommandView(View, kw_only=True):
    argv: list[str]
    dir: str
    inputs: list[str]
    outputs: list[str]


class Detail(View, kw_only=True):
    """One thing in full. Each part that applies to its kind is set."""

    id: str
    kind: str
    """`job`, `step`, `task` or `allocation`."""
    job: JobView
    step: StepView | None = None
    task: TaskView | None = None
    command: CommandView | None = None
    allocation: AllocationView | None = None
    history: list[HistoryEntry]
    versions: list[VersionView] = []
    """Of a job, oldest first."""
    allocations: list[AllocationView] = []
    """The latest few of a task; or those of a job or step that listen on a port now."""


class Progress(View, kw_only=True):
    """How far a selection has come."""

    done: bool
    succeeded: bool
    """Whether it is done with nothing failed, cancelled, or skipped for another's failure."""
    counts: Counts
    jobs: list[JobView]
    """With their steps."""


class Affected(View, kw_only=True):
    job: int
    tasks: int
    """How many of its tasks the action changed."""
    warnings: list[str] = []


class LogView(View, kw_only=True):
    """One stream of one attempt."""

    task: str
    attempt: int | None
    """None if the task has not started."""
    finished: bool
    """Whether the stream is complete."""
    task_ended: bool
    """Whether no later attempt will follow, short of `rota retry`."""
    size: int
    path: str | None
    """The user's own file, if the stream goes there. The client reads it; the server never does."""
    ended: float | None = None
    """When the attempt did. What was written to `path` after that is not its output."""
    overwritten_by: int | None = None
    """A later attempt that was given the same `path`."""
    cut: bool = False
    """Whether the complete stream lost its end to a limit."""
    expired: str | None = None
    """If the stream is no longer kept, a sentence that says why."""


class WhyView(View, kw_only=True):
    id: str
    state: str
    reason: str
    message: str
    """A few plain lines."""
    stderr_files: list[str] = []
    """Users' own files that lines of the message end with. A client can show how they end."""
    retry_options: str = ""
    """What would give the first failure more of what it ran out of, such as `--mem 8G`."""


class DrainView(View, kw_only=True):
    """Counts are of allocations."""

    name: str
    draining: bool
    """From `rota drain` until `rota resume`, though nothing may remain."""
    deadline: float | None
    remaining: int
    migrating: int
    """Those of the remaining that are being stopped."""
    migrated: int
    finished: int
    resumed: bool = False


class ServerView(View, kw_only=True):
    running: bool
    pid: int | None
    version: str | None = None
    home: str | None = None
    started: float | None = None
    problem: str | None = None
    """Why it cannot store anything just now."""
    url: str | None = None
    fingerprint: str | None = None
    socket: str | None = None
    shared: bool = False
    user: str | None = None
    """Whom it takes the caller for."""
    admin: bool = False
    cautions: list[str] = []
    database_mib: float | None = None
    """`rota server status` measures this and the next, where it can read the home."""
    logs_mib: float | None = None
    """None too if they are too many to count at once."""
