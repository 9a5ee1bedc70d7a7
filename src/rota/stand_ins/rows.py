"""rota's tasks as Slurm's jobs."""

import os
import pwd
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from rota.client.api import Client
from rota.model.errors import InputError, NotFoundError
from rota.model.ranges import RangeSet
from rota.model.requests import Selection
from rota.model.states import Outcome, TaskState
from rota.model.views import AttemptView, JobView, TaskView
from rota.stand_ins.options import Options

CODES = {
    "PENDING": "PD",
    "RUNNING": "R",
    "COMPLETED": "CD",
    "FAILED": "F",
    "CANCELLED": "CA",
    "TIMEOUT": "TO",
    "OUT_OF_MEMORY": "OOM",
    "NODE_FAIL": "NF",
    "PREEMPTED": "PR",
    # No task is ever in these, but tools ask for them.
    "SUSPENDED": "S",
    "COMPLETING": "CG",
    "CONFIGURING": "CF",
    "BOOT_FAIL": "BF",
    "DEADLINE": "DL",
    "REQUEUED": "RQ",
    "RESIZING": "RS",
    "STOPPED": "ST",
    "REVOKED": "RV",
}
UNENDED = ("PENDING", "RUNNING")
PARTITION = "rota"
_STATES = {
    TaskState.RUNNING: "RUNNING",
    TaskState.SUCCEEDED: "COMPLETED",
    TaskState.CANCELLED: "CANCELLED",
}
_FAILURES: dict[Outcome | None, str] = {
    Outcome.TIMEOUT: "TIMEOUT",
    Outcome.OUT_OF_MEMORY: "OUT_OF_MEMORY",
    Outcome.LOST: "NODE_FAIL",
    Outcome.PREEMPTED: "PREEMPTED",
}
_REASONS: dict[str, str] = {
    "waiting": "Dependency",
    "held": "JobHeldUser",
    "queued": "Resources",
    "FAILED": "NonZeroExitCode",
    "TIMEOUT": "TimeLimit",
    "OUT_OF_MEMORY": "OutOfMemory",
}
_ID = re.compile(r"([0-9]{1,18})(?:_([0-9]{1,18})|_\[([0-9,-]+)(?:%[0-9]+)?\])?(\.\w+)?")
_IDS_AT_ONCE = 1000


class Row(NamedTuple):
    job: JobView
    task: TaskView
    indices: str | None
    """In an array: its index, or those of all the pending tasks that it stands for."""
    step_named: bool = False
    """A job of several steps has nothing like it in Slurm, so its tasks keep their own ids."""

    @property
    def id(self) -> str:
        if self.step_named:
            return self.task.id
        return f"{self.job.id}_{self.indices}" if self.indices else str(self.job.id)

    @property
    def raw_id(self) -> str:
        """What the script finds in `SLURM_JOB_ID`."""
        is_one = self.indices and self.indices.isdigit()
        return f"{self.job.id}0000{self.indices}" if is_one else str(self.job.id)

    @property
    def state(self) -> str:
        task = self.task
        if task.state is TaskState.FAILED:
            return _FAILURES.get(self.attempt.outcome if self.attempt else None, "FAILED")
        if task.state is TaskState.SKIPPED:
            return "COMPLETED" if task.reason == "up_to_date" else "CANCELLED"
        return _STATES.get(task.state, "PENDING")

    @property
    def reason(self) -> str:
        return _REASONS.get(self.task.state) or _REASONS.get(self.state, "None")

    @property
    def attempt(self) -> AttemptView | None:
        """The latest, unless the task waits for another."""
        waits = self.task.state in (TaskState.WAITING, TaskState.QUEUED, TaskState.HELD)
        return None if waits or not self.task.attempts else self.task.attempts[-1]

    @property
    def node(self) -> str:
        return self.attempt.machine if self.attempt else ""

    @property
    def started(self) -> float | None:
        return self.attempt.started if self.attempt else None

    @property
    def ended(self) -> float | None:
        if self.state in UNENDED:
            return None
        return self.attempt.finished if self.attempt else self.job.finished

    @property
    def elapsed_s(self) -> int:
        return max(int((self.ended or time.time()) - self.started), 0) if self.started else 0

    @property
    def exit_code(self) -> str:
        last = self.attempt
        return f"{last.exit_code or 0}:{last.signal or 0}" if last else "0:0"


def named(client: Client, ids: Iterable[str]) -> list[Row]:
    """As Slurm does, it passes over ids that mean nothing."""
    wanted: dict[int, RangeSet | None] = {}
    for text in ids:
        job, indices = _parse(text)
        earlier = wanted.get(job, RangeSet())
        wanted[job] = None if indices is None or earlier is None else earlier | indices
    jobs = {job.id: job for job in _existing(client, list(wanted))}
    for raw in wanted.keys() - jobs.keys():
        for cut in re.finditer(r"(?<=.)(?=0000(0|[1-9][0-9]*)$)", str(raw)):
            for owner in _existing(client, [int(str(raw)[: cut.start()])]):
                earlier = wanted.get(owner.id, RangeSet())
                wanted[owner.id] = None if earlier is None else earlier | RangeSet.of(int(cut[1]))
                jobs[owner.id] = owner
    return [
        row
        for row in rows_of(client, list(jobs.values()))
        if (some := wanted[row.job.id]) is None or (row.indices and row.task.index in some)
    ]


def _parse(text: str) -> tuple[int, RangeSet | None]:
    found = _ID.fullmatch(text)
    parts = (found[2] or found[3] or "").split(",") if found else []
    ends = [re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part) for part in parts]
    if not found or (any(parts) and not all(ends)):
        raise InputError(f"Invalid job id {text}")
    spans = [(int(end[1]), int(end[2] or end[1]) + 1) for end in ends if end]
    return int(found[1]), RangeSet(spans) if spans else None


def _existing(client: Client, ids: list[int]) -> list[JobView]:
    if len(ids) <= _IDS_AT_ONCE:
        with suppress(NotFoundError):
            return client.jobs(list(map(str, ids))) if ids else []
    half = len(ids) // 2
    return _existing(client, ids[:half]) + _existing(client, ids[half:]) if half else []


def rows_of(client: Client, jobs: Sequence[JobView]) -> list[Row]:
    by_id = {job.id: job for job in jobs}
    rows: list[Row] = []
    ids = list(map(str, sorted(by_id)))
    for at in range(0, len(ids), _IDS_AT_ONCE):
        tasks = client.tasks(Selection(ids=ids[at : at + _IDS_AT_ONCE]))
        for number, found in groupby(tasks, lambda task: task.job):
            job, its = by_id[number], list(found)
            several = len({task.step for task in its}) > 1
            is_array = job.tasks > 1 or "index" in its[0].params
            rows += (Row(job, one, str(one.index) if is_array else None, several) for one in its)
    return rows


def matches(job: JobView, options: Options) -> bool:
    from rota.formats.names import job_name

    names = options.listed("name")
    users = [_user(user) for user in options.listed("user")] + [me()] * ("me" in options)
    # `sbatch` mends a name that rota cannot take as it is.
    is_named = not names or job.name in names or job.name in map(job_name, names)
    return is_named and (not users or job.owner in users)


def me() -> str:
    return _user(str(os.getuid()))


def _user(name: str) -> str:
    with suppress(KeyError, ValueError, OverflowError):
        return pwd.getpwuid(int(name)).pw_name
    return name


def states_named(names: list[str]) -> set[str]:
    known = {**{name: name for name in CODES}, **{code: name for name, code in CODES.items()}}
    if "all" in map(str.lower, names):
        return set(CODES)
    for name in names:
        if name.upper() not in known:
            raise InputError(f"Invalid job state specified: {name}")
    return {known[name.upper()] for name in names}


def folded(rows: Iterable[Row]) -> Iterator[Row]:
    """An array's pending tasks share a row, like `12_[3-9%2]`."""
    for _, found in groupby(rows, lambda row: row.job.id):
        its = list(found)
        pending = [r for r in its if r.indices and not r.step_named and r.state == "PENDING"]
        if pending:
            first = pending[0]
            spans = RangeSet.each(row.task.index for row in pending).spans()
            listed = ",".join(f"{a}-{b - 1}" if b - a > 1 else str(a) for a, b in spans)
            throttle = f"%{first.job.max_parallel}" if first.job.max_parallel else ""
            yield first._replace(indices=f"[{listed}{throttle}]")
        yield from (row for row in its if not pending or row.state != "PENDING")


def stamp(when: float | None, otherwise: str) -> str:
    return otherwise if when is None else time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(when))


def clock(seconds: int | None, *, short: bool) -> str:
    """`1-02:03:04` or `02:03:04`; or if `short`, `2:03:04` and `3:04`."""
    if seconds is None:
        return "UNLIMITED"
    days, hours, minutes = seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60
    if days or not short:
        return f"{f'{days}-' if days else ''}{hours:02}:{minutes:02}:{seconds % 60:02}"
    return f"{hours}:{minutes:02}:{seconds % 60:02}" if hours else f"{minutes}:{seconds % 60:02}"


def size(mib: int | None) -> str:
    if not mib:
        return "0"
    return f"{mib // 1024}G" if mib % 1024 == 0 else f"{mib}M"
