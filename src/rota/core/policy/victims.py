"""Whose work to preempt, so that a waiting task can start."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from math import inf
from typing import TYPE_CHECKING

from rota.core.consumers import OWN, Consumer
from rota.core.lane import Lane
from rota.core.machine import Allocation, Machine
from rota.core.policy.base import ANY, NONE, Policy, Tally
from rota.core.preemption import Claims, Eviction
from rota.core.queue import TaskClass
from rota.core.room import Shortfall

if TYPE_CHECKING:
    from rota.core.state import State

_MOST_DOUBLINGS = 16


def protected_until(state: State, allocation: Allocation) -> float:
    """The minimum run doubles with each loss, so that every task finishes in the end."""
    record = allocation.record
    member = next((m for m in record.members if not (m.outcome or m.returned)), record.members[-1])
    task = allocation.job.steps[member.step].tasks.get(member.position)
    doublings = min(task.losses if task else 0, _MOST_DOUBLINGS)
    started = record.members[0].started or record.created
    return started + (state.config.sharing.min_run_s << doublings)


class Search:
    """For one pass, or for one explanation. It changes nothing."""

    def __init__(self, state: State, policy: Policy, claims: Claims) -> None:
        self._state = state
        self._policy = policy
        self._claims = claims
        self.work = 0
        """Consumers and allocations looked at."""
        self.look_again = inf
        self.protected: Allocation | None = None
        """Of those that were spared for being new, the first whose time will be up."""

    def eviction(
        self, task_class: TaskClass, lane: Lane, allowed: Callable[[Machine], bool]
    ) -> Eviction | None:
        """Nobody is evicted unless the task can then start, or for work of a higher class."""
        tally = self._claims.tally()
        eligible = self._eligible(task_class, lane, allowed, tally)
        self.look_again = min(self.look_again, tally.look_again)
        for standing in sorted({holder.standing for holder in eligible.values()}, reverse=True):
            by_machine: dict[Machine, list[Allocation]] = {}
            for held, holder in eligible.items():
                if holder.standing >= standing:
                    by_machine.setdefault(held.machine, []).append(held)
            by_machine = {m: on for m, on in by_machine.items() if self._frees(lane, m, on)}
            while first := self._next(task_class, eligible, by_machine.values(), tally):
                others = by_machine.pop(first.machine)
                if victims := self._enough(task_class, lane, eligible, first, others, tally):
                    return Eviction(lane, first.machine, victims)
        return None

    def _eligible(
        self, task_class: TaskClass, lane: Lane, allowed: Callable[[Machine], bool], tally: Tally
    ) -> dict[Allocation, Consumer]:
        state, taker, eligible = self._state, task_class.consumer, {}
        # Room that is being cleared for a task which has since left may turn out to be enough.
        unclaimed = {claim.machine for claim in self._claims if claim.lane.task_class is None}

        @cache
        def usable(machine: Machine) -> bool:
            open_ = machine.takes_work(state.now) and machine.admits(lane, state.now)
            return open_ and machine not in unclaimed and allowed(machine)

        self.work += len(state.accounts.evictable)
        for holder in state.accounts.evictable:
            below = self._policy.takes_below(task_class, holder, tally)
            if below <= min(holder.priorities):
                continue
            self.work += len(holder.evictable)
            reclaimed = taker.standing == OWN != holder.standing
            for held in holder.evictable.values():
                if held.record.eviction or (below != ANY and held.profile.priority >= below):
                    continue
                if usable(held.machine) and (reclaimed or self._has_had_its_run(held)):
                    eligible[held] = holder
        return eligible

    def _has_had_its_run(self, allocation: Allocation) -> bool:
        until = protected_until(self._state, allocation)
        if until <= self._state.now or not self._policy.protects_new_work:
            return True
        if until < self.look_again:
            self.look_again, self.protected = until, allocation
        return False

    def _next(
        self,
        task_class: TaskClass,
        holders: dict[Allocation, Consumer],
        groups: Iterable[list[Allocation]],
        tally: Tally,
    ) -> Allocation | None:
        candidates: dict[Consumer, list[Allocation]] = {}
        for held in sorted((one for group in groups for one in group), key=_number):
            self.work += 1
            candidates.setdefault(holders[held], []).append(held)
        takes_below = self._policy.takes_below
        candidates = {
            holder: own
            for holder, own in candidates.items()
            if takes_below(task_class, holder, tally) != NONE
        }
        return self._policy.victim(task_class, candidates, tally) if candidates else None

    def _enough(
        self,
        task_class: TaskClass,
        lane: Lane,
        holders: dict[Allocation, Consumer],
        first: Allocation,
        others: list[Allocation],
        tally: Tally,
    ) -> list[Allocation]:
        """Victims on the machine of the first, less any that later ones make needless."""
        machine, victims = first.machine, [first]
        while not self._frees(lane, machine, victims):
            others.remove(victims[-1])
            tally = tally.after(holders[victims[-1]], victims[-1].record.request, -1)
            if (victim := self._next(task_class, holders, [others], tally)) is None:
                return []
            victims.append(victim)
        for victim in victims[-2::-1]:
            if self._frees(lane, machine, [one for one in victims if one is not victim]):
                victims.remove(victim)
        return victims

    def _frees(self, lane: Lane, machine: Machine, victims: list[Allocation]) -> bool:
        room = self._claims.room_after(machine)
        for victim in victims:
            room.take(victim.record.request, victim.record.gpus, -1)
        return not isinstance(room.fit(lane.profile.request, machine.foreign_gpus), Shortfall)


def _number(allocation: Allocation) -> int:
    return allocation.record.id
