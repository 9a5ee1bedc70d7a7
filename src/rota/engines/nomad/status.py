"""Reading what Nomad says of jobs: by their allocations, or by why they have none."""

import re
from collections.abc import Collection, Iterable
from http import HTTPStatus
from itertools import takewhile

from msgspec.structs import replace

from rota.engines import launch
from rota.engines.interface import BusyError, Element, Phase, RefusedError, Sighting
from rota.engines.nomad.allocations import detail, dig, instant
from rota.engines.nomad.api import Json, Reply
from rota.engines.nomad.job import TIMED_OUT
from rota.engines.shell import UnreachableError
from rota.model.allocation_detail import AllocationDetail
from rota.model.description import Cause
from rota.model.errors import RotaError

_MOST_TAGS = 100
_INVALID = re.compile(r"errors? occurred|nonexistent|validation|Permission denied", re.IGNORECASE)
_PHASES = {"pending": Phase.PENDING} | dict.fromkeys(("complete", "failed", "lost"), Phase.ENDED)
_UNSTARTED = ("Driver Failure", "Setup Failure", "Failed Validation", "Failed Artifact Download")


def tagged(field: str, elements: Collection[Element]) -> str:
    """A filter that passes all of their jobs, and fits in an address."""
    tags = sorted({element.tag for element in elements})
    if len(tags) <= _MOST_TAGS:
        return f'{field} matches "^({"|".join(tags)})[.]"'
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(tags[0], tags[-1], strict=False))
    return f'{field} matches "^{"".join(letter for letter, _ in alike)}"'


def failure(reply: Reply) -> RotaError | None:
    """Nomad answers 500 both to a job that is invalid and when it has no leader."""
    if reply.status == HTTPStatus.OK or "job already exists" in reply.text:
        return None
    if reply.status == HTTPStatus.TOO_MANY_REQUESTS:
        return BusyError(reply.words)
    if reply.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN) or (
        reply.status == HTTPStatus.INTERNAL_SERVER_ERROR and _INVALID.search(reply.text)
    ):
        return RefusedError(reply.words)
    return UnreachableError(reply.words)


def placed(allocations: list[Json], nodes: Iterable[Json] = ()) -> Sighting:
    """A job's first allocation speaks for it: any other is a rerun that nobody asked for."""
    first = min(allocations, key=lambda allocation: allocation.get("CreateIndex") or 0)
    seen = detail(first)
    node = next((node for node in nodes if node.get("ID") == first.get("NodeID")), None)
    return replace(_outcome(first, seen, node), detail=seen)


def _outcome(allocation: Json, seen: AllocationDetail, node: Json | None) -> Sighting:
    events = [event for state in seen.states for event in state.events]
    last = {event.type: event for event in events}
    phase = _PHASES.get(seen.state, Phase.RUNNING)

    def sighting(cause: Cause | None, reason: str) -> Sighting:
        return Sighting(native_id=seen.job, phase=phase, host=seen.node, cause=cause, reason=reason)

    if _out_of_memory(allocation):
        return sighting(Cause.OUT_OF_MEMORY, "killed for using too much memory")
    if "Restart Signaled" in last:  # The second run finds the first one's files, and exits.
        return sighting(Cause.REMOVED, "somebody restarted it")
    if (end := last.get("Terminated")) and "Killing" not in last and phase is Phase.ENDED:
        if end.exit_code == TIMED_OUT:
            return sighting(Cause.TIMEOUT, "it ran past its time limit")
        return launch.exited(seen.job, seen.node, end.exit_code or 0, end.signal or 0)
    said = allocation.get("DesiredDescription") or allocation.get("ClientDescription") or ""
    if seen.preempted_by or seen.desired == "evict":
        return sighting(Cause.PREEMPTED, said)
    if seen.migrating:
        return sighting(*_why_moved(seen, node))
    if seen.state == "lost":
        return sighting(Cause.NODE_FAILED, said)
    if unstarted := next((last[kind] for kind in _UNSTARTED if kind in last), None):
        return sighting(Cause.FAILED_TO_START, unstarted.message)
    if seen.desired == "stop":
        return sighting(Cause.REMOVED, said)
    if phase is Phase.ENDED:
        return sighting(None if "Started" in last else Cause.FAILED_TO_START, said)
    return sighting(None, "" if seen.state == "running" else said)


def _why_moved(seen: AllocationDetail, node: Json | None) -> tuple[Cause, str]:
    """A drain and `nomad alloc stop` mark an allocation alike. Only its node tells them apart."""
    if node is None:
        return Cause.NODE_FAILED, "its node was drained, or it was stopped by hand"
    # Nomad gives the time of a drain in whole seconds.
    drained_by = (instant(dig(node, "LastDrain", "UpdatedAt")) or 0) + 1
    if node.get("Drain") or drained_by > (seen.created or 0):
        return Cause.NODE_FAILED, "its node was drained"
    return Cause.REMOVED, "somebody stopped it"


def _out_of_memory(allocation: Json) -> bool:
    return any(
        dig(event, "Details", "oom_killed") == "true"
        for state in (allocation.get("TaskStates") or {}).values()
        for event in dig(state, "Events") or []
    )


def unplaced(job: Json) -> Sighting | None:
    """For a job with no allocation. None if Nomad has forgotten how it went."""
    if job.get("Stop"):
        return Sighting(
            native_id=job["ID"], phase=Phase.ENDED, cause=Cause.REMOVED, reason="stopped"
        )
    if job.get("Status") == "dead":
        return None
    return Sighting(native_id=job["ID"], phase=Phase.PENDING, reason="not yet placed")


def obstacles(metrics: Json) -> str:
    """What an evaluation met when it failed to place a group."""
    said = [
        *(
            f"{n} ruled out by {why}"
            for why, n in (metrics.get("ConstraintFiltered") or {}).items()
        ),
        *(f"{n} out of {what}" for what, n in (metrics.get("DimensionExhausted") or {}).items()),
        *(f"quota: {quota}" for quota in metrics.get("QuotaExhausted") or []),
    ]
    return f"of the nodes, {', '.join(said)}" if said else "no node is available"
