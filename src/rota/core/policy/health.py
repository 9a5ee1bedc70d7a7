"""Telling a bad machine from a bad task."""

from rota.model.records import JobRecord
from rota.model.states import Outcome

UNWANTED_AFTER = 3
"""Failures of one job in a row on one machine."""
BENCHED_AFTER = 3
"""Jobs whose tasks failed on one machine and then succeeded on another."""

MAY_BE_THE_MACHINE = frozenset(
    {Outcome.EXIT, Outcome.SIGNAL, Outcome.LAUNCH_ERROR, Outcome.MISSING_OUTPUT}
)
"""Running out of memory or time is the request's fault."""
_NONE: frozenset[str] = frozenset()


def unwanted_machines(job: JobRecord) -> frozenset[str]:
    if not job.streaks:
        return _NONE
    return frozenset(name for name, streak in job.streaks.items() if streak >= UNWANTED_AFTER)
