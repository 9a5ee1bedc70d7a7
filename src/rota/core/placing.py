"""How an allocation begins: a policy's proposal is checked, and takes its tasks and its room."""

from rota.core.batches import link_members
from rota.core.effects import Assign, Prepare
from rota.core.front import Front
from rota.core.job import Job
from rota.core.lane import BatchLane, Lane
from rota.core.machine import Allocation, Machine, Shape
from rota.core.policy.lead import shape_key
from rota.core.policy.placement import Placement
from rota.core.room import Shortfall
from rota.core.state import State
from rota.model.ranges import RangeSet
from rota.model.records import AllocationRecord, Member, Phase

_QUEUED, _ASSIGNED = Phase.QUEUED, Phase.ASSIGNED


class OverCommitError(AssertionError):
    """A policy proposed something that does not fit."""


def place(state: State, placement: Placement) -> None:
    """The one applier: every proposal is checked here before it takes anything."""
    lane, machine = placement.lane, placement.machine
    if not (placement.lead or _fits(placement)):
        task = lane.step.task_id(lane.queued.first)
        raise OverCommitError(f"{task} does not fit on {machine.name}")
    if isinstance(lane, BatchLane):
        members = _take_batch(state, lane)
    else:
        members = [_member(lane, position := lane.queued.first)]
        state.advance(lane.step, position, _QUEUED, _ASSIGNED)
    open_allocation(state, placement, members)


def _fits(placement: Placement) -> bool:
    machine, request = placement.machine, placement.lane.profile.request
    if isinstance(machine, Front):
        return machine.direct and machine.jobs < machine.settings.max_jobs
    if not request.gpus:
        return machine.room.fit(request) == ()
    others = {gpu.id for gpu in machine.room.gpus if gpu.id not in placement.gpus}
    return not isinstance(machine.room.fit(request, others | machine.foreign_gpus), Shortfall)


def open_allocation(state: State, placement: Placement, members: list[Member]) -> None:
    lane, machine, lead = placement.lane, placement.machine, placement.lead
    job = lane.step.job
    number = state.counters.allocation = state.counters.allocation + 1
    budgets = state.accounts.limited(job.record.owner, job.record.namespace)
    shape = machine.shape(shape_key(lane, budgets), number)
    record = AllocationRecord(
        id=number,
        job=job.id,
        job_version=job.record.version,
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
    if len(members) > 1 or lane.step.tasks:
        _link_to_previous(record, job)
    if (pilot := machine.record.pilot) and not pilot.used:
        pilot.used = True
        state.note_machine(machine)
        state.came_good(state.fronts[machine.provider], job.record.owner)
    register(state, record, machine, shape)
    state.ledger.allocations[number] = record
    state.ledger.effects.append(Prepare(record) if record.unprepared else Assign(record))


def _link_to_previous(record: AllocationRecord, job: Job) -> None:
    if record.members[0].round not in (None, record.members[0].attempt):
        return  # A spare copy replaces nothing.
    for member in record.members:
        task = job.steps[member.step].tasks.get(member.position)
        if task and task.allocation is not None:
            record.previous, record.preferred_ports = task.allocation, task.ports
            record.reschedules = list(task.reschedules)
            return


def _member(lane: Lane, position: int) -> Member:
    step = lane.step
    member = Member(step=step.index, position=position, attempt=1, profile=lane.number)
    if task := step.tasks.get(position):
        member.attempt, member.amendment = task.attempts + 1, task.amendment
    if step.kind.replicas > 1:
        member.round = member.attempt
    return member


def _take_batch(state: State, lane: BatchLane) -> list[Member]:
    members: list[Member] = []
    for its_lane, positions in lane.parts:
        members += [_member(its_lane, position) for position in positions]
        state.gather(its_lane.step, positions, (_QUEUED, Phase.WAITING), _ASSIGNED)
    link_members(members, lane.step.job.steps)
    lane.queued = RangeSet()
    state.queue.remove(lane)
    lane.batch.lane = None
    return members


def register(state: State, record: AllocationRecord, machine: Machine, shape: Shape) -> None:
    job, number, members = state.jobs[record.job], record.id, record.members
    allocation = state.allocations[number] = Allocation(record, job, machine, shape, state.accounts)
    job.allocations.add(number)
    if allocation.batch and not any(member.returned for member in members):
        allocation.batch.out = number
    if members[0].round is not None and len(members) == 1:
        state.replicated[number] = allocation
    machine.add(allocation)
    state.accounts.add(allocation, record.created)
