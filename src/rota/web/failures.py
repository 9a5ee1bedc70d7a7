"""Failures by cause, each with its latest example."""

from collections.abc import Iterable
from typing import NamedTuple

from rota.model.failures import Failures
from rota.model.states import TaskState
from rota.model.tail import TAIL_BYTES
from rota.model.views import JobView
from rota.service.views import job_view
from rota.web.visit import Visit


class Cause(NamedTuple):
    failures: Failures
    job: JobView
    step: str
    task: str
    state: TaskState
    """Of that task now."""
    said: str
    """The last line of its stderr, or else rota's own words. Empty for other users."""


def causes(visit: Visit, found: Iterable[Failures]) -> list[Cause]:
    return [_cause(visit, one) for one in found]


def _cause(visit: Visit, one: Failures) -> Cause:
    desk = visit.desk
    record = desk.lookup.record(one.job)
    step, said = desk.lookup.job(record).steps[one.step], ""
    if visit.caller.manages(record.owner):
        attempts = desk.service.store.attempts_at(one.job, one.step, one.position)
        said = next(a.message or "" for a in attempts if a.number == one.number)
        if one.code:  # For any other cause, rota knows better than the task did.
            size = desk.logs.describe(step, one.position, "stderr", one.number).size
            tail = desk.logs.read(
                step, one.position, "stderr", one.number, max(size - TAIL_BYTES, 0)
            )
            said = (tail.decode(errors="replace").strip().splitlines() or [said])[-1][:300]
    task, state = step.task_id(one.position), step.phase_of(one.position).state
    return Cause(one, job_view(record), step.spec.name, task, state, said)
