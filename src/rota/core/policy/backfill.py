"""When a task may go ahead of one that is first in line but does not fit."""

from math import inf
from operator import itemgetter

from msgspec import Struct

from rota.core.lane import Lane
from rota.core.machine import Machine
from rota.core.room import Room, Shortfall, other_demand
from rota.model.job import Request


class Reservation(Struct, frozen=True):
    """A machine's room, kept for a task that does not fit yet."""

    lane: Lane
    position: int
    machine: Machine
    since: int
    """The last allocation that was made before its turn came."""


class Shadow:
    """When a reserved task will fit, if all that runs takes the whole of its stated time."""

    __slots__ = ("_room", "_waits_anyway", "reservation", "spare_cpus", "time")

    def __init__(self, reservation: Reservation, now: float) -> None:
        self.reservation = reservation
        self._waits_anyway: bool | None = None
        machine, request = reservation.machine, reservation.lane.profile.request
        self.time, self._room = _soonest(machine, request, now)
        self.spare_cpus = self._room.free_cpus - request.cpus

    def lets_pass(self, request: Request, gpus: tuple[str, ...], now: float) -> bool:
        """Yes if it will have ended by then, or leaves the reserved task its room.

        Where a time is not stated, it may pass while the reserved task must wait anyway, for
        tasks that were running before its turn came. Once they have ended nothing more passes,
        so it waits for one more round of tasks at most.
        """
        known = request.time_s is not None and self.time < inf
        if known and now + (request.time_s or 0) <= self.time:
            return True
        if request.cpus <= self.spare_cpus and self._leaves_room(request, gpus):
            return True
        return not known and self._must_wait_anyway()

    def passed_by(self, request: Request, gpus: tuple[str, ...], now: float) -> None:
        if self.time == inf or now + (request.time_s or inf) > self.time:
            self._room.take(request, gpus)
            self.spare_cpus -= request.cpus

    def _leaves_room(self, request: Request, gpus: tuple[str, ...]) -> bool:
        """Of what there is besides CPUs."""
        reserved = self.reservation.lane.profile.request
        for name, amount in other_demand(request):
            if amount > self._room.free(name) - dict(other_demand(reserved)).get(name, 0):
                return False
        if not (request.gpus and reserved.gpus):
            return True
        barred = self.reservation.machine.foreign_gpus.union(gpus)
        return not isinstance(self._room.fit(reserved, barred), Shortfall)

    def _must_wait_anyway(self) -> bool:
        if self._waits_anyway is None:
            machine, since = self.reservation.machine, self.reservation.since
            room = machine.room.emptied()
            for number, allocation in machine.holders.items():
                if number <= since:
                    room.take(allocation.record.request, allocation.record.gpus)
            fit = room.fit(self.reservation.lane.profile.request, machine.foreign_gpus)
            self._waits_anyway = isinstance(fit, Shortfall)
        return self._waits_anyway


def _soonest(machine: Machine, request: Request, now: float) -> tuple[float, Room]:
    """With the machine's room at that time. If no time is known, with its room now."""
    ends = [
        ((held.record.members[0].started or held.record.created) + time_s, held)
        for held in machine.holders.values()
        if (time_s := held.record.request.time_s)
    ]
    ends.sort(key=itemgetter(0))
    room, cpus = machine.room.copy(), machine.room.free_cpus
    # Where only CPUs are in use, counting them is much quicker than a fit after each end.
    plain = len(room.used) == 1 and not (other_demand(request) or request.gpus or room.gpus)
    for at, (end, held) in enumerate(ends):
        cpus += held.record.request.cpus
        if not plain:
            room.take(held.record.request, held.record.gpus, -1)
        if cpus >= request.cpus and (at + 1 == len(ends) or ends[at + 1][0] > max(end, now)):
            room.leave_free(cpus)
            if plain or not isinstance(room.fit(request, machine.foreign_gpus), Shortfall):
                return max(end, now), room
    return inf, machine.room.copy()
