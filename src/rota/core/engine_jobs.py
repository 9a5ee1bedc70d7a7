"""What becomes of the jobs that rota puts in another's queue."""

from msgspec.structs import replace

from rota.core import allocations, attempts
from rota.core.events import Arrived, Dropped, Enqueued
from rota.core.front import Front
from rota.core.job import Step
from rota.core.machine import Allocation, Machine
from rota.core.state import State
from rota.model.description import Cause
from rota.model.ids import allocation_id, provider_of
from rota.model.records import Phase, Profile
from rota.model.states import Outcome
from rota.model.units import format_duration

_LONGEST_BACK_OFF_S = 1800
_OUTCOMES = {
    Cause.PREEMPTED: Outcome.PREEMPTED,
    Cause.TIMEOUT: Outcome.TIMEOUT,
    Cause.OUT_OF_MEMORY: Outcome.OUT_OF_MEMORY,
}
_NOT_THE_PROVIDERS_FAULT = (Cause.REMOVED, Cause.PREEMPTED, Cause.NODE_FAILED)


def enqueued(state: State, event: Enqueued) -> None:
    if isinstance(event.carries, int):
        if allocation := state.allocations.get(event.carries):
            record = state.ledger.allocations[event.carries] = allocation.record
            record.native_id, record.pending = event.native_id, event.pending
            record.detail = event.detail or record.detail
        return
    front = state.fronts.get(provider_of(event.carries))
    if front and (machine := front.pilots.get(event.carries)) and (pilot := machine.record.pilot):
        pilot.native_id, pilot.pending = event.native_id, event.pending
        state.note_machine(machine)


def arrived(state: State, event: Arrived) -> None:
    allocation = state.allocations.get(event.allocation)
    if allocation is None or not isinstance(front := allocation.machine, Front):
        return
    record = state.ledger.allocations[event.allocation] = allocation.record
    record.host = event.host or record.host
    if front.pending.pop(record.id, None):
        record.arrived, record.pending = state.now, None
        note_wait(state, front, state.now - record.created)
        state.came_good(front, allocation.job.record.owner)


def note_wait(state: State, front: Front, waited_s: float) -> None:
    before = front.record.wait_s
    front.record.wait_s = waited_s if before is None else 0.75 * before + 0.25 * waited_s
    state.note_machine(front)


def dropped(state: State, event: Dropped) -> None:
    allocation = state.allocations.get(event.allocation)
    if allocation is None or not isinstance(front := allocation.machine, Front):
        return
    record = allocation.record
    record.cause, record.message = event.cause, event.message
    unstarted = all(member.started is None for member in record.members)
    if event.cause is Cause.REFUSED:
        _refused(state, allocation, event.message)
    elif unstarted:
        came_to_nothing(state, front, allocation.job.record.owner, event.cause, event.message)
    if unstarted and event.cause not in (Cause.REFUSED, Cause.QUEUE_FULL):
        note = f"{allocation_id(record.id)} on {front.name} never started: {event.message}"
        for member in record.members:
            step = allocation.job.steps[member.step]
            state.tell(step, "requeued", note, member.position)
            attempts.note_reschedule(state, step, member.position, record.id, front.name, note)
    elif not unstarted:
        allocations.tell_unheard(state, allocation, event.message)
    outcome = _OUTCOMES.get(event.cause, Outcome.LOST)
    allocations.release(state, allocation, state.now, outcome, event.message)
    if event.cause is Cause.REFUSED:
        for step in allocation.steps:
            _hold_the_hopeless(state, step, f"{front.name} refused it: {event.message}")


def came_to_nothing(
    state: State, front: Front, owner: str, cause: Cause | None, message: str
) -> None:
    """Send none of the owner's work for a while, and for longer each time that this happens."""
    record, poll_s = front.record, front.settings.poll_s
    if cause is Cause.QUEUE_FULL:
        front.full_until[owner] = state.now + poll_s
    elif cause not in _NOT_THE_PROVIDERS_FAULT:
        record.setback = message
        front.suspects.add(owner)
        state.note_machine(front)
        # Jobs that were sent together fail together, and count once.
        if not front.benched(state.now):
            record.setbacks += 1
            pause_s = poll_s * 2 ** min(record.setbacks, 16)
            record.benched_until = state.now + min(pause_s, _LONGEST_BACK_OFF_S)
            state.benched[front] = None


def _refused(state: State, allocation: Allocation, message: str) -> None:
    """The answer would be the same for every task that asks alike, so none of them is sent."""
    provider, job = allocation.machine.name, allocation.job

    def refused(profile: Profile) -> Profile:
        return replace(
            profile, refused=tuple(sorted({provider: message, **dict(profile.refused)}.items()))
        )

    for at, number in dict.fromkeys((m.step, m.profile) for m in allocation.record.members):
        step = job.steps[at]
        state.reprofile(step, step.lanes[number].positions - step.ended, refused)


def _hold_the_hopeless(state: State, step: Step, reason: str) -> None:
    for lane in step.lanes:
        if lane.profile.refused and not state.could_run(step)(lane.profile):
            first = Phase.HELD not in step.phases
            sources = (Phase.WAITING, Phase.QUEUED, Phase.DELAYED)
            if state.gather(step, lane.positions, sources, Phase.HELD) and first:
                state.tell(step, "held", reason)


def withdraw(state: State, allocation: Allocation, free: Machine) -> None:
    record, front = allocation.record, state.fronts[allocation.machine.name]
    waited_s = state.now - record.created
    front.record.wait_s = max(front.record.wait_s or 0, waited_s)
    state.note_machine(front)
    note = f"it had waited {format_duration(waited_s)} on {front.name}, and {free.name} has room"
    record.message = f"Withdrawn: {note}."
    for member in record.members:
        step = allocation.job.steps[member.step]
        state.tell(step, "withdrawn", note, member.position)
        attempts.note_reschedule(state, step, member.position, record.id, front.name, note)
    allocations.recall(state, allocation)
