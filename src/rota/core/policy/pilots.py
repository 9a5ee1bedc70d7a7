"""Which pilots to ask for, and which to let go."""

from collections import Counter
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from rota.core.front import Front
from rota.core.lane import Lane
from rota.core.limits import may_start
from rota.core.machine import Machine
from rota.core.room import CPUS, Room, Shortfall
from rota.core.state import State
from rota.model.units import format_duration, format_size, plural


class Ask(NamedTuple):
    front: Front
    account: str


class Dismiss(NamedTuple):
    front: Front
    machine: Machine
    setback: str | None = None
    """Set if it could take none of the work that it was asked for."""


class Muster:
    """One look at a front's pilots, once all that can start has been placed."""

    def __init__(self, state: State, front: Front) -> None:
        self._state = state
        self._front = front
        self._now = state.now
        self.look_again = inf

    def proposals(self) -> Iterator[Ask | Dismiss]:
        """Each must be applied before the next is asked for."""
        front, most = self._front, self._front.settings.pilot.max
        pilots = [
            m for m in front.pilots.values() if m.record.pilot and not m.record.pilot.stopping
        ]
        busy = all(machine.holders for machine in pilots) and len(front.pilots) >= most
        if busy and not self._is_contested(pilots):
            return
        wanted = self._wanted(most + 1)
        unmet = wanted.copy()
        for machine in pilots:
            if machine.ad is None and unmet[machine.record.account or ""] > 0:
                unmet[machine.record.account or ""] -= 1
                machine.idle_since = self._now
        unmet = Counter({o: n for o, n in unmet.items() if not front.shuns(o, self._now)})
        # An idle pilot cannot take what waits, and may be in the way of one that could.
        crowded = unmet.total() > 0 and len(pilots) == len(front.pilots) >= most
        for machine in pilots:
            if self._is_spare(machine, in_the_way=crowded and machine.ad is not None):
                crowded = False
                yield Dismiss(front, machine, self._setback(machine, wanted))
        held = Counter(machine.record.account or "" for machine in front.pilots.values())

        def turn(owner: str) -> tuple[int, int]:
            return held[owner], front.last_pilots.get(owner, 0)

        if crowded and front.is_open:
            # Otherwise whoever came first would keep every pilot until its time was up.
            richest = max(held, key=turn)
            if held[richest] > held[min(+unmet, key=turn)] + 1:
                own = (machine for machine in pilots if machine.record.account == richest)
                yield Dismiss(front, min(own, key=lambda m: (len(m.holders), m.ad is not None)))
        while +unmet and len(front.pilots) < most and front.takes_work(self._now):
            account = min(+unmet, key=turn)
            unmet[account] -= 1
            held[account] += 1
            yield Ask(front, account)

    def memory_wanted(self, owner: str) -> tuple[int, int]:
        """The most that one of the owner's ready tasks states, and that a pilot's worth does."""
        one = full = 0
        for lane in self._lanes():
            request = lane.profile.request
            if request.mem_mib and lane.step.job.record.owner == owner:
                one = max(one, request.mem_mib)
                full = max(
                    full, request.mem_mib * (self._front.settings.pilot.cpus // request.cpus)
                )
        return one, full

    def _is_contested(self, pilots: list[Machine]) -> bool:
        """Whether there is more than one owner to think of. This is far cheaper than `_wanted`."""
        owners = {machine.record.account for machine in pilots}
        classes = self._state.queue.classes.values()
        return len(owners.union(one.lanes[0].step.job.record.owner for one in classes)) > 1

    def _is_spare(self, machine: Machine, in_the_way: bool) -> bool:
        front = self._front
        if machine.holders or machine.lead:
            return False
        if front.record.drain or machine.record.drain or front.config is None or front.direct:
            return True
        if machine.ad is not None and machine.problem:
            return False  # It may be holding work of which nothing has been heard.
        due = machine.idle_since + front.settings.pilot.idle_s
        if machine.ad is None and machine.idle_since == self._now:
            return False
        if in_the_way or due <= self._now:
            return True
        self.look_again = min(self.look_again, due)
        return False

    def _setback(self, machine: Machine, wanted: Counter[str]) -> str | None:
        record = machine.record
        unused = record.pilot and not record.pilot.used and not record.drain
        if not (unused and record.detected and wanted[record.account or ""]):
            return None
        has = f"{plural(record.detected.cpus, 'CPU')}, {format_size(record.detected.mem_mib)}"
        left = f" and {format_duration(record.ends - self._now)} left" if record.ends else ""
        return f"{machine.name} came with {has}{left}, and no waiting task could run on it."

    def _wanted(self, enough: int) -> Counter[str]:
        """How many empty pilots each owner's ready work would fill, up to `enough`."""
        rooms: dict[str, list[Room]] = {}
        for lane in self._lanes():
            own = rooms.setdefault(lane.step.job.record.owner, [])
            count = min(len(lane.queued), may_start(self._state, lane))
            self._pack(own, lane, count, enough)
        return Counter({owner: len(own) for owner, own in rooms.items()})

    def _lanes(self) -> Iterator[Lane]:
        """A class's first few are enough to fill every pilot."""
        state, pilot = self._state, self._front.settings.pilot
        for key, task_class in state.queue.classes.items():
            first = task_class.lanes[0]
            matches = state.matcher.matches(first.step, first.profile, self._now, key.match)
            if self._front in matches.fronts:
                yield from task_class.lanes[: (pilot.max + 1) * pilot.cpus]

    def _pack(self, rooms: list[Room], lane: Lane, count: int, enough: int) -> None:
        request = self._front.as_asked_of_a_pilot(lane.profile.request)
        for at in range(enough):
            if count <= 0:
                return
            if at == len(rooms):
                rooms.append(self._front.room.emptied())
            room = rooms[at]
            while count > 0 and room.free(CPUS) > 0:
                if isinstance(gpus := room.fit(request), Shortfall):
                    break
                room.take(request, gpus)
                count -= 1
