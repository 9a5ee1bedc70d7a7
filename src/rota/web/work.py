"""The pages of one task and of one allocation."""

from rota.model.allocation_detail import PartState
from rota.model.errors import NotFoundError
from rota.model.views import AllocationView, AttemptView, TaskView
from rota.service import views
from rota.service.allocation_views import allocation_view
from rota.service.gauges import Gauges
from rota.service.logs import Stream
from rota.service.lookup import Subject
from rota.web import logs
from rota.web.visit import Page, Visit

_MEMBERS = 20


def task(gauges: Gauges, visit: Visit, text: str) -> Page:
    desk = visit.desk
    subject = desk.lookup.subject(text, visit.caller.name)
    owner = subject.job.record.owner
    detail = visit.shown(owner, desk.reports.detail(visit.caller.name, text))
    assert detail.task is not None
    attempts, wanted = detail.task.attempts, visit.number("attempt")
    attempt = next((one for one in attempts if one.number == wanted), attempts and attempts[-1])
    values = _shared(visit, subject, detail.task, attempt or None, subject.id)
    values["using"] = gauges.of(subject.id, attempt or None)
    held = next(
        (one for one in detail.allocations if attempt and one.id == attempt.allocation), None
    )
    values["companions"] = [part for part in held.states if "/" not in part.name] if held else []
    return Page("task", values | {"detail": detail, "job": detail.job, "held": held})


def allocation(gauges: Gauges, visit: Visit, text: str) -> Page:
    """Why, usage and output are those of the chosen member, or of the first yet to succeed."""
    desk, name = visit.desk, visit.caller.name
    subject, record = desk.lookup.subject(text, name), desk.lookup.allocation(text)
    assert record is not None
    job, owner = subject.job, subject.job.record.owner
    held = allocation_view(desk.service.store, job, record)
    chosen = visit.text("member") or subject.id
    if chosen in held.tasks:
        subject = desk.lookup.subject(chosen, name)
    elif chosen != subject.id and all(part.name != chosen for part in held.states):
        raise NotFoundError(f'{held.id} has no member "{chosen}".')
    assert subject.step is not None and subject.position is not None
    attempts = desk.service.store.attempts_at(job.id, subject.step.index, subject.position)
    its = visit.shown(owner, views.task_view(subject.step, subject.position, attempts))
    attempt = next((one for one in its.attempts if one.allocation == held.id), None)
    values = _shared(
        visit, subject, its, attempt, chosen if "/" in chosen else f"{held.id}/{chosen}"
    )
    values["using"] = gauges.of(subject.id, attempt)
    page = visit.slice(len(held.states), _MEMBERS)
    held.states = _in_running_order(held)[page.start : page.stop]
    values |= {"held": visit.shown(owner, held), "job": views.job_view(job.record)}
    return Page("allocation", values | {"page": page, "chosen": chosen})


def _in_running_order(held: AllocationView) -> list[PartState]:
    """The setup, sidecars, tasks, and the cleanup."""
    places = {name: at for at, name in enumerate([*held.tasks, "cleanup"])} | {"setup": -2}
    return sorted(held.states, key=lambda part: places.get(part.name, -1))


def _shared(
    visit: Visit, subject: Subject, its: TaskView, attempt: AttemptView | None, output_of: str
) -> dict[str, object]:
    owner, log = subject.job.record.owner, None
    mine = visit.caller.manages(owner)
    if mine and (attempt or output_of != subject.id):
        number = attempt.number if attempt else None
        log = logs.window(visit, output_of, number, _telling_stream(visit, subject, attempt))
    return {
        "task": its,
        "attempt": attempt,
        "mine": mine,
        "why": visit.shown(owner, visit.desk.why.explain(subject)),
        "output": log,
        "window": logs.WINDOW,
    }


def _telling_stream(visit: Visit, subject: Subject, attempt: AttemptView | None) -> Stream:
    """stdout, unless an attempt that has ended wrote only to stderr."""
    _, step, position = subject
    if step is None or position is None or attempt is None or attempt.finished is None:
        return "stdout"
    out = visit.desk.logs.describe(step, position, "stdout", attempt.number)
    err = visit.desk.logs.describe(step, position, "stderr", attempt.number)
    return "stderr" if err.size and not out.size else "stdout"
