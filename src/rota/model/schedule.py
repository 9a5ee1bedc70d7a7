"""What ran where and when, in a simulation or for real. All statistics and charts come from it."""

from msgspec import Struct

from rota.model.job import Request
from rota.model.platform import Watts
from rota.model.states import Outcome

Interval = tuple[float, float]


class Attempt(Struct, gc=False):
    """One that has ended."""

    job: int
    step: str
    index: int
    number: int
    owner: str
    provider: str
    machine: str
    request: Request
    submitted: float
    ready: float
    """When nothing but room kept it from starting: all that it waited for had ended."""
    placed: float
    """When it left rota's queue for a provider."""
    started: float
    finished: float
    outcome: Outcome
    cpu_s: float | None = None
    max_mem_mib: float | None = None
    earlier: "Attempt | None" = None
    """The task's attempt before this one."""
    final: bool = True
    """Whether the task finished with it."""

    @property
    def task(self) -> str:
        return f"{self.job}/{self.step}:{self.index}"


class MachineLog(Struct, kw_only=True):
    name: str
    provider: str
    cpus: int
    watts: Watts | None = None
    busy: list[tuple[float, float, int]] = []
    """Start, stop and CPUs, of whoever's tasks."""
    off: list[Interval] = []
    waking: list[Interval] = []


class Schedule(Struct, kw_only=True):
    start: float
    """The first submission."""
    attempts: list[Attempt]
    submitted: dict[str, int]
    """How many tasks each user asked to have run."""
    machines: list[MachineLog]
    critical_path: list[Attempt] = []
    """Of the chains of tasks that wait for each other, the one that ran longest."""
    problems: list[str] = []
    """What went wrong with a policy."""

    @property
    def end(self) -> float:
        return max((attempt.finished for attempt in self.attempts), default=self.start)
