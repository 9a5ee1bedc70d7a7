"""A job's arrival and departure, and its dependencies on other jobs."""

from collections.abc import Container, Iterator, Mapping

from rota.core import dependencies
from rota.core.effects import JobEnded
from rota.core.events import StepVetted, Submit
from rota.core.job import Job, Step
from rota.core.policy.sizing import sized
from rota.core.profiles import first_profile
from rota.core.state import State
from rota.model.collector import collector_paused
from rota.model.job import StepTable
from rota.model.ranges import RangeSet, Span
from rota.model.records import SMALLEST_CHUNK, JobRecord, Phase, Profile, Usage, chunk_for
from rota.model.states import JobState, When
from rota.model.steps import up_to_date
from rota.model.units import plural

_QUEUED = Phase.QUEUED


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
    job = Job(record, spec)
    if job.unfinished > SMALLEST_CHUNK:
        record.chunk = chunk_for(job.unfinished)
    return job


def submit(state: State, event: Submit) -> int:
    if isinstance(event.spec.steps, StepTable):
        with collector_paused():
            return _submit(state, event)
    return _submit(state, event)


def _submit(state: State, event: Submit) -> int:
    """A step is stored only once it differs from what its spec implies."""
    job = build(state, event, state.now)
    state.counters.job = job.id
    state.jobs[job.id] = job
    state.ledger.specs[job] = state.ledger.jobs[job] = None
    state.tell(job, "submitted", f"{plural(job.unfinished, 'task')}, by {event.owner}")
    done = up_to_date(job.spec.steps)
    for step, phase in first_phases(job, done):
        step.enter(step.everything(), phase)
        if phase is _QUEUED:
            state.queue.update(step)
    if done or job.record.awaiting or job.batches or event.hook_errors or event.past_usage:
        _apply_exceptions(state, job, event, done)
    return job.id


def _apply_exceptions(state: State, job: Job, event: Submit, done: dict[int, list[Span]]) -> None:
    for at, error in event.hook_errors.items():
        step = job.steps[at]
        step.record.hook_error = error
        state.ledger.steps[step] = None
        state.gather(step, step.everything(), (Phase.WAITING, Phase.QUEUED), Phase.HELD)
        state.tell(step, "held", error)
    for at, usage in event.past_usage.items():
        size_step(state, job.steps[at], usage)
    if done:
        tasks = {at: RangeSet(spans) for at, spans in done.items()}
        dependencies.end_together(state, job, tasks, (Phase.WAITING, Phase.HELD), Phase.UP_TO_DATE)
    if done or job.record.awaiting:
        open_gates(state, job, event.ended_jobs)
    elif job.batches:
        state.unsettle(job.batches)


def first_phases(job: Job, done: Container[int]) -> Iterator[tuple[Step, Phase]]:
    """Where a task is until something is stored about it. So this is part of the stored format."""
    spec, waiting = job.spec, Phase.WAITING
    for step in job.steps:
        if spec.held:
            yield step, Phase.HELD
        else:
            yield step, waiting if spec.after or step.waits or step.index in done else _QUEUED


def vetted(state: State, event: StepVetted) -> None:
    """None of the step's tasks has run, so it can still become whatever the hooks made of it."""
    job = state.jobs.get(event.job)
    if job is None or job.steps[event.step].record.hook_error is None:
        return
    step = job.steps[event.step]
    step.record.hook_error = event.error
    state.ledger.steps[step] = None
    if event.error is None and event.spec != step.spec:
        step.record.max_parallel = event.spec.max_parallel
        state.reprofile(step, step.everything(), lambda _: first_profile(job.spec, event.spec))
        step.respecify(event.spec)
        state.ledger.specs[job] = None


def size_step(state: State, step: Step, usage: Usage) -> None:
    """Size the step's `auto` tasks that have yet to be assigned."""

    def size(profile: Profile) -> Profile:
        return sized(profile, usage, state.could_run(step))

    if any(lane.positions and size(lane.profile) != lane.profile for lane in step.lanes):
        unassigned = (Phase.WAITING, Phase.QUEUED, Phase.HELD)
        state.reprofile(step, step.among(step.everything(), unassigned), size)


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
    waiting = Phase.WAITING
    for step in job.order:
        if waiting in step.phases:
            dependencies.admit(state, step, step.phases[waiting].copy())


def _hear_of_end(state: State, job: Job, other: int, ending: JobState | None) -> None:
    """An ending of None is that of a job that has been purged or has expired."""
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
    None: "is no longer kept",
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
