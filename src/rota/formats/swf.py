"""Traces in the Standard Workload Format, cleaned as studies of backfilling clean them."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from math import ceil
from operator import attrgetter, itemgetter
from typing import NamedTuple

from rota.model.errors import InputError, Origin
from rota.model.limits import MAX_NUMBER
from rota.model.units import plural
from rota.model.workload import Arrival, Workload, lone_task

_FIELDS = 18
_USED = itemgetter(0, 1, 3, 4, 7, 8, 11)
_HEADER = re.compile(r"^[ \t]*;[ \t]*(\w+)[ \t]*:[ \t]*(\S+)", re.MULTILINE)
_LARGEST_TIME = 10**12


class _Record(NamedTuple):
    number: float
    submitted: float
    run_s: float
    allocated: float
    requested: float
    estimate_s: float
    user: float

    @property
    def cpus(self) -> int:
        return ceil(self.requested if self.requested > 0 else self.allocated)


def read_swf(text: str, file: str) -> Workload:
    header = {key.lower(): value for key, value in reversed(_HEADER.findall(text))}
    records = list(_records(text, file))
    if not records:
        raise InputError(
            "this trace has no jobs.", "Check that it is the right file.", Origin(file)
        )
    workload = Workload(name=os.path.basename(file), arrivals=[])
    workload.cpus = _size(header, records, workload.notes)
    estimated = any(record.estimate_s > 0 for record in records)
    if not estimated:
        workload.notes.append("The trace has no estimates, so run times stand in for them.")
    # In rota's own history, a task with no estimate had no time limit: its record is whole.
    needs_estimate = estimated and header.get("conversion") != "rota"
    dropped: Counter[str] = Counter()
    cut = 0
    for record in records:
        if flaw := _flaw(record, workload.cpus, needs_estimate):
            dropped[flaw] += 1
            continue
        number, submitted, run_s, _, _, limit_s, user = record
        if not estimated:
            limit_s = run_s
        elif 0 < limit_s < run_s:
            run_s, cut = limit_s, cut + 1
        spec = lone_task(record.cpus, ceil(limit_s) if limit_s > 0 else None)
        workload.arrivals.append(Arrival(int(number), submitted, _owner(user), spec, [run_s]))
    workload.dropped = dict(dropped)
    if not workload.arrivals:
        reasons = ", ".join(f"{count:,} with {flaw}" for flaw, count in dropped.items())
        raise InputError(f"no job of this trace can be used: {reasons}.", origin=Origin(file))
    if cut:
        workload.notes.append(f"Run times were cut to the estimate for {plural(cut, 'job')}.")
    workload.arrivals.sort(key=attrgetter("time"))
    return workload


@lru_cache(maxsize=4096)
def _owner(user: float) -> str:
    return f"u{user:.0f}"


def _records(text: str, file: str) -> Iterator[_Record]:
    for at, line in enumerate(text.split("\n"), 1):
        fields = line.partition(";")[0].split()
        if not fields:
            continue
        if len(fields) != _FIELDS:
            raise InputError(
                f"this line has {plural(len(fields), 'field')}, and a job has {_FIELDS}.",
                'Write -1 for what is unknown, and start a comment with ";".',
                Origin(file, at),
            )
        try:
            record = _Record._make(map(float, _USED(fields)))
            sound = sum(map(abs, record)) < _LARGEST_TIME and max(record[2:6]) <= MAX_NUMBER
        except ValueError:
            sound = False
        if not sound:
            raise InputError(
                f"{_culprit(fields)} is not a number that a trace can hold.",
                "Write it in digits, or -1 if it is unknown.",
                Origin(file, at),
            )
        yield record


def _culprit(fields: list[str]) -> str:
    def badness(at: int) -> float:
        plain = re.fullmatch(r"[-+]?[0-9]+\.?[0-9]*", fields[at])
        return abs(float(fields[at])) if plain else float("inf")

    at = max(_USED(range(_FIELDS)), key=badness)
    return f'"{fields[at][:40]}" in field {at + 1}'


def _size(header: dict[str, str], records: list[_Record], notes: list[str]) -> int:
    for key in ("maxprocs", "maxnodes"):
        if re.fullmatch(r"0*[1-9][0-9]{0,8}", header.get(key, "")):
            return int(header[key])
    widest = max(ceil(max(record.allocated, record.requested, 1)) for record in records)
    notes.append(f"The trace has no MaxProcs, so its widest job stands in: {widest:,}.")
    return widest


def _flaw(record: _Record, most_cpus: int, needs_estimate: bool) -> str | None:
    if record.allocated > most_cpus or record.requested > most_cpus:
        return "more processors than MaxProcs"
    if record.allocated <= 0 and record.requested <= 0:
        return "no processors"
    if record.run_s <= 0:
        return "no run time"
    if needs_estimate and record.estimate_s <= 0:
        return "no estimate"
    return "no submit time" if record.submitted < 0 else None
