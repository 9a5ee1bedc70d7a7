"""An allocation's life: placed, prepared, run member by member, and released."""

from collections.abc import Iterator

from msgspec.structs import replace

from rota.core import attempts
from rota.core.batches import link_members
from rota.core.effects import Assign, Prepare, Recall
from rota.core.events import Ended, Prepared, Recalled, Released, Started, Tasks
from rota.core.front import Front
from rota.core.job import BatchLane, Job, Lane
from rota.core.machine import Allocation, Machine
from rota.core.policy.lead import shape_key
from rota.core.policy.placement import Placement
from rota.core.room import Shortfall
from rota.core.state import State
from rota.model.description import Cause
from rota.model.ranges import RangeSet
from rota.model.records import AllocationRecord, Amendment, AttemptRecord, Member, Phase
from rota.model.states import Outcome

_CLOCK_SLACK_S = 5
_WORTH_KEEPING = (Cause.REFUSED, Cause.FAILED_TO_START)


class OverCommitError(AssertionError):
    """A policy proposed something that does not fit."""


def place(state: State, placement: Placement) -> None:
    """The one applier: every proposal is checked here before it takes anything."""
    lane, machine = placement.lane, placement.machine
    if not (placement.lead or _fits(placement)):
        task = lane.step.task_id(lane.queued.first)
        raise OverCommitError(f"{task} does not fit on {machine.name}")
    open_allocation(state, placement, _take_tasks(state, lane))


def _fits(placement: Placement) -> bool:
    machine, request = placement.machine, placement.lane.profile.request
    if isinstance(machine, Front):
        return machine.direct and machine.jobs < machine.settings.max_jobs
    others = {gpu.id for gpu in machine.room.gpus if gpu.id not in placement.gpus}
    return not isinstance(machine.room.fit(request, others | machine.foreign_gpus), Shortfall)


def open_allocation(state: State, placement: Placement, members: list[Member]) -> None:
    lane, machine, lead, step = (
        placement.lane,
        placement.machine,
        placement.lead,
        placement.lane.step,
    )
    number = state.counters.allocation + 1
    state.counters = state.counters._replace(allocation=number)
    shape = machine.shape(shape_key(lane), number)
    record = AllocationRecord(
        id=number,
        job=step.job.id,
        job_version=step.job.record.version,
        machine=machine.name,
        request=lane.profile.request,
        members=members,
        shape=shape.number,
        slot=0 if lead else machine.free_slot(),
        created=state.now,
        gpus=placement.gpus,
        lead=lead,
        unprepared=state.hooks.before_attempt,
        preempted=placement.preempted,
    )
    if members[0].round in (None, members[0].attempt):  # A spare copy replaces nothing.
        _link_to_previous(record, step.job)
    if (pilot := machine.record.pilot) and not pilot.used:
        pilot.used = True
        state.note_machine(machine)
        state.came_good(state.fronts[machine.provider])
    register(state, Allocation(record, step.job, machine, shape))
    state.ledger.allocations[number] = record
    state.ledger.effects.append(Prepare(record) if record.unprepared else Assign(record))


def _link_to_previous(record: AllocationRecord, job: Job) -> None:
    for member in record.members:
        task = job.steps[member.step].tasks.get(member.position)
        if task and task.allocation is not None:
            record.previous, record.preferred_ports = task.allocation, task.ports
            record.reschedules = list(task.reschedules)
            return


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
            if step.spec.replicas > 1:
                members[-1].round = members[-1].attempt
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
    if allocation.record.members[0].round is not None and len(allocation.record.members) == 1:
        state.replicated[allocation.record.id] = allocation
    allocation.machine.add(allocation)
    state.accounts.add(allocation, allocation.record.created)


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
        state.move(step, RangeSet.of(member.position), Phase.ASSIGNED, Phase.RUNNING)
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
    outcome, message = _verdict(allocation.record, member, event)
    attempt.outcome = member.outcome = outcome
    attempt.exit_code = event.exit_code
    attempt.signal = event.signal
    attempt.max_mem_mib = event.max_mem_mib
    attempt.cpu_s = event.cpu_s
    attempt.message = message
    state.ledger.note_attempt(attempt)
    step = allocation.job.steps[member.step]
    if allocation.record.ports:
        state.task(step, member.position).ports = allocation.record.ports
    if outcome is Outcome.PREEMPTED and not allocation.record.eviction:
        _note_if_cut_off(state, allocation, attempt)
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


def _verdict(record: AllocationRecord, member: Member, event: Ended) -> tuple[Outcome, str | None]:
    """A runner knows that it stopped a task, and only the core knows what for."""
    if member.cancelled and event.outcome in (Outcome.LOST, Outcome.PREEMPTED):
        return Outcome.CANCELLED, event.message
    stopped = event.outcome in (Outcome.CANCELLED, Outcome.CHECKPOINTED)
    if record.eviction and stopped and not member.cancelled:
        return Outcome.PREEMPTED, record.eviction
    return event.outcome, event.message


def _note_if_cut_off(state: State, allocation: Allocation, attempt: AttemptRecord) -> None:
    """A task with no stated time must not be given pilots that are too short for ever."""
    step, ends = allocation.job.steps[attempt.step], allocation.machine.record.ends
    carries_on = step.spec.checkpoint or step.spec.restart == "always"
    if ends and (attempt.finished or 0) >= ends - _CLOCK_SLACK_S and not carries_on:
        ran_s = int(ends - attempt.started) + 1
        if not step.lane_of(attempt.position).profile.request.time_s:
            one = RangeSet.of(attempt.position)
            state.reprofile(step, one, lambda profile: replace(profile, outlasted_s=ran_s))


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
        outrun=member.outrun,
    )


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
        heir.machine.remove(heir)
        state.accounts.remove(heir, event.time)
        heir.record.lead = False
        heir.record.gpus, heir.record.slot = allocation.record.gpus, allocation.record.slot
        heir.machine.add(heir)
        state.accounts.add(heir, event.time)
        state.ledger.allocations[heir.record.id] = heir.record


def runner_gone(state: State, machine: Machine, rebooted: bool) -> None:
    for allocation in (*machine.holders.values(), *machine.lead.values()):
        if rebooted and not allocation.record.unprepared:
            for at in range(len(allocation.record.members)):
                started(state, Started(allocation.record.id, at, state.now))
        cause = "the machine restarted" if rebooted else "its runner died"
        release(state, allocation, state.now, Outcome.LOST, cause)


def release(
    state: State,
    allocation: Allocation,
    time: float,
    outcome: Outcome = Outcome.LOST,
    message: str = "its end was not recorded",
) -> None:
    """`outcome` and `message` are for a member that has not been heard to end."""
    record, job = allocation.record, allocation.job
    for at, member in enumerate(record.members):
        if member.started is not None and member.outcome is None:
            ended(state, Ended(record.id, at, time, outcome, message=message))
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
    in_an_engine = record.native_id or record.cause in _WORTH_KEEPING
    if in_an_engine or any(member.started is not None for member in record.members):
        state.ledger.allocations[record.id] = record
    else:
        state.ledger.allocations.pop(record.id, None)
        state.ledger.unused_allocations.append(record.id)
