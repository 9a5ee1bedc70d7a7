"""One pass down the queue: where each task goes, and what is kept for those that cannot go yet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from math import inf
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec import Struct

from rota.core.consumers import Budget
from rota.core.lane import Lane
from rota.core.limits import Limit, has_own_limits, limits_reached, on_trial
from rota.core.machine import Machine
from rota.core.policy.allowances import Allowances
from rota.core.policy.backfill import Reservation, Shadow
from rota.core.policy.base import Policy, Reserves
from rota.core.policy.broker import Broker
from rota.core.policy.line import Walk
from rota.core.policy.matching import Matches
from rota.core.policy.turns import Turns
from rota.core.policy.usable import sift, why_unusable
from rota.core.policy.vacancies import Vacancies
from rota.core.policy.victims import Search
from rota.core.preemption import Claims, Eviction
from rota.core.queue import Need, TaskClass
from rota.core.room import MEM, Shortfall

if TYPE_CHECKING:
    from rota.core.state import State

_ONCE, _EVERYTHING = Reserves.ONCE, Reserves.EVERYTHING
_SLACK_S = 1e-3
_LIKELY = 16
"""How many of the machines that last had a change are weighed for a reservation."""
_FEW_NEEDS = 32
_free_cpus: Callable[[Machine], int] = attrgetter("room.free_cpus")


class Placement(Struct, frozen=True):
    """A proposal for the first queued task of a lane."""

    lane: Lane
    machine: Machine
    gpus: tuple[str, ...] = ()
    lead: bool = False
    preempted: tuple[int, ...] = ()


class Pass(Turns):
    """Each proposal must be applied before the next is asked for."""

    def __init__(self, state: State, policy: Policy, vacancies: Vacancies, claims: Claims) -> None:
        super().__init__(state, policy)
        self._vacancies = vacancies
        self._claims = claims
        self._search: Search | None = None
        self._elsewhere = False
        """Whether a task that has no room may still get somewhere."""
        self._barrier: TaskClass | None = None
        """The class that ended the last pass, if there is one machine and nothing may pass."""
        self._stuck: set[Need] = set()
        self.allowances = Allowances()
        self._shadows: dict[Machine, Shadow] = {}
        self.reservations: dict[Machine, Reservation] = {}

    def proposals(self, search: Search | None) -> Iterator[Placement | Eviction]:
        """A whole pass. With no `search`, nothing is preempted."""
        self._begin_with(search)
        if self._claims.on:
            yield from self._meet_claims()
        needs, vacancies = self._state.queue.needs, self._vacancies
        while self._elsewhere or (vacancies.open and len(self._stuck) < len(needs)):
            if self.widest <= 0 or (task_class := self.next()) is None or not task_class.lane:
                break
            if proposal := self._propose(task_class, task_class.lane):
                yield proposal
                vacancies.note(proposal.machine)
                if self.widest < inf:
                    self._narrow()
        self.close()

    def would_stop_as_before(self) -> bool:
        """Whether the task that nothing might pass is still first, and still lacks CPUs."""
        first, now = self._barrier, self._state.now
        if first is None or now >= self.look_again or not (kept := first.reserved):
            return False
        lane, machine = kept.lane, kept.machine
        if first.cpus <= machine.room.free_cpus or self._state.accounts.evictable:
            return False
        if has_own_limits(lane) or on_trial(lane) or not machine.admits(lane, now):
            return False
        Walk.begin(self)
        return self.next() is first and first.lane is lane

    def _begin_with(self, search: Search | None) -> None:
        self.begin()
        self._search, self._elsewhere = search, search is not None
        if self._state.fronts and not search:
            fronts = self._state.fronts.values()
            self._elsewhere = any(front.direct and front.takes_work(self._now) for front in fronts)
        self._barrier = None
        self._stuck.clear()
        self.allowances.kept.clear()
        self._shadows.clear()
        self.reservations.clear()

    def _meet_claims(self) -> Iterator[Placement]:
        for claim in list(self._claims):
            lane, machine = claim.lane, claim.machine
            if self._claims.stopping(claim):
                continue
            self._claims.drop(claim)
            here = self._state.machines.get(machine.name) is machine
            if lane.task_class is None or not here or why_unusable(machine, lane, self._now):
                continue
            gpus = machine.room.fit(lane.profile.request, machine.foreign_gpus)
            if isinstance(gpus, Shortfall):
                if any(map(self._claims.stopping, self._claims.on.get(machine, ()))):
                    self._claims.add(claim)  # It counts on what another's victims will leave.
            elif not limits_reached(self._state, lane):
                victims = tuple(victim.record.id for victim in claim.victims)
                yield Placement(lane, machine, gpus, preempted=victims)
                self._vacancies.note(machine)

    def _propose(self, task_class: TaskClass, lane: Lane) -> Placement | Eviction | None:
        limited = task_class.budgets or has_own_limits(lane)
        reached = limits_reached(self._state, lane) if limited else []
        if reached or on_trial(lane):
            self._hold_back(task_class, lane, reached)
            return None
        matches = self.matches(task_class, lane)
        if matches is None or (self.allowances.kept and self.allowances.in_the_way(task_class)):
            self.pass_over(task_class)
            return None
        if task_class.need not in self._stuck and (found := self._place(task_class, lane, matches)):
            return found
        if self._claims.on and not self._claims.allow_more(lane):
            self.skip(task_class, lane)
            return None
        if self._elsewhere and (proposal := self._make_way(task_class, lane, matches)):
            return proposal
        self.pass_over(task_class)
        self._reserve(task_class, lane, matches)
        return None

    def _hold_back(self, task_class: TaskClass, lane: Lane, reached: list[Limit]) -> None:
        self.skip(task_class, lane, reached[0] if reached else None)
        if reached and all(isinstance(one.of, Budget) and one.each <= one.limit for one in reached):
            matches = self.matches(task_class, lane)
            for limit in reached if matches and (matches.ranks or matches.fronts) else ():
                self.allowances.keep(task_class, lane, limit, self._state.counters.allocation)

    def is_blocked(self, task_class: TaskClass) -> bool:
        lane = task_class.lane
        if lane is None or (matches := self.matches(task_class, lane)) is None:
            return False
        if task_class.budgets and (task_class.limited or limits_reached(self._state, lane)):
            return True
        return not any(self._vacancies.rooms(task_class.need, task_class.request, matches))

    def _place(self, task_class: TaskClass, lane: Lane, matches: Matches) -> Placement | None:
        now, request = self._now, task_class.request
        rooms = self._vacancies.rooms(task_class.need, request, matches)
        choosy = bool(task_class.key.avoid or task_class.key.unwanted)
        if choosy:
            fits = dict(rooms)
            rooms = ((m, fits[m]) for m in sift(lane, matches, now)[0] if m in fits)
        for machine, gpus in rooms:
            if not machine.takes_work(now):
                continue
            if not machine.admits(lane, now):
                choosy = True
            elif self._may_take(machine, task_class, gpus):
                return Placement(lane, machine, gpus)
        if not choosy:
            self._stuck.add(task_class.need)
        return None

    def _may_take(self, machine: Machine, task_class: TaskClass, gpus: tuple[str, ...]) -> bool:
        """Whether the room that it would have is kept for nobody else."""
        request = task_class.request
        if machine in self._claims.on:
            others = {gpu.id for gpu in machine.room.gpus if gpu.id not in gpus}
            if isinstance(self._claims.room_after(machine).fit(request, others), Shortfall):
                return False
        if machine not in self.reservations:
            return True
        shadow = self._shadow(machine)
        if passes := shadow.lets_pass(request, gpus, self._now):
            shadow.passed_by(request, gpus, self._now)
        if self.widest < inf and len(self._vacancies.open) == 1:
            self.spare, self.longest_s = shadow.spare_cpus, shadow.time - self._now + _SLACK_S
        return passes

    def _shadow(self, machine: Machine) -> Shadow:
        if machine not in self._shadows:
            self._shadows[machine] = Shadow(self.reservations[machine], self._now)
        return self._shadows[machine]

    def _make_way(
        self, task_class: TaskClass, lane: Lane, matches: Matches
    ) -> Placement | Eviction | None:
        """Take a machine back from guests, or go to another queue, or else preempt an equal."""
        eviction = None
        if self._search:
            wanted = sift(lane, matches, self._now)[0] if task_class.key.unwanted else matches.ranks
            self._claims.recount()
            eviction = self._search.eviction(
                task_class, lane, lambda m: m in wanted and self._may_clear(m, task_class)
            )
        if eviction:
            of, standing = self._state.accounts.of, task_class.consumer.standing
            if all(of(held.job.record.owner).standing > standing for held in eviction.victims):
                return eviction
        if matches.fronts and (front := Broker(self._state, self._now).choose(lane, matches)):
            return Placement(lane, front)
        return eviction

    def _may_clear(self, machine: Machine, task_class: TaskClass) -> bool:
        """Preempting is no way past a reservation."""
        if machine not in self.reservations:
            return True
        gpus = tuple(gpu.id for gpu in machine.room.gpus)  # Any of them may be the one it gets.
        return self._shadow(machine).lets_pass(task_class.request, gpus, self._now)

    def _reserve(self, task_class: TaskClass, lane: Lane, matches: Matches) -> None:
        reserves = self._policy.reserves
        if self.reservations and reserves is _ONCE:
            return
        kept = task_class.reserved
        machine = self._best_to_reserve(task_class, lane, matches, kept)
        if machine is None:
            return
        if not (kept and kept.machine is machine and kept.position == lane.queued.first):
            since = kept.since if kept else self._state.counters.allocation
            kept = task_class.reservation = Reservation(lane, lane.queued.first, machine, since)
        self.reservations[machine] = kept
        if reserves is _EVERYTHING:
            self.widest = 0
            if not (self._state.has_choice or task_class.budgets):
                self._barrier = task_class
        elif not self._elsewhere and (
            reserves is _ONCE or self._vacancies.open.keys() <= self.reservations.keys()
        ):
            self._narrow()

    def _best_to_reserve(
        self, task_class: TaskClass, lane: Lane, matches: Matches, kept: Reservation | None
    ) -> Machine | None:
        """Under `easy`, where it can start soonest. Otherwise it moves only to more free CPUs."""
        now, taken = self._now, self.reservations
        usable = sift(lane, matches, now)[0] if task_class.key.unwanted else matches.ranks
        if len(usable) == 1:
            [only] = usable
            return None if only in taken or why_unusable(only, lane, now) else only
        free = (m for m in usable if m not in taken and not why_unusable(m, lane, now))
        if self._policy.reserves is _ONCE:
            return min(
                free, key=lambda m: Shadow(Reservation(lane, 0, m, 0), now).time, default=None
            )
        likely = [kept.machine] if kept else []
        likely += islice(reversed(self._vacancies.open), _LIKELY)
        likely = [
            m for m in likely if m in usable and m not in taken and not why_unusable(m, lane, now)
        ]
        return max(likely, key=_free_cpus, default=None) or next(free, None)

    def _narrow(self) -> None:
        """Nothing more will be reserved, so only what might fit is worth a look."""
        open_, state = self._vacancies.open, self._state
        self.widest = max(map(_free_cpus, open_), default=0)
        # Until every machine is reserved, one that lacks memory or GPUs may yet get a full one.
        over = self._policy.reserves is _ONCE or len(self.reservations) == len(state.machines)
        if over and open_ and len(state.queue.needs) > _FEW_NEEDS:
            self.most_mib = max(0, *(machine.room.free(MEM) for machine in open_))
            self.most_gpus = max(machine.room.free_gpus() for machine in open_)
