"""When a task may go ahead of one that is first in line but does not fit."""

from rota.core.machine import Machine, Reservation
from rota.core.room import Shortfall, demand
from rota.model.job import Request


def may_pass(machine: Machine, reservation: Reservation, request: Request) -> bool:
    """Yes if it leaves the first in line its room, or while that one must wait anyway.

    It must wait anyway while tasks that were running before it came first are in its way. Once
    they have ended nothing more passes, so it waits for one more round of tasks at most, and
    nobody has to state a time limit.
    """
    reserved = reservation.lane.profile.request
    kept = dict(demand(reserved))
    leaves_room = not (request.gpus and reserved.gpus) and all(
        amount <= machine.room.free(resource) - kept.get(resource, 0)
        for resource, amount in demand(request)
    )
    if leaves_room:
        return True
    room = machine.room.emptied()
    for number, allocation in machine.holders.items():
        if number <= reservation.since:
            room.take(allocation.record.request, allocation.record.gpus)
    return isinstance(room.fit(reserved, machine.foreign_gpus), Shortfall)
