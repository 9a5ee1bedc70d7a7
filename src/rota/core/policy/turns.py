"""Giving each class its turn in the policy's order, past the lanes that a limit holds back."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

from rota.core.consumers import Budget
from rota.core.job import Job
from rota.core.lane import Lane
from rota.core.limits import Limit
from rota.core.policy.base import Policy
from rota.core.policy.line import Walk
from rota.core.policy.matching import STEPS_PER_TURN, Matches
from rota.core.queue import TaskClass
from rota.model.job import Request

if TYPE_CHECKING:
    from rota.core.state import State

_BETWEEN_TURNS_S = 0.1


class Turns(Walk):
    def __init__(self, state: State, policy: Policy) -> None:
        self._state = state
        self._policy = policy
        self._floors: dict[TaskClass, tuple[int, ...]] = {}
        """For a class, the order up to which its lanes have been passed over."""
        super().__init__()

    def begin(self) -> None:
        Walk.begin(self)
        self._now = self._state.now
        self._may_spend = self._state.matcher.spent + STEPS_PER_TURN
        self.look_again = inf
        """When the passing of time alone may change a match."""

    def next(self) -> TaskClass | None:
        """A class comes again until it is passed over."""
        if self._state.queue.changed or self._state.accounts.changed:
            self.refile()
        return self._policy.first(self)

    def refile(self) -> None:
        """Tell the policy what has changed."""
        queue, accounts, policy = self._state.queue, self._state.accounts, self._policy
        if queue.changed:
            for task_class in queue.changed:
                lane = task_class.lanes[0] if task_class.lanes else None
                if lane and task_class in self._floors:
                    following = task_class.after(self._floors[task_class])
                    if following is None:
                        self.pass_over(task_class)
                    lane = following or lane
                task_class.lane = lane
                policy.file(task_class, lane)
            queue.changed.clear()
        if accounts.changed:
            for consumer in accounts.changed:
                policy.reconsider(consumer)
            accounts.changed.clear()

    def matches(self, task_class: TaskClass, lane: Lane) -> Matches | None:
        """None if costly expressions have had their turn for now."""
        matcher, key = self._state.matcher, task_class.key.match
        matches = matcher.known(key)
        if matches is None or self._now >= matches.expires:
            if matcher.spent > self._may_spend and not isinstance(key, Request):
                self.look_again = self._now + _BETWEEN_TURNS_S
                return None
            matches = matcher.matches(lane.step, lane.profile, self._now, key)
        if matches.expires < self.look_again:
            self.look_again = matches.expires
        return matches

    def skip(self, task_class: TaskClass, lane: Lane, limit: Limit | None = None) -> None:
        """Go on to the class's next lane, or past all that the limit holds back."""
        order = lane.order
        if limit is not None:
            order = order[:2] if isinstance(limit.of, Job) else order[:3]
        if (limit and isinstance(limit.of, Budget)) or task_class.after(order) is None:
            self.pass_over(task_class)
        else:
            self._floors[task_class] = order
            self._state.queue.changed[task_class] = None

    def close(self) -> None:
        """Put every class back in line with its first lane."""
        if self._floors:
            self._state.queue.changed.update(dict.fromkeys(self._floors))
            self._floors.clear()
        if self._state.queue.changed or self._state.accounts.changed:
            self.refile()
