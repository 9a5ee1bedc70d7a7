"""The core's objects and stored records, as clients see them."""

from collections import Counter

from rota.core.job import Job, Step
from rota.core.machine import Machine
from rota.model.collector import collector_paused
from rota.model.ids import allocation_id, provider_of
from rota.model.records import AttemptRecord, JobRecord, Phase, StepRecord
from rota.model.steps import MAX_LISTED
from rota.model.units import format_duration
from rota.model.views import (
    AttemptView,
    JobView,
    StepView,
    TaskView,
)
from rota.service.lookup import Picked

_REASONS = {
    Phase.WAITING: "dependency",
    Phase.BLOCKED: "dependency",
    Phase.UNNEEDED: "dependency",
    Phase.UP_TO_DATE: "up_to_date",
    Phase.DELAYED: "retry_delay",
}


def job_view(record: JobRecord, job: Job | None = None, *, brief: bool = False) -> JobView:
    """With the job itself, the time that is left too, and its steps unless `brief` and many."""
    listed = job and not (brief and len(job.steps) > MAX_LISTED)
    return JobView(
        id=record.id,
        name=record.name,
        owner=record.owner,
        namespace=record.namespace,
        version=record.version,
        state=record.state,
        counts=record.counts,
        tasks=sum(record.counts.values()),
        priority=record.priority,
        max_parallel=record.max_parallel,
        dir=record.dir,
        submitted=record.submitted,
        started=record.started,
        finished=record.finished,
        steps=_step_views(job) if job and listed else None,
        time_left_s=_time_left_s(job) if job else None,
    )


def _time_left_s(job: Job) -> float | None:
    """At the present pace. A step that has finished no task is taken to be like the others."""
    if not job.unfinished or not job.active:
        return None
    # Of very many steps, an even sample tells enough.
    steps = job.steps[:: -(-len(job.steps) // MAX_LISTED)]
    usages = [step.record.usage for step in steps if step.ended]
    if not (runs := sum(usage.runs for usage in usages)):
        return None
    typical = sum(usage.total_s for usage in usages) / runs
    work = tasks = 0.0
    for step in steps:
        # On average, a running task is half done.
        unended = step.space.size - len(step.ended)
        left = unended - len(step.phases.get(Phase.RUNNING, ())) / 2
        work += left * ((_mean_run_s(step.record) if step.ended else None) or typical)
        tasks += unended
    return (work * job.unfinished / tasks if tasks else typical * job.unfinished) / job.active


def _mean_run_s(record: StepRecord) -> float | None:
    usage = record.usage
    return usage.total_s / usage.runs if usage.runs else None


@collector_paused()
def _step_views(job: Job) -> list[StepView]:
    return list(map(step_view, job.steps))


def step_view(step: Step) -> StepView:
    record = step.record_to_read()
    return StepView(
        id=step.id,
        name=step.name,
        tasks=step.space.size,
        counts=step.counts(),
        after=[upstream.name for upstream in step.upstream],
        max_parallel=record.max_parallel,
        mean_run_s=_mean_run_s(record),
    )


def phase_counts(picks: list[Picked]) -> Counter[Phase]:
    counts: Counter[Phase] = Counter()
    for pick in picks:
        if pick.whole:
            counts += pick.job.counts
            continue
        for step, positions in pick.by_step():
            counts.update({phase: len(some & positions) for phase, some in step.phases.items()})
    return counts


def task_view(step: Step, position: int, attempts: list[AttemptRecord]) -> TaskView:
    phase, profile = step.phase_of(position), step.lane_of(position).profile
    reason = _REASONS.get(phase)
    if phase is Phase.FAILED:
        reason = attempts[-1].outcome
    elif phase is Phase.HELD:
        reason = hold_reason(step, position)
    return TaskView(
        id=step.task_id(position),
        job=step.job.id,
        step=step.name,
        index=step.space.index(position),
        params=step.space.params(position),
        state=phase.state,
        reason=reason,
        cpus=profile.request.cpus,
        mem_mib=profile.request.mem_mib,
        gpus=profile.request.gpus,
        time_s=profile.request.time_s,
        priority=profile.priority,
        attempts=[attempt_view(attempt) for attempt in attempts],
    )


def hold_reason(step: Step, position: int) -> str | None:
    """What a hook or a provider said, if it was not a user who held the task."""
    task, refused = step.tasks.get(position), step.lane_of(position).profile.refused
    refusals = "; ".join(f"{provider} refused it: {words}" for provider, words in refused)
    return step.record.hook_error or (task and task.hold_reason) or refusals or None


def attempt_view(attempt: AttemptRecord) -> AttemptView:
    return AttemptView(
        number=attempt.number,
        allocation=allocation_id(attempt.allocation),
        provider=provider_of(attempt.machine),
        machine=attempt.machine,
        outcome=attempt.outcome,
        exit_code=attempt.exit_code,
        signal=attempt.signal,
        started=attempt.started,
        finished=attempt.finished,
        max_mem_mib=attempt.max_mem_mib,
        cpu_s=attempt.cpu_s,
        gpus=list(attempt.gpus),
        message=attempt.message,
    )


def bench_message(machine: Machine, now: float) -> str:
    jobs = ", ".join(map(str, machine.record.strikes))
    rest = format_duration((machine.record.benched_until or now) - now)
    why = f"tasks of jobs {jobs} failed there and then succeeded elsewhere; " if jobs else ""
    return f"{why}it is tried again in {rest}"
