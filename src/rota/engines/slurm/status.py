"""Reading what `sbatch`, `squeue` and `sacct` say of jobs."""

import re
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from rota.engines import launch
from rota.engines.commands import words
from rota.engines.interface import BusyError, Element, Phase, RefusedError, Sighting
from rota.engines.shell import Completed, UnreachableError
from rota.model.description import Cause
from rota.model.errors import RotaError

# Free text comes last, where a bar in it can displace nothing.
QUEUE_FORMAT = (
    "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,RestartCnt:|,BatchHost:|,Reason:|,Name:|,"
    "Comment:"
)
ACCOUNTING_FORMAT = "JobID,State,ExitCode,NodeList,JobName"

_ID = re.compile(r"([0-9]{1,12})(?:;([\w.-]+))?")
_PROSE = re.compile(r"Submitted batch job ([0-9]{1,12})(?: on cluster ([\w.-]+))?")
_QUEUED = re.compile(r"([0-9]+)\|([^|]*)\|([^|]*)\|([^|]*)\|([^|]*)\|([^|]*)\|([^|]*)\|(.*)")
_ACCOUNTED = re.compile(
    r"([0-9]+)(?:_([^|.]+))?\|([^|]*)\|([0-9]{1,9}):([0-9]{1,9})\|([^|]*)\|(.*)"
)
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")

_FULL = re.compile(
    r"SubmitJob|Resource temporarily unavailable|job queue full|partition not available", re.I
)
_SILENT = re.compile(
    r"timed out|unable to contact|zero bytes|connection (refused|reset|failure)|standby mode"
    r"|communication|authentication|munge|unexpected (message|missing socket)|I/O error"
    r"|configuration (file|source)|temporarily|try again|transport endpoint",
    re.I,
)
_NEVER = re.compile(
    r"Partition(Config|TimeLimit|NodeLimit)|BadConstraints|Invalid(Account|QOS)|MaxMemPerLimit"
    r"|(Account|QOS)NotAllowed|DependencyNeverSatisfied|(QOS|Assoc)(Max\w*Per(Job|Node)|Min)\w*"
)
_MEANINGS = {
    "PartitionConfig": "it asks for more than the partition has or allows",
    "PartitionTimeLimit": "it asks for more time than the partition allows",
    "PartitionNodeLimit": "it asks for a number of nodes that the partition does not allow",
    "BadConstraints": "no nodes meet its constraints",
}
_ENDS = {
    "CANCELLED": Cause.REMOVED,
    "PREEMPTED": Cause.PREEMPTED,
    "NODE_FAIL": Cause.NODE_FAILED,
    "BOOT_FAIL": Cause.NODE_FAILED,
    "TIMEOUT": Cause.TIMEOUT,
    "DEADLINE": Cause.TIMEOUT,
    "OUT_OF_MEMORY": Cause.OUT_OF_MEMORY,
    "LAUNCH_FAILED": Cause.FAILED_TO_START,
}
_HOLDS = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_WAITS = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED", *_HOLDS)
_LAST_SIGNAL = 31  # Slurm reports its own launch errors as higher ones.


def submitted(stdout: str) -> tuple[str, str | None] | None:
    """The job's id and its cluster, unless a site's notices leave that in doubt."""
    lines = [line.strip() for line in stdout.splitlines()]
    for form in (_PROSE, _ID):
        if ids := {(found[1], found[2]) for found in map(form.fullmatch, lines) if found}:
            return ids.pop() if len(ids) == 1 else None
    return None


def failure(done: Completed, count: int) -> RotaError | None:
    """Why `sbatch` gave no id. None for the words that mean either too many jobs or too large."""
    said = words(done)
    if done.status == 0:
        return UnreachableError(f"sbatch named no job: {said}")
    if _FULL.search(said) or (count > 1 and "Invalid job array specification" in said):
        return BusyError(said)
    errors = [line for line in said.splitlines() if line.startswith("sbatch:")]
    # A site's notice may hold any word, so only Slurm's verdict, which is last, is searched.
    if done.status < 0 or not errors or _SILENT.search(errors[-1]):
        return UnreachableError(said)
    if "violates accounting/QOS policy" in said and not re.search(r"(QOS|Assoc)[A-Z]", said):
        return None
    return RefusedError(said)


def queued(text: str, wanted: Collection[Element]) -> Iterator[tuple[Element, Sighting]]:
    by_tag = _by_tag(wanted)
    for row in filter(None, map(_QUEUED.fullmatch, text.splitlines())):
        job, tasks, state, status, restarts, host, reason, names = map(str.strip, row.groups())
        tags = {names.partition("|")[0].strip(), names.rpartition("|")[2].strip()}
        code, signal = divmod(int(status) if re.fullmatch("[0-9]{1,9}", status) else 0, 256)
        for tag in tags & by_tag.keys():
            for element, native_id in _members(job, tasks, by_tag[tag]):
                seen = _sighting(native_id, state, reason, _host(host), code, signal & 0x7F)
                if restarts not in ("0", "") and seen.cause is None:
                    seen = replace(seen, cause=Cause.PREEMPTED, reason="requeued by Slurm")
                yield element, seen


def accounted(text: str, wanted: Collection[Element]) -> Iterator[tuple[Element, Sighting]]:
    """The rows of a job's steps, such as `7.batch`, are passed over."""
    by_tag = _by_tag(wanted)
    for row in filter(None, map(_ACCOUNTED.fullmatch, text.splitlines())):
        job, tasks, state, code, signal, host, tag = row.groups("N/A")
        for element, native_id in _members(job, tasks, by_tag.get(tag, [])):
            yield element, _sighting(native_id, state, "", _host(host), int(code), int(signal))


def spans(tasks: str) -> list[range]:
    """An array's indices, as in `[0,2-9:2%4]`."""
    parts = tasks.strip("[]").partition("%")[0].split(",")
    return [
        range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))
        for found in map(_SPAN.fullmatch, parts)
        if found
    ]


def _by_tag(elements: Collection[Element]) -> dict[str, list[Element]]:
    by_tag: dict[str, list[Element]] = {}
    for element in elements:
        by_tag.setdefault(element.tag, []).append(element)
    return by_tag


def _members(job: str, tasks: str, wanted: list[Element]) -> list[tuple[Element, str]]:
    if tasks == "N/A":
        return [(element, job) for element in wanted if element.number == 0]
    return [
        (element, f"{job}_{element.number}")
        for span in spans(tasks)
        for element in wanted
        if element.number in span
    ]


def _host(text: str) -> str | None:
    return None if text in ("", "n/a", "(null)", "None assigned") else text


def _sighting(
    native_id: str, state: str, reason: str, host: str | None, code: int, signal: int
) -> Sighting:
    reason = "" if reason == "None" else reason
    word = state.partition(" ")[0].rstrip("+")
    if word in _WAITS:
        cause = _why_stuck(word, reason)
        said = f"{reason}: {_MEANINGS[reason]}" if reason in _MEANINGS else reason
        return Sighting(native_id=native_id, phase=Phase.PENDING, reason=said, cause=cause)
    cause = _ENDS.get(word)
    if word in ("FAILED", "CANCELLED") and _NEVER.fullmatch(reason):
        cause = Cause.REFUSED
    elif word == "FAILED" and signal > _LAST_SIGNAL:
        cause = Cause.FAILED_TO_START
    elif word in ("COMPLETED", "FAILED"):
        return launch.exited(native_id, host, code, signal)
    if cause is None:
        said, frozen = "" if word == "RUNNING" else state, word in ("SUSPENDED", "STOPPED")
        return Sighting(
            native_id=native_id, phase=Phase.RUNNING, host=host, reason=said, suspended=frozen
        )
    said = f"{state} ({reason})" if reason else state
    return Sighting(native_id=native_id, phase=Phase.ENDED, host=host, reason=said, cause=cause)


def _why_stuck(state: str, reason: str) -> Cause | None:
    if _NEVER.fullmatch(reason):
        return Cause.REFUSED
    if re.search("failed.requeued.held", reason):
        return Cause.FAILED_TO_START
    return Cause.HELD if state in _HOLDS or "held" in reason.lower() else None
