"""Keeping what a limit allows for a large task, or small ones would use it up for ever."""

from msgspec.structs import replace

from rota.core.consumers import Budget
from rota.core.lane import Lane
from rota.core.limits import RUNNING, Limit
from rota.core.queue import TaskClass


class Allowances:
    """For one pass. As with a reservation, others pass while the large task must wait anyway."""

    def __init__(self) -> None:
        self.kept: dict[tuple[Budget, str], Lane] = {}

    def keep(self, task_class: TaskClass, lane: Lane, limit: Limit, last: int) -> None:
        """`last` is the latest allocation."""
        budget, resource = limit.of, limit.resource
        if not isinstance(budget, Budget) or resource == RUNNING:
            return
        position = lane.queued.first
        if task_class.limited is None or task_class.limited[:2] != (lane, position):
            task_class.limited = (lane, position, last)
        if limit.used < limit.limit and (budget, resource) not in self.kept:
            since = task_class.limited[2]
            earlier = (request for number, request in budget.requests.items() if number <= since)
            used = sum(getattr(request, resource) or 0 for request in earlier)
            if replace(limit, used=used).left > 0:
                self.kept[budget, resource] = lane

    def in_the_way(self, task_class: TaskClass) -> tuple[Budget, Lane] | None:
        for (budget, resource), lane in self.kept.items():
            uses_it = budget in task_class.budgets and getattr(task_class.request, resource)
            if uses_it and lane.task_class is not task_class:
                return budget, lane
        return None
