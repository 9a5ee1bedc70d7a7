"""A job's page, and its tabs for versions and statistics."""

from rota.core.job import Job
from rota.model.states import TaskState
from rota.service.lookup import Subject
from rota.service.views import job_view
from rota.web.charts import Charts
from rota.web.failures import causes
from rota.web.graph import draw
from rota.web.timeline import timeline
from rota.web.visit import Page, Visit

_STEPS = 60
_CAUSES = 20
_VERSIONS = 20


def heading(visit: Visit, number: str) -> tuple[Job, dict[str, object]]:
    """The job, and what the top of each of its tabs shows."""
    job = visit.desk.lookup.job(visit.desk.lookup.record(int(number)))
    return job, {
        "job": visit.shown(job.record.owner, job_view(job.record)),
        "mine": visit.caller.manages(job.record.owner),
    }


def summary(visit: Visit, number: str) -> Page:
    desk, (job, values) = visit.desk, heading(visit, number)
    owner, store, subject = job.record.owner, desk.service.store, Subject(job)
    state = visit.choice("state", TaskState)
    steps = [s for s in job.order if not state or any(phase.state is state for phase in s.phases)]
    page = visit.slice(len(steps), _STEPS)
    values |= {
        "why": visit.shown(owner, desk.why.explain(subject)),
        "forecast": None if job.record.state.ended else desk.analyses.outlook(job),
        "graph": draw(steps[page.start : page.stop]),
        "page": page,
        "large": len(job.steps) > _STEPS,
        "causes": causes(visit, store.failures_of(job.id, _CAUSES)),
        "timeline": timeline(store, job, visit.now),
        "listening": [visit.shown(owner, one) for one in desk.reports.allocations_of_note(subject)],
    }
    return Page("job", values)


def versions(visit: Visit, number: str) -> Page:
    job, values = heading(visit, number)
    owner, reports = job.record.owner, visit.desk.reports
    found = reports.versions(job.record)[::-1]
    page = visit.slice(len(found), _VERSIONS)
    values |= {
        "versions": [visit.shown(owner, one) for one in found[page.start : page.stop]],
        "page": page,
        "history": [visit.shown(owner, entry) for entry in reports.history(Subject(job))[-100:]],
    }
    return Page("job_versions", values)


def report(charts: Charts, visit: Visit, number: str) -> Page:
    job, values = heading(visit, number)
    return Page("job_report", values | {"charts": charts.of(job.record)})
