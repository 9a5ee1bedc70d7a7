"""Each machine's record of failures: with one job, and with everybody."""

from rota.core.job import Job, Step
from rota.core.machine import Machine
from rota.core.policy.health import (
    BENCHED_AFTER,
    MAY_BE_THE_MACHINE,
    UNWANTED_AFTER,
    unwanted_machines,
)
from rota.core.state import State
from rota.model.records import AttemptRecord
from rota.model.states import Outcome
from rota.model.units import format_duration


def note(state: State, step: Step, attempt: AttemptRecord) -> None:
    job, machine = step.job, state.machines.get(attempt.machine)
    if machine is None or not (step.tasks or job.record.streaks or machine.record.strikes):
        return  # Nothing has gone wrong: a task that fails has a record by now.
    if not state.has_choice:
        return  # With nothing to compare it to, a machine is never to blame.
    if attempt.outcome in MAY_BE_THE_MACHINE:
        _set_streak(state, job, machine, job.record.streaks.get(machine.name, 0) + 1)
        task = state.task(step, attempt.position)
        if machine.name not in task.failed_on:
            task.failed_on.append(machine.name)
    elif attempt.outcome is Outcome.SUCCEEDED:
        _set_streak(state, job, machine, 0)
        if machine.record.strikes:
            machine.record.strikes.clear()
            state.note_machine(machine)
        troubled = step.tasks.get(attempt.position)
        for name in sorted(
            unwanted_machines(job.record).union(troubled.failed_on if troubled else ())
        ):
            if name != machine.name and name in state.machines:
                _strike(state, state.machines[name], job)


def _set_streak(state: State, job: Job, machine: Machine, streak: int) -> None:
    before = job.record.streaks.pop(machine.name, 0)
    if streak:
        job.record.streaks[machine.name] = streak
    if (before >= UNWANTED_AFTER) != (streak >= UNWANTED_AFTER):
        for step in job.steps:
            state.queue.reclassify(step)
        state.unsettle(job.batches)
        if streak:
            message = f"{streak} attempts in a row failed on {machine.name}"
            state.tell(job, "unwanted", f"{message}, so other machines that match are used")


def _strike(state: State, machine: Machine, job: Job) -> None:
    record = machine.record
    if job.id in record.strikes or machine.benched(state.now):
        return
    record.strikes.append(job.id)
    state.note_machine(machine)
    # The strikes stay, so after its time on the bench one more sends it back.
    if len(record.strikes) >= BENCHED_AFTER:
        del record.strikes[:-BENCHED_AFTER]
        record.benched_until = state.now + state.config.bench_s
        state.benched[machine] = None
        time = format_duration(state.config.bench_s)
        state.tell(job, "benched", f"{machine.name} fails what succeeds elsewhere; it rests {time}")
