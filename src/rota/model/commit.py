"""What goes into the store at once, and what comes out of it when a server starts."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from rota.model.access import TokenRecord
from rota.model.job import JobSpec
from rota.model.machine_records import MachineRecord
from rota.model.mailbox import MailboxRecord
from rota.model.records import (
    AllocationRecord,
    AttemptRecord,
    ChunkRecord,
    HistoryRecord,
    JobRecord,
    StepRecord,
    TaskRecord,
    VersionRecord,
)
from rota.model.sharing import ConsumerRecord, ShareSample


class RunnerRecord(NamedTuple):
    machine: str
    spool: str
    offset: int
    """How much of its journal is committed."""


class Counters(NamedTuple):
    """The last ids given out. None is ever used twice."""

    job: int = 0
    allocation: int = 0
    pilot: int = 0


class StoredJob(NamedTuple):
    record: JobRecord
    spec: JobSpec
    steps: list[StepRecord]
    chunks: list[ChunkRecord]
    tasks: list[TaskRecord]


class Snapshot(NamedTuple):
    """All that the core needs to carry on: everything unfinished."""

    counters: Counters
    jobs: list[StoredJob]
    allocations: list[AllocationRecord]
    """With their members' starts and outcomes filled in."""
    machines: list[MachineRecord]
    consumers: list[ConsumerRecord]


class Commit(Struct, kw_only=True):
    """Changes that are stored together or not at all."""

    counters: Counters | None = None
    specs: dict[int, JobSpec] = {}
    jobs: list[JobRecord] = []
    steps: list[StepRecord] = []
    chunks: list[ChunkRecord] = []
    tasks: list[TaskRecord] = []
    attempts: list[AttemptRecord] = []
    allocations: list[AllocationRecord] = []
    unused_allocations: list[int] = []
    machines: list[MachineRecord] = []
    gone_machines: list[str] = []
    history: list[HistoryRecord] = []
    versions: list[VersionRecord] = []
    consumers: list[ConsumerRecord] = []
    share_samples: list[ShareSample] = []
    mailboxes: list[MailboxRecord] = []
    gone_mailboxes: list[str] = []
    tokens: list[TokenRecord] = []
    revoked_tokens: list[str] = []
    runners: list[RunnerRecord] = []
    gone_runners: list[str] = []
    hooks_due: list[int] = []
    """Jobs of whose end hooks have yet to hear."""
    hooks_done: list[int] = []
    purged_jobs: list[int] = []

    def __bool__(self) -> bool:
        return any(astuple(self))
