"""Work to simulate: jobs as a server would get them, and how long their tasks really run."""

from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from rota.model.config import Config
from rota.model.job import JobSpec, Request, StepSpec
from rota.model.space import Parameters

MAX_SIMULATED_TASKS = 5_000_000


class Arrival(Struct):
    number: int
    """What the workload calls the job."""
    time: float
    owner: str
    spec: JobSpec
    """It names another job by its place in the workload, counted from 1."""
    run_s: list[float | list[float]]
    """At speed 1, for each step: one time for all its tasks, or a time for each."""


class Workload(Struct, kw_only=True):
    name: str
    arrivals: list[Arrival]
    """In order of time."""
    cpus: int | None = None
    """The size of the pool that it was made for."""
    notes: list[str] = []
    """What was assumed."""
    dropped: dict[str, int] = {}
    """How many records were left out, by reason."""

    @property
    def tasks(self) -> int:
        return sum(_size(arrival.spec) for arrival in self.arrivals)


class Replay(Struct):
    """A server's history, and its platform as far as it is known. Neither holds a secret."""

    workload: Workload
    config: Config


def _size(spec: JobSpec) -> int:
    if not spec.tables:
        return len(spec.steps)
    parameters = Parameters(spec.tables)
    return sum(parameters.of(step).size for step in spec.steps)


_TASK = StepSpec(name="task", argv=["true"])
_LONE = JobSpec(name="job", dir="/", steps=[_TASK])


@lru_cache(maxsize=65536)
def lone_task(cpus: int, time_s: int | None) -> JobSpec:
    """A job as traces have them. All share their empty lists and tables."""
    return replace(_LONE, steps=[replace(_TASK, request=Request(cpus=cpus, time_s=time_s))])
