"""What a runner's word on a member means, as an attempt's record."""

from msgspec.structs import replace

from rota.core.events import Ended
from rota.core.machine import Allocation
from rota.core.state import State
from rota.model.ranges import RangeSet
from rota.model.records import AllocationRecord, AttemptRecord, Member
from rota.model.states import Outcome

_CLOCK_SLACK_S = 5
_STOPPED = (Outcome.CANCELLED, Outcome.CHECKPOINTED)


def attempt_of(record: AllocationRecord, member: Member, start: float) -> AttemptRecord:
    return AttemptRecord(
        job=record.job,
        step=member.step,
        position=member.position,
        number=member.attempt,
        allocation=record.id,
        machine=record.machine,
        started=start,
        gpus=record.gpus,
        outrun=member.outrun,
    )


def verdict(record: AllocationRecord, member: Member, event: Ended) -> tuple[Outcome, str | None]:
    """A runner knows that it stopped a task, and only the core knows what for."""
    if member.cancelled and event.outcome in (Outcome.LOST, Outcome.PREEMPTED):
        return Outcome.CANCELLED, event.message
    if record.eviction and event.outcome in _STOPPED and not member.cancelled:
        return Outcome.PREEMPTED, record.eviction
    return event.outcome, event.message


def note_if_cut_off(state: State, allocation: Allocation, attempt: AttemptRecord) -> None:
    """A task with no stated time must not be given pilots that are too short for ever."""
    step, ends = allocation.job.steps[attempt.step], allocation.machine.record.ends
    carries_on = step.spec.checkpoint or step.spec.restart == "always"
    if ends and (attempt.finished or 0) >= ends - _CLOCK_SLACK_S and not carries_on:
        ran_s = int(ends - attempt.started) + 1
        if not step.lane_of(attempt.position).profile.request.time_s:
            one = RangeSet.of(attempt.position)
            state.reprofile(step, one, lambda profile: replace(profile, outlasted_s=ran_s))
