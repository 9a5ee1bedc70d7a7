"""An allocation's life once it is placed: prepared, run member by member, and released."""

from collections.abc import Iterator

from rota.core import attempts
from rota.core.effects import Assign, Recall
from rota.core.events import Ended, Prepared, Recalled, Released, Started, Tasks
from rota.core.job import Job
from rota.core.machine import Allocation, Machine
from rota.core.state import State
from rota.core.verdicts import attempt_of, note_if_cut_off, verdict
from rota.model.description import Cause
from rota.model.ids import allocation_id
from rota.model.ranges import RangeSet
from rota.model.records import Amendment, AttemptRecord, Member, Phase
from rota.model.states import Outcome

_ASSIGNED, _RUNNING, _PREEMPTED = Phase.ASSIGNED, Phase.RUNNING, Outcome.PREEMPTED
_WORTH_KEEPING = (Cause.REFUSED, Cause.FAILED_TO_START)


def prepared(state: State, event: Prepared) -> None:
    allocation = state.allocations.get(event.allocation)
    if allocation is None or not allocation.record.unprepared:
        return
    record, objection = allocation.record, False
    for member, answer in zip(record.members, event.answers, strict=True):
        step = allocation.job.steps[member.step]
        attempts.tell_warnings(state, step, member.position, answer)
        if reason := answer.error or answer.refusal:
            attempts.hold_next(state, step, member.position, reason)
            objection = True
        elif answer.amendment:
            member.amendment = (member.amendment or Amendment()).then(answer.amendment)
    if objection:
        release(state, allocation, state.now)
        return
    record.unprepared = False
    state.ledger.allocations[record.id] = record
    state.ledger.effects.append(Assign(record))


def recall(state: State, allocation: Allocation) -> None:
    """Take back the members that have not started, and stop any that is cancelled."""
    record = allocation.record
    if record.unprepared:
        release(state, allocation, state.now)
        return
    record.recalled = True
    state.ledger.allocations[record.id] = record
    state.ledger.effects.append(Recall(record))


def evict(
    state: State, allocation: Allocation, reason: str, for_task: tuple[int, int, int] | None = None
) -> None:
    """Recall it, and stop its running member, which then runs again at no cost."""
    allocation.record.eviction, allocation.record.evicted_for = reason, for_task
    recall(state, allocation)


def holding(state: State, job: Job, tasks: Tasks) -> Iterator[tuple[Allocation, list[Member]]]:
    """The allocations that hold any of these tasks unfinished, each with those members."""
    # Newest first, so that the runner drops its lead before it frees a slot for it.
    for number in sorted(job.allocations, reverse=True):
        allocation = state.allocations[number]
        members = [
            member
            for member in allocation.record.members
            if not (member.outcome or member.returned)
            and member.position in tasks.get(member.step, ())
        ]
        if members:
            yield allocation, members


def recall_unstarted(state: State, job: Job, tasks: Tasks) -> None:
    for allocation, members in holding(state, job, tasks):
        if not allocation.record.recalled and any(member.started is None for member in members):
            recall(state, allocation)


def recall_leads(state: State, spared_owner: str | None = None, spared_from: int = 0) -> None:
    """Recall every lead, but for one owner's entries of a priority or higher."""
    for allocation in list(state.accounts.leads.values()):
        owner = allocation.job.record.owner
        spared = owner == spared_owner and allocation.profile.priority >= spared_from
        if not spared and not allocation.record.recalled:
            recall(state, allocation)


def started(state: State, event: Started) -> None:
    allocation = state.allocations.get(event.allocation)
    if allocation is None:
        return  # Runners may repeat themselves, and report late.
    job, member = allocation.job, allocation.record.members[event.member]
    if member.started is not None or member.returned:
        return
    member.started = event.time
    if job.record.started is None:
        job.record.started = event.time
    step = job.steps[member.step]
    if member.round is None or (
        step.phase_of(member.position) is Phase.ASSIGNED and not member.outrun
    ):
        state.advance(step, member.position, _ASSIGNED, _RUNNING)
    attempt = attempt_of(allocation.record, member, event.time)
    state.ledger.attempts[event.allocation, member.step, member.position] = attempt


def ended(state: State, event: Ended) -> None:
    allocation = state.allocations.get(event.allocation)
    if allocation is None:
        return
    record = allocation.record
    member = record.members[event.member]
    if member.started is None or member.outcome is not None:
        return
    attempt = attempt_of(record, member, member.started)
    attempt.finished = event.time
    attempt.outcome, attempt.message = verdict(record, member, event)
    attempt.exit_code = event.exit_code
    attempt.signal = event.signal
    attempt.max_mem_mib = event.max_mem_mib
    attempt.cpu_s = event.cpu_s
    member.outcome = attempt.outcome
    state.ledger.attempts[record.id, member.step, member.position] = attempt
    step = allocation.job.steps[member.step]
    if record.ports:
        state.task(step, member.position).ports = record.ports
    if attempt.outcome is _PREEMPTED and not record.eviction:
        note_if_cut_off(state, allocation, attempt)
    if member.round is None or _decides_the_race(state, allocation, member, attempt):
        attempts.ended(state, step, attempt, member.cancelled)


def _rivals(state: State, job: Job, member: Member) -> list[tuple[Allocation, Member]]:
    """The other copies of its task that may yet succeed."""
    task = {member.step: RangeSet.of(member.position)}
    found = ((one, rival) for one, rivals in holding(state, job, task) for rival in rivals)
    return [(one, rival) for one, rival in found if not rival.outrun]


def _decides_the_race(
    state: State, allocation: Allocation, member: Member, attempt: AttemptRecord
) -> bool:
    """The first success does, or else the last attempt to end."""
    if member.outrun:
        attempt.outcome = member.outcome = Outcome.CANCELLED
        attempt.message = "Another copy of it finished first."
        return False
    rivals = _rivals(state, allocation.job, member)
    if attempt.outcome is Outcome.SUCCEEDED:
        for its_allocation, rival in rivals:
            rival.outrun = rival.cancelled = True
            recall(state, its_allocation)
        return True
    if attempt.outcome is Outcome.CANCELLED and not member.cancelled and not rivals:
        # It gave way to a copy that had claimed the task, and that copy did not see it through.
        attempt.outcome = member.outcome = Outcome.LOST
    return not rivals


def recalled(state: State, event: Recalled) -> None:
    if allocation := state.allocations.get(event.allocation):
        _return_unstarted(state, allocation)
        state.ledger.allocations[event.allocation] = allocation.record


def _return_unstarted(state: State, allocation: Allocation) -> None:
    for member in allocation.record.members:
        if member.started is None and not member.returned:
            member.returned = True
            racing = member.round is not None and _rivals(state, allocation.job, member)
            if not (member.outrun or racing):
                step = allocation.job.steps[member.step]
                attempts.returned(state, step, member.position, member.cancelled)
    if allocation.batch and allocation.batch.out == allocation.record.id:
        allocation.batch.out = None
        state.unsettle([allocation.batch])


def released(state: State, event: Released) -> None:
    allocation = state.allocations.get(event.allocation)
    if allocation is None:
        return
    if allocation.record.lead and not allocation.record.recalled:
        allocation.steps[0].recent_s = None  # It waited in vain, so the tasks are short no longer.
    release(state, allocation, event.time)
    heir = state.allocations.get(event.heir or 0)
    if heir is not None and heir.record.lead:
        state.accounts.remove(heir, event.time)
        heir.machine.promote(heir, allocation.record.slot, allocation.record.gpus)
        state.accounts.add(heir, event.time)
        state.ledger.allocations[heir.record.id] = heir.record


def presume_started(state: State, machine: Machine) -> None:
    """Not all that it did is known, and a task that may have run must show an attempt."""
    for allocation in (*machine.holders.values(), *machine.lead.values()):
        if not allocation.record.unprepared:
            for at in range(len(allocation.record.members)):
                started(state, Started(allocation.record.id, at, state.now))


def tell_unheard(state: State, allocation: Allocation, message: str) -> None:
    """Word of a start may have gone with the machine, so a second run must not be a surprise."""
    record = allocation.record
    note = f"{allocation_id(record.id)} on {record.machine} ended with no word of it: {message}"
    for member in record.members:
        if member.started is None and not member.returned:
            state.tell(allocation.job.steps[member.step], "requeued", note, member.position)


def release(
    state: State,
    allocation: Allocation,
    time: float,
    outcome: Outcome = Outcome.LOST,
    message: str = "its end was not recorded",
) -> None:
    """`outcome` and `message` are for a member that has not been heard to end."""
    record, job = allocation.record, allocation.job
    used = unstarted = False
    for at, member in enumerate(record.members):
        if member.started is None:
            unstarted = True
        else:
            used = True
            if member.outcome is None:
                ended(state, Ended(record.id, at, time, outcome, message=message))
    if unstarted or allocation.batch:
        _return_unstarted(state, allocation)
    allocation.machine.remove(allocation)
    allocation.machine.idle_since = state.now
    state.accounts.remove(allocation, time)
    del state.allocations[record.id]
    job.allocations.remove(record.id)
    if record.members[0].round is not None:
        state.replicated.pop(record.id, None)
    record.finished = time
    state.ledger.jobs[job] = None
    if used or record.native_id is not None or record.cause in _WORTH_KEEPING:
        state.ledger.allocations[record.id] = record
    else:
        state.ledger.allocations.pop(record.id, None)
        state.ledger.unused_allocations.append(record.id)
