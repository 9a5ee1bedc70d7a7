"""What hooks are given. A `Setting` can be changed, and everything else is there to be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from rota.hooks import settings
from rota.hooks.settings import Setting, optional, whole
from rota.model.errors import InputError, suggest
from rota.model.limits import MAX_NUMBER

_Quantity: TypeAlias = Setting[int | None, float | str | None]
_Text: TypeAlias = Setting[str | None, str | None]
_Path: TypeAlias = Setting[str | None, str | PathLike[str] | None]


class Refusal(BaseException):
    """Not an `Exception`, so that a hook's own `except Exception` lets it through."""


class Work:
    """What a step and a task have in common."""

    owner: str
    job_name: str
    submit_host: str

    cpus: Setting[int, int] = Setting(whole(1))
    mem_mib: _Quantity = Setting(optional(settings.size))
    """Like every size and time, it reads as a number and also takes text: `"8G"`, `"1h"`."""
    disk_mib: _Quantity = Setting(optional(settings.size))
    time_s: _Quantity = Setting(optional(settings.duration))
    gpus: Setting[float, float] = Setting(settings.amount)
    gpu_mem_mib: _Quantity = Setting(optional(settings.size))
    gpu_type: _Text = Setting(optional(settings.word))
    resources: Setting[dict[str, int], Mapping[str, int]] = Setting(settings.resources)
    providers: Setting[list[str], Sequence[str]] = Setting(settings.words)
    requires: _Text = Setting(optional(settings.expression))
    rank: _Text = Setting(optional(settings.expression))
    priority: Setting[int, int] = Setting(whole(-MAX_NUMBER))

    argv: Setting[list[str], Sequence[str | PathLike[str]]] = Setting(settings.command)
    env: Setting[dict[str, str], Mapping[str, str]] = Setting(settings.variables)
    """Laid over the submitter's environment, which hooks do not see."""
    stdin: _Path = Setting(optional(settings.path))
    stdout: _Path = Setting(optional(settings.path))
    stderr: _Path = Setting(optional(settings.path))
    attributes: Setting[dict[str, Any], Mapping[str, Any]] = Setting(settings.attributes)
    """The job ad's values."""

    _warnings: list[str]

    def __init__(self, **values: object) -> None:
        vars(self).update(values, _warnings=[])

    def refuse(self, reason: str) -> NoReturn:
        """Stop here: reject the submission, or hold the task before its attempt."""
        raise Refusal(settings.checked("reason", settings.word, reason))

    def warn(self, message: str) -> None:
        """Tell the submitter something, and carry on."""
        self._warnings.append(settings.checked("message", settings.word, message))

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(shown)})"

    if not TYPE_CHECKING:  # A type checker would take these to mean that any name goes.

        def __getattr__(self, name):
            known = [known for known in dir(self) if known[0] != "_"]
            longer = [full for full in known if full in (f"{name}_mib", f"{name}_s")]
            mend = suggest(longer[0] if longer else name, known)
            raise AttributeError(f'a {type(self).__name__} has no "{name}". {mend}'.strip())

        def __setattr__(self, name, value):
            getattr(self, name)
            if not isinstance(getattr(type(self), name, None), Setting):
                raise InputError(f"{name} cannot be changed.")
            super().__setattr__(name, value)


class Step(Work):
    """One step of a job that is being submitted. A change applies to all of its tasks.

    In `argv`, `env` and the paths, `${name}` stands for a parameter or a `ROTA_` variable.
    """

    name: str
    namespace: str
    tasks: int
    params: tuple[str, ...]
    """The names of its parameters."""
    auto: tuple[str, ...]
    """Which of `"mem"` and `"time"` are sized from earlier runs. Setting a value ends that."""

    dir: Setting[str, str | PathLike[str]] = Setting(settings.path)
    retries: Setting[int, int] = Setting(whole(0))
    max_parallel: Setting[int | None, int | None] = Setting(optional(whole(1)))


class Task(Work):
    """A change before an attempt is for that attempt. One after it is for all later ones.

    Requests and priority can only change after an attempt: before one, they are already granted.
    """

    id: str
    uuid: str
    job: int
    step: str
    index: int
    params: Mapping[str, str]
    attempt: int
    """The number of this attempt, from 1."""
    failures: int
    """Earlier attempts that failed, not counting losses and checkpoints."""
    will_retry: bool | None
    """What hooks have decided so far. None leaves it to the step's `retries`."""

    dir: Setting[str, str | PathLike[str]] = Setting(settings.path)

    _delay_s: float | None

    def retry(self, delay: float | str | None = None) -> None:
        """After a failed attempt: try again, perhaps after some seconds or a time like `"5m"`."""
        delay_s = settings.checked("delay", optional(settings.delay), delay)
        vars(self).update(will_retry=True, _delay_s=delay_s)

    def give_up(self) -> None:
        """After a failed attempt: do not try again, whatever retries are left."""
        vars(self).update(will_retry=False, _delay_s=None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    name: str
    provider: str
    slot: int
    """From 1. No other allocation on the machine has it at the same time."""
    gpus: tuple[str, ...]
    """The ids of the GPUs that this attempt holds."""
    attributes: Mapping[str, Any]
    """The machine ad's values."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    number: int
    machine: Machine
    outcome: str
    """As `rota tasks` shows it: `succeeded`, `exit`, `signal`, `timeout` and so on."""
    failed: bool
    """False for a success, and for what is not the task's fault: a loss or a checkpoint."""
    exit_code: int | None
    signal: int | None
    message: str | None
    started: float
    finished: float | None
    max_mem_mib: float | None
    cpu_s: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    id: int
    name: str
    owner: str
    namespace: str
    dir: str
    state: str
    """`succeeded`, `failed` or `cancelled`."""
    tasks: int
    counts: dict[str, int]
    """Tasks by state. Only states that have a task appear."""
    submitted: float
    started: float | None
    finished: float | None
