"""Spare copies of a task, of which the first to succeed counts."""

from msgspec.structs import replace

from rota.core import allocations, placing
from rota.core.policy.stragglers import Stragglers
from rota.core.state import State


def tend(state: State) -> float:
    """Start and stop copies. Gives when a task will next have run for long enough to get one."""
    stragglers = Stragglers(state)
    for copy in stragglers.in_the_way():
        allocations.evict(state, copy, "It was a spare copy, and other work needed its room.")
    for first, placement in stragglers.copies():
        original = first.record.members[0]
        task = state.task(first.steps[0], original.position)
        task.attempts = max(task.attempts, original.attempt) + 1
        member = replace(original, attempt=task.attempts, started=None, amendment=task.amendment)
        placing.open_allocation(state, placement, [member])
    return stragglers.look_again
