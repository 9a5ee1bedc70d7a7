"""The messages between a server and a runner: one JSON object a line, each with a `type`.

A runner acts on *orders*. It appends *records* to its journal, and only then streams them to the
server, which commits how far it has read. *Notices* describe the present and are never journaled.
Every order is safe to repeat, and a reader ignores keys and types that it does not know.
"""

from __future__ import annotations

from typing import Any, Literal, TypedDict, Union

VERSION = 2
SINCE_2 = frozenset({"account", "sandbox", "companions", "terminal", "apart", "ports", "stage"})
"""Keys of an `Assign` or a `Launch` that a runner of version 1 would wrongly ignore."""

Text = Union[str, list[str]]
"""Plain text; or literal text and names of variables that only the runner knows, by turns."""


class CheckpointRule(TypedDict):
    signal: str
    before_s: float
    """How long before the time limit the signal is sent; half way, if that is all of it."""
    exit_code: int
    """The exit code that means `checkpointed`."""


class Fingerprint(TypedDict):
    """What to note in the job's folder. Paths are absolute, or start from that folder."""

    folder: str
    keys: list[str]
    """What a client will look the note up by."""
    digest: str
    inputs: list[str]
    scripts: list[str]
    outputs: list[str]


class Container(TypedDict):
    image: str
    """An absolute path, or an address such as `docker://debian`."""
    command: str
    flags: list[str]
    folder: str
    """The job's, which the task must see."""


class Companions(TypedDict):
    """Commands that run as the member does: same account, folder, software, ports and scratch.

    Members in a row that have equal companions share one run of them, unless a command names a
    variable in which those members differ. The last one's `Ended` waits for the cleanup.
    """

    setup: list[Text]
    """Empty if there is none, like `cleanup`."""
    cleanup: list[Text]
    sidecars: dict[str, list[Text]]
    logs: str
    """See `companion_log`."""


def companion_log(logs: str, allocation: int, name: str) -> str:
    """Like a launch's `log`. Each run of the companion in the allocation appends to it."""
    return f"{logs}/{allocation}.{name}"


class _SandboxBase(TypedDict):
    folder: str
    """The one that it may write to, besides scratch. It is `HOME` too."""
    network: bool
    hidden: list[str]
    """Folders to hide even if they lie in a system folder, such as the server's home."""


class Sandbox(_SandboxBase, total=False):
    """Shows system folders to read, and no other file of the machine's. Never runs as root."""

    temp: str
    """To be its `/tmp`, with scratch inside, so that the server can see how much that holds."""


class Terminal(TypedDict):
    """The client that is given the task's terminal. See `terminal.py`."""

    ticket: str
    owner: str


class Apart(TypedDict):
    """Run in a stand-in for the job's folder, as one of several copies that race.

    The first to succeed and claim the task moves its outputs into place and leaves the
    fingerprint. A later one ends as `cancelled`.
    """

    folder: str
    """The job's, where the claim is made."""
    claim: str
    """`GROUP/NAME`, equal for the copies. A group is forgotten when it has long been unused."""
    shown: list[str]
    """The files and folders that it sees there, from `folder`."""


class _LaunchBase(TypedDict):
    argv: list[Text]
    dir: str
    env: dict[str, Text]
    """Laid over the captured environment."""
    log: str
    """Output goes to this path, below the logs folder, plus `.out` or `.err`."""
    cpus: int
    grace_s: float


class Launch(_LaunchBase, total=False):
    """How to run one attempt. Paths are absolute, but for `inputs`."""

    environment: str
    """The id of an `Environment` that was sent earlier on this connection."""
    stdin: str
    stdout: str
    """The user's own file, in place of the log. It may be the same as `stderr`."""
    stderr: str
    inputs: list[str]
    """Listed, one a line, in the file that `ROTA_INPUTS` names."""
    outputs: list[str]
    fingerprint: Fingerprint
    time_s: float
    mem_mib: int
    gpus: int
    """How many of the allocation's GPUs it sees, if not all."""
    output_limit_mib: int
    umask: int
    """For the task, and for what is made on its behalf outside rota's own folders."""
    conda: str
    venv: str
    modules: list[str]
    container: Container
    wrapper: int
    """How many of the first words stay outside the container, which starts where they leave it."""
    checkpoint: CheckpointRule
    after: list[int]
    """Earlier members of the allocation that must have succeeded, or this one is passed over."""
    account: str
    """The name of the account to run as. Only a runner that is root can take on another."""
    guest: bool
    """Whether it is a stranger's work, which is refused root's account."""
    sandbox: Sandbox
    companions: Companions
    terminal: Terminal
    apart: Apart
    stage: dict[str, Any]
    """See `staging.py`."""


class Hello(TypedDict):
    """The first order on a connection, which replaces any earlier connection."""

    type: Literal["hello"]
    version: int
    offset: int
    """Stream the journal from this byte."""


class Environment(TypedDict):
    type: Literal["environment"]
    id: str
    variables: dict[str, str] | None
    """None forgets it. Allocations that already name it keep it."""


class _AssignBase(TypedDict):
    type: Literal["assign"]
    allocation: int
    shape: int
    """Equal for allocations that hold equal resources."""
    members: list[Launch]


class Assign(_AssignBase, total=False):
    """Run these members, one after another. Ignored if the allocation is already known.

    An allocation stays known until the server has committed its `Released`.
    """

    gpus: list[str]
    ports: dict[str, int]
    """By label. For 0 the runner picks a free one: that in `preferred_ports`, if it can."""
    preferred_ports: dict[str, int]
    lead: bool
    """It holds no resources. It waits to take over those of an allocation of its shape, GPUs
    included, as that one is released. It is released unrun once no allocation of its shape is
    running, or when it has waited for `LEAD_PATIENCE_S`."""


LEAD_PATIENCE_S = 0.25


class Recall(TypedDict):
    """Start no more members of this allocation. An unknown allocation is `Released` at once."""

    type: Literal["recall"]
    allocation: int


class _StopBase(TypedDict):
    type: Literal["stop"]
    allocation: int
    member: int


class Stop(_StopBase, total=False):
    """A `Recall` that also ends this member if it is running: TERM, its grace, then KILL."""

    outcome: Literal["cancelled", "preempted", "lost"]
    """By default `cancelled`. If `preempted`, its checkpoint signal takes the place of TERM."""
    message: str
    within_s: float
    """All is killed by then, companions too, whatever the grace and any earlier `Stop` allow."""


class Committed(TypedDict):
    """The journal before this byte will not be asked for again."""

    type: Literal["committed"]
    offset: int


class Exit(TypedDict):
    """Exit as soon as nothing is running, unless a server says `Hello` first.

    The last records may be only in the journal.
    """

    type: Literal["exit"]


Order = Union[Hello, Environment, Assign, Recall, Stop, Committed, Exit]


class Started(TypedDict):
    """Journaled before the member's process exists."""

    type: Literal["started"]
    allocation: int
    member: int
    time: float


class _EndedBase(TypedDict):
    type: Literal["ended"]
    allocation: int
    member: int
    time: float
    outcome: str
    """`succeeded`, `exit`, `signal`, `timeout`, `out_of_memory`, `launch_error`,
    `missing_output`, `checkpointed`, `cancelled` or `preempted` (after `Stop`, even if it then
    exits 0), or `lost` (its slot died, or the runner was told to shut down)."""


class Ended(_EndedBase, total=False):
    """Journaled once every process of the member is gone."""

    exit_code: int
    signal: int
    max_mem_mib: float
    cpu_s: float
    message: str
    staged: dict[str, Any]


class Recalled(TypedDict):
    """Answers a `Recall` or `Stop` while a member runs: those that have not started never will."""

    type: Literal["recalled"]
    allocation: int


class _ReleasedBase(TypedDict):
    type: Literal["released"]
    allocation: int
    time: float


class Released(_ReleasedBase, total=False):
    """The allocation's last record. Members with no `Started` never ran."""

    heir: int
    """The allocation of the lead that took over its resources."""


class Bound(TypedDict):
    """The allocation has these ports until it is released."""

    type: Literal["bound"]
    allocation: int
    host: str
    ports: dict[str, int]


class _CompanionBase(TypedDict):
    type: Literal["companion"]
    allocation: int
    name: str
    """`setup`, `cleanup`, or a sidecar's."""
    time: float
    log: str


class Companion(_CompanionBase, total=False):
    """A companion has started or, if there is an `outcome` as in `Ended`, has ended."""

    outcome: str
    exit_code: int
    signal: int
    message: str
    restart_in_s: float


Record = Union[Started, Ended, Recalled, Released, Bound, Companion]


class GpuFacts(TypedDict):
    id: str
    uuid: str
    type: str
    mem_mib: int | None
    foreign: bool
    """Whether a process that is not one of this runner's tasks is using it."""


class Facts(TypedDict):
    """The machine. The first reply to `Hello`, and sent again whenever it changes.

    A new runner holds it back for a few seconds if nvidia-smi has not answered yet.
    """

    type: Literal["facts"]
    version: int
    pid: int
    cpus: int
    mem_mib: int
    disk_mib: int
    gpus: list[GpuFacts]
    attributes: dict[str, str | int | float | bool]
    """Under HTCondor's names: Machine, Arch, OpSys, has_avx2 and so on."""
    problem: str | None
    """Why the runner can start nothing just now, such as a full disk."""


class Records(TypedDict):
    """Whole records from the journal."""

    type: Literal["records"]
    records: list[Record]
    offset: int
    """The byte after the last of them."""


Notice = Union[Facts, Records]
