"""Machines as they come and go: the server's own, those that join, and pilots."""

from rota.core import allocations, engine_jobs
from rota.core.effects import StartPilot, StopPilot
from rota.core.events import (
    Described,
    MachineDown,
    MachineGone,
    MachineUp,
    Reachable,
    RunnerGone,
)
from rota.core.front import Front
from rota.core.machine import STARTING, Machine
from rota.core.policy.pilots import Ask, Dismiss
from rota.core.state import State
from rota.model.config import JOINING
from rota.model.description import Cause
from rota.model.ids import provider_of
from rota.model.machine_records import Detected, MachineRecord, PilotRecord
from rota.model.states import Outcome

_PARTICULAR_TO_A_NODE = ("Machine", "UtsnameNodename")
_WAITS_FADE = 0.75


def machine_up(state: State, event: MachineUp) -> None:
    machine = state.machines.get(event.machine) or _newcomer(state, event)
    if machine is None:
        return
    record = machine.record
    if event.detected != record.detected:
        machine.describe(event.detected)
        state.note_machine(machine)
        state.rematch(batches=record.pilot is None)
    if event.ends is not None and event.ends != record.ends:
        record.ends = event.ends
        state.note_machine(machine)
    machine.bar_gpus(event.foreign_gpus)
    if machine.problem and not machine.holders:
        machine.idle_since = state.now
    machine.problem = event.problem


def _newcomer(state: State, event: MachineUp) -> Machine | None:
    provider = provider_of(event.machine)
    if front := state.fronts.get(provider):
        machine = front.pilots.get(event.machine)
        if machine is None or machine.record.pilot is None:
            return None
        pilot = machine.record.pilot
        pilot.arrived, pilot.pending = state.now, None
        engine_jobs.note_wait(state, front, state.now - pilot.requested)
        _learn_attributes(state, front, event.detected)
    else:
        config = state.config.provider(provider)
        if config is None or config.engine != JOINING:
            return None
        machine = Machine(MachineRecord(name=event.machine, account=event.account), config)
    state.machines[machine.name] = machine
    return machine


def _learn_attributes(state: State, front: Front, detected: Detected) -> None:
    """The first pilot shows what the next will be like, so that `requires` can ask for it."""
    if not front.record.seen:
        found = detected.attributes.items()
        front.record.seen = {name: v for name, v in found if name not in _PARTICULAR_TO_A_NODE}
        front.learn(front.description)


def machine_down(state: State, event: MachineDown) -> None:
    if machine := state.machine(event.machine):
        machine.problem = event.problem


def reachable(state: State, event: Reachable) -> None:
    if front := state.fronts.get(event.provider):
        front.problem = None


def described(state: State, event: Described) -> None:
    if front := state.fronts.get(event.provider):
        front.problem = None
        if front.record.wait_s and front.waiting_since() is None:
            # Or one long wait would keep away all the work that could show it to be over.
            front.record.wait_s *= _WAITS_FADE
        state.note_machine(front)
        if front.learn(event.description):
            state.rematch()


def runner_gone(state: State, event: RunnerGone) -> None:
    machine = state.machines.get(event.machine)
    if machine is None:
        return
    machine.problem, cause = STARTING, "its runner died"
    if event.rebooted or event.damaged:
        allocations.presume_started(state, machine)
        cause = (
            "the machine restarted" if event.rebooted else f"{cause}, and its journal is damaged"
        )
    for allocation in (*machine.holders.values(), *machine.lead.values()):
        allocations.release(state, allocation, state.now, Outcome.LOST, cause)


def machine_gone(state: State, event: MachineGone) -> None:
    front = state.fronts.get(provider_of(event.machine))
    machine = state.machines.pop(event.machine, None)
    machine = (front and front.pilots.pop(event.machine, None)) or machine
    if machine is None:
        return
    # The limits that ran out were the pilot's and not its tasks'.
    taken = event.cause in (Cause.PREEMPTED, Cause.TIMEOUT)
    outcome, message = Outcome.PREEMPTED if taken else Outcome.LOST, event.message
    if event.cause is Cause.VANISHED:
        allocations.presume_started(state, machine)
    for allocation in (*machine.lead.values(), *machine.holders.values()):
        allocation.record.cause, allocation.record.message = event.cause, message or None
        if event.cause:
            allocations.tell_unheard(state, allocation, message)
        allocations.release(state, allocation, state.now, outcome, message or "Its machine left.")
    state.ledger.machines.pop(machine.name, None)
    state.ledger.gone_machines.add(machine.name)
    pilot = machine.record.pilot
    state.rematch(batches=pilot is None)
    if front and pilot and not (pilot.used or pilot.stopping):
        owner, message = machine.record.account or "", message or "A pilot left unused."
        engine_jobs.came_to_nothing(state, front, owner, event.cause, message)


def obey(state: State, proposal: Ask | Dismiss) -> None:
    if isinstance(proposal, Ask):
        _ask(state, proposal)
        return
    front, machine, setback = proposal
    assert machine.record.pilot is not None
    machine.record.pilot.stopping = True
    state.note_machine(machine)
    state.ledger.effects.append(StopPilot(machine.record))
    if setback:
        engine_jobs.came_to_nothing(state, front, machine.record.account or "", None, setback)


def _ask(state: State, proposal: Ask) -> None:
    front, account = proposal
    number = state.counters.pilot = state.counters.pilot + 1
    front.last_pilots[account] = number
    record = MachineRecord(
        name=f"{front.name}/p{number}", account=account, pilot=PilotRecord(requested=state.now)
    )
    machine = front.pilots[record.name] = Machine(record, front.settings)
    machine.idle_since = state.now
    state.note_machine(machine)
    state.ledger.effects.append(StartPilot(record))
