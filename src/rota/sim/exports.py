"""A schedule as files for other programs."""

import csv
from collections.abc import Iterator, Mapping
from math import ceil
from typing import TextIO

from rota.model.schedule import Attempt, Schedule
from rota.model.states import Outcome

_COLUMNS = (
    *("task", "job", "step", "attempt", "user", "provider", "machine", "cpus", "time_s"),
    *("submitted", "ready", "placed", "started", "finished", "wait_s", "run_s", "outcome"),
)
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_SWF_STATUS = {Outcome.SUCCEEDED: 1, Outcome.CANCELLED: 5}
_UNKNOWN = -1


def write_csv(file: TextIO, schedule: Schedule, labels: Mapping[str, str], header: bool) -> None:
    """A row for each attempt, with `labels` as further columns."""
    writer = csv.writer(file, lineterminator="\n")
    if header:
        writer.writerow((*_COLUMNS, *labels))
    tail = [_text(label) for label in labels.values()]
    writer.writerows((*_row(attempt), *tail) for attempt in schedule.attempts)


def _row(one: Attempt) -> tuple[object, ...]:
    times = (one.submitted, one.ready, one.placed, one.started, one.finished)
    lengths = (one.started - one.ready, one.finished - one.started)
    return (
        *(one.task, one.job, _text(one.step), one.number),
        *(_text(one.owner), _text(one.provider), _text(one.machine)),
        *(one.request.cpus, one.request.time_s),
        *(f"{value:.3f}".rstrip("0").rstrip(".") for value in (*times, *lengths)),
        one.outcome,
    )


def _text(value: str) -> str:
    """A spreadsheet must not take a name for a formula."""
    return f"'{value}" if value.startswith(_FORMULA) else value


def swf_lines(schedule: Schedule) -> Iterator[str]:
    """A record for each attempt, submitted when it became ready. Names become numbers."""
    attempts = sorted(schedule.attempts, key=lambda attempt: attempt.ready)
    widest = max((attempt.request.cpus for attempt in attempts), default=1)
    header = {
        "Version": "2.2",
        "Conversion": "rota",
        "MaxJobs": len(attempts),
        "MaxRecords": len(attempts),
        "UnixStartTime": int(schedule.start),
        "MaxNodes": len(schedule.machines),
        "MaxProcs": max(widest, sum(machine.cpus for machine in schedule.machines)),
        "Note": "each record is one attempt at a task; run times are rounded, to at least 1",
    }
    yield from (f"; {key}: {value}\n" for key, value in header.items())
    users: dict[str, int] = {}
    steps: dict[tuple[str, str], int] = {}
    providers: dict[str, int] = {}
    for number, one in enumerate(attempts, 1):
        asked = one.request
        fields = (
            number,
            int(one.ready - schedule.start),
            round(one.started - one.ready),
            max(round(one.finished - one.started), 1),
            asked.cpus,
            _UNKNOWN if one.cpu_s is None else round(one.cpu_s / asked.cpus),
            _kib_each(one.max_mem_mib, asked.cpus),
            asked.cpus,
            asked.time_s or _UNKNOWN,
            _kib_each(asked.mem_mib, asked.cpus),
            _SWF_STATUS.get(one.outcome, 0),
            users.setdefault(one.owner, len(users) + 1),
            _UNKNOWN,
            steps.setdefault((one.owner, one.step), len(steps) + 1),
            _UNKNOWN,
            providers.setdefault(one.provider, len(providers) + 1),
            _UNKNOWN,
            _UNKNOWN,
        )
        yield " ".join(map(str, fields)) + "\n"


def _kib_each(mib: float | None, cpus: int) -> int:
    return ceil(mib * 1024 / cpus) if mib else _UNKNOWN
