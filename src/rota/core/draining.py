"""Emptying a provider or a machine for maintenance."""

from rota.core import allocations
from rota.core.events import DrainMachine, ResumeMachine
from rota.core.front import Front
from rota.core.machine import Allocation, Machine
from rota.core.state import State
from rota.model.machine_records import Drain


def named(state: State, name: str) -> list[Machine]:
    """A machine, or all that belong to a provider."""
    return [machine for machine in state.everywhere() if name in (machine.name, machine.provider)]


def drain(state: State, event: DrainMachine) -> int:
    """Gives how many allocations have yet to leave."""
    machines = named(state, event.name)
    for machine in machines:
        drain = machine.record.drain or Drain(
            since=state.now, deadline=event.deadline, allocations=len(machine.holders)
        )
        drain.deadline = event.deadline
        machine.record.drain = drain
        state.draining[machine] = None
        state.note_machine(machine)
        for allocation in (*machine.lead.values(), *machine.holders.values()):
            if _is_waiting(allocation) or _would_not_finish(allocation, event.deadline - state.now):
                _migrate(state, allocation)
            elif not allocation.record.recalled and _has_unstarted(allocation):
                allocations.recall(state, allocation)
    return sum(len(machine.holders) for machine in machines)


def resume(state: State, event: ResumeMachine) -> int:
    """Gives how many machines had been taking no work."""
    resting = [m for m in named(state, event.name) if m.record.drain or m.benched(state.now)]
    for machine in resting:
        record = machine.record
        record.drain, record.benched_until, record.setbacks, record.strikes = None, None, 0, []
        if isinstance(machine, Front):
            machine.suspects.clear()
        state.draining.pop(machine, None)
        state.note_machine(machine)
    return len(resting)


def enforce_deadlines(state: State) -> None:
    for machine in list(state.draining):
        if machine.record.drain is None or machine.record.drain.deadline <= state.now:
            del state.draining[machine]
            for allocation in list(machine.holders.values()):
                _migrate(state, allocation)


def _would_not_finish(allocation: Allocation, within_s: float) -> bool:
    """A time limit is only a bound. So work is moved early only if that loses nothing."""
    record = allocation.record
    for member in record.members:
        if member.started is not None and member.outcome is None:
            spec = allocation.job.steps[member.step].spec
            long = (record.request.time_s or 0) > within_s
            return spec.restart == "always" or (long and spec.checkpoint is not None)
    return False


def _has_unstarted(allocation: Allocation) -> bool:
    return any(member.started is None for member in allocation.record.members)


def _is_waiting(allocation: Allocation) -> bool:
    machine = allocation.machine
    return isinstance(machine, Front) and allocation.record.id in machine.pending


def _migrate(state: State, allocation: Allocation) -> None:
    machine = allocation.machine
    if allocation.record.eviction is None and machine.record.drain:
        allocation.record.migrating = True
        machine.record.drain.migrated += 1
        state.note_machine(machine)
        allocations.evict(state, allocation, f"It was moved, because {machine.name} is drained.")
