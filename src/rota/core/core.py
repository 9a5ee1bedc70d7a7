"""The core's face. The server, the simulator and the fault tests all drive this one class."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

from msgspec.structs import astuple

from rota.core import (
    actions,
    allocations,
    attempts,
    batches,
    cancelling,
    companions,
    draining,
    engine_jobs,
    events,
    fleet,
    jobs,
    replicas,
)
from rota.core.effects import Assign, Effect, Prepare, Recall, Review
from rota.core.ledger import Ledger
from rota.core.policy.broker import Broker, patience_s
from rota.core.policy.pilots import Muster
from rota.core.policy.registry import MakePolicy, built_in
from rota.core.profiles import first_profile
from rota.core.restore import restore_state
from rota.core.scheduler import Scheduler
from rota.core.state import State
from rota.model.commit import Commit, Counters, Snapshot
from rota.model.companions import Bound, CompanionEnded, CompanionStarted
from rota.model.config import Config
from rota.model.hooks import HookPoints
from rota.model.records import Phase
from rota.model.steps import samples


def _submit(state: State, event: events.Submit) -> int:
    job = state.jobs[jobs.submit(state, event)]
    if state.accounts.leads:
        kinds = (job.steps[at].kind for at in samples(job.spec.steps))
        highest = max(first_profile(job.spec, kind).priority for kind in kinds)
        allocations.recall_leads(state, spared_owner=event.owner, spared_from=highest)
    return job.id


_HANDLERS: dict[type[events.Event], Callable[[State, Any], int | None]] = {
    events.Submit: _submit,
    events.Cancel: actions.cancel,
    events.Hold: actions.hold,
    events.Release: actions.release,
    events.Edit: actions.edit,
    events.Retry: actions.retry,
    events.DrainMachine: draining.drain,
    events.ResumeMachine: draining.resume,
    events.Started: allocations.started,
    events.Ended: allocations.ended,
    events.Recalled: allocations.recalled,
    events.Released: allocations.released,
    Bound: companions.bound,
    CompanionStarted: companions.started,
    CompanionEnded: companions.ended,
    events.MachineUp: fleet.machine_up,
    events.MachineDown: fleet.machine_down,
    events.MachineGone: fleet.machine_gone,
    events.RunnerGone: fleet.runner_gone,
    events.Described: fleet.described,
    events.Reachable: fleet.reachable,
    events.Enqueued: engine_jobs.enqueued,
    events.Arrived: engine_jobs.arrived,
    events.Dropped: engine_jobs.dropped,
    events.StepVetted: jobs.vetted,
    events.Prepared: allocations.prepared,
    events.Reviewed: attempts.reviewed,
}


class Core:
    def __init__(
        self,
        config: Config,
        hooks: HookPoints,
        snapshot: Snapshot,
        policy: MakePolicy | None = None,
    ) -> None:
        """A policy that is not built in must be loaded by the caller."""
        self.state = restore_state(config, hooks, snapshot)
        self.state.scheduler = Scheduler(self.state, policy or built_in(config.sharing.policy))
        self._stored_counters = snapshot.counters
        self._look_again = inf
        self._next_withdrawal = 0.0

    def apply(self, event: events.Event, now: float) -> int:
        """Gives a submitted job's id, or how many tasks an action changed; otherwise 0."""
        self.state.now = now
        return _HANDLERS[type(event)](self.state, event) or 0

    def schedule(self, now: float) -> None:
        """Close what has finished, and place what can start. Call it before `take_changes`."""
        state = self.state
        state.now = now
        if state.retries_due:
            attempts.queue_due_retries(state)
        if state.draining:
            draining.enforce_deadlines(state)
        finished = False
        for job in state.ledger.jobs:
            if (job.record.fails or job.record.aborted_by) and job.halted:
                cancelling.halt(state, job)
            if not job.unfinished:
                finished = True
        if finished:
            jobs.retire_finished(state)
        if state.unsettled:
            batches.form_unsettled(state)
        self._look_again = state.scheduler.run()
        if state.replicated:
            self._look_again = min(self._look_again, replicas.tend(state))
        if state.fronts:
            self._withdraw_stuck_work()
            self._muster_pilots()
        state.accounts.flush(state.ledger, now)

    def _withdraw_stuck_work(self) -> None:
        state = self.state
        waiting = [front for front in state.fronts.values() if front.pending]
        if not (waiting and state.has_choice):
            return
        if state.now >= self._next_withdrawal:
            self._next_withdrawal = state.now + min(map(patience_s, waiting)) / 4
            for allocation, place in list(Broker(state, state.now).withdrawals()):
                engine_jobs.withdraw(state, allocation, place)
        self._look_again = min(self._look_again, self._next_withdrawal)

    def _muster_pilots(self) -> None:
        for front in self.state.fronts.values():
            if front.pilots or not front.direct:
                muster = Muster(self.state, front)
                for proposal in muster.proposals():
                    fleet.obey(self.state, proposal)
                self._look_again = min(self._look_again, muster.look_again)

    def take_changes(self) -> tuple[Commit, list[Effect]]:
        """Store the commit before the next event, and only then perform the effects."""
        state = self.state
        ledger, state.ledger = state.ledger, Ledger()
        commit = ledger.commit()
        if (counters := astuple(state.counters)) != self._stored_counters:
            commit.counters = self._stored_counters = Counters._make(counters)
        return commit, ledger.effects

    def next_wake(self) -> float:
        """When to call `schedule` again if nothing else happens; infinite for never."""
        state = self.state
        if not (state.retries_due or state.benched or state.draining or state.fronts):
            return self._look_again
        times = [self._look_again, *(due for due, *_ in state.retries_due[:1])]
        if state.benched:
            state.benched = {
                machine: None for machine in state.benched if machine.benched(state.now)
            }
            times += (machine.record.benched_until or inf for machine in state.benched)
        times += (drain.deadline for m in state.draining if (drain := m.record.drain))
        times += (t for f in state.fronts.values() for t in f.full_until.values() if t > state.now)
        return min(times)

    def orders_for(self, machine: str) -> Iterator[Assign | Recall]:
        """What a runner must be told when it connects, in case it has not heard."""
        place = self.state.machine(machine)
        for _, allocation in sorted((place.holders | place.lead).items()) if place else ():
            record = allocation.record
            if not record.unprepared:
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
