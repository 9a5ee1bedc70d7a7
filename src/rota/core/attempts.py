"""What becomes of a task when an attempt at it has ended."""

from heapq import heappop

from msgspec.structs import replace

from rota.core import dependencies, jobs, standing
from rota.core.effects import Review
from rota.core.events import Reviewed
from rota.core.job import Step
from rota.core.policy import retry
from rota.core.policy.retry import Again, Cost, GiveUp
from rota.core.policy.sizing import ENOUGH_RUNS
from rota.core.profiles import changed, describe_change
from rota.core.state import State
from rota.model.hooks import Answer
from rota.model.ranges import RangeSet
from rota.model.records import Amendment, AttemptRecord, Phase, Reschedule, TaskRecord
from rota.model.states import Outcome
from rota.model.units import format_duration, plural

NO_ANSWER = Answer()
_RESCHEDULES_KEPT = 6
_RUNNING, _SUCCEEDED, _SUCCESS = Phase.RUNNING, Phase.SUCCEEDED, Outcome.SUCCEEDED


def ended(state: State, step: Step, attempt: AttemptRecord, cancelled: bool) -> None:
    position = attempt.position
    if attempt.outcome is not _SUCCESS or step.kind.restart == "always":
        task = state.task(step, position)
        task.attempts, task.allocation = max(task.attempts, attempt.number), attempt.allocation
        # A task that finishes while it is being cancelled keeps its result.
        if cancelled or attempt.outcome is Outcome.CANCELLED:
            dependencies.end(state, step, RangeSet.of(position), (Phase.RUNNING,), Phase.CANCELLED)
            return
    if state.hooks.after_attempt and not cancelled:
        task = state.task(step, position)
        task.in_review, task.attempts = attempt, max(task.attempts, attempt.number)
        review(state, step, attempt, Phase.RUNNING)
    else:
        conclude(state, step, attempt, _RUNNING)


def review(state: State, step: Step, attempt: AttemptRecord, source: Phase) -> None:
    state.move(step, RangeSet.of(attempt.position), source, Phase.IN_REVIEW)
    state.ledger.effects.append(Review(attempt))


def reviewed(state: State, event: Reviewed) -> None:
    job = state.jobs.get(event.job)
    if job is None:
        return
    step, position, answer = job.steps[event.step], event.position, event.answer
    attempt = step.tasks[position].in_review
    if attempt is None or attempt.number != event.attempt:
        return
    if step.phase_of(position) is not Phase.IN_REVIEW:
        return
    tell_warnings(state, step, position, answer)
    if answer.error:
        hold_next(state, step, position, answer.error)
        _again(state, step, position, Phase.IN_REVIEW)
    else:
        state.task(step, position).in_review = None
        conclude(state, step, attempt, Phase.IN_REVIEW, answer)


def conclude(
    state: State, step: Step, attempt: AttemptRecord, source: Phase, answer: Answer = NO_ANSWER
) -> None:
    position = attempt.position
    standing.note(state, step, attempt)
    if step.kind.abort_on is not None:
        _abort_if_told(state, step, attempt)
    if attempt.outcome is _SUCCESS and step.kind.restart != "always":
        dependencies.end_one(state, step, position, source, _SUCCEEDED)
        _learn(state, step, attempt)
        return
    task, profile = state.task(step, position), step.lane_of(position).profile
    could_run = state.could_run(step)
    if step.kind.restart == "always" and answer.retry is not False:
        decision: Again | GiveUp = retry.restart(task, attempt, profile)
    else:
        checkpoint = step.spec.checkpoint
        decision = retry.decide(task, attempt, profile, checkpoint, answer.retry, could_run)
    if isinstance(decision, Again) and decision.cost is Cost.RETRY and step.job.halted:
        why = "is aborted" if step.job.record.aborted_by else "has had too many failures"
        decision = GiveUp(f"the job {why}")
    if isinstance(decision, GiveUp):
        state.tell(step, "failed", decision.note, position)
        step.job.record.fails += 1
        dependencies.end(state, step, RangeSet.of(position), (source,), Phase.FAILED)
        if step.job.record.fails == step.job.spec.max_fails:
            failures = plural(step.job.record.fails, "task")
            state.tell(step.job, "halted", f"{failures} failed, which is its max_fails")
        return

    _charge(task, decision.cost, attempt)
    if answer.amendment:
        task.amendment = (task.amendment or Amendment()).then(answer.amendment)
    later = changed(decision.profile, answer.changes) if answer.changes else decision.profile
    if not state.has_choice:
        later = replace(later, avoid=())  # There is nowhere else, so it can stay in its lane.
    delay_s = decision.delay_s if answer.delay_s is None else answer.delay_s
    when = f", in {format_duration(delay_s)}" if delay_s else ""
    notes = filter(None, (decision.note + when, describe_change(profile, later)))
    state.tell(step, "requeued", "; ".join(notes), position)
    reason = f"{attempt.outcome}: {decision.note}"
    note_reschedule(state, step, position, attempt.allocation, attempt.machine, reason, delay_s)
    state.reprofile(step, RangeSet.of(position), lambda _: later)
    _again(state, step, position, source, delay_s)


def _abort_if_told(state: State, step: Step, attempt: AttemptRecord) -> None:
    code = {Outcome.SUCCEEDED: 0, Outcome.EXIT: attempt.exit_code, None: None}.get(attempt.outcome)
    if code == step.kind.abort_on and not step.job.record.aborted_by:
        step.job.record.aborted_by = task = step.task_id(attempt.position)
        state.tell(step.job, "halted", f"{task} exited with code {code}, which aborts the job")


def note_reschedule(
    state: State,
    step: Step,
    position: int,
    allocation: int,
    machine: str,
    reason: str,
    delay_s: float = 0,
) -> None:
    task = state.task(step, position)
    event = Reschedule(
        time=state.now, allocation=allocation, machine=machine, delay_s=delay_s, reason=reason
    )
    task.allocation, task.reschedules = allocation, [*task.reschedules, event][-_RESCHEDULES_KEPT:]


def _charge(task: TaskRecord, cost: Cost, attempt: AttemptRecord) -> None:
    match cost:
        case Cost.RETRY:
            task.failures.append(attempt.finished or attempt.started)
        case Cost.LOSS:
            task.losses += 1
        case Cost.CHECKPOINT:
            task.checkpoints += 1
        case Cost.RESIZE:
            task.resizes += 1
        case Cost.RESTART:
            task.quick_restarts = task.quick_restarts + 1 if retry.ended_quickly(attempt) else 0


def _learn(state: State, step: Step, attempt: AttemptRecord) -> None:
    usage = step.record.usage
    ran_s = attempt.ran_s
    if ran_s < 0:  # The clock was set back.
        ran_s = 0.0
    usage.runs += 1
    usage.total_s += ran_s
    if ran_s > usage.longest_s:
        usage.longest_s = ran_s
    if attempt.max_mem_mib and attempt.max_mem_mib > usage.peak_mib:
        usage.peak_mib = attempt.max_mem_mib
    step.recent_s = ran_s if step.recent_s is None else 0.75 * step.recent_s + 0.25 * ran_s
    state.ledger.steps[step] = None
    if step.kind.auto and usage.runs >= ENOUGH_RUNS:
        jobs.size_step(state, step, usage)


def returned(state: State, step: Step, position: int, cancelled: bool) -> None:
    """A task is back from an allocation in which it never started."""
    source = step.phase_of(position)  # Running, if this was the last of several copies.
    if cancelled:
        dependencies.end(state, step, RangeSet.of(position), (source,), Phase.CANCELLED)
    else:
        _again(state, step, position, source)


def _again(state: State, step: Step, position: int, source: Phase, delay_s: float = 0) -> None:
    one, task = RangeSet.of(position), step.tasks.get(position)
    if task and task.hold_next:
        state.task(step, position).hold_next = False
        state.move(step, one, source, Phase.HELD)
    elif delay_s > 0:
        state.task(step, position).due = state.now + delay_s
        state.wake_at(state.now + delay_s, step, position)
        state.move(step, one, source, Phase.DELAYED)
    else:
        state.move(step, one, source, Phase.WAITING)
        dependencies.admit(state, step, one)


def queue_due_retries(state: State) -> None:
    while state.retries_due and state.retries_due[0][0] <= state.now:
        due, job, at, position = heappop(state.retries_due)
        if job in state.jobs:
            step = state.jobs[job].steps[at]
            if step.phase_of(position) is Phase.DELAYED and step.tasks[position].due == due:
                _again(state, step, position, Phase.DELAYED)


def hold_next(state: State, step: Step, position: int, reason: str) -> None:
    task = state.task(step, position)
    task.hold_next, task.hold_reason = True, reason
    state.tell(step, "held", reason, position)


def tell_warnings(state: State, step: Step, position: int, answer: Answer) -> None:
    for warning in answer.warnings:
        state.tell(step, "warning", warning, position)
