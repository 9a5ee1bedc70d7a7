"""The long lists: jobs, and a job's tasks and allocations. Filters live in the address."""

from msgspec import to_builtins

from rota.core.job import shown_counts
from rota.model.errors import InputError
from rota.model.requests import Selection
from rota.model.states import JobState, TaskState
from rota.model.views import AllocationView, TaskView
from rota.service.allocation_views import allocation_view
from rota.service.views import job_view, phase_counts
from rota.store.store import NEWEST
from rota.web.job import heading
from rota.web.visit import PAGE, Page, Visit

_MEMBERS_READ = 2000
"""A page of allocations ends early once their batches have this many tasks."""


def jobs(visit: Visit) -> Page:
    state = visit.choice("state", JobState)
    records = visit.desk.service.store.matching_jobs(
        visit.text("q").split()[:10],
        [state] if state else JobState,
        visit.text("owner") or None,
        visit.text("namespace") or None,
        visit.number("before") or NEWEST,
        PAGE + 1,
    )
    return Page(
        "jobs",
        {
            "jobs": [job_view(record) for record in records[:PAGE]],
            "older": records[PAGE - 1].id if records[PAGE:] else None,
            "states": list(JobState),
        },
    )


def tasks(visit: Visit, number: str) -> Page:
    desk, caller = visit.desk, visit.caller
    job, values = heading(visit, number)
    state, step = visit.choice("state", TaskState), visit.text("step")
    ids, mistake, picks = [f"{job.id}/{step}" if step else str(job.id)], None, []
    if visit.text("where"):  # Otherwise anyone could guess at the values of another's parameters.
        caller.check_manages(job.id, job.record.owner, "search it by its parameters")
    try:
        selection = Selection(ids=ids, states=[state] if state else [], where=_where(visit))
        picks = desk.lookup.pick(selection, caller.name)
        values["selection"] = to_builtins(selection)
    except InputError as error:  # Half-typed, most likely, so the form stays.
        mistake = error
    parts = [part for pick in picks for part in pick.by_step()]
    page = visit.slice(sum(len(positions) for _, positions in parts))
    found: list[TaskView] = []
    offset = page.start
    for its, positions in parts:
        if offset < len(positions) and len(found) < PAGE:
            found += desk.reports.task_views(its, positions.slice(offset, PAGE - len(found)))
        offset = max(0, offset - len(positions))
    values |= {
        "tasks": [visit.shown(job.record.owner, task) for task in found],
        "page": page,
        "mistake": mistake,
        "filtered": not all(pick.whole for pick in picks),
        "counts": {state: page.total} if state else shown_counts(phase_counts(picks)),
        "states": list(TaskState),
        "steps": list(dict.fromkeys([*list(job.step_named)[:200], *filter(None, [step])])),
    }
    return Page("job_tasks", values)


def _where(visit: Visit) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for condition in visit.text("where").split():
        name, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f'"{condition}" is not a condition.', "Write it like lr=0.1.")
        where.setdefault(name, []).append(value)
    return where


def allocations(visit: Visit, number: str) -> Page:
    job, values = heading(visit, number)
    store, members, older = visit.desk.service.store, 0, None
    found: list[AllocationView] = []
    last = visit.number("before") or NEWEST
    for record in store.latest_allocations(job.id, last, PAGE + 1):
        if len(found) == PAGE or members >= _MEMBERS_READ:
            older = last
            break
        found.append(visit.shown(job.record.owner, allocation_view(store, job, record)))
        last, members = record.id, members + len(record.members)
    return Page("job_allocations", values | {"allocations": found, "older": older})
