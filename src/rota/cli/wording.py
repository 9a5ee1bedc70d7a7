"""Phrases that several commands share, so that they all say a thing the same way."""

import shlex
import signal
import time
from collections.abc import Mapping, Sequence

from rota.cli.output import harmless
from rota.model.states import Outcome, TaskState
from rota.model.units import format_duration, format_size, plural
from rota.model.views import AllocationView, AttemptView, Counts, JobView, WhyView

_ITEMS_SHOWN = 5
ENDED = (TaskState.SUCCEEDED, TaskState.FAILED, TaskState.CANCELLED, TaskState.SKIPPED)
UNFINISHED = (TaskState.RUNNING, TaskState.QUEUED, TaskState.WAITING, TaskState.HELD)


def title(job: JobView) -> str:
    return f"Job {job.id} ({harmless(job.name)})"


def subject(jobs: Sequence[JobView]) -> str:
    return title(jobs[0]) if len(jobs) == 1 else plural(len(jobs), "job")


def ended(counts: Counts) -> int:
    return sum(counts.get(state, 0) for state in ENDED)


def fraction(counts: Counts) -> str:
    return f"{ended(counts):,}/{sum(counts.values()):,}"


def tally(counts: Counts) -> str:
    """As in `3 succeeded, 1 failed, 2 running`."""
    return ", ".join(f"{counts[s]:,} {s}" for s in (*ENDED, *UNFINISHED) if counts.get(s))


def elapsed(started: float | None, finished: float | None) -> str | None:
    """How long something took, or has taken so far."""
    return None if started is None else format_duration((finished or time.time()) - started)


def ago(moment: float) -> str:
    seconds = max(time.time() - moment, 0)
    for scale, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= scale:
            return f"{seconds // scale:.0f}{unit} ago"
    return f"{seconds:.0f}s ago"


def date(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def date_ahead(moment: float) -> str:
    return f"{date(moment)}, in {format_duration(moment - time.time())}"


def size(mib: float | None) -> str | None:
    return None if mib is None else format_size(mib)


def params(values: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in values.items())


def outcome(attempt: AttemptView) -> str | None:
    """As in `exit 3`, `SIGSEGV` or `out_of_memory`."""
    if attempt.outcome is Outcome.EXIT:
        return f"exit {attempt.exit_code}"
    if attempt.outcome is Outcome.SIGNAL:
        names = {number.value: number.name for number in signal.Signals}
        return names.get(attempt.signal or 0, f"signal {attempt.signal}")
    return attempt.outcome


def request(cpus: int, mem_mib: int | None, gpus: float, time_s: int | None) -> str:
    parts = (
        plural(cpus, "CPU"),
        mem_mib and f"{format_size(mem_mib)} of memory",
        gpus and plural(gpus, "GPU"),
        time_s and format_duration(time_s),
    )
    return ", ".join(part for part in parts if part)


def addresses(allocation: AllocationView) -> list[str]:
    host = allocation.host or allocation.machine
    return [f"{label} {host}:{port}" for label, port in allocation.ports.items()]


def one_line(message: str) -> str:
    return " | ".join(filter(None, map(str.strip, message.split("\n"))))


def first_few(items: Sequence[str]) -> list[str]:
    if len(items) <= _ITEMS_SHOWN + 1:
        return list(items)
    return [*items[:_ITEMS_SHOWN], f"and {len(items) - _ITEMS_SHOWN:,} more"]


def causes(answer: WhyView) -> str:
    """Indented, to go under a line of counts, and without the counts that it may start with."""
    lines = answer.message.split("\n")
    repeats = len(lines) > 1 and lines[0].startswith("Of ")
    return "\n".join(f"  {line}" for line in lines[repeats:])
