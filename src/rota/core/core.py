"""The core's face. The server, the simulator and the fault tests all drive this one class."""

from collections.abc import Iterator
from math import inf
from typing import assert_never

from rota.core import actions, allocations, attempts, batches, cancelling, events, jobs
from rota.core.effects import Assign, Effect, Prepare, Recall, Review
from rota.core.ledger import Ledger
from rota.core.machine import STARTING
from rota.core.policy.placement import Pass
from rota.core.restore import restore_state
from rota.model.config import Config
from rota.model.hooks import HookPoints
from rota.model.records import Commit, Phase, Snapshot


class Core:
    def __init__(self, config: Config, hooks: HookPoints, snapshot: Snapshot) -> None:
        self.state = restore_state(config, hooks, snapshot)
        self._stored_counters = snapshot.counters
        self._look_again = inf

    def apply(self, event: events.Event, now: float) -> int:
        """Gives a submitted job's id, or how many tasks an action changed; otherwise 0."""
        state = self.state
        state.now = now
        match event:
            case events.Started():
                allocations.started(state, event)
            case events.Ended():
                allocations.ended(state, event)
            case events.Released():
                allocations.released(state, event)
            case events.Recalled():
                allocations.recalled(state, event)
            case events.Submit():
                return self._submit(event)
            case events.Retry():
                return actions.retry(state, event)
            case events.Cancel() | events.Hold() | events.Release() | events.Edit():
                return self._act(event)
            case events.MachineUp() | events.MachineDown() | events.RunnerGone():
                self._hear_of_machine(event)
            case events.StepVetted():
                jobs.vetted(state, event)
            case events.Prepared():
                allocations.prepared(state, event)
            case events.Reviewed():
                attempts.reviewed(state, event)
            case _:
                assert_never(event)
        return 0

    def _submit(self, event: events.Submit) -> int:
        job = self.state.jobs[jobs.submit(self.state, event)]
        highest = max(step.lanes[0].profile.priority for step in job.steps)
        allocations.recall_leads(self.state, spared_owner=event.owner, spared_from=highest)
        return job.id

    def _act(self, event: events.Cancel | events.Hold | events.Release | events.Edit) -> int:
        job = self.state.jobs.get(event.job)
        if job is None:
            return 0
        match event:
            case events.Cancel():
                return actions.cancel(self.state, job, event)
            case events.Hold():
                return actions.hold(self.state, job, event)
            case events.Release():
                return actions.release(self.state, job, event)
            case events.Edit():
                return actions.edit(self.state, job, event)

    def _hear_of_machine(
        self, event: events.MachineUp | events.MachineDown | events.RunnerGone
    ) -> None:
        machine = self.state.machines.get(event.machine)
        if machine is None:
            return
        match event:
            case events.MachineUp():
                if event.detected != machine.record.detected:
                    machine.describe(event.detected)
                    self.state.ledger.machines[machine.name] = machine.record
                    self.state.matcher.forget()
                    self.state.unsettle(b for job in self.state.jobs.values() for b in job.batches)
                machine.bar_gpus(event.foreign_gpus)
                machine.problem = event.problem
            case events.MachineDown():
                machine.problem = event.problem
            case events.RunnerGone():
                machine.problem = STARTING
                allocations.runner_gone(self.state, event)

    def schedule(self, now: float) -> None:
        """Close what has finished, and place what can start. Call it before `take_changes`."""
        state = self.state
        state.now = now
        attempts.queue_due_retries(state)
        cancelling.halt_broken_jobs(state)
        jobs.retire_finished(state)
        batches.form_unsettled(state)
        walk = Pass(state, now)
        for placement in walk.placements():
            allocations.place(state, placement)
        for machine in state.machines.values():
            machine.reservation = walk.reservations.get(machine)
        self._look_again = walk.look_again

    def take_changes(self) -> tuple[Commit, list[Effect]]:
        """Store the commit before the next event, and only then perform the effects."""
        state = self.state
        ledger, state.ledger = state.ledger, Ledger()
        commit = ledger.commit()
        if state.counters != self._stored_counters:
            commit.counters = self._stored_counters = state.counters
        return commit, ledger.effects

    def next_wake(self) -> float:
        """When to call `schedule` again if nothing else happens; infinite for never."""
        state = self.state
        times = [self._look_again, *(due for due, *_ in state.retries_due[:1])]
        times += [
            machine.record.benched_until or inf
            for machine in state.machines.values()
            if machine.benched(state.now)
        ]
        return min(times)

    def orders_for(self, machine: str) -> Iterator[Assign | Recall]:
        """What a runner must be told when it connects, in case it has not heard."""
        for allocation in self.state.allocations.values():
            record = allocation.record
            if record.machine == machine and not record.unprepared:
                yield Recall(record) if record.recalled else Assign(record)

    def open_questions(self) -> Iterator[Effect]:
        """What hooks were being asked when the state was stored."""
        for allocation in self.state.allocations.values():
            if allocation.record.unprepared:
                yield Prepare(allocation.record)
        for job in self.state.jobs.values():
            for step in job.steps:
                for position in step.phases.get(Phase.IN_REVIEW, ()):
                    if attempt := step.tasks[position].in_review:
                        yield Review(attempt)
