"""Filling the leads, in the policy's order, once all that has room has been placed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rota.core.lane import Lane
from rota.core.limits import limits_reached, on_trial
from rota.core.machine import Machine
from rota.core.policy.base import Policy
from rota.core.policy.lead import lead_wanted
from rota.core.policy.placement import Placement
from rota.core.policy.turns import Turns
from rota.core.policy.usable import sift
from rota.core.queue import TaskClass

if TYPE_CHECKING:
    from rota.core.state import State


class Leading(Turns):
    """A machine that an earlier task waits for gets no more lead, which would jump the queue."""

    def __init__(self, state: State, policy: Policy) -> None:
        super().__init__(state, policy)
        self._machines: list[Machine] = []

    def proposals(
        self, machines: list[Machine], fresh: Iterable[tuple[Lane, Machine]]
    ) -> Iterator[Placement]:
        """A lane that has just won a slot gets one lead with it, whoever is next. Otherwise
        users whose requests differ would take turns task by task, with a commit for each."""
        self.begin()
        self._machines = machines
        # Limits that an earlier task waits for. An heir would keep their allowance from it.
        awaited: set[object] = set()
        for lane, machine in fresh:
            if machine in self._machines and lane.queued and not on_trial(lane):
                yield from _fill(lane, machine)
        while self._machines and (task_class := self.next()) and task_class.lane:
            lane = task_class.lane
            machines, reached = self._usable(task_class, lane), limits_reached(self._state, lane)
            if not machines or not awaited.isdisjoint(task_class.budgets):
                self.pass_over(task_class)
                continue
            # An heir takes the place of a task that counts against the same limits.
            if not on_trial(lane) and all(limit.used <= limit.limit for limit in reached):
                for machine in machines:
                    yield from _fill(lane, machine)
            if lane.task_class is None:
                continue
            if reached or on_trial(lane):
                awaited.update(limit.of for limit in reached if limit.each <= limit.limit)
                self.skip(task_class, lane, reached[0] if reached else None)
            else:
                self.pass_over(task_class)
                self._machines = [m for m in self._machines if m not in machines]
        self.close()

    def _usable(self, task_class: TaskClass, lane: Lane) -> list[Machine]:
        key, now, matches = task_class.key, self._now, self.matches(task_class, lane)
        if matches is None:
            return []
        usable = sift(lane, matches, now)[0] if key.unwanted else matches.ranks
        return [m for m in self._machines if m in usable and m.admits(lane, now)]


def _fill(lane: Lane, machine: Machine) -> Iterator[Placement]:
    for _ in range(min(lead_wanted(lane, machine), len(lane.queued))):
        yield Placement(lane, machine, lead=True)
