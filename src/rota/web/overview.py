"""The first page: what runs, what waits and why, and what has gone wrong."""

from collections import Counter

from rota.model.states import JobState, TaskState
from rota.service.clusters.views import providers
from rota.service.lookup import Subject
from rota.service.views import job_view
from rota.web import capacity
from rota.web.failures import causes
from rota.web.visit import Page, Visit

_SHOWN = 8
_CAUSES_SHOWN = 6
"""Fewer than the finished jobs that stay in memory, or each view would read them all back."""
_RECENT_S = 86400
_CAUSES_COUNTED = 1000


def overview(visit: Visit) -> Page:
    desk, service = visit.desk, visit.desk.service
    jobs = list(service.state.jobs.values())
    tasks: Counter[TaskState] = Counter()
    for job in jobs:
        tasks.update(job.record.counts)
    running = [job for job in jobs if job.record.state is JobState.RUNNING]
    waiting = [job for job in jobs if job.record.state is not JobState.RUNNING]
    failures = service.store.latest_failures(visit.now - _RECENT_S, _CAUSES_COUNTED)
    places = providers(service, visit.caller)
    return Page(
        "overview",
        {
            "fresh": service.state.counters.job == 0,
            "tasks": tasks,
            "running": [job_view(job.record) for job in running[-_SHOWN:][::-1]],
            "running_jobs": len(running),
            "waiting": [
                (
                    job_view(job.record),
                    visit.shown(job.record.owner, desk.why.explain(Subject(job))),
                )
                for job in waiting[:_SHOWN]
            ],
            "waiting_jobs": len(waiting),
            "troubled_jobs": len({one.job for one in failures}),
            "causes": causes(visit, failures[:_CAUSES_SHOWN]),
            "providers": [(place, capacity.meters_of(place)) for place in places],
            "colours": capacity.colours(visit),
        },
    )
