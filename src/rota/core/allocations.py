"""An allocation's life: placed, prepared, run member by member, and released."""

from collections.abc import Iterator

from rota.core import attempts
from rota.core.batches import link_members
from rota.core.effects import Assign, Prepare, Recall
from rota.core.events import Ended, Prepared, Recalled, Released, RunnerGone, Started, Tasks
from rota.core.job import BatchLane, Job, Lane
from rota.core.machine import Allocation
from rota.core.policy.lead import shape_key
from rota.core.policy.placement import Placement
from rota.core.room import Shortfall
from rota.core.state import State
from rota.model.ranges import RangeSet
from rota.model.records import AllocationRecord, Amendment, AttemptRecord, Member, Phase
from rota.model.states import Outcome


class OverCommitError(AssertionError):
    """A policy proposed something that does not fit."""


def place(state: State, placement: Placement) -> None:
    """The one applier: every proposal is checked here before it takes anything."""
    lane, machine, gpus, lead = placement
    step, request, position = lane.step, lane.profile.request, lane.queued.first
    if not lead:
        others = {gpu.id for gpu in machine.room.gpus if gpu.id not in gpus}
        if isinstance(machine.room.fit(request, others | machine.foreign_gpus), Shortfall):
            raise OverCommitError(f"{step.task_id(position)} does not fit on {machine.name}")
    number = state.counters.allocation + 1
    state.counters = state.counters._replace(allocation=number)
    shape = machine.shape(shape_key(lane), number)
    members = _take_tasks(state, lane)
    record = AllocationRecord(
        id=number,
        job=step.job.id,
        job_version=step.job.record.version,
        machine=machine.name,
        request=request,
        members=members,
        shape=shape.number,
        slot=0 if lead else machine.free_slot(),
        created=state.now,
        gpus=gpus,
        lead=lead,
        unprepared=state.hooks.before_attempt,
    )
    register(state, Allocation(record, step.job, machine, shape))
    state.ledger.allocations[number] = record
    state.ledger.effects.append(Prepare(record) if record.unprepared else Assign(record))


def _take_tasks(state: State, lane: Lane) -> list[Member]:
    members = []
    for its_lane, positions in lane.next_tasks():
        step = its_lane.step
        for position in positions:
            task = step.tasks.get(position)
            members.append(
                Member(
                    step=step.index,
                    position=position,
                    attempt=task.attempts + 1 if task else 1,
                    profile=its_lane.number,
                    amendment=task.amendment if task else None,
                )
            )
        state.gather(step, positions, (Phase.QUEUED, Phase.WAITING), Phase.ASSIGNED)
    if isinstance(lane, BatchLane):
        link_members(members, lane.step.job.steps)
        lane.queued = RangeSet()
        state.queue.remove(lane)
        lane.batch.lane = None
    return members


def register(state: State, allocation: Allocation) -> None:
    if allocation.batch and not any(member.returned for member in allocation.record.members):
        allocation.batch.out = allocation.record.id
    state.allocations[allocation.record.id] = allocation
    allocation.job.allocations.add(allocation.record.id)
    allocation.machine.add(allocation)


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
        _release(state, allocation, state.now)
        return
    record.unprepared = False
    state.ledger.allocations[record.id] = record
    state.ledger.effects.append(Assign(record))


def recall(state: State, allocation: Allocation) -> None:
    """Take back the members that have not started, and stop any that is cancelled."""
    record = allocation.record
    if record.unprepared:
        _release(state, allocation, state.now)
        return
    record.recalled = True
    state.ledger.allocations[record.id] = record
    state.ledger.effects.append(Recall(record))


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
    for machine in state.machines.values():
        for allocation in list(machine.lead.values()):
            job, first = allocation.job, allocation.record.members[0]
            priority = job.steps[first.step].lanes[first.profile].profile.priority
            spared = job.record.owner == spared_owner and priority >= spared_from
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
    state.move(job.steps[member.step], RangeSet.of(member.position), Phase.ASSIGNED, Phase.RUNNING)
    state.ledger.note_attempt(_attempt(allocation.record, member, event.time))


def ended(state: State, event: Ended) -> None:
    allocation = state.allocations.get(event.allocation)
    if allocation is None:
        return
    member = allocation.record.members[event.member]
    if member.started is None or member.outcome is not None:
        return
    attempt = _attempt(allocation.record, member, member.started)
    attempt.finished = event.time
    attempt.outcome = member.outcome = event.outcome
    attempt.exit_code = event.exit_code
    attempt.signal = event.signal
    attempt.max_mem_mib = event.max_mem_mib
    attempt.cpu_s = event.cpu_s
    attempt.message = event.message
    state.ledger.note_attempt(attempt)
    attempts.ended(state, allocation.job.steps[member.step], attempt, member.cancelled)


def _attempt(record: AllocationRecord, member: Member, start: float) -> AttemptRecord:
    return AttemptRecord(
        job=record.job,
        step=member.step,
        position=member.position,
        number=member.attempt,
        allocation=record.id,
        machine=record.machine,
        started=start,
        gpus=record.gpus,
    )


def recalled(state: State, event: Recalled) -> None:
    if allocation := state.allocations.get(event.allocation):
        _return_unstarted(state, allocation)
        state.ledger.allocations[event.allocation] = allocation.record


def _return_unstarted(state: State, allocation: Allocation) -> None:
    for member in allocation.record.members:
        if member.started is None and not member.returned:
            member.returned = True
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
    _release(state, allocation, event.time)
    heir = state.allocations.get(event.heir or 0)
    if heir is not None and heir.record.lead:
        heir.machine.remove(heir)
        heir.record.lead = False
        heir.record.gpus, heir.record.slot = allocation.record.gpus, allocation.record.slot
        heir.machine.add(heir)
        state.ledger.allocations[heir.record.id] = heir.record


def runner_gone(state: State, event: RunnerGone) -> None:
    machine = state.machines[event.machine]
    for allocation in (*machine.holders.values(), *machine.lead.values()):
        if event.rebooted and not allocation.record.unprepared:
            for at in range(len(allocation.record.members)):
                started(state, Started(allocation.record.id, at, state.now))
        cause = "the machine restarted" if event.rebooted else "its runner died"
        _release(state, allocation, state.now, cause)


def _release(
    state: State, allocation: Allocation, time: float, loss: str = "its end was not recorded"
) -> None:
    record, job = allocation.record, allocation.job
    for at, member in enumerate(record.members):
        if member.started is not None and member.outcome is None:
            ended(state, Ended(record.id, at, time, Outcome.LOST, message=loss))
    _return_unstarted(state, allocation)
    allocation.machine.remove(allocation)
    del state.allocations[record.id]
    job.allocations.remove(record.id)
    record.finished = time
    state.ledger.jobs[job] = None
    if any(member.started is not None for member in record.members):
        state.ledger.allocations[record.id] = record
    else:
        state.ledger.allocations.pop(record.id, None)
        state.ledger.unused_allocations.append(record.id)
