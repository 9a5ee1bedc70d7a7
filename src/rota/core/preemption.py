"""Room that is being cleared for a task, and is kept for it while its victims stop."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from rota.core.lane import Lane
from rota.core.limits import limits_on
from rota.core.machine import Allocation, Machine
from rota.core.policy.base import Tally
from rota.core.room import Room, Shortfall

if TYPE_CHECKING:
    from rota.core.state import State


class Eviction(NamedTuple):
    """A proposal to clear room for one more of a lane's tasks. Once applied, it is a claim."""

    lane: Lane
    machine: Machine
    victims: list[Allocation]


class Claims:
    def __init__(self, state: State) -> None:
        self._state = state
        self.on: dict[Machine, list[Eviction]] = {}
        self.of: Counter[Lane] = Counter()
        self._tally: Tally | None = None

    def recover(self) -> None:
        """Those that were under way when the state was stored are known from their victims."""
        state = self._state
        victims: dict[tuple[tuple[int, int, int], Machine], list[Allocation]] = {}
        for held in state.allocations.values():
            if held.record.evicted_for:
                victims.setdefault((held.record.evicted_for, held.machine), []).append(held)
        for ((job, at, position), machine), its_victims in victims.items():
            if job in state.jobs:
                step = state.jobs[job].steps[at]
                batch = step.batch_of(position)
                if lane := batch.lane if batch else step.lane_of(position):
                    self.add(Eviction(lane, machine, its_victims))

    def __iter__(self) -> Iterator[Eviction]:
        return (claim for claims in self.on.values() for claim in claims)

    def add(self, claim: Eviction) -> None:
        self.on.setdefault(claim.machine, []).append(claim)
        self.of[claim.lane] += 1
        self._tally = self._tally and self._counted(self._tally, claim)

    def drop(self, claim: Eviction) -> None:
        self.on[claim.machine].remove(claim)
        self.of[claim.lane] -= 1
        if not self.on[claim.machine]:
            del self.on[claim.machine]
        if not self.of[claim.lane]:
            del self.of[claim.lane]
        self.recount()

    def stopping(self, claim: Eviction) -> list[Allocation]:
        return [victim for victim in claim.victims if victim.record.id in victim.machine.holders]

    def allow_more(self, lane: Lane) -> bool:
        """Whether it has a task that no room is being cleared for, and that its limits allow."""
        if len(lane.queued) <= self.of[lane]:
            return False
        promised: defaultdict[tuple[object, str], float] = defaultdict(float)
        for other, count in self.of.items():
            for limit in limits_on(self._state, other):
                promised[limit.of, limit.resource] += count * limit.each
        return all(
            replace(limit, used=limit.used + promised[limit.of, limit.resource]).left > 0
            for limit in limits_on(self._state, lane)
        )

    def room_after(self, machine: Machine) -> Room:
        """The machine as it will be when the victims have left and the claims are met."""
        room, claims = machine.room.copy(), self.on.get(machine, ())
        for claim in claims:
            for victim in self.stopping(claim):
                room.take(victim.record.request, victim.record.gpus, -1)
        for claim in claims:
            request = claim.lane.profile.request
            gpus = room.fit(request, machine.foreign_gpus)
            room.take(request, () if isinstance(gpus, Shortfall) else gpus)
        return room

    def recount(self) -> None:
        """Call when what anybody holds has changed."""
        self._tally = None

    def tally(self) -> Tally:
        if self._tally is None:
            self._tally = Tally()
            for claim in self:
                self._tally = self._counted(self._tally, claim)
        return self._tally

    def _counted(self, tally: Tally, claim: Eviction) -> Tally:
        of = self._state.accounts.of
        for victim in self.stopping(claim):
            tally = tally.after(of(victim.job.record.owner), victim.record.request, -1)
        return tally.after(of(claim.lane.step.job.record.owner), claim.lane.profile.request, 1)
