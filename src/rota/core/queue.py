"""Queued tasks, in classes that are matched and tried as one."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Mapping
from math import inf
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec import Struct

from rota.core.accounts import Accounts
from rota.core.job import Step
from rota.core.lane import Lane
from rota.core.machine import Machine
from rota.core.policy.health import unwanted_machines
from rota.core.policy.matching import Matcher, Matches

if TYPE_CHECKING:
    from rota.core.policy.backfill import Reservation

_NOWHERE: Mapping[Machine, int] = {}
_ORDER = attrgetter("order")


class ClassKey(Struct, frozen=True, cache_hash=True):
    consumer: str
    namespace: str
    priority: int
    match: Hashable
    """The request, and whatever else matching reads."""
    avoid: tuple[str, ...]
    unwanted: frozenset[str]


class Need:
    """What classes that match alike share, whoever they belong to: where there may be room."""

    __slots__ = ("classes", "matches", "places", "seen", "untried")

    def __init__(self) -> None:
        self.classes = 0
        self.matches: Matches | None = None
        self.places: Mapping[Machine, int] = _NOWHERE
        self.untried: list[tuple[int, Machine]] = []
        """Machines not known to lack room, by their place in `matches`."""
        self.seen = 0
        """The last change to a machine that `untried` allows for."""


class TaskClass:
    """Where one of its tasks does not fit, none does."""

    __slots__ = (
        "budgets",
        "consumer",
        "cpus",
        "gpus",
        "key",
        "lane",
        "lanes",
        "limited",
        "mem_mib",
        "need",
        "passed",
        "request",
        "reservation",
        "since",
        "time_s",
    )

    def __init__(self, key: ClassKey, lane: Lane, need: Need, accounts: Accounts) -> None:
        self.key = key
        self.need = need
        self.request = request = lane.profile.request
        self.consumer = accounts.of(key.consumer)
        self.budgets = accounts.limited(key.consumer, key.namespace)
        self.cpus = request.cpus
        self.time_s = request.time_s or 0
        # Under limits it must be seen though it has no room, so that its allowance is kept.
        self.mem_mib = 0 if self.budgets else request.mem_mib or 0
        self.gpus = 0 if self.budgets else request.gpus
        self.lanes: list[Lane] = []
        """In order of arrival."""
        self.lane: Lane | None = None
        """The one that the policy has it in line with: the first, unless a limit holds that."""
        self.since = inf
        """When that lane began to wait."""
        self.passed = 0
        """The last walk that had no more use for it."""
        self.reservation: Reservation | None = None
        self.limited: tuple[Lane, int, int] | None = None
        """The last task that a limit held back, and the last allocation before that began."""

    @property
    def reserved(self) -> Reservation | None:
        """The last reservation, if it was for the task that is still next."""
        kept = self.reservation
        if kept and kept.lane is self.lane and kept.position in kept.lane.queued:
            return kept
        return None

    def after(self, order: tuple[int, ...]) -> Lane | None:
        """The first lane past all whose order starts with this one."""
        at = bisect_right(self.lanes, (*order, inf), key=_ORDER)
        return self.lanes[at] if at < len(self.lanes) else None


class Queue:
    def __init__(self, matcher: Matcher, accounts: Accounts) -> None:
        self._matcher = matcher
        self._accounts = accounts
        self.classes: dict[ClassKey, TaskClass] = {}
        self.needs: dict[Hashable, Need] = {}
        self.changed: dict[TaskClass, None] = {}
        """Those whose place in line the policy has yet to look at."""

    def update(self, step: Step) -> None:
        """Keep exactly those of the step's lanes that have a queued task."""
        for lane in step.lanes:
            if not lane.queued:
                self.remove(lane)
            elif lane.task_class is None:
                self.add(lane)

    def reclassify(self, step: Step) -> None:
        for lane in step.lanes:
            self.remove(lane)
        self.update(step)

    def add(self, lane: Lane) -> None:
        job, profile = lane.step.job.record, lane.profile
        match = self._matcher.key(lane.step, profile)
        key = ClassKey(
            job.owner, job.namespace, profile.priority, match, profile.avoid, unwanted_machines(job)
        )
        task_class = self.classes.get(key)
        if task_class is None:
            need = self.needs.get(match) or self.needs.setdefault(match, Need())
            need.classes += 1
            task_class = self.classes[key] = TaskClass(key, lane, need, self._accounts)
        lane.task_class, lanes = task_class, task_class.lanes
        if lanes and lanes[-1].order > lane.order:
            insort(lanes, lane, key=_ORDER)
        else:
            lanes.append(lane)
        if lanes[0] is lane:
            self.changed[task_class] = None

    def remove(self, lane: Lane) -> None:
        task_class, lane.task_class = lane.task_class, None
        if task_class is None:
            return
        lanes = task_class.lanes
        del lanes[0 if lanes[0] is lane else bisect_left(lanes, lane.order, key=_ORDER)]
        if lane is task_class.lane:
            self.changed[task_class] = None
        if not lanes:
            del self.classes[task_class.key]
            task_class.need.classes -= 1
            if not task_class.need.classes:
                del self.needs[task_class.key.match]
