"""From what an engine and a mailbox say of a job to why it is over, if it is. Pure."""

from typing import NamedTuple

from rota.engines.interface import Phase, Sighting
from rota.model.description import Cause
from rota.model.mailbox import Farewell

MISSES = 3
"""Good queries in a row that must lack a job before that means anything."""
UNLISTED_S = 15
_ROUND_TRIP_S = 3

_BEFALLEN = {
    Cause.REMOVED: "was removed",
    Cause.HELD: "was held",
    Cause.PREEMPTED: "was preempted",
    Cause.NODE_FAILED: "lost its node",
    Cause.TIMEOUT: "ran out of time",
    Cause.OUT_OF_MEMORY: "ran out of memory",
    Cause.VANISHED: "vanished",
    Cause.FAILED_TO_START: "failed to start",
    Cause.REFUSED: "can never run",
    Cause.QUEUE_FULL: "was turned away",
}


class Patience(NamedTuple):
    mailbox_s: float
    """For the last words of an ended job to cross a network filesystem."""
    unlisted_s: float
    silent_s: float
    answer_s: float = _ROUND_TRIP_S
    """For a runner to answer a hail, and so show that its engine is wrong about it."""
    starting_s: float = 900
    """For a job that the engine calls running to bring its runner up."""
    pending_s: float = 5
    """Before asking whether a waiting job can ever run."""

    @classmethod
    def of(cls, poll_s: float, lost_after_s: float) -> "Patience":
        unlisted_s = max(MISSES * poll_s, min(UNLISTED_S, lost_after_s))
        mailbox_s = min(2 * poll_s, 60)
        return cls(mailbox_s, unlisted_s, lost_after_s, max(mailbox_s / 2, _ROUND_TRIP_S))


class Evidence(NamedTuple):
    sighting: Sighting | None
    """None if the engine does not list it."""
    for_s: float
    """How long the engine has been saying so."""
    misses: int = 0
    arrived: bool = False
    farewell: Farewell | None = None
    silent_s: float = 0
    stderr: str | None = ""
    """None if the file is not there."""


class Verdict(NamedTuple):
    cause: Cause
    words: str
    """What follows the job's name in a sentence."""


def under_way(sighting: Sighting | None) -> bool:
    return sighting is not None and sighting.cause is None and sighting.phase is not Phase.ENDED


def judge(seen: Evidence, patience: Patience, folder: str) -> Verdict | None:
    """None while it may yet do its work, or its runner may yet be heard."""
    sighting = seen.sighting
    if sighting is None:
        return _unlisted(seen, patience, folder)
    if under_way(sighting):
        stuck = sighting.phase is Phase.RUNNING and seen.for_s > patience.starting_s
        return _no_runner(seen, "runs", folder) if stuck and not seen.arrived else None
    said_all = seen.farewell is not None or seen.for_s >= patience.mailbox_s
    if sighting.cause:
        if seen.arrived and not said_all:
            return None
        words = _BEFALLEN[sighting.cause] + (f": {sighting.reason}" if sighting.reason else "")
        if sighting.cause is Cause.FAILED_TO_START and seen.arrived:
            return Verdict(Cause.VANISHED, f"was killed: {sighting.reason}")
        if sighting.cause is Cause.FAILED_TO_START and (sighting.exit_code or seen.stderr is None):
            return _no_runner(seen, words, folder)
        return Verdict(sighting.cause, _quoting(words, seen.stderr))
    ending = "ended" + (f" ({sighting.reason})" if sighting.reason else "")
    if sighting.exit_code is not None:
        ending = f"exited with {sighting.exit_code}"
    if not seen.arrived:
        return _no_runner(seen, ending, folder) if said_all or _crashed(seen) else None
    return _cut_short(seen, ending) if said_all else None


def _crashed(seen: Evidence) -> bool:
    return bool(seen.stderr and seen.sighting and seen.sighting.exit_code)


def _unlisted(seen: Evidence, patience: Patience, folder: str) -> Verdict | None:
    if seen.misses < MISSES:
        return None
    gone = "is no longer listed"
    if seen.farewell:
        return _cut_short(seen, gone)
    if seen.for_s < patience.unlisted_s or (seen.arrived and seen.silent_s < patience.silent_s):
        return None
    if seen.arrived:
        return Verdict(Cause.VANISHED, f"{gone}, and its runner is silent")
    return _no_runner(seen, gone, folder) if seen.stderr else Verdict(Cause.VANISHED, gone)


def _no_runner(seen: Evidence, fate: str, folder: str) -> Verdict:
    words = f"{fate}, and its runner never came up"
    if seen.stderr is None:
        words += f". It wrote nothing in {folder}, which its node may not see"
    return Verdict(Cause.FAILED_TO_START, _quoting(words, seen.stderr))


def _cut_short(seen: Evidence, fate: str) -> Verdict:
    last_words = seen.farewell.message if seen.farewell else "its runner had not finished"
    return Verdict(Cause.VANISHED, _quoting(f"{fate}: {last_words}", seen.stderr))


def _quoting(words: str, stderr: str | None) -> str:
    return f"{words.rstrip('.')}. Its stderr ends:\n{stderr}" if stderr else words
