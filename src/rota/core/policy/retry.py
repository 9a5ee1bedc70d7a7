"""Whether, when and how a task runs again after an attempt that did not succeed."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from rota.core.policy.health import MAY_BE_THE_MACHINE
from rota.core.policy.sizing import RAN_OUT_OF, CouldRun, grown
from rota.model.job import Checkpoint, Retries
from rota.model.records import AttemptRecord, Profile, TaskRecord
from rota.model.states import Outcome
from rota.model.units import format_duration, plural

MAX_LOSSES = 50
MAX_RESIZES = 6
MAX_HOOK_RETRIES = 100
_SETTLED_S = 60
_LONGEST_BACK_OFF_S = 300
_NO_RETRIES = Retries()
_AUTO_FOR = {Outcome.OUT_OF_MEMORY: "mem", Outcome.TIMEOUT: "time"}


class Cost(Enum):
    """Which allowance another attempt is taken from."""

    RETRY = auto()
    LOSS = auto()
    CHECKPOINT = auto()
    RESIZE = auto()
    RESTART = auto()


class Again(NamedTuple):
    cost: Cost
    profile: Profile
    note: str
    delay_s: float = 0


class GiveUp(NamedTuple):
    note: str


def decide(
    task: TaskRecord,
    attempt: AttemptRecord,
    profile: Profile,
    checkpoint: Checkpoint | None,
    hook_says: bool | None,
    could_run: CouldRun,
) -> Again | GiveUp:
    if hook_says is False:
        return GiveUp("a hook said not to retry")
    assert attempt.outcome is not None
    if attempt.outcome in (Outcome.LOST, Outcome.PREEMPTED):
        if task.losses >= MAX_LOSSES:
            return GiveUp(f"it has been lost {MAX_LOSSES} times")
        # A task that keeps starting in gaps which are too short waits for a better one.
        in_gaps = attempt.outcome is Outcome.PREEMPTED and attempt.ran_s < _SETTLED_S
        pause_s = _back_off_s(task.losses) if in_gaps and task.losses >= 2 else 0
        return Again(Cost.LOSS, profile, "it runs again, at no cost in retries", pause_s)
    if attempt.outcome is Outcome.CHECKPOINTED and checkpoint:
        if task.checkpoints >= checkpoint.max:
            return GiveUp(f"it has used its {plural(checkpoint.max, 'checkpoint')}")
        note = f"it carries on from checkpoint {task.checkpoints + 1} of at most {checkpoint.max}"
        return Again(Cost.CHECKPOINT, profile, note)

    retries = profile.retries or _NO_RETRIES
    larger = grown(profile, attempt.outcome, retries.grow, could_run)
    guessed = _AUTO_FOR.get(attempt.outcome) in profile.auto
    if guessed and larger != profile and task.resizes < MAX_RESIZES:
        note = "its automatic size was too small, so it runs again at no cost in retries"
        return Again(Cost.RESIZE, larger, note)

    delay = delay_s(retries, len(task.failures), attempt.ran_s)
    note_or_no = _allowed_by_hook(task) if hook_says else _allowed(task, attempt, retries, delay)
    if isinstance(note_or_no, GiveUp):
        return note_or_no
    if attempt.outcome in RAN_OUT_OF and retries.grow > 1 and larger == profile:
        note_or_no += ", with no more than before, since no provider can give more"
    suspect = retries.elsewhere and attempt.outcome in MAY_BE_THE_MACHINE
    avoid = tuple(sorted({*profile.avoid, attempt.machine})) if suspect else profile.avoid
    return Again(Cost.RETRY, replace(larger, avoid=avoid), note_or_no, delay)


def restart(task: TaskRecord, attempt: AttemptRecord, profile: Profile) -> Again:
    """Under `restart: always`. A service that keeps dying at once comes back ever more slowly."""
    delay = _back_off_s(task.quick_restarts) if ended_quickly(attempt) else 0
    return Again(Cost.RESTART, profile, "it is always restarted", delay)


def ended_quickly(attempt: AttemptRecord) -> bool:
    by_itself = attempt.outcome not in (Outcome.LOST, Outcome.PREEMPTED)
    return by_itself and attempt.ran_s < _SETTLED_S


def _back_off_s(times: int) -> int:
    return min(1 << min(times, 16), _LONGEST_BACK_OFF_S)


def delay_s(retries: Retries, earlier_failures: int, ran_s: float) -> float:
    """An attempt that outlasted the longest delay was not failing fast, and gets the shortest."""
    cap = max(retries.max_delay_s, retries.delay_s)
    if retries.backoff == "constant" or ran_s > cap:
        return retries.delay_s
    previous, delay = 0, retries.delay_s
    for _ in range(min(earlier_failures, 64)):
        previous, delay = delay, delay + (delay if retries.backoff == "exponential" else previous)
    return min(delay, cap)


def _allowed_by_hook(task: TaskRecord) -> str | GiveUp:
    if len(task.failures) >= MAX_HOOK_RETRIES:
        return GiveUp(f"hooks may retry a task {MAX_HOOK_RETRIES} times at most")
    return "a hook asked for a retry"


def _allowed(
    task: TaskRecord, attempt: AttemptRecord, retries: Retries, delay: float
) -> str | GiveUp:
    if not retries.attempts:
        return GiveUp("it has no retries")
    if attempt.outcome is Outcome.EXIT and attempt.exit_code in retries.final_exit_codes:
        return GiveUp(f"exit code {attempt.exit_code} is final")
    spent, within = len(task.failures), ""
    if retries.window_s:
        if delay >= retries.window_s:
            return GiveUp("its delay has outgrown its window, so the retries would never end")
        since = (attempt.finished or attempt.started) - retries.window_s
        spent = sum(time > since for time in task.failures)
        within = f" within {format_duration(retries.window_s)}"
    if spent >= retries.attempts:
        return GiveUp(f"it has used its {plural(retries.attempts, 'retry', 'retries')}{within}")
    return f"retry {spent + 1} of {retries.attempts}{within}"
