"""Everything that can happen to the core."""

from msgspec import Struct

from rota.model.allocation_detail import AllocationDetail
from rota.model.commit import StoredJob
from rota.model.companions import Bound, CompanionEnded, CompanionStarted
from rota.model.description import Cause, Description
from rota.model.hooks import Answer
from rota.model.job import JobSpec, StepSpec
from rota.model.machine_records import Detected
from rota.model.ranges import RangeSet
from rota.model.records import Usage
from rota.model.requests import Changes
from rota.model.states import JobState, Outcome

Tasks = dict[int, RangeSet]
"""Positions, by their step's place in the job."""


class Submit(Struct, frozen=True, kw_only=True):
    spec: JobSpec
    """Valid, and naming the jobs that it depends on by id."""
    owner: str
    token: str
    ended_jobs: dict[int, JobState] = {}
    """Those of its dependencies that have left memory."""
    past_usage: dict[int, Usage] = {}
    hook_errors: dict[int, str] = {}
    """Steps to hold, because a submit hook broke."""


class Cancel(Struct, frozen=True):
    job: int
    tasks: Tasks


class Hold(Struct, frozen=True):
    job: int
    tasks: Tasks


class Release(Struct, frozen=True):
    job: int
    tasks: Tasks


class Edit(Struct, frozen=True):
    job: int
    tasks: Tasks
    changes: Changes
    whole_job: bool = True
    """Whether `max_parallel` and `priority` are meant for the job, rather than for these steps."""


class Retry(Struct, frozen=True):
    job: int
    tasks: Tasks
    """The failed and cancelled ones among these run again, and so does what they blocked."""
    changes: Changes = Changes()
    stored: StoredJob | None = None
    """The job, if it has left memory."""
    ended_jobs: dict[int, JobState] = {}


class Started(Struct, frozen=True):
    allocation: int
    member: int
    time: float


class Ended(Struct, frozen=True):
    allocation: int
    member: int
    time: float
    outcome: Outcome
    exit_code: int | None = None
    signal: int | None = None
    max_mem_mib: float | None = None
    cpu_s: float | None = None
    message: str | None = None


class Recalled(Struct, frozen=True):
    """A member still runs, and none that has not started will."""

    allocation: int


class Released(Struct, frozen=True):
    allocation: int
    time: float
    heir: int | None = None


class MachineUp(Struct, frozen=True):
    """A runner has described its machine, for the first time or anew.

    A new name under a provider that machines may join makes a new machine.
    """

    machine: str
    detected: Detected
    foreign_gpus: frozenset[str] = frozenset()
    problem: str | None = None
    ends: float | None = None
    """When it will stop whatever it runs, by the server's clock."""
    account: str | None = None
    """For a joined machine: the one owner whose tasks it takes."""


class MachineDown(Struct, frozen=True):
    """Nothing can be started there just now. What it holds may still be running."""

    machine: str
    problem: str


class RunnerGone(Struct, frozen=True):
    """A runner has died, its journal has been read, and its tasks' processes are gone."""

    machine: str
    rebooted: bool = False
    """If so, the journal may lack its tail, and a task with no recorded start may have run."""
    damaged: bool = False
    """The same, for a journal that is torn or damaged."""


class MachineGone(Struct, frozen=True):
    """A pilot or a joined machine has ended, or is lost. All that it said has been heard."""

    machine: str
    cause: Cause | None = None
    """None if it left in good order."""
    message: str = ""


class Described(Struct, frozen=True):
    """A queuing system or a peer has said what it has. It is reachable, too."""

    provider: str
    description: Description


class Reachable(Struct, frozen=True):
    """Undoes a `MachineDown` that named a front."""

    provider: str


class Enqueued(Struct, frozen=True):
    """An engine has a job, or has given a new reason why it waits."""

    carries: int | str
    """An allocation's number, or a pilot's name."""
    native_id: str
    pending: str | None = None
    detail: AllocationDetail | None = None


class Arrived(Struct, frozen=True):
    """The runner of a direct allocation is up."""

    allocation: int
    host: str | None = None


class Dropped(Struct, frozen=True):
    """A direct allocation's job has ended, or was refused, and its runner did not release it.

    One that rota itself withdrew before it started is simply `Released`.
    """

    allocation: int
    cause: Cause
    message: str
    """A sentence, with the site's own words or the end of the job's stderr."""


class DrainMachine(Struct, frozen=True):
    name: str
    """Of a provider, or of one of its machines."""
    deadline: float


class ResumeMachine(Struct, frozen=True):
    """Ends a drain, and any time on the bench."""

    name: str


class StepVetted(Struct, frozen=True):
    """Submit hooks that broke on a step have been asked again."""

    job: int
    step: int
    spec: StepSpec
    error: str | None


class Prepared(Struct, frozen=True):
    """Before-attempt hooks have answered, for each member."""

    allocation: int
    answers: list[Answer]


class Reviewed(Struct, frozen=True):
    """After-attempt hooks have answered."""

    job: int
    step: int
    position: int
    attempt: int
    answer: Answer


Action = Cancel | Hold | Release | Edit | Retry
Event = (
    Submit
    | Action
    | Started
    | Ended
    | Bound
    | CompanionStarted
    | CompanionEnded
    | Recalled
    | Released
    | MachineUp
    | MachineDown
    | RunnerGone
    | MachineGone
    | Described
    | Reachable
    | Enqueued
    | Arrived
    | Dropped
    | DrainMachine
    | ResumeMachine
    | StepVetted
    | Prepared
    | Reviewed
)
