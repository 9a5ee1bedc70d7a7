"""A job's latest attempts, side by side in time on each machine."""

from collections.abc import Iterator
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from rota.core.job import Job
from rota.model.records import AttemptRecord
from rota.store.store import NEWEST, Store

_ATTEMPTS = 120


class Bar(NamedTuple):
    task: str
    attempt: AttemptRecord
    lane: int
    left: float
    """A fraction of the timeline's length, like `width`."""
    width: float


class Timeline(NamedTuple):
    machines: dict[str, list[Bar]]
    start: float
    length_s: float
    shown: int
    cut: bool
    """Whether there were earlier attempts."""


def timeline(store: Store, job: Job, now: float) -> Timeline | None:
    found = list(islice(_latest(store, job), _ATTEMPTS + 1))
    attempts = sorted(found[:_ATTEMPTS], key=attrgetter("machine", "started"))
    if not attempts:
        return None
    start = min(one.started for one in attempts)
    length_s = max(max(one.finished or now for one in attempts) - start, 0.001)
    machines: dict[str, list[Bar]] = {}
    for machine, its in groupby(attempts, attrgetter("machine")):
        busy_until: dict[int, float] = {}
        for one in its:
            free = (lane for lane, end in busy_until.items() if end <= one.started)
            lane = next(free, len(busy_until))
            busy_until[lane] = end = max(one.finished or now, one.started)
            left, width = (one.started - start) / length_s, (end - one.started) / length_s
            bar = Bar(job.steps[one.step].task_id(one.position), one, lane, left, width)
            machines.setdefault(machine, []).append(bar)
    return Timeline(machines, start, length_s, len(attempts), len(found) > _ATTEMPTS)


def _latest(store: Store, job: Job) -> Iterator[AttemptRecord]:
    for allocation in store.latest_allocations(job.id, NEWEST, 4 * _ATTEMPTS):
        for member in reversed(allocation.members):
            if member.started is not None:
                attempts = store.attempts_at(job.id, member.step, member.position)
                yield from (one for one in attempts if one.allocation == allocation.id)
