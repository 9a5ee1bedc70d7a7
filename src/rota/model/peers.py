"""Other labs' servers: their settings, and all that a borrower and a lender tell each other.

A *loan* is one of the borrower's allocations, which the lender runs as a guest job. Requests refuse
unknown fields, so a borrower can ask for nothing but what is named here.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from rota.model.description import Cause
from rota.model.job import Amount, Checkpoint, Count, Positive, Spec
from rota.model.limits import MAX_BATCH_TASKS, MAX_NUMBER
from rota.model.states import Outcome

MAX_LOANS = 1000
"""From one lender to one peer, at once."""
MAX_BODY = 16 * 2**20
MAX_LOAD = 4 * 2**20
"""Of blobs or logs, in one call."""
MAX_MESSAGE = 2000
LONGEST_POLL_S = 1
LOAN_NAME = r"^[0-9a-f]{1,32}-[1-9][0-9]{0,17}\Z"
"""The borrower's identity, and its allocation's number."""
TAKEN_BACK = (Outcome.PREEMPTED, Outcome.CANCELLED)
"""To a borrower these are the same: a lender can stop a task, and never cancel it."""
UNKNOWN = "unknown"
"""The stamp of the report on a loan that the lender does not have, or not yet."""

Word = str | list[str]
"""As `runner.protocol.Text`."""
Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Size = Annotated[int, Meta(ge=0, le=2**60)]
Listed = tuple[Digest, Size]
"""The blob that lists the entries of a file or a folder."""
Message = Annotated[str, Meta(max_length=MAX_MESSAGE)]
Label = Annotated[str, Meta(max_length=200)]
_Value = bool | Annotated[int, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)] | float | Label
Stream = Literal["out", "err"]


class PeerConfig(Struct, frozen=True, kw_only=True):
    trust: int | None = None
    """Its class: 1 is served before 2, and any before a peer with none."""
    account: str | None = None
    """That its work runs as here."""
    sandbox: bool | None = None
    """By default there is one, unless there is an account and no bubblewrap."""
    network: bool = False
    disk_mib: int = 20480
    grace_s: int = 30
    """The most that its tasks get, when they are told to stop."""
    dir: str = "/var/tmp"


class GuestTask(Spec, frozen=True, kw_only=True):
    """Paths start from the batch's `folder`."""

    argv: list[Word]
    env: dict[str, Word] = {}
    dir: str = "."
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    inputs: list[str] = []
    """For `ROTA_INPUTS`."""
    outputs: list[str] = []
    after: list[Count] = []
    cpus: Positive = 1
    mem_mib: Positive | None = None
    time_s: Positive | None = None
    gpus: Amount = 0
    gpu_mem_mib: Positive | None = None
    gpu_type: Label | None = None
    grace_s: Count = 0
    checkpoint: Checkpoint | None = None
    setup: list[Word] = []
    cleanup: list[Word] = []
    sidecars: dict[str, list[Word]] = {}


class GuestBatch(Spec, frozen=True, kw_only=True):
    tasks: Annotated[list[GuestTask], Meta(min_length=1, max_length=MAX_BATCH_TASKS)]
    folder: str = "."
    """As much of the end of the job's folder as paths like `../data` need."""
    files: dict[str, Listed] = {}
    time_s: Positive | None = None
    umask: Annotated[int, Meta(ge=0, le=0o777)] | None = None


class Slice(Spec, frozen=True, kw_only=True):
    digest: Digest
    offset: Size
    length: Annotated[int, Meta(ge=0, le=MAX_LOAD)] = 0
    """When reading."""
    data: bytes = b""
    last: bool = False


class LogSlice(Spec, frozen=True, kw_only=True):
    writer: Count | Label
    """A task's place in the batch, or a companion's name."""
    stream: Stream
    offset: Size


class Wish(Spec, frozen=True, kw_only=True):
    """Where the borrower stands with one loan."""

    stamp: Label = ""
    """Of the last report that it had."""
    heard: list[Count] = []
    """The tasks whose end it has stored."""
    recalled: bool = False
    """Whether to start no more tasks."""
    stop: list[Count] = []


class Poll(Spec, frozen=True, kw_only=True):
    """Any loan of this borrower's that is up to `last`, and is not wished for, is over."""

    identity: Label
    last: Size
    wishes: Annotated[dict[Size, Wish], Meta(max_length=MAX_LOANS)] = {}
    wait: bool = False


class _Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Run(_Answer, frozen=True, kw_only=True):
    task: Count
    started: float
    finished: float | None = None
    outcome: Outcome | None = None
    exit_code: Annotated[int, Meta(ge=0, le=255)] | None = None
    signal: Annotated[int, Meta(ge=0, le=255)] | None = None
    max_mem_mib: Amount | None = None
    cpu_s: Annotated[float, Meta(ge=0, le=1e15)] | None = None
    message: Message | None = None
    outputs: dict[str, Listed] = {}


class Report(_Answer, frozen=True, kw_only=True):
    stamp: Label = ""
    """Changes with the rest."""
    runs: list[Run] = []
    logs: list[tuple[Count | Label, Stream, Size]] = []
    pending: Message | None = None
    """Why a task has yet to start, if any has."""
    over: bool = False
    cause: Cause | None = None
    """Why it is over, where that was the lender's doing."""
    message: Message = ""


class Offer(_Answer, frozen=True, kw_only=True):
    """One machine's capacity."""

    cpus: Count
    mem_mib: Count
    gpus: Annotated[int, Meta(ge=0, le=1024)] = 0
    free_cpus: Count = 0
    free_mem_mib: Count = 0
    free_gpus: Amount = 0


class Terms(_Answer, frozen=True, kw_only=True):
    machines: Annotated[list[Offer], Meta(max_length=1000)] = []
    attributes: Annotated[dict[Label, _Value], Meta(max_length=1000)] = {}
    disk_mib: Count = 0
    grace_s: Count = 0
    lodging: Message = ""
    """How guests' work is kept apart, in words."""
    refusal: Message | None = None
    """Why it takes none."""


class News(_Answer, frozen=True, kw_only=True):
    now: float
    terms: Terms
    reports: dict[Size, Report] = {}
    """Those that have changed."""
