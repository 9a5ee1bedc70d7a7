"""How many assignments a runner should hold ready, so that short tasks never wait for a commit."""

from collections.abc import Hashable

from rota.core.consumers import Budget
from rota.core.job import Step
from rota.core.lane import BatchLane, Lane
from rota.core.limits import has_own_limits
from rota.core.machine import Machine

LEAD_S = 0.05
"""Of work, per slot."""
_MAX_PER_SLOT = 100


def shape_key(lane: Lane, budgets: tuple[Budget, ...]) -> Hashable:
    """Under a limit, an heir must count against the same one, or it might break its own."""
    request = lane.profile.request
    if has_own_limits(lane):
        limited = [step.index for step in lane.steps if step.record.max_parallel or step.category]
        return request, lane.step.job.id, *limited
    return (request, *budgets) if budgets else request


def is_brisk(step: Step) -> bool:
    return step.recent_s is not None and step.recent_s <= LEAD_S


def lead_wanted(lane: Lane, machine: Machine) -> int:
    """How many more of this lane's tasks to add to the machine's lead."""
    run_s = lane.step.recent_s
    if run_s is None or run_s > LEAD_S or isinstance(lane, BatchLane) or not lane.task_class:
        return 0
    shape = machine.shapes.get(shape_key(lane, lane.task_class.budgets))
    # An heir takes over a GPU unseen, which must not be one that a stranger has begun to use.
    if shape is None or (lane.profile.request.gpus and machine.foreign_gpus):
        return 0
    full = shape.holders * int(min(LEAD_S / max(run_s, 1e-6), _MAX_PER_SLOT))
    return full - shape.lead
