"""What a policy decides.

A policy keeps the queue's classes in its order, says how the first that does not fit is protected,
and says whose work may be preempted. Matching, limits and finding room are the same for all.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from math import inf
from typing import TYPE_CHECKING

from rota.core.consumers import Amounts, Consumer
from rota.core.lane import Lane
from rota.core.machine import Allocation
from rota.core.policy.line import Key, Line, Walk
from rota.core.queue import TaskClass
from rota.model.job import Request

if TYPE_CHECKING:
    from rota.core.state import State

ANY, NONE = inf, -inf
"""As answers of `takes_below`."""
Candidates = Mapping[Consumer, Sequence[Allocation]]
"""Running work that may be preempted, each consumer's oldest first."""


class Reserves(Enum):
    """What is kept for a task that has no room when its turn comes."""

    EVERYTHING = auto()
    ONCE = auto()  # One machine, for the first such task alone.
    EACH = auto()  # One machine for each such class, while any is left.


class Tally:
    """What consumers will hold once the preemptions under way, and those in mind, are done."""

    def __init__(self, changed: Mapping[Consumer, Amounts] | None = None) -> None:
        self._changed = dict(changed or {})
        self.look_again = inf
        """When a refusal may lapse with time alone."""

    def held(self, consumer: Consumer) -> Amounts:
        return self._changed.get(consumer, consumer.held)

    def after(self, owner: Consumer, request: Request, times: int) -> Tally:
        tally = Tally(self._changed)
        for consumer in filter(None, (owner, owner.group)):
            tally._changed[consumer] = self.held(consumer).copy()
            tally._changed[consumer].count(request, times)
        return tally


def granted(task_class: TaskClass) -> int:
    """The part of its priority that counts against other users."""
    return max(0, task_class.key.priority) if task_class.consumer.may_jump else 0


def work_lost(allocation: Allocation, now: float) -> float:
    """CPU seconds of its running member."""
    starts = (member.started for member in allocation.record.members if not member.outcome)
    return (now - (next(starts, None) or now)) * allocation.record.request.cpus


class Policy:
    """Unless it says otherwise, tasks go in order of arrival, and only guests are preempted."""

    reserves = Reserves.EVERYTHING
    key_reads_use = False
    """Whether a class's key depends on what its consumer holds."""
    protects_new_work = True
    """Whether a task runs for `min_run` before an equal may preempt it."""
    problem: str | None = None
    """What is wrong with the policy itself."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.line = Line()

    def begin(self) -> None:
        """Before each pass over a queue that is not empty."""

    def file(self, task_class: TaskClass, lane: Lane | None) -> None:
        """The class stands in line with this lane from now on. None takes it out."""
        if lane is None:
            self.line.drop(task_class)
        else:
            self.line.put(task_class, self.key(task_class, lane))

    def key(self, task_class: TaskClass, lane: Lane) -> Key:
        return task_class.consumer.standing, -granted(task_class), lane.order[1:]

    def reconsider(self, consumer: Consumer) -> None:
        """Its use, its balance or its classes have changed."""
        if self.key_reads_use:
            for task_class in [one for one in self.line.items if one.consumer is consumer]:
                self.file(task_class, task_class.lane)

    def first(self, walk: Walk) -> TaskClass | None:
        return self.line.first(walk)

    def order(self) -> Iterator[TaskClass]:
        """Every class, as things stand. A class may come again, and its first place counts."""
        return self.line.classes()

    def takes_below(self, task_class: TaskClass, holder: Consumer, tally: Tally) -> float:
        """The priority below which the holder's work may be preempted for the class's next task."""
        return ANY if holder.standing > task_class.consumer.standing else NONE

    def victim(
        self, task_class: TaskClass, candidates: Candidates, tally: Tally
    ) -> Allocation | None:
        """The lowest class, then whoever is furthest over its share, then the least work lost."""

        def excess(holder: Consumer) -> Key:
            levels = (holder.group or holder, holder)
            shares = (one.scale.share(tally.held(one)) / self.weight(one) for one in levels)
            return (holder.standing, *(round(share, 12) for share in shares))

        most = max(map(excess, candidates))
        return min(
            (
                held
                for holder in candidates
                if excess(holder) == most
                for held in candidates[holder]
            ),
            key=lambda held: (work_lost(held, self.state.now), -held.record.id),
        )

    def weight(self, consumer: Consumer) -> float:
        return consumer.weight
