"""The order of the queue, and where each task goes: by priority, then by arrival, with backfill."""

from collections.abc import Iterator
from enum import Enum, auto
from heapq import heapify, heappop, heappush
from math import inf
from typing import NamedTuple

from rota.core.job import Job, Lane, Step
from rota.core.machine import Machine, Reservation
from rota.core.policy.backfill import may_pass
from rota.core.policy.health import unwanted_machines
from rota.core.policy.lead import lead_wanted
from rota.core.policy.matching import STEPS_PER_TURN, Matches
from rota.core.queue import TaskClass
from rota.core.room import CPUS, Shortfall
from rota.core.state import State
from rota.model.records import Phase

_BETWEEN_TURNS_S = 0.1


class Placement(NamedTuple):
    """A proposal for the first queued task of a lane."""

    lane: Lane
    machine: Machine
    gpus: tuple[str, ...] = ()
    lead: bool = False


class Unusable(Enum):
    DOWN = auto()
    BENCHED = auto()
    UNWANTED = auto()


class Limit(NamedTuple):
    """A `max_parallel` that has been reached."""

    of: Step | Job
    limit: int
    active: int


def limits_reached(lane: Lane) -> list[Limit]:
    limited: tuple[Step | Job, ...] = (*lane.steps, lane.step.job)
    return [
        Limit(one, limit, one.active)
        for one in limited
        if (limit := one.record.max_parallel) and one.active >= limit
    ]


def on_trial(lane: Lane) -> bool:
    """Whether a job that looks broken should see how its retries go before it starts more."""
    job = lane.step.job
    if job.spec.max_fails is None or job.counts[Phase.SUCCEEDED] or not job.counts[Phase.DELAYED]:
        return False
    untried = lane.queued.first not in lane.step.tasks
    return untried and job.record.fails + job.counts[Phase.DELAYED] >= job.spec.max_fails


def _passed_with(lane: Lane) -> tuple[int, ...]:
    """The lanes that need no look after this one, by order: a limit stops a whole job or step."""
    limited = [limit.of for limit in limits_reached(lane)] if lane.queued else []
    if lane.step.job in limited:
        return lane.order[:2]
    return lane.order[:3] if limited else lane.order


def _must_wait(lane: Lane) -> bool:
    return bool(limits_reached(lane)) or on_trial(lane)


def sift(lane: Lane, matches: Matches, now: float) -> tuple[list[Machine], dict[Machine, Unusable]]:
    """Of the machines that match, those to try, best first, and why not the others."""
    unusable = {
        machine: Unusable.DOWN if machine.problem else Unusable.BENCHED
        for machine in matches.ranks
        if not machine.takes_work(now)
    }
    usable = [machine for machine in matches.ranks if machine not in unusable]
    if len(usable) > 1:
        unwanted = unwanted_machines(lane.step.job.record)
        if wanted := [machine for machine in usable if machine.name not in unwanted]:
            unusable |= {m: Unusable.UNWANTED for m in usable if m.name in unwanted}
            usable = wanted
        usable.sort(key=lambda machine: machine.name in lane.profile.avoid)
    return usable, unusable


def try_machine(
    lane: Lane, machine: Machine, reservation: Reservation | None
) -> tuple[str, ...] | Shortfall | Reservation:
    """The GPUs that the task would get there now, or what stops it."""
    request = lane.profile.request
    fit = machine.room.fit(request, machine.foreign_gpus)
    if isinstance(fit, Shortfall) or reservation is None or may_pass(machine, reservation, request):
        return fit
    return reservation


class Pass:
    """One walk down the queue. Each proposal must be applied before the next is asked for."""

    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._now = now
        self._may_spend = state.matcher.spent + STEPS_PER_TURN
        self._awaited: set[Machine] = set()
        """Machines that an earlier task waits for. They get no lead, which would jump the queue."""
        self._open = {machine for machine in state.machines.values() if machine.takes_work(now)}
        self.reservations: dict[Machine, Reservation] = {}
        self.look_again = inf
        """When the passing of time alone may change a match."""

    def placements(self) -> Iterator[Placement]:
        heap = [(c.lanes[0].order, c.lanes[0], c) for c in self._state.queue.classes.values()]
        heapify(heap)
        while heap and self._open:
            _, lane, task_class = heappop(heap)
            machines = self._machines_for(lane, task_class)
            yield from self._fill(lane, machines)
            if lane.queued and not (machines and _must_wait(lane)):
                self._wait_for(lane, machines)
            elif following := task_class.after(_passed_with(lane)):
                heappush(heap, (following.order, following, task_class))

    def _machines_for(self, lane: Lane, task_class: TaskClass) -> list[Machine]:
        matcher = self._state.matcher
        if matcher.spent > self._may_spend and not matcher.is_cheap(
            task_class.key.match, self._now
        ):
            self.look_again = self._now + _BETWEEN_TURNS_S
            return []
        matches = matcher.matches(lane.step, lane.profile, self._now, task_class.key.match)
        self.look_again = min(self.look_again, matches.expires)
        return sift(lane, matches, self._now)[0]

    def _fill(self, lane: Lane, machines: list[Machine]) -> Iterator[Placement]:
        for machine in machines:
            while lane.queued and not _must_wait(lane):
                answer = try_machine(lane, machine, self.reservations.get(machine))
                if isinstance(answer, Shortfall | Reservation):
                    break
                yield Placement(lane, machine, answer)
        if not lane.queued or self._state.hooks.before_attempt:
            return
        if all(limit.active == limit.limit for limit in limits_reached(lane)):
            for machine in machines:
                if machine not in self._awaited:
                    for _ in range(min(lead_wanted(lane, machine), len(lane.queued))):
                        yield Placement(lane, machine, lead=True)

    def _wait_for(self, lane: Lane, machines: list[Machine]) -> None:
        self._awaited.update(machines)
        unreserved = [machine for machine in machines if machine not in self.reservations]
        for machine in unreserved:
            kept = machine.reservation
            if kept and (kept.lane, kept.position) == (lane, lane.queued.first):
                self.reservations[machine] = kept
                break
        else:
            if unreserved:
                since = self._state.counters.allocation
                self.reservations[unreserved[0]] = Reservation(lane, lane.queued.first, since)
        self._open -= {m for m in machines if m in self.reservations and m.room.free(CPUS) <= 0}
