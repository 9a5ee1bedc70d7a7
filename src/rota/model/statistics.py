"""What `rota simulate`, `rota report` and `rota forecast` answer."""

from typing import Literal

from msgspec import Struct

from rota.model.states import JobState
from rota.model.units import format_duration

Export = Literal["html", "charts", "csv", "swf"]
"""`charts` is the body of the page, for another page to embed."""


class Spread(Struct, kw_only=True):
    """The variance is the population's, and a percentile is the nearest rank."""

    count: int
    sum: float
    mean: float
    stddev: float
    variance: float
    min: float
    p50: float
    p90: float
    p95: float
    p99: float
    max: float


class Figures(Struct, kw_only=True):
    """Of everything, of one user, or of one provider."""

    tasks: int
    """Those that finished, which are the ones that the times are about."""
    failed_requests: int
    """Tasks that were submitted and have not finished."""
    failed_tasks: int
    """Those that finished, but did not succeed."""
    attempts: int
    makespan_s: float
    mean_wait_s: float
    max_wait_s: float
    mean_flow_s: float
    mean_bounded_slowdown: float
    utilisation: float
    energy_wh: float | None
    """None where no watts are known. A user's is what the CPUs of their tasks drew."""
    mean_watts: float | None
    cpu_hours: float
    wasted_cpu_hours: float
    """In attempts that did not succeed."""
    mean_queue_length: float
    delayed_tasks: int
    times: dict[str, Spread]


class MachineFigures(Struct, kw_only=True):
    provider: str
    cpus: int
    utilisation: float
    off_s: float
    wakes: int
    energy_wh: float | None
    mean_watts: float | None


class PathTask(Struct, kw_only=True):
    id: str
    wait_s: float
    run_s: float


class StepUse(Struct, kw_only=True):
    """What the tasks of a step asked for, what they used, and what to ask for next time."""

    job: str
    owner: str
    step: str
    tasks: int
    cpus: int
    mem_mib: int | None
    time_s: int | None
    used_cpus: float | None
    """On average, while they ran."""
    used_mem_mib: float | None
    used_time_s: float
    suggested_cpus: int | None
    suggested_mem_mib: int | None
    suggested_time_s: int | None


class Report(Figures, kw_only=True):
    title: str = ""
    policy: str | None = None
    broker: str | None = None
    fairness: float
    """Jain's index of the users' mean bounded slowdowns: 1 if they are all the same."""
    critical_path_s: float
    critical_path: list[PathTask]
    users: dict[str, Figures]
    providers: dict[str, Figures]
    machines: dict[str, MachineFigures]
    steps: list[StepUse] = []
    notes: list[str] = []
    dropped: dict[str, int] = {}


class Reported(Struct, kw_only=True):
    report: Report
    exports: dict[Export, str] = {}


class Moment(Struct, kw_only=True):
    expected: float
    earliest: float
    latest: float

    def phrase(self, now: float) -> str:
        """As in `in about 12m (8m to 20m)`."""
        expected, earliest, latest = (
            _roughly(time - now) for time in (self.expected, self.earliest, self.latest)
        )
        if self.latest - now < 0.5:
            return "at once"
        if self.expected - now < 0.5:
            return f"within {latest}"
        return f"in about {expected}" + (f" ({earliest} to {latest})" if earliest != latest else "")


def _roughly(seconds: float) -> str:
    return format_duration(round(seconds) if seconds < 300 else 60 * round(seconds / 60))


class Forecast(Struct, kw_only=True):
    id: str
    state: JobState
    made: float
    start: Moment | None = None
    finish: Moment | None = None
    basis: Literal["history", "limits", "extrapolation", "fact", "none"] = "none"
    """The weakest thing that it rests on."""
    runs: int = 0
    """How many futures were simulated."""
    message: str = ""
    """What it rests on, or why there is nothing to say."""
