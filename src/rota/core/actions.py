"""What users do to their tasks. Each gives the number of tasks that it changed."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from rota.core import allocations, attempts, cancelling, dependencies, jobs
from rota.core.events import Cancel, Edit, Hold, Release, Retry, Tasks
from rota.core.job import Job, Step
from rota.core.profiles import changed, differences
from rota.core.restore import restore_job
from rota.core.state import State
from rota.model.job import Options
from rota.model.ranges import RangeSet
from rota.model.records import UNSTARTED, Difference, Phase, TaskRecord, VersionRecord
from rota.model.requests import Changes
from rota.model.units import plural

_IN_PROGRESS = (Phase.ASSIGNED, Phase.RUNNING, Phase.IN_REVIEW)
_Action = TypeVar("_Action", Cancel, Hold, Release, Edit)


def _on_its_job(act: Callable[[State, Job, _Action], int]) -> Callable[[State, _Action], int]:
    """A job that has left memory is over, and there is nothing to do to it."""
    return lambda state, event: act(state, job, event) if (job := state.jobs.get(event.job)) else 0


@_on_its_job
def cancel(state: State, job: Job, event: Cancel) -> int:
    return _told(state, job, event.tasks, "cancelled", cancelling.cancel(state, job, event.tasks))


@_on_its_job
def hold(state: State, job: Job, event: Hold) -> int:
    """A task that has started carries on, and is held if it comes to run again."""
    count = 0
    for step, positions in job.by_step(event.tasks):
        count += len(step.among(positions, (Phase.ASSIGNED,)))
        for position in step.among(positions, _IN_PROGRESS):
            state.task(step, position).hold_next = True
        sources = (Phase.WAITING, Phase.QUEUED, Phase.DELAYED)
        count += len(state.gather(step, positions, sources, Phase.HELD))
    allocations.recall_unstarted(state, job, event.tasks)
    return _told(state, job, event.tasks, "held", count)


@_on_its_job
def release(state: State, job: Job, event: Release) -> int:
    count = 0
    for step, positions in job.by_step(event.tasks):
        if step.record.hook_error:
            continue
        count += len(step.among(positions, (Phase.HELD,)))
        state.reprofile(step, positions - step.ended, lambda profile: replace(profile, refused=()))
        for task in step.records(positions):
            if task.hold_next or task.hold_reason:
                task.hold_next, task.hold_reason = False, None
                state.task(step, task.position)
            if task.in_review and step.phase_of(task.position) is Phase.HELD:
                attempts.review(state, step, task.in_review, Phase.HELD)
        dependencies.admit(state, step, state.gather(step, positions, (Phase.HELD,), Phase.WAITING))
    allocations.recall_leads(state)
    return _told(state, job, event.tasks, "released", count)


@_on_its_job
def edit(state: State, job: Job, event: Edit) -> int:
    editable = {
        step.index: step.among(positions, (*UNSTARTED, Phase.ASSIGNED))
        for step, positions in job.by_step(event.tasks)
    }
    count = sum(map(len, editable.values()))
    diff = _change(state, job, editable, event.changes)
    if event.whole_job and event.changes.priority is not None:
        job.record.priority = event.changes.priority
        state.ledger.jobs[job] = None
    if event.changes.max_parallel is not None:
        limit = event.changes.max_parallel or None
        for limited in [job] if event.whole_job else [job.steps[at] for at in event.tasks]:
            before, limited.record.max_parallel = limited.record.max_parallel, limit
            if before != limit:
                old, new = str(before or "none"), str(limit or "none")
                subject = str(limited.id)
                diff.append(
                    Difference(subject=subject, tasks=count, field="max_parallel", old=old, new=new)
                )
            if isinstance(limited, Step):
                state.ledger.steps[limited] = None
    if notes := _new_version(state, job, diff):
        _told(state, job, editable, "edited", count, notes)
        allocations.recall_unstarted(state, job, editable)
        allocations.recall_leads(state)
    return count


def retry(state: State, event: Retry) -> int:
    job = state.jobs.get(event.job) or (event.stored and restore_job(event.stored))
    if not job:
        return 0
    ended = {
        step.index: step.among(positions, (Phase.FAILED, Phase.CANCELLED))
        for step, positions in job.by_step(event.tasks)
    }
    was_blocked = job.record.blocked_by is not None
    if not was_blocked and not any(ended.values()):
        return 0
    state.jobs[job.id] = job
    job.record.finished, job.record.blocked_by, job.record.fails = None, None, 0
    job.record.aborted_by = None
    state.ledger.jobs[job] = None
    notes = _new_version(state, job, _change(state, job, ended, event.changes))
    for step, positions in job.by_step(ended):
        for task in step.records(positions):
            step.tasks[task.position] = _afresh(task)
            state.task(step, task.position)
        state.gather(step, positions, (Phase.FAILED, Phase.CANCELLED), Phase.WAITING)
    if was_blocked:
        for step in job.steps:
            blocked = state.gather(step, step.space.everything(), (Phase.BLOCKED,), Phase.WAITING)
            ended[step.index] = ended.get(step.index, RangeSet()) | blocked
    count = sum(map(len, ended.values()))
    _told(state, job, ended, "retried", count, notes)
    count += dependencies.reopen(state, job, ended)
    jobs.open_gates(state, job, event.ended_jobs)
    state.unsettle(job.batches)
    allocations.recall_leads(state)
    return 0 if job.record.blocked_by is not None else count


def _afresh(task: TaskRecord) -> TaskRecord:
    """With its allowances restored. Attempts go on counting, since each has its own output."""
    return TaskRecord(
        job=task.job,
        step=task.step,
        position=task.position,
        attempts=task.attempts,
        failed_on=task.failed_on,
        allocation=task.allocation,
        reschedules=task.reschedules,
        ports=task.ports,
    )


def _change(state: State, job: Job, tasks: Tasks, changes: Changes) -> list[Difference]:
    diff = []
    for step, positions in job.by_step(tasks):
        for lane in step.lanes:
            if part := lane.positions & positions:
                one = len(part) == 1 < step.space.size
                subject = step.task_id(part.first) if one else step.id
                diff += [
                    Difference(subject=subject, tasks=len(part), field=field, old=old, new=new)
                    for field, old, new in differences(lane.profile, changed(lane.profile, changes))
                ]
        state.reprofile(step, positions, lambda profile: changed(profile, changes))
        if changes.options:
            diff += _change_options(state, step, changes.options)
    return diff


def _change_options(state: State, step: Step, options: Options) -> list[Difference]:
    job, before, tasks = step.job, step.kind.options, step.space.size - len(step.ended)
    step.respecify(replace(step.spec, options=before | options))
    for batch in dict.fromkeys(batch for *_, batch in step.batch_spans):
        batch.spec = replace(batch.spec, options=batch.spec.options | options)
        job.spec.batches[batch.number] = batch.spec
    state.ledger.specs[job] = None
    return [
        Difference(
            subject=step.id,
            tasks=tasks,
            field=name,
            old=str(before.get(name, "none")),
            new=str(new),
        )
        for name, new in options.items()
        if new != before.get(name)
    ]


def _new_version(state: State, job: Job, diff: list[Difference]) -> list[str]:
    """Gives what has changed, in a few words. With no change there is no new version."""
    if diff:
        job.record.version += 1
        state.ledger.jobs[job] = None
        state.ledger.versions.append(
            VersionRecord(job=job.id, version=job.record.version, time=state.now, differences=diff)
        )
    notes: dict[str, list[str]] = {}
    for one in diff:
        notes.setdefault(one.subject, []).append(f"{one.field} {one.old} -> {one.new}")
    return list(dict.fromkeys(", ".join(dict.fromkeys(each)) for each in notes.values()))


def _told(
    state: State, job: Job, tasks: Tasks, event: str, count: int, notes: list[str] | None = None
) -> int:
    """Enter an action in the history of the narrowest thing that it was about."""
    if not count and not notes:
        return 0
    message = "; ".join([plural(count, "task"), *(notes or [])[:5]])
    steps = job.by_step(tasks)
    if len(steps) == 1 and len(steps[0][1]) == 1:
        state.tell(steps[0][0], event, "; ".join(notes or []), steps[0][1].first)
    else:
        state.tell(steps[0][0] if len(steps) == 1 else job, event, message)
    return count
