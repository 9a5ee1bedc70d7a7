"""What clients ask of a server."""

from enum import StrEnum

from rota.model.job import Amount, Count, ExpressionText, JobSpec, Options, Positive, Priority, Spec
from rota.model.states import TaskState


class Submission(Spec, frozen=True, kw_only=True):
    job: JobSpec
    token: str | None = None
    """Random. Sent again after a lost reply, it gives the same job and not a second one."""
    refuse_unrunnable: bool = False
    """Refuse, rather than warn of, work that no provider could ever run."""


class Selection(Spec, frozen=True, kw_only=True):
    """Tasks. With no ids, the filters apply to all of the caller's own jobs."""

    ids: list[str] = []
    states: list[TaskState] = []
    where: dict[str, list[str]] = {}
    """Each named parameter must have one of its values."""
    namespace: str | None = None


class Changes(Spec, frozen=True, kw_only=True):
    """What `edit` and `retry` may change. None leaves a value as it is; 0 lifts a limit."""

    cpus: Positive | None = None
    mem_mib: Count | None = None
    disk_mib: Count | None = None
    time_s: Count | None = None
    gpus: Amount | None = None
    gpu_mem_mib: Positive | None = None
    gpu_type: str | None = None
    resources: tuple[tuple[str, Positive], ...] | None = None
    providers: tuple[str, ...] | None = None
    requires: ExpressionText | None = None
    rank: ExpressionText | None = None
    retries: Count | None = None
    priority: Priority | None = None
    max_parallel: Count | None = None
    """Of the job, or of the step if the id names one."""
    options: Options | None = None
    """For the engine. They are laid over those of each step that has a task among the chosen."""


class Verb(StrEnum):
    CANCEL = "cancel"
    HOLD = "hold"
    RELEASE = "release"
    RETRY = "retry"
    EDIT = "edit"
    PURGE = "purge"


class Action(Spec, frozen=True, kw_only=True):
    selection: Selection
    changes: Changes = Changes()


class StopRequest(Spec, frozen=True, kw_only=True):
    cancel: bool = False
    """Cancel all work first. Otherwise running tasks carry on."""


class DrainRequest(Spec, frozen=True, kw_only=True):
    name: str
    """Of a provider, or of one of its machines."""
    within_s: Amount = 3600


class ResumeRequest(Spec, frozen=True, kw_only=True):
    name: str
