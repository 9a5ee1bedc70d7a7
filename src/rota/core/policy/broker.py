"""Which queuing system or peer gets a batch that no machine has room for, and for how long."""

from collections.abc import Iterator
from functools import cached_property
from math import inf

from rota.core.front import Front
from rota.core.lane import BatchLane, Lane
from rota.core.machine import Allocation, Machine
from rota.core.policy.awaited import awaited_machines
from rota.core.policy.matching import Matches
from rota.core.room import CPUS, Room, Shortfall
from rota.core.state import State

_UNKNOWN_RUN_S = 600
_LEAST_WAIT_S = 1
"""Even an empty queue takes a moment."""


def patience_s(front: Front) -> float:
    """How long a job may wait there before it counts as stuck."""
    return 2 * front.settings.poll_s + 2


def run_s(lane: Lane) -> float:
    """A guess at how long one of the lane's allocations lasts."""
    tasks = sum(len(part.positions) for part in lane.parts) if isinstance(lane, BatchLane) else 1
    usage = lane.step.record.usage
    if usage.runs:
        return tasks * usage.total_s / usage.runs
    return lane.profile.request.time_s or _UNKNOWN_RUN_S


def cpus_short(front: Front, cpus: int) -> float:
    """How many more CPUs it would need to start such a job at once. A waiting job counts as one."""
    found = front.description
    if CPUS not in found.units:
        return sum(allocation.record.request.cpus for allocation in front.pending.values())
    since = front.cpus - front.cpus_when_described
    return max(0, cpus + since + found.waiting - found.units[CPUS].free)


def expected_wait_s(front: Front, lane: Lane, now: float) -> float:
    """From its load, what rota has sent since, and how long rota's jobs have been waiting there."""
    since = front.waiting_since()
    waited_s = 0 if since is None else now - since
    unit = front.description.units.get(CPUS)
    rounds = cpus_short(front, lane.profile.request.cpus) / max(1, unit.total if unit else 1)
    return max(_LEAST_WAIT_S, waited_s, front.record.wait_s or 0) + rounds * run_s(lane)


def _load(front: Front) -> float:
    """Waiting jobs. Those sent since it was described count, or a burst would all go one way."""
    since = max(0, front.cpus - front.cpus_when_described)
    return front.description.waiting + min(since, len(front.pending))


class Broker:
    """Each answer allows for the placements that were applied before it."""

    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._now = now

    def choose(self, lane: Lane, matches: Matches) -> Front | None:
        """None if the lane's next batch had better wait in rota."""
        now = self._now
        fronts = [front for front in matches.fronts if self._takes(front, lane)]
        fronts = [front for front in fronts if front.name not in lane.profile.avoid] or fronts
        if not fronts:
            return None
        best = max(matches.fronts[front] for front in fronts)
        fronts = [front for front in fronts if matches.fronts[front] == best]
        if self._state.config.broker == "round_robin":
            return min(fronts, key=lambda front: front.last_used)
        if self._state.config.broker == "least_load":
            return min(fronts, key=_load)
        front = min(fronts, key=lambda front: expected_wait_s(front, lane, now))
        sooner = expected_wait_s(front, lane, now) < self._wait_in_rota_s(lane, matches)
        return front if sooner else None

    def _takes(self, front: Front, lane: Lane) -> bool:
        if not (front.direct and front.takes_work(self._now)):
            return False
        shunned = front.shuns(lane.step.job.record.owner, self._now)
        return not shunned and front.has_resources_for(lane.profile.request)

    def _wait_in_rota_s(self, lane: Lane, matches: Matches) -> float:
        """Until the last of the lane would start on a machine, pilots yet to come included."""
        now, cpus, owner = self._now, lane.profile.request.cpus, lane.step.job.record.owner
        machines = [m for m in matches.ranks if m.takes_work(now) and m.admits(lane, now)]
        slots = sum(machine.room.capacity[CPUS] // cpus for machine in machines)
        coming, coming_s = 0, inf
        for front in matches.fronts:
            if not front.direct and front.is_open and not front.shuns(owner, now):
                pilot, up = front.settings.pilot, sum(m.provider == front.name for m in machines)
                coming += max(0, pilot.max - up) * (pilot.cpus // cpus)
                coming_s = min(coming_s, expected_wait_s(front, lane, now))
        if not slots + coming:
            return inf
        # Each other lane of its class has a batch waiting, at least.
        waiting = len(lane.queued) + (len(lane.task_class.lanes) - 1 if lane.task_class else 0)
        rest_s = max(0, waiting - coming) * run_s(lane) / (slots + coming)
        if coming:
            return coming_s + rest_s
        # Room comes only when something ends, and that may be another job's, and long.
        return max(rest_s, min(map(self._next_end_s, machines)))

    def _next_end_s(self, machine: Machine) -> float:
        ends_s = [
            max(run_s(held.steps[0].lanes[0]), 2 * age_s) - age_s
            for held in machine.holders.values()
            if (age_s := self._now - held.record.created) >= 0
        ]
        return min(ends_s, default=0)

    def withdrawals(self) -> Iterator[tuple[Allocation, Machine]]:
        """Stuck allocations, each with a place that has room now. Ask once the rest is placed."""
        state, now = self._state, self._now
        # What waits on a provider that is out of reach may well be running.
        fronts = (front for front in state.fronts.values() if front.problem is None)
        waiting = [held for front in fronts for held in front.pending.values()]
        if any(held.record.recalled for held in waiting):
            return  # The room that it was recalled for is not yet taken.
        rooms: dict[Machine, Room] = {}
        sent: dict[Front, int] = {}
        for held in waiting:
            record, front = held.record, state.fronts[held.machine.name]
            if now - record.created < patience_s(front) or record.unprepared:
                continue
            lane = held.steps[0].lanes[record.members[0].profile]
            matches = state.matcher.matches(lane.step, held.profile, now)
            place = self._free_machine(held, lane, matches, rooms)
            if place := place or self._free_front(held, lane, matches, sent):
                yield held, place

    def _free_machine(
        self, held: Allocation, lane: Lane, matches: Matches, rooms: dict[Machine, Room]
    ) -> Machine | None:
        """Only one that nothing in rota's own queue is waiting for."""
        for machine in matches.ranks:
            if machine.takes_work(self._now) and machine.admits(lane, self._now):
                room = rooms.setdefault(machine, machine.room.copy())
                gpus = room.fit(held.record.request, machine.foreign_gpus)
                if not isinstance(gpus, Shortfall) and machine not in self._awaited:
                    room.take(held.record.request, gpus)
                    return machine
        return None

    @cached_property
    def _awaited(self) -> set[Machine]:
        return awaited_machines(self._state)

    def _free_front(
        self, held: Allocation, lane: Lane, matches: Matches, sent: dict[Front, int]
    ) -> Front | None:
        if self._state.config.broker != "soonest_start":
            return None  # The other brokers might send it straight back.
        waited_s = self._now - held.record.created
        own_rank = matches.fronts.get(self._state.fronts[held.machine.name], -inf)
        for front, rank in matches.fronts.items():
            if rank < own_rank or front.name in lane.profile.avoid:
                continue  # It would go straight back, and to the end of the queue.
            cpus = sent.get(front, 0) + held.record.request.cpus
            idle = not front.pending and not cpus_short(front, cpus)
            soon = idle and 2 * expected_wait_s(front, lane, self._now) < waited_s
            if soon and self._takes(front, lane):
                sent[front] = cpus
                return front
        return None
