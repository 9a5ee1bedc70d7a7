"""Rebuilding the core's state from what was stored."""

from rota.core import placing
from rota.core.accounts import Accounts
from rota.core.front import Front
from rota.core.job import Job, Step
from rota.core.jobs import first_phases
from rota.core.machine import Machine
from rota.core.state import LastIds, State
from rota.model.collector import collector_paused
from rota.model.commit import Snapshot, StoredJob
from rota.model.config import JOINING, Config
from rota.model.hooks import HookPoints
from rota.model.ids import provider_of
from rota.model.machine_records import MachineRecord
from rota.model.ranges import FIRST, RangeSet, Span
from rota.model.records import ENDED, ChunkRecord, Phase
from rota.model.steps import up_to_date


@collector_paused()
def restore_job(stored: StoredJob) -> Job:
    job = Job(stored.record, stored.spec)
    for record in stored.steps:
        job.steps[record.step].keep(record)
    chunks: dict[int, list[ChunkRecord]] = {}
    for chunk in stored.chunks:
        chunks.setdefault(chunk.step, []).append(chunk)
    for step, first in first_phases(job, up_to_date(job.spec.steps)):
        if step.index in chunks:
            _restore_phases(step, chunks[step.index], first)
        else:
            step.enter(step.everything(), first)
    for task in stored.tasks:
        job.steps[task.step].tasks[task.position] = task
    for link in job.joins.values():
        link.recount()
    return job


def _restore_phases(step: Step, chunks: list[ChunkRecord], first: Phase) -> None:
    for chunk in chunks:
        for number, spans in chunk.profiles.items():
            step.change_lane(RangeSet(spans), step.lanes[0], step.lanes[number].profile)
    if step.space.size == 1:
        step.enter(FIRST, *chunks[0].phases)
        return
    phases: dict[Phase, list[Span]] = {}
    for chunk in chunks:
        for phase, spans in chunk.phases.items():
            phases.setdefault(phase, []).extend(spans)
    size = step.job.record.chunk
    covered = RangeSet((chunk.chunk * size, (chunk.chunk + 1) * size) for chunk in chunks)
    if untouched := step.everything() - covered:
        phases.setdefault(first, []).extend(untouched.spans())
    # Found this way, it need not be woven from successes and failures that alternate.
    unended = RangeSet(span for phase in phases.keys() - ENDED for span in phases[phase])
    step.ended = step.everything() - unended
    for phase, spans in phases.items():
        step.enter(RangeSet(spans), phase)


def _restore_machines(state: State, snapshot: Snapshot) -> None:
    config, records = state.config, {record.name: record for record in snapshot.machines}
    busy = dict.fromkeys(record.machine for record in snapshot.allocations)
    several = [name for name in records if name != provider_of(name)]
    piloted = dict.fromkeys(provider_of(name) for name in several if records[name].pilot)
    single = [name for name, provider in config.providers.items() if provider.engine != JOINING]
    for name in dict.fromkeys([*single, *piloted, *busy, *several]):
        record = records.get(name) or MachineRecord(name=name)
        provider = config.provider(provider_of(name))
        # A provider that was removed or changed keeps its old kind until it has finished.
        kept = name in busy or name in piloted
        queues = record.description is not None if kept else bool(provider and provider.queues)
        if name in several:
            machine = Machine(record, provider)
            if record.pilot:
                state.fronts[machine.provider].pilots[name] = machine
            if record.detected:
                state.machines[name] = machine
        elif queues:
            machine = Front(record, provider if provider and provider.queues else None)
            state.fronts[name] = machine
        else:
            machine = Machine(record, None if provider and provider.queues else provider)
            state.machines[name] = machine
        if record.drain:
            state.draining[machine] = None
        if record.benched_until:
            state.benched[machine] = None


@collector_paused()
def restore_state(config: Config, hooks: HookPoints, snapshot: Snapshot) -> State:
    state = State(config, hooks, Accounts(config, snapshot.consumers))
    _restore_machines(state, snapshot)
    state.counters = LastIds(*snapshot.counters)
    queued, delayed = Phase.QUEUED, Phase.DELAYED
    for stored in snapshot.jobs:
        job = state.jobs[stored.record.id] = restore_job(stored)
        for other in job.record.awaiting:
            state.awaited.setdefault(other, []).append(job.id)
        state.unsettle(job.batches)
        for step in job.steps:
            if queued in step.phases:
                state.queue.update(step)
            for position in step.phases.get(delayed, ()):
                state.wake_at(step.tasks[position].due or 0, step, position)
    for record in snapshot.allocations:
        machine = state.machines.get(record.machine) or state.fronts[record.machine]
        # Limits may have changed since, so new work never shares a restored shape.
        shape = machine.shape(record.shape, record.shape)
        placing.register(state, record, machine, shape)
    return state
