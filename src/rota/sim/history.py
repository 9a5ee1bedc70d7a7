"""A server's stored past, as a report."""

import io
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from rota.core.job import Job
from rota.core.restore import restore_job
from rota.model.analyses import AskReport
from rota.model.config import Config
from rota.model.errors import InputError, NotFoundError
from rota.model.ids import provider_of
from rota.model.machine_records import MachineRecord
from rota.model.records import AttemptRecord, JobRecord, Phase
from rota.model.schedule import Attempt, MachineLog, Schedule
from rota.model.states import JobState, TaskState
from rota.model.statistics import Export, Report, Reported
from rota.model.units import plural
from rota.sim import exports, page
from rota.sim.statistics import summarise
from rota.sim.timeline import Ran, Timeline
from rota.sim.usage import step_uses
from rota.store.store import Store

MAX_REPORTED_TASKS = 2_000_000


class Past(NamedTuple):
    job: Job
    attempts: list[AttemptRecord]
    """Those that have ended, by task and then in order."""


def reported(store: Store, config: Config, ask: AskReport) -> Reported:
    records = job_records(store, ask.job, ask.since)
    timeline = Timeline()
    for job, attempts in pasts(store, records):
        record = job.record
        others = (store.job(int(on.job)) for on in job.spec.after)
        opened = max([record.submitted, *(other.finished or 0 for other in others if other)])
        ran = _with_placings(store, job, attempts)
        unneeded = job.counts[Phase.UNNEEDED]
        timeline.add(job.id, record.owner, job.spec, record.submitted, opened, ran, unneeded)
    schedule = timeline.schedule([])
    schedule.machines = _logs(store.snapshot().machines, config, schedule, ask.job is None)
    report = summarise(schedule, ask.deadline_s)
    report.steps = step_uses(schedule, {record.id: record.name for record in records})
    report.title = f"History of {plural(len(records), 'job')}"
    if ask.job is not None:
        report.title = f"Job {ask.job} ({records[0].name})"
    if running := sum(record.counts.get(TaskState.RUNNING, 0) for record in records):
        report.notes.append(f"Still running, and so left out: {plural(running, 'task')}.")
    return Reported(report=report, exports={k: _export(k, report, schedule) for k in ask.exports})


def _export(kind: Export, report: Report, schedule: Schedule) -> str:
    if kind == "swf":
        return "".join(exports.swf_lines(schedule))
    if kind == "csv":
        text = io.StringIO()
        exports.write_csv(text, schedule, {}, header=True)
        return text.getvalue()
    return (page.page if kind == "html" else page.body)([(report, schedule)])


def job_records(store: Store, job: int | None, since: float) -> list[JobRecord]:
    if job is None:
        every = store.latest_finished_jobs(JobState) + store.unfinished_jobs()
        records = sorted((one for one in every if one.submitted >= since), key=lambda one: one.id)
    elif record := store.job(job):
        records = [record]
    else:
        raise NotFoundError(f"job {job} {store.pruning.fate(job)}.")
    ran = (TaskState.SUCCEEDED, TaskState.FAILED)
    count = sum(record.counts.get(state, 0) for record in records for state in ran)
    if count > MAX_REPORTED_TASKS:
        raise InputError(
            f"that history has {count:,} tasks, and the limit is {MAX_REPORTED_TASKS:,}.",
            "Take less of it, as with --since 7d.",
        )
    return records


def pasts(store: Store, records: list[JobRecord]) -> Iterator[Past]:
    for record in records:
        job = restore_job(store.whole_job(record))
        attempts = [
            attempt
            for step in job.steps
            for attempt in store.attempts(job.id, step.index, (0, step.space.size))
            if attempt.finished is not None
        ]
        yield Past(job, attempts)


def _with_placings(store: Store, job: Job, attempts: list[AttemptRecord]) -> Iterator[Ran]:
    placings = {
        (allocation.id, member.step, member.position): (
            allocation.created,
            job.steps[member.step].lanes[member.profile].profile.request,
        )
        for allocation in store.allocations(job.id)
        for member in allocation.members
    }
    for attempt in attempts:
        yield attempt, *placings[attempt.allocation, attempt.step, attempt.position]


def _logs(
    machines: list[MachineRecord], config: Config, schedule: Schedule, whole: bool
) -> list[MachineLog]:
    """Where machines come and go, a provider is as large as the most that was used at once."""
    sizes = {
        name: provider.cpus or record.detected.cpus
        for record in machines
        if record.detected and not record.pilot
        if (provider := config.provider(provider_of(name := record.name)))
    }
    used: dict[str, list[Attempt]] = {name: [] for name in sizes} if whole else {}
    for attempt in schedule.attempts:
        name = attempt.machine if attempt.machine in sizes else attempt.provider
        used.setdefault(name, []).append(attempt)
    logs = []
    for name, attempts in used.items():
        busy = [(one.started, one.finished, one.request.cpus) for one in attempts]
        provider = config.providers.get(provider_of(name))
        logs.append(
            MachineLog(
                name=name,
                provider=provider_of(name),
                cpus=max(sizes.get(name, 1), _peak(busy)),
                watts=provider.platform.watts if provider else None,
                busy=busy,
            )
        )
    return logs


def _peak(busy: list[tuple[float, float, int]]) -> int:
    changes = sorted([*((a, cpus) for a, _, cpus in busy), *((b, -cpus) for _, b, cpus in busy)])
    return max(accumulate(change for _, change in changes), default=0)
