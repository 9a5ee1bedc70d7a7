"""Forecasts, added to answers that are about something else."""

from msgspec.structs import replace

from rota.model.states import JobState
from rota.model.views import Progress, WhyView
from rota.service.analyses import Analyses
from rota.service.lookup import Subject

_MOST_JOBS = 20


async def why_with_outlook(analyses: Analyses, subject: Subject, answer: WhyView) -> WhyView:
    """A job that has not started is worth a moment's wait for its forecast."""
    job = subject.job
    if job.record.state not in (JobState.QUEUED, JobState.RUNNING):
        return answer
    waiting = job.record.started is None
    found = await analyses.outlook_soon(job) if waiting else analyses.outlook(job)
    if found is None:
        return answer
    now, events = analyses.service.clock(), []
    if waiting and found.start:
        events.append(f"start {found.start.phrase(now)}")
    if found.finish:
        events.append(f"finish {found.finish.phrase(now)}")
    if not events:
        return answer
    line = f"Job {job.id} is expected to {' and to '.join(events)}."
    return replace(answer, message=f"{answer.message}\n{line}")


def progress_with_outlook(analyses: Analyses, progress: Progress) -> Progress:
    """Without a forecast that rests on run times, the estimate from the present pace stays."""
    for view in progress.jobs[:_MOST_JOBS]:
        job = analyses.service.state.jobs.get(view.id)
        found = analyses.outlook(job) if job else None
        if found and found.finish and found.basis == "history":
            left_s = found.finish.expected - analyses.service.clock()
            view.time_left_s = left_s if left_s > 0 else view.time_left_s
    return progress
