"""The core's objects and stored records, as clients see them."""

from collections import Counter

from rota.core.job import Job, Step
from rota.core.machine import Machine
from rota.model.ids import allocation_id, provider_of
from rota.model.records import AttemptRecord, JobRecord, Phase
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


def job_view(record: JobRecord, job: Job | None = None) -> JobView:
    """With the job itself, its steps and the time that is left too."""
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
        steps=[step_view(step) for step in job.steps] if job else None,
        time_left_s=_time_left_s(job) if job else None,
    )


def _time_left_s(job: Job) -> float | None:
    """At the present pace. A step that has finished no task is taken to be like the others."""
    runs = sum(step.record.usage.runs for step in job.steps)
    if not runs or not job.unfinished or not job.active:
        return None
    typical = sum(step.record.usage.total_s for step in job.steps) / runs
    work = 0.0
    for step in job.steps:
        # On average, a running task is half done.
        left = step.space.size - len(step.ended) - len(step.phases.get(Phase.RUNNING, ())) / 2
        work += left * (_mean_run_s(step) or typical)
    return work / job.active


def _mean_run_s(step: Step) -> float | None:
    usage = step.record.usage
    return usage.total_s / usage.runs if usage.runs else None


def step_view(step: Step) -> StepView:
    return StepView(
        id=step.id,
        name=step.spec.name,
        tasks=step.space.size,
        counts=step.counts(),
        after=[dependency.step for dependency in step.spec.after],
        max_parallel=step.record.max_parallel,
        mean_run_s=_mean_run_s(step),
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
        step=step.spec.name,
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
