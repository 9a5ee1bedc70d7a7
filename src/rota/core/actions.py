"""What users do to their tasks. Each gives the number of tasks that it changed."""

from collections.abc import Iterator

from rota.core import allocations, attempts, dependencies, jobs
from rota.core.events import Cancel, Edit, Hold, Release, Retry, Tasks
from rota.core.job import Job, Step
from rota.core.machine import Allocation
from rota.core.profiles import changed, describe_change
from rota.core.restore import restore_job
from rota.core.state import State
from rota.model.ranges import RangeSet, among_keys
from rota.model.records import Member, Phase, TaskRecord
from rota.model.requests import Changes
from rota.model.states import Outcome, When
from rota.model.units import plural

UNSTARTED = (Phase.WAITING, Phase.QUEUED, Phase.HELD, Phase.DELAYED)
_IN_PROGRESS = (Phase.ASSIGNED, Phase.RUNNING, Phase.IN_REVIEW)


def cancel(state: State, job: Job, event: Cancel) -> int:
    finished = []
    for step, positions in _by_step(job, event.tasks):
        for task in _troubled(step, step.among(positions, (Phase.IN_REVIEW, Phase.HELD))):
            attempt = task.in_review
            if attempt:
                state.task(step, task.position).in_review = None
                if attempt.outcome is Outcome.SUCCEEDED:
                    finished.append((step, attempt))
    tasks = {at: positions.copy() for at, positions in event.tasks.items()}
    for step, attempt in finished:
        tasks[step.index].remove(attempt.position, attempt.position + 1)
    count = dependencies.end_together(
        state, job, tasks, (*UNSTARTED, Phase.IN_REVIEW), Phase.CANCELLED
    )
    # Work that is done keeps its result, though the hooks have not had their say.
    for step, attempt in finished:
        attempts.conclude(state, step, attempt, step.phase_of(attempt.position))
    for allocation, members in _allocated(state, job, tasks):
        if fresh := [member for member in members if not member.cancelled]:
            for member in fresh:
                member.cancelled = True
            count += len(fresh)
            allocations.recall(state, allocation)
    return _told(state, job, event.tasks, "cancelled", count)


def halt_broken_jobs(state: State) -> None:
    """Past `max_fails`, cancel what has not started, but for steps that deal with failure."""
    for job in [job for job in state.ledger.jobs if job.halted and job.unfinished]:
        rest = {
            step.index: step.space.everything()
            for step in job.steps
            if all(link.when is When.SUCCESS for link in step.links)
        }
        dependencies.end_together(state, job, rest, UNSTARTED, Phase.CANCELLED)
        _recall_unstarted(state, job, rest)


def hold(state: State, job: Job, event: Hold) -> int:
    """A task that has started carries on, and is held if it comes to run again."""
    count = 0
    for step, positions in _by_step(job, event.tasks):
        count += len(step.among(positions, (Phase.ASSIGNED,)))
        for position in step.among(positions, _IN_PROGRESS):
            state.task(step, position).hold_next = True
        sources = (Phase.WAITING, Phase.QUEUED, Phase.DELAYED)
        count += len(state.gather(step, positions, sources, Phase.HELD))
    _recall_unstarted(state, job, event.tasks)
    return _told(state, job, event.tasks, "held", count)


def release(state: State, job: Job, event: Release) -> int:
    count = 0
    for step, positions in _by_step(job, event.tasks):
        if step.record.hook_error:
            continue
        count += len(step.among(positions, (Phase.HELD,)))
        for task in _troubled(step, positions):
            if task.hold_next or task.hold_reason:
                task.hold_next, task.hold_reason = False, None
                state.task(step, task.position)
            if task.in_review and step.phase_of(task.position) is Phase.HELD:
                attempts.review(state, step, task.in_review, Phase.HELD)
        dependencies.admit(state, step, state.gather(step, positions, (Phase.HELD,), Phase.WAITING))
    allocations.recall_leads(state)
    return _told(state, job, event.tasks, "released", count)


def edit(state: State, job: Job, event: Edit) -> int:
    editable = {
        step.index: step.among(positions, (*UNSTARTED, Phase.ASSIGNED))
        for step, positions in _by_step(job, event.tasks)
    }
    notes = _change(state, job, editable, event.changes)
    if event.whole_job and event.changes.priority is not None:
        job.record.priority = event.changes.priority
        state.ledger.jobs[job] = None
    if event.changes.max_parallel is not None:
        limit = event.changes.max_parallel or None
        for limited in [job] if event.whole_job else [job.steps[at] for at in event.tasks]:
            before, limited.record.max_parallel = limited.record.max_parallel, limit
            if before != limit:
                notes.append(f"max_parallel {before or 'none'} -> {limit or 'none'}")
            if isinstance(limited, Step):
                state.ledger.steps[limited] = None
    count = sum(map(len, editable.values()))
    if notes:
        _new_version(state, job)
        _told(state, job, editable, "edited", count, notes)
        _recall_unstarted(state, job, editable)
        allocations.recall_leads(state)
    return count


def retry(state: State, event: Retry) -> int:
    job = state.jobs.get(event.job) or (event.stored and restore_job(event.stored))
    if not job:
        return 0
    ended = {
        step.index: step.among(positions, (Phase.FAILED, Phase.CANCELLED))
        for step, positions in _by_step(job, event.tasks)
    }
    was_blocked = job.record.blocked_by is not None
    if not was_blocked and not any(ended.values()):
        return 0
    state.jobs[job.id] = job
    job.record.finished, job.record.fails = None, 0
    notes = _change(state, job, ended, event.changes)
    if notes:
        _new_version(state, job)
    for step, positions in _by_step(job, ended):
        for task in _troubled(step, positions):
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
    )


def _change(state: State, job: Job, tasks: Tasks, changes: Changes) -> list[str]:
    notes: dict[str, None] = {}
    for step, positions in _by_step(job, tasks):
        for lane in step.lanes:
            if lane.positions & positions:
                notes[describe_change(lane.profile, changed(lane.profile, changes))] = None
        state.reprofile(step, positions, lambda profile: changed(profile, changes))
    return [note for note in notes if note]


def _new_version(state: State, job: Job) -> None:
    job.record.version += 1
    state.ledger.jobs[job] = None


def _by_step(job: Job, tasks: Tasks) -> list[tuple[Step, RangeSet]]:
    return [(job.steps[at], positions) for at, positions in tasks.items() if positions]


def _troubled(step: Step, positions: RangeSet) -> list[TaskRecord]:
    return [step.tasks[position] for position in among_keys(positions, step.tasks)]


def _allocated(state: State, job: Job, tasks: Tasks) -> Iterator[tuple[Allocation, list[Member]]]:
    """The allocations that hold any of these tasks unfinished, each with those members."""
    # Newest first, so that the runner drops its lead before it frees a slot for it.
    for number in sorted(job.allocations, reverse=True):
        allocation = state.allocations[number]
        members = [
            member
            for member in allocation.record.members
            if member.outcome is None
            and not member.returned
            and member.position in tasks.get(member.step, ())
        ]
        if members:
            yield allocation, members


def _recall_unstarted(state: State, job: Job, tasks: Tasks) -> None:
    for allocation, members in _allocated(state, job, tasks):
        if not allocation.record.recalled and any(member.started is None for member in members):
            allocations.recall(state, allocation)


def _told(
    state: State, job: Job, tasks: Tasks, event: str, count: int, notes: list[str] | None = None
) -> int:
    """Enter an action in the history of the narrowest thing that it was about."""
    if not count and not notes:
        return 0
    message = "; ".join([plural(count, "task"), *(notes or [])[:5]])
    steps = _by_step(job, tasks)
    if len(steps) == 1 and len(steps[0][1]) == 1:
        state.tell(steps[0][0], event, "; ".join(notes or []), steps[0][1].first)
    else:
        state.tell(steps[0][0] if len(steps) == 1 else job, event, message)
    return count
