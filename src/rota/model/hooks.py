"""What the server asks of hooks, and what they answer. Authors see `rota.hooks` instead."""

from msgspec import Struct

from rota.model.job import JobSpec, Request, StepSpec
from rota.model.records import Amendment, AttemptRecord
from rota.model.requests import Changes
from rota.model.views import JobView


class HookPoints(Struct, frozen=True):
    """Which hooks exist. The server skips the others at no cost."""

    on_submit: bool = False
    before_attempt: bool = False
    after_attempt: bool = False
    on_job_end: bool = False


class TaskFacts(Struct, frozen=True, kw_only=True):
    """A task as it would run, with earlier amendments applied. Paths are absolute."""

    id: str
    uuid: str
    """The same on every attempt."""
    job: int
    job_name: str
    owner: str
    submit_host: str
    step: str
    index: int
    attempt: int
    failures: int
    """Earlier attempts that failed, not counting losses and checkpoints."""
    params: dict[str, str]
    request: Request
    priority: int
    argv: list[str]
    dir: str
    env: dict[str, str]
    """The task's own variables, without the captured environment."""
    stdin: str | None
    stdout: str | None
    stderr: str | None
    ad: str
    """Its step's job ad, in the old syntax."""
    attributes: dict[str, str]
    """Expressions from earlier amendments, which override the ad."""


class MachineFacts(Struct, frozen=True, kw_only=True):
    name: str
    provider: str
    slot: int
    """From 1, and not shared with another allocation that holds resources there."""
    gpus: list[str]
    ad: str


class SubmitQuestion(Struct, frozen=True, kw_only=True, tag="on_submit"):
    owner: str
    job: JobSpec
    """Without its steps, tables and environments."""
    step: StepSpec
    tasks: int


class BeforeQuestion(Struct, frozen=True, kw_only=True, tag="before_attempt"):
    task: TaskFacts
    machine: MachineFacts


class AfterQuestion(Struct, frozen=True, kw_only=True, tag="after_attempt"):
    task: TaskFacts
    machine: MachineFacts
    attempt: AttemptRecord


class EndQuestion(Struct, frozen=True, kw_only=True, tag="on_job_end"):
    job: JobView


Question = SubmitQuestion | BeforeQuestion | AfterQuestion | EndQuestion


class Answer(Struct, frozen=True, kw_only=True):
    """The answer of all hooks of one point, in the config's order."""

    error: str | None = None
    """A hook raised, hung, died or returned nonsense: which one, where and how."""
    refusal: str | None = None
    """A hook said no: the submission is refused, or the task is held before its attempt."""
    warnings: list[str] = []
    step: StepSpec | None = None
    """On submit: the changed step, with the same name, parameters and dependencies."""
    amendment: Amendment | None = None
    """Before an attempt, for that attempt only. After one, for all later ones."""
    retry: bool | None = None
    """After an attempt. None leaves it to the step's `retries`."""
    delay_s: float | None = None
    changes: Changes | None = None
    """To the retry's request."""
