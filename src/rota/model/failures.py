"""Failed attempts, counted by cause as they are stored."""

from typing import NamedTuple

from rota.model.states import Outcome

HARMLESS = {None, Outcome.SUCCEEDED, Outcome.CANCELLED, Outcome.CHECKPOINTED, Outcome.PREEMPTED}
"""An attempt with any other outcome has failed."""


class Failures(NamedTuple):
    """The attempts of one step that ended in one way, whether or not a retry then succeeded."""

    job: int
    step: int
    outcome: str
    code: int
    """The exit code or the signal, where that is the outcome. Otherwise 0."""
    attempts: int
    time: float
    """Of the latest, as are `position` and `number`."""
    position: int
    number: int
