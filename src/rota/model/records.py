"""What is stored. The core changes these, and the store writes them out.

Stored JSON leaves defaults out, so a field's default is part of the format and never changes.
A task is named by its job, its step's place in the job, and its position in the step.
"""

from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec import Struct

from rota.model.allocation_detail import AllocationDetail
from rota.model.companions import CompanionRecord
from rota.model.description import Cause
from rota.model.job import Request, Retries
from rota.model.ranges import Span
from rota.model.states import JobState, Outcome, TaskState

CHUNK = 4096
"""The largest `JobRecord.chunk`."""
SMALLEST_CHUNK = 32
_CHUNKS_WANTED = 2048


def chunk_for(tasks: int) -> int:
    """Tasks end in any order, so a small chunk is far cheaper to rewrite. But to cancel or read a
    job takes all of its chunks."""
    return min(max(SMALLEST_CHUNK, tasks // _CHUNKS_WANTED), CHUNK)


class Phase(StrEnum):
    """Where a task is in its life. Users see the coarser `state`."""

    WAITING = "waiting"
    QUEUED = "queued"
    HELD = "held"
    DELAYED = "delayed"  # Until a retry is due.
    ASSIGNED = "assigned"  # In an allocation, and not yet started.
    RUNNING = "running"
    IN_REVIEW = "in_review"  # An after-attempt hook is deciding.
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UP_TO_DATE = "up_to_date"
    BLOCKED = "blocked"  # What it waited for went wrong.
    UNNEEDED = "unneeded"  # It waited for a failure that did not come.

    @property
    def state(self) -> TaskState:
        return SHOWN_AS[self]


SHOWN_AS = {
    Phase.WAITING: TaskState.WAITING,
    **dict.fromkeys((Phase.QUEUED, Phase.DELAYED, Phase.ASSIGNED), TaskState.QUEUED),
    Phase.HELD: TaskState.HELD,
    **dict.fromkeys((Phase.RUNNING, Phase.IN_REVIEW), TaskState.RUNNING),
    Phase.SUCCEEDED: TaskState.SUCCEEDED,
    Phase.FAILED: TaskState.FAILED,
    Phase.CANCELLED: TaskState.CANCELLED,
    **dict.fromkeys((Phase.UP_TO_DATE, Phase.BLOCKED, Phase.UNNEEDED), TaskState.SKIPPED),
}
"""In the order of the states."""
UNSTARTED = (Phase.WAITING, Phase.QUEUED, Phase.HELD, Phase.DELAYED)
WENT_WRONG = (Phase.FAILED, Phase.CANCELLED, Phase.BLOCKED)
ENDED = frozenset({*WENT_WRONG, Phase.SUCCEEDED, Phase.UP_TO_DATE, Phase.UNNEEDED})


class Record(Struct, kw_only=True, omit_defaults=True):
    pass


class Profile(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What edits and retries may change about a task. Most steps have a single one."""

    request: Request
    priority: int = 0
    retries: Retries | None = None
    auto: tuple[Literal["mem", "time"], ...] = ()
    avoid: tuple[str, ...] = ()
    """Machines to use only when no other has room."""
    refused: tuple[tuple[str, str], ...] = ()
    """Providers that have said that they would never run it, each with its words."""
    outlasted_s: int = 0
    """With no stated time: how long it had run when a pilot's end cut it off."""


class Amendment(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What hooks changed about how a task runs. Values are plain text, not templates."""

    argv: list[str] | None = None
    env: dict[str, str] = {}
    dir: str | None = None
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    attributes: dict[str, str] = {}
    """ClassAd expressions, laid over the ad that later hooks see."""

    def then(self, later: "Amendment") -> "Amendment":
        return Amendment(
            argv=later.argv or self.argv,
            env=self.env | later.env,
            dir=later.dir or self.dir,
            stdin=later.stdin or self.stdin,
            stdout=later.stdout or self.stdout,
            stderr=later.stderr or self.stderr,
            attributes=self.attributes | later.attributes,
        )


class Usage(Record, kw_only=True):
    """What a step's successful attempts took."""

    runs: int = 0
    total_s: float = 0
    longest_s: float = 0
    peak_mib: float = 0


class JobRecord(Record, kw_only=True):
    id: int
    name: str
    owner: str
    namespace: str
    dir: str
    token: str
    """Unique to the submission."""
    submitted: float
    started: float | None = None
    finished: float | None = None
    version: int = 0
    state: JobState = JobState.QUEUED
    counts: dict[TaskState, int] = {}
    priority: int = 0
    max_parallel: int | None = None
    awaiting: list[int] = []
    """Other jobs whose ending it still needs."""
    blocked_by: int | None = None
    """The one of them that ended the wrong way."""
    fails: int = 0
    """Failed tasks since the submission or the last `retry`."""
    aborted_by: str | None = None
    """The task whose exit code ended the job."""
    streaks: dict[str, int] = {}
    """Failed attempts in a row, by machine."""
    chunk: int = CHUNK
    """A step's ranges are stored per this many positions, so that one change rewrites little."""


class StepRecord(Record, kw_only=True):
    job: int
    step: int
    name: str
    profiles: list[Profile]
    max_parallel: int | None = None
    usage: Usage
    hook_error: str | None = None
    """Why the submit hooks have not passed this step."""


class ChunkRecord(Record, kw_only=True):
    job: int
    step: int
    chunk: int
    phases: dict[Phase, list[Span]]
    profiles: dict[int, list[Span]] = {}
    """Tasks that have another profile than the first."""


class AttemptRecord(Record, kw_only=True):
    job: int
    step: int
    position: int
    number: int
    allocation: int
    machine: str
    started: float
    gpus: tuple[str, ...] = ()
    finished: float | None = None
    outcome: Outcome | None = None
    exit_code: int | None = None
    signal: int | None = None
    max_mem_mib: float | None = None
    cpu_s: float | None = None
    message: str | None = None
    outrun: bool = False

    @property
    def ran_s(self) -> float:
        """0 until it has ended."""
        return (self.finished or self.started) - self.started


def telling_attempt(attempts: list[AttemptRecord]) -> AttemptRecord:
    """The last of one task's attempts; or of copies that overlapped, the one that counts."""
    last = next(one for one in reversed(attempts) if not one.outrun)
    raced = [one for one in attempts if one.finished is None or one.finished > last.started]
    counting = (one for one in reversed(raced) if one.outcome in (None, Outcome.SUCCEEDED))
    return min(counting, key=lambda one: one.outcome is None, default=last)


class Reschedule(Record, kw_only=True):
    """The decision that a task runs again."""

    time: float
    allocation: int
    machine: str
    delay_s: float = 0
    reason: str


class TaskRecord(Record, kw_only=True):
    """Only a task that has had trouble has one."""

    job: int
    step: int
    position: int
    attempts: int = 0
    failures: list[float] = []
    """When each failure that spent a retry happened. `retry` clears it, and the counts below."""
    losses: int = 0
    checkpoints: int = 0
    resizes: int = 0
    failed_on: list[str] = []
    due: float | None = None
    """When its next attempt may start."""
    hold_reason: str | None = None
    hold_next: bool = False
    """Whether to hold it rather than run it again."""
    in_review: AttemptRecord | None = None
    amendment: Amendment | None = None
    allocation: int | None = None
    """The last that held it."""
    reschedules: list[Reschedule] = []
    """The latest few."""
    ports: dict[str, int] = {}
    quick_restarts: int = 0
    """In a row, under `restart: always`."""


class Member(Record, kw_only=True):
    """One task in an allocation."""

    step: int
    position: int
    attempt: int
    profile: int = 0
    started: float | None = None
    outcome: Outcome | None = None
    after: list[int] = []
    """Earlier members that must succeed for it to start."""
    cancelled: bool = False
    returned: bool = False
    """Whether it has left the allocation unrun."""
    outrun: bool = False
    """Whether another copy of its task has succeeded."""
    round: int | None = None
    """With `replicas`: equal for attempts that race, as the number of the first of them."""
    amendment: Amendment | None = None


class AllocationRecord(Record, kw_only=True):
    """It is not stored anew as each member starts and ends: attempts hold that until its end."""

    id: int
    job: int
    job_version: int = 0
    machine: str
    request: Request
    members: list[Member]
    shape: int
    slot: int = 0
    created: float
    gpus: tuple[str, ...] = ()
    lead: bool = False
    """Whether it still waits to take over another's resources."""
    unprepared: bool = False
    """Whether before-attempt hooks have yet to answer."""
    recalled: bool = False
    finished: float | None = None
    native_id: str | None = None
    """Its name in the engine, or at the peer."""
    pending: str | None = None
    """The engine's reason for not starting it."""
    arrived: float | None = None
    """When the runner that an engine's job carries came up."""
    host: str | None = None
    cause: Cause | None = None
    """Why it ended, where that was not rota's doing."""
    message: str | None = None
    previous: int | None = None
    reschedules: list[Reschedule] = []
    eviction: str | None = None
    """Why its running member is being stopped, to run again at no cost."""
    evicted_for: tuple[int, int, int] | None = None
    """The job, step and position of the task that needs its room."""
    migrating: bool = False
    preempted: tuple[int, ...] = ()
    ports: dict[str, int] = {}
    preferred_ports: dict[str, int] = {}
    companions: list[CompanionRecord] = []
    detail: AllocationDetail | None = None
    """As its engine last showed it."""

    def member(self, step: int, position: int) -> Member:
        return next(m for m in self.members if m.step == step and m.position == position)


class Difference(Record, kw_only=True):
    subject: str
    """The id of a job, step or task."""
    tasks: int
    field: str
    old: str
    new: str


class VersionRecord(Record, kw_only=True):
    job: int
    version: int
    time: float
    differences: list[Difference]


class HistoryRecord(NamedTuple):
    job: int
    step: int | None
    position: int | None
    time: float
    event: str
    message: str
