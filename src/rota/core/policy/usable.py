"""Of the machines that match a task, which could take it just now, and why the others could not."""

from enum import Enum, auto

from rota.core.lane import Lane
from rota.core.machine import Machine
from rota.core.policy.health import unwanted_machines
from rota.core.policy.matching import Matches


class Unusable(Enum):
    DOWN = auto()
    BENCHED = auto()
    LEAVING = auto()
    UNSUITED = auto()
    UNWANTED = auto()


def sift(lane: Lane, matches: Matches, now: float) -> tuple[list[Machine], dict[Machine, Unusable]]:
    """Of the machines that match, those to try, best first, and why not the others."""
    unusable = {m: why for m in matches.ranks if (why := why_unusable(m, lane, now))}
    usable = [machine for machine in matches.ranks if machine not in unusable]
    if len(usable) > 1:
        unwanted = unwanted_machines(lane.step.job.record)
        wanted = [machine for machine in usable if machine.name not in unwanted]
        if wanted:
            unusable |= {m: Unusable.UNWANTED for m in usable if m.name in unwanted}
            usable = wanted
        usable.sort(key=lambda machine: machine.name in lane.profile.avoid)
    return usable, unusable


def why_unusable(machine: Machine, lane: Lane, now: float) -> Unusable | None:
    if machine.takes_work(now):
        return None if machine.admits(lane, now) else Unusable.UNSUITED
    if machine.problem:
        return Unusable.DOWN
    return Unusable.BENCHED if machine.benched(now) else Unusable.LEAVING
