"""Rebuilding the core's state from what was stored."""

from rota.core import allocations
from rota.core.job import Job
from rota.core.machine import Allocation, Machine
from rota.core.state import State
from rota.model.config import Config
from rota.model.hooks import HookPoints
from rota.model.ranges import RangeSet
from rota.model.records import MachineRecord, Phase, Snapshot, StoredJob


def restore_job(stored: StoredJob) -> Job:
    job = Job(stored.record, stored.spec, stored.steps)
    for chunk in stored.chunks:
        step = job.steps[chunk.step]
        for number, spans in chunk.profiles.items():
            step.change_lane(RangeSet(spans), step.lanes[0], step.lanes[number].profile)
        for phase, spans in chunk.phases.items():
            step.enter(RangeSet(spans), phase)
    for task in stored.tasks:
        job.steps[task.step].tasks[task.position] = task
    for step in job.steps:
        for link in step.links:
            link.recount()
    return job


def restore_state(config: Config, hooks: HookPoints, snapshot: Snapshot) -> State:
    records = {record.name: record for record in snapshot.machines}
    names = dict.fromkeys([*config.providers, *(record.machine for record in snapshot.allocations)])
    machines = [
        Machine(records.get(name) or MachineRecord(name=name), config.providers.get(name))
        for name in names
    ]
    state = State(config, hooks, machines)
    state.counters = snapshot.counters
    for stored in snapshot.jobs:
        job = state.jobs[stored.record.id] = restore_job(stored)
        for other in job.record.awaiting:
            state.awaited.setdefault(other, []).append(job.id)
        state.unsettle(job.batches)
        for step in job.steps:
            state.queue.update(step)
            for position in step.phases.get(Phase.DELAYED, ()):
                state.wake_at(step.tasks[position].due or 0, step, position)
    for record in snapshot.allocations:
        machine = state.machines[record.machine]
        # Limits may have changed since, so new work never shares a restored shape.
        shape = machine.shape(record.shape, record.shape)
        allocations.register(state, Allocation(record, state.jobs[record.job], machine, shape))
    return state
