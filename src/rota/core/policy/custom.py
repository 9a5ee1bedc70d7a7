"""A policy of a user's own: a function that ranks waiting tasks."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, isnan
from typing import TYPE_CHECKING, NamedTuple

from rota.core.lane import Lane
from rota.core.policy.base import Policy, Reserves
from rota.core.policy.line import Key
from rota.core.queue import TaskClass

if TYPE_CHECKING:
    from rota.core.state import State


class Waiting(NamedTuple):
    """All that a policy is told of a task. These names are public."""

    job: int
    name: str
    step: str
    owner: str
    group: str | None
    namespace: str
    priority: int
    cpus: int
    mem_mib: int | None
    gpus: float
    time_s: int | None
    expected_s: float
    waited_s: float
    weight: float
    used: float
    past_use: float


class Custom(Policy):
    """Ranks may depend on the time, so each pass asks for all of them afresh."""

    key_reads_use = True

    def __init__(self, rank: Callable[[Waiting], object], backfill: bool, state: State) -> None:
        super().__init__(state)
        self._rank = rank
        self.reserves = Reserves.ONCE if backfill else Reserves.EVERYTHING

    def begin(self) -> None:
        self.problem = None
        self.state.queue.changed.update(dict.fromkeys(self.line.items))

    def key(self, task_class: TaskClass, lane: Lane) -> Key:
        """A task that the function fails on goes last, and the queue carries on."""
        try:
            rank = _numbers(self._rank(self._view(task_class, lane)))
        except (Exception, SystemExit) as error:
            self.problem, rank = f"rank() failed on {lane.step.id}: {error!r}", (inf,)
        return task_class.consumer.standing, rank, lane.order[1:]

    def _view(self, task_class: TaskClass, lane: Lane) -> Waiting:
        job, request, owner = lane.step.job.record, lane.profile.request, task_class.consumer
        return Waiting(
            job=job.id,
            name=job.name,
            step=lane.step.spec.name,
            owner=job.owner,
            group=owner.group.name if owner.group else None,
            namespace=job.namespace,
            priority=lane.profile.priority,
            cpus=request.cpus,
            mem_mib=request.mem_mib,
            gpus=request.gpus,
            time_s=request.time_s,
            expected_s=owner.expected_s(lane.step, request),
            waited_s=self.state.now - job.submitted,
            weight=owner.weight,
            used=owner.share,
            past_use=owner.history(self.state.now)[1],
        )


def _numbers(rank: object) -> tuple[float, ...]:
    parts = rank if isinstance(rank, tuple) else (rank,)
    if not all(isinstance(part, int | float) and not isnan(part) for part in parts):
        raise TypeError(f"it gave {rank!r:.80}, which is not a number or a tuple of numbers")
    return parts
