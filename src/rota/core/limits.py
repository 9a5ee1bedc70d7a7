"""What keeps a task back although there is room: `max_parallel`, and the limits in the config."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from rota.core.consumers import Budget
from rota.core.job import Job, Step
from rota.core.lane import BatchLane, Lane
from rota.core.step import Category
from rota.model.errors import InputError
from rota.model.limits import MAX_NUMBER
from rota.model.records import UNSTARTED, Phase
from rota.model.units import plural

if TYPE_CHECKING:
    from rota.core.state import State

RUNNING = "running"
_QUEUED = (*UNSTARTED, Phase.ASSIGNED)
_ROUNDING = 1e-6


class Limit(Struct, frozen=True):
    """One limit on a lane, with what counts against it and what each task would add."""

    of: Step | Category | Job | Budget
    resource: str
    limit: float
    used: float
    each: float = 1

    @property
    def left(self) -> int:
        """How many more may start. Negative if the limit has been lowered past what is in use."""
        return int((self.limit - self.used + _ROUNDING) // self.each)


def has_own_limits(lane: Lane) -> bool:
    """Whether its job or its steps have any."""
    step = lane.step
    if step.job.record.max_parallel or step.record.max_parallel or step.category:
        return True
    return isinstance(lane, BatchLane) and any(
        step.record.max_parallel or step.category for step in lane.steps
    )


def limits_on(state: State, lane: Lane) -> Iterator[Limit]:
    job, request = lane.step.job, lane.profile.request
    if lane.task_class is None:
        budgets = state.accounts.limited(job.record.owner, job.record.namespace)
    else:
        budgets = lane.task_class.budgets
    for budget in budgets:
        limits, held = budget.limits, budget.held
        for resource, limit, used, each in (
            (RUNNING, limits.running, held.running, 1),
            ("cpus", limits.cpus, held.cpus, request.cpus),
            ("mem_mib", limits.mem_mib, held.mem_mib, request.mem_mib),
            ("gpus", limits.gpus, held.gpus, request.gpus),
        ):
            if limit is not None and each:
                yield Limit(budget, resource, limit, used, each)
    if job.record.max_parallel:
        yield Limit(job, RUNNING, job.record.max_parallel, job.active)
    for step in lane.steps:
        if step.record.max_parallel:
            yield Limit(step, RUNNING, step.record.max_parallel, step.active)
        if step.category:
            yield Limit(step.category, RUNNING, step.category.limit, step.category.active)


def limits_reached(state: State, lane: Lane) -> list[Limit]:
    """The broadest first."""
    return [limit for limit in limits_on(state, lane) if limit.left <= 0]


def on_trial(lane: Lane) -> bool:
    """Whether a job that looks broken should see how its retries go before it starts more."""
    job = lane.step.job
    if job.spec.max_fails is None or job.counts[Phase.SUCCEEDED] or not job.counts[Phase.DELAYED]:
        return False
    untried = lane.queued.first not in lane.step.tasks
    return untried and job.record.fails + job.counts[Phase.DELAYED] >= job.spec.max_fails


def may_start(state: State, lane: Lane) -> int:
    """How many more of the lane's tasks could start, were there room and enough of them."""
    if lane.queued and on_trial(lane):
        return 0
    return max(0, min((limit.left for limit in limits_on(state, lane)), default=MAX_NUMBER))


def unstarted(job: Job) -> int:
    """Those that wait for a dependency, or are held, count too."""
    return sum(job.counts[phase] for phase in _QUEUED)


def check_queued(state: State, owner: str, namespace: str, tasks: int) -> None:
    """Refuse to add these if they would pass a `max_queued`."""
    accounts = state.accounts
    for budget in accounts.budgets(owner, namespace):
        if (most := budget.limits.queued) is None:
            continue
        queued = sum(
            unstarted(job)
            for job in state.jobs.values()
            if budget in accounts.budgets(job.record.owner, job.record.namespace)
        )
        if queued + tasks > most:
            raise InputError(
                f"the {budget.kind} {budget.name} may have {plural(most, 'task')} queued "
                f"(max_queued). It has {queued}, and this would add {tasks}.",
                "Submit fewer at a time, or ask an admin to raise the limit.",
            )
