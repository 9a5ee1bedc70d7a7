"""A job's arrival and departure, and its dependencies on other jobs."""

from collections.abc import Mapping

from rota.core import dependencies
from rota.core.effects import JobEnded
from rota.core.events import StepVetted, Submit
from rota.core.job import Job, Step
from rota.core.policy.sizing import sized
from rota.core.profiles import first_profile
from rota.core.state import State
from rota.model.ranges import RangeSet
from rota.model.records import JobRecord, Phase, Profile, StepRecord, Usage
from rota.model.states import JobState, When
from rota.model.units import plural


def build(state: State, event: Submit, now: float) -> Job:
    """The job as it would be if accepted now. This changes nothing."""
    spec = event.spec
    record = JobRecord(
        id=state.counters.job + 1,
        name=spec.name,
        owner=event.owner,
        namespace=spec.namespace,
        dir=spec.dir,
        token=event.token,
        submitted=now,
        priority=spec.priority,
        max_parallel=spec.max_parallel,
        awaiting=sorted({int(on.job) for on in spec.after}) if spec.after else [],
    )
    steps = [
        StepRecord(
            job=record.id,
            step=at,
            name=step.name,
            profiles=[first_profile(spec, step)],
            max_parallel=step.max_parallel,
            usage=Usage(),
            hook_error=event.hook_errors.get(at),
        )
        for at, step in enumerate(spec.steps)
    ]
    return Job(record, spec, steps)


def submit(state: State, event: Submit) -> int:
    job = build(state, event, state.now)
    state.counters.job = job.id
    state.jobs[job.id] = job
    state.ledger.specs[job] = None
    state.tell(job, "submitted", f"{plural(job.unfinished, 'task')}, by {event.owner}")
    done = {}
    for step in job.steps:
        everything = step.space.everything()
        step.enter(everything, _first_phase(step))
        state.queue.update(step)
        state.ledger.steps[step] = None
        state.ledger.note_ranges(step, everything)
        if step.spec.up_to_date:
            done[step.index] = RangeSet(step.spec.up_to_date)
        if step.record.hook_error:
            state.tell(step, "held", step.record.hook_error)
        if step.index in event.past_usage:
            size_step(state, step, event.past_usage[step.index])
    if done:
        dependencies.end_together(state, job, done, (Phase.WAITING, Phase.HELD), Phase.UP_TO_DATE)
    if job.record.awaiting or job.counts[Phase.QUEUED] < job.unfinished or job.batches:
        open_gates(state, job, event.ended_jobs)
    return job.id


def _first_phase(step: Step) -> Phase:
    if step.job.spec.held or step.record.hook_error is not None:
        return Phase.HELD
    undecided = step.links or step.job.record.awaiting or step.spec.up_to_date
    return Phase.WAITING if undecided else Phase.QUEUED


def vetted(state: State, event: StepVetted) -> None:
    """None of the step's tasks has run, so it can still become whatever the hooks made of it."""
    job = state.jobs.get(event.job)
    if job is None or job.steps[event.step].record.hook_error is None:
        return
    step = job.steps[event.step]
    step.record.hook_error = event.error
    state.ledger.steps[step] = None
    if event.error is None and event.spec != step.spec:
        step.spec = job.spec.steps[step.index] = event.spec
        step.record.max_parallel = event.spec.max_parallel
        state.reprofile(
            step, step.space.everything(), lambda _: first_profile(job.spec, event.spec)
        )
        state.ledger.specs[job] = None


def size_step(state: State, step: Step, usage: Usage) -> None:
    """Size the step's `auto` tasks that have yet to be assigned."""

    def size(profile: Profile) -> Profile:
        return sized(profile, usage, state.could_run(step))

    if any(lane.positions and size(lane.profile) != lane.profile for lane in step.lanes):
        unassigned = (Phase.WAITING, Phase.QUEUED, Phase.HELD)
        state.reprofile(step, step.among(step.space.everything(), unassigned), size)


def open_gates(state: State, job: Job, ended_jobs: Mapping[int, JobState]) -> None:
    """Let a new or retried job begin, or make it wait for the jobs that it depends on."""
    if not job.record.awaiting:
        _admit_all(state, job)
    for other in list(job.record.awaiting):
        if other in state.jobs:
            state.awaited.setdefault(other, []).append(job.id)
        else:
            _hear_of_end(state, job, other, ended_jobs.get(other))


def _admit_all(state: State, job: Job) -> None:
    state.unsettle(job.batches)
    for step in job.order:
        if Phase.WAITING in step.phases:
            dependencies.admit(state, step, step.phases[Phase.WAITING].copy())


def _hear_of_end(state: State, job: Job, other: int, ending: JobState | None) -> None:
    """An ending of None is that of a job that has been purged."""
    record = job.record
    if other not in record.awaiting or record.blocked_by is not None:
        return
    state.ledger.jobs[job] = None
    came = When.SUCCESS if ending is JobState.SUCCEEDED else When.FAILURE
    wanted = {on.when for on in job.spec.after if int(on.job) == other} - {When.ALWAYS}
    if not wanted or (ending is not None and wanted == {came}):
        record.awaiting.remove(other)
        if not record.awaiting:
            _admit_all(state, job)
        return
    record.blocked_by = other
    state.tell(job, "skipped", f"job {other}, which it waited for, {_ENDINGS[ending]}")
    _admit_all(state, job)


_ENDINGS = {
    JobState.SUCCEEDED: "did not fail",
    JobState.FAILED: "failed",
    JobState.CANCELLED: "was cancelled",
    None: "has been purged",
}


def retire_finished(state: State) -> None:
    """Let jobs that are over leave memory, and tell those that wait for them."""
    changed = list(state.ledger.jobs)
    while changed:
        job = changed.pop()
        if job.unfinished or job.allocations or state.jobs.get(job.id) is not job:
            continue
        del state.jobs[job.id]
        job.record.finished = state.now
        state.tell(job, job.state, "")
        state.ledger.effects.append(JobEnded(job.id))
        if state.hooks.on_job_end:
            state.ledger.hooks_due.append(job.id)
        for waiting in state.awaited.pop(job.id, ()):
            if dependant := state.jobs.get(waiting):
                _hear_of_end(state, dependant, job.id, job.state)
                changed.append(dependant)
