"""What must be true of the state after every `schedule`. Slow: it is for tests and simulations."""

from collections import Counter

from rota.core.job import Job, Step
from rota.core.machine import Machine
from rota.core.restore import restore_job
from rota.core.room import WHOLE_GPU
from rota.core.state import State
from rota.model.commit import Snapshot
from rota.model.ranges import RangeSet
from rota.model.records import ENDED, Phase


class InvariantError(AssertionError):
    pass


def check_invariants(state: State) -> None:
    for job in state.jobs.values():
        _check_job(state, job)
    for machine in state.machines.values():
        _check_machine(machine)
    for front in state.fronts.values():
        _require(front.pending.keys() <= front.holders.keys(), f"{front.name} miscounts")
    for task_class in state.queue.classes.values():
        orders = [lane.order for lane in task_class.lanes]
        _require(bool(orders) and orders == sorted(orders), "a class is empty or out of order")
        _require(all(lane.queued for lane in task_class.lanes), "an empty lane is in the queue")


def check_stored(state: State, snapshot: Snapshot) -> None:
    """A server that started now would know what this one knows."""
    stored = {job.record.id: restore_job(job) for job in snapshot.jobs}
    _require(stored.keys() == state.jobs.keys(), "the store has other unfinished jobs")
    for number, job in state.jobs.items():
        _require(stored[number].record == job.record, f"job {number} is stored otherwise")
        for kept, step in zip(stored[number].steps, job.steps, strict=True):
            _require(_lasting(kept) == _lasting(step), "it is stored otherwise", step)
    held = {record.id for record in snapshot.allocations}
    _require(held == state.allocations.keys(), "the store has other allocations")


def _lasting(step: Step) -> object:
    return step.phases, step.tasks, step.record, [lane.positions for lane in step.lanes]


def _require(condition: bool, fault: str, step: Step | None = None) -> None:
    if not condition:
        story = [f"  {s.id}: {s.phases}" for s in step.job.steps] if step else []
        raise InvariantError("\n".join([f"{step.id}: {fault}" if step else fault, *story]))


def _check_job(state: State, job: Job) -> None:
    _require(not job.over, f"job {job.id} is over, and still in memory")
    counts: Counter[Phase] = Counter()
    allocated: dict[tuple[int, Phase], RangeSet] = {}
    for number in job.allocations:
        for member in state.allocations[number].record.members:
            if member.outcome is None and not member.returned and not member.outrun:
                copy = member.round not in (None, member.attempt)
                phase = Phase.RUNNING if copy or member.started is not None else Phase.ASSIGNED
                tasks = allocated.setdefault((member.step, phase), RangeSet())
                once = member.position not in tasks or member.round is not None
                _require(once, "a task is in two allocations")
                tasks.add(member.position, member.position + 1)
    for step in job.steps:
        counts.update({phase: len(tasks) for phase, tasks in step.phases.items()})
        _check_sets(step)
        _check_dependencies(step)
        for phase in (Phase.ASSIGNED, Phase.RUNNING):
            held = allocated.get((step.index, phase), RangeSet())
            _require(held == step.phases.get(phase, RangeSet()), f"{phase} is not {held}", step)
        for position in step.among(step.batched, (Phase.QUEUED,)):
            _check_batched(state, step, position)
    _require(+Counter(job.counts) == counts, f"job {job.id} miscounts its tasks")
    _require(job.unfinished == sum(n for p, n in counts.items() if p not in ENDED), "unfinished")


def _check_batched(state: State, step: Step, position: int) -> None:
    batch = step.batch_of(position)
    assert batch is not None
    moving = batch.lane or batch.out or batch.blocker
    hopeless = not state.could_run(step)(step.lane_of(position).profile)
    _require(bool(moving or hopeless), "a ready task's batch is going nowhere", step)


def _check_sets(step: Step) -> None:
    everything = step.space.everything()
    for name, sets in (
        ("phase", list(step.phases.values())),
        ("profile", [lane.positions for lane in step.lanes]),
    ):
        union = RangeSet(span for tasks in sets for span in tasks.spans())
        once = sum(map(len, sets)) == len(everything)
        _require(once and union == everything, f"a task has no {name}, or two", step)
    _require(step.ended == step.among(everything, ENDED), "its ended set is wrong", step)
    for lane in step.lanes:
        queued = step.among(lane.positions, (Phase.QUEUED,)) - step.batched
        _require(lane.queued == queued, "a lane's queued set is wrong", step)
        _require(bool(queued) == (lane.task_class is not None), "a lane is misfiled", step)


def _check_dependencies(step: Step) -> None:
    if step.job.record.awaiting:
        return
    unmet = RangeSet()
    waiting = step.phases.get(Phase.WAITING, RangeSet())
    for link in step.links:
        actual = link.needing(link.upstream.space.everything() - link.upstream.ended)
        _require(link.unmet == actual, "a link's counters are wrong", step)
        _require(not link.broken(waiting), "a task waits for what cannot succeed", step)
        unmet |= actual
    _require(not waiting - unmet, "a task waits for nothing", step)
    _require(not step.among(unmet, (Phase.QUEUED,)), "a task is queued too early", step)


def _check_machine(machine: Machine) -> None:
    room = machine.room.emptied()
    for allocation in machine.holders.values():
        room.take(allocation.record.request, allocation.record.gpus)
    _require(+Counter(room.used) == +Counter(machine.room.used), f"{machine.name} miscounts")
    if machine.ad is not None:
        within = all(room.free(resource) >= 0 for resource in room.used)
        within &= all(used <= WHOLE_GPU for used in room.gpu_used.values())
        _require(within, f"{machine.name} is over-committed: {room.used} of {room.capacity}")
