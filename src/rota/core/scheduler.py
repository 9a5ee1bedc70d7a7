"""Runs the policy's passes, applies what they propose, and keeps what lasts between them."""

from itertools import islice
from math import inf

from rota.core import allocations, placing
from rota.core.lane import Lane
from rota.core.machine import Machine
from rota.core.policy.allowances import Allowances
from rota.core.policy.backfill import Reservation
from rota.core.policy.lead import is_brisk
from rota.core.policy.leading import Leading
from rota.core.policy.placement import Pass
from rota.core.policy.registry import MakePolicy
from rota.core.policy.vacancies import Vacancies
from rota.core.policy.victims import Search
from rota.core.preemption import Claims, Eviction
from rota.core.state import State

_Fresh = dict[tuple[Lane, Machine], None]
"""Where lanes of short tasks have been placed in this pass, with nobody waiting ahead."""
_SMALL_SEARCH = 500
_PAUSE_PER_LOOK_S = 5e-5
"""After a large search for victims, a pause keeps its cost to a few percent of the time."""


class Scheduler:
    def __init__(self, state: State, policy: MakePolicy) -> None:
        self._state = state
        self.policy = policy(state)
        self.claims = Claims(state)
        self._vacancies = Vacancies()
        self._pass = Pass(state, self.policy, self._vacancies, self.claims)
        self._leading = Leading(state, self.policy)
        self.reservations: dict[Machine, Reservation] = self._pass.reservations
        """Those of the last pass. A machine with no free CPU needs none."""
        self.allowances: Allowances = self._pass.allowances
        self._epoch = -1
        self._next_search = -inf

    def run(self) -> float:
        """Place what can start. Gives when the passing of time alone may let more."""
        state, touched = self._state, self._state.accounts.touched
        if surveyed := self._epoch != state.matcher.epoch:
            self._survey()
        else:
            for machine in touched:
                self._vacancies.note(machine)
        if not (state.queue.classes or state.queue.changed or self.claims.on):
            self.reservations.clear()
            touched.clear()
            return inf
        self.policy.begin()
        fresh: _Fresh = {}
        if surveyed or self.claims.on or not self._pass.would_stop_as_before():
            look_again = self._place(fresh)
        else:
            look_again = self._pass.look_again
        if touched:
            if state.queue.classes and not state.hooks.before_attempt:
                self._fill_leads(fresh)
            touched.clear()
        return look_again

    def _survey(self) -> None:
        """Machines have come, gone or changed."""
        state = self._state
        if self._epoch < 0:  # Not sooner, since a claim may be a batch's, which must be formed.
            self.claims.recover()
        self._epoch = state.matcher.epoch
        self._vacancies.survey(state.machines.values())
        state.accounts.measure(state.machines.values(), state.fronts.values(), state.now)

    def _place(self, fresh: _Fresh) -> float:
        state, search, look_again = self._state, None, inf
        if state.accounts.evictable and state.queue.classes:
            if state.now >= self._next_search:
                search = Search(state, self.policy, self.claims)
            else:
                look_again = self._next_search
        for proposal in self._pass.proposals(search):
            if isinstance(proposal, Eviction):
                self._evict(proposal)
            else:
                placing.place(state, proposal)
                if is_brisk(proposal.lane.step) and proposal.machine not in self.reservations:
                    fresh[proposal.lane, proposal.machine] = None
        if search:
            look_again = search.look_again
            if search.work > _SMALL_SEARCH:
                self._next_search = state.now + search.work * _PAUSE_PER_LOOK_S
        if self.claims.on and not all(map(self.claims.stopping, self.claims)):
            look_again = min(look_again, state.now + 1)
        return look_again if look_again < self._pass.look_again else self._pass.look_again

    def _evict(self, eviction: Eviction) -> None:
        state, (lane, machine, victims) = self._state, eviction
        job = lane.step.job.record
        position = next(islice(lane.queued, self.claims.of[lane], None))
        reason = f"it was preempted for {lane.step.task_id(position)} of {job.owner}"
        for waiting in list(machine.lead.values()):  # Or one would inherit a victim's room.
            if not waiting.record.recalled:
                allocations.recall(state, waiting)
        for victim in victims:
            if victim.record.id not in state.accounts.of(victim.job.record.owner).evictable:
                raise AssertionError(f"allocation {victim.record.id} may not be preempted")
            allocations.evict(state, victim, reason, (job.id, lane.step.index, position))
        self.claims.add(eviction)

    def _fill_leads(self, fresh: _Fresh) -> None:
        state, machines = self._state, []
        for machine, latest in state.accounts.touched.items():
            if not is_brisk(latest.steps[0]) or machine in self.claims.on:
                continue
            if machine.name in state.machines and machine.takes_work(state.now):
                machines.append(machine)
        for placement in self._leading.proposals(machines, fresh) if machines else ():
            placing.place(state, placement)
