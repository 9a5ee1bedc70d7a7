"""Reading what `condor_submit`, `condor_q` and `condor_history` say of jobs."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from rota.engines import launch
from rota.engines.commands import words
from rota.engines.htcondor.submit_file import TAG_ATTRIBUTE, TIMEOUT_SUBCODE
from rota.engines.interface import BusyError, Element, Phase, RefusedError, Sighting
from rota.engines.shell import Completed, UnreachableError
from rota.model.description import Cause
from rota.model.errors import RotaError

ATTRIBUTES = (
    f"{TAG_ATTRIBUTE},ClusterId,ProcId,JobStatus,NumJobStarts,RemoteHost,LastRemoteHost,HoldReason,"
    "HoldReasonCode,HoldReasonSubCode,RemoveReason,VacateReason,LastRejMatchReason,ExitCode,"
    "ExitBySignal,ExitSignal"
)

JsonAd = dict[str, Any]

_IDLE, _REMOVED, _COMPLETED, _HELD, _SUSPENDED = 1, 3, 4, 5, 7
_BY_USER, _BY_OWN_POLICY = 1, 3
_HOLDS = {
    **dict.fromkeys((6, 7, 8, 9, 10, 13, 14), Cause.FAILED_TO_START),
    34: Cause.OUT_OF_MEMORY,
    46: Cause.TIMEOUT,
    47: Cause.TIMEOUT,
}
_RANGE = re.compile(r"([0-9]{1,12})\.0 - \1\.[0-9]+")
_FULL = re.compile(r"MAX_JOBS_(PER_OWNER|PER_SUBMISSION|SUBMITTED)")
_SILENT = re.compile(
    r"failed to connect|can't find address|timed out|CEDAR|SECMAN|AUTHENTICATE|failed to fetch",
    re.IGNORECASE,
)
_NO_MATCH = re.compile(r"Couldn't find/remove all jobs|no jobs in the queue")


def submitted(stdout: str) -> str | None:
    """The cluster's id, from a whole line."""
    ids = {found[1] for line in stdout.splitlines() if (found := _RANGE.fullmatch(line.strip()))}
    return ids.pop() if len(ids) == 1 else None


def failure(done: Completed) -> RotaError:
    said = words(done)
    if _FULL.search(said):
        return BusyError(said)
    # A commit that fails with no reason given was cut short, and may have gone through.
    cut_short = said.endswith("Failed to commit job submission into the queue.")
    if done.status <= 0 or cut_short or "ERROR" not in said or _SILENT.search(said):
        return UnreachableError(said)
    return RefusedError(said)


def removed(done: Completed) -> bool:
    """`condor_rm` fails when there is nothing left to remove."""
    said = done.stdout + done.stderr
    return done.status == 0 or bool(_NO_MATCH.search(said) and not _SILENT.search(said))


def constraint(elements: Collection[Element]) -> str:
    names = ",".join(f"{element.tag}.{element.number}" for element in elements)
    member = f'stringListMember(strcat({TAG_ATTRIBUTE}, ".", ProcId), "{names}")'
    return f"isString({TAG_ATTRIBUTE}) && {member}"


def ads(text: str) -> list[JsonAd]:
    """With no ads to list, the tools print nothing at all."""
    try:
        return msgspec.json.decode(text, type=list[JsonAd]) if text.strip() else []
    except msgspec.DecodeError:
        raise UnreachableError(f"HTCondor's answer cannot be read: {text[:200]!r}") from None


def sightings(
    text: str, wanted: Collection[Element], *, history: bool = False
) -> Iterator[tuple[Element, Sighting]]:
    known = set(wanted)
    for ad in ads(text):
        element = Element(str(ad.get(TAG_ATTRIBUTE)), number(ad, "ProcId"))
        if element in known:
            yield element, _sighting(ad, history)


def number(ad: JsonAd, name: str) -> int:
    """0 for an attribute that is missing, or that is an expression."""
    value = ad.get(name)
    return int(value) if isinstance(value, int | float) else 0


def _sighting(ad: JsonAd, history: bool) -> Sighting:
    native_id = f"{number(ad, 'ClusterId')}.{number(ad, 'ProcId')}"
    slot = ad.get("RemoteHost") or ad.get("LastRemoteHost")
    host = str(slot).rpartition("@")[2] if slot else None
    state = number(ad, "JobStatus")
    phase, cause, reason = Phase.RUNNING, None, ""
    if state == _COMPLETED:
        signal = number(ad, "ExitSignal") if ad.get("ExitBySignal") else 0
        return launch.exited(native_id, host, number(ad, "ExitCode"), signal)
    if state == _SUSPENDED:
        return Sighting(native_id=native_id, phase=phase, host=host, suspended=True)
    if state == _REMOVED:
        # It stays in the queue until its processes are gone.
        phase = Phase.ENDED if history else Phase.RUNNING
        reason = str(ad.get("RemoveReason", "removed"))
        cause = Cause.REMOVED if "condor_rm" in reason else _by_policy(reason) or Cause.REMOVED
    elif state == _HELD:
        phase, reason = Phase.PENDING, str(ad.get("HoldReason", "held"))
        cause = _why_held(number(ad, "HoldReasonCode"), number(ad, "HoldReasonSubCode"), reason)
    elif state == _IDLE and number(ad, "NumJobStarts"):
        phase, cause, reason = (
            Phase.PENDING,
            Cause.PREEMPTED,
            str(ad.get("VacateReason", "evicted")),
        )
    elif state == _IDLE:
        phase, reason = Phase.PENDING, str(ad.get("LastRejMatchReason", "")).strip()
    return Sighting(native_id=native_id, phase=phase, cause=cause, reason=reason, host=host)


def _why_held(code: int, subcode: int, reason: str) -> Cause:
    if (code, subcode) == (_BY_OWN_POLICY, TIMEOUT_SUBCODE):
        return Cause.TIMEOUT
    if code == _BY_USER:
        return Cause.HELD
    return _HOLDS.get(code) or _by_policy(reason) or Cause.HELD


def _by_policy(reason: str) -> Cause | None:
    """Sites word their own limits. An expression that is quoted whole may test for several."""
    memory = re.search(r"memory|ResidentSetSize", reason, re.IGNORECASE)
    time = re.search(r"(wall|run|cpu)[ -]?(time|clock)|time limit|time\(\)", reason, re.IGNORECASE)
    if bool(memory) == bool(time):
        return None
    return Cause.OUT_OF_MEMORY if memory else Cause.TIMEOUT
