"""Which machines queued work is waiting for, so that nothing less urgent is put there."""

from rota.core.limits import may_start
from rota.core.machine import Machine
from rota.core.state import State


def awaited_machines(state: State) -> set[Machine]:
    """Work that a limit holds back waits for none, and work not yet matched may wait for any."""
    awaited: set[Machine] = set()
    counted = set()
    for task_class in state.queue.classes.values():
        if task_class.need in counted:
            continue
        if any(may_start(state, lane) for lane in task_class.lanes):
            counted.add(task_class.need)
            matches = state.matcher.known(task_class.key.match)
            awaited.update(state.machines.values() if matches is None else matches.ranks)
            if len(awaited) == len(state.machines):
                break
    return awaited
