"""What a runner reports of an allocation besides its tasks: its ports and its companions."""

from rota.core.job import Job
from rota.core.state import State
from rota.model.allocation_detail import PartEvent
from rota.model.companions import (
    CLEANUP,
    SETUP,
    Bound,
    CompanionEnded,
    CompanionRecord,
    CompanionStarted,
    names_of,
)
from rota.model.records import AllocationRecord, AttemptRecord
from rota.model.states import Outcome
from rota.model.units import format_duration

_EVENTS_KEPT = 10
_STOPPED = (Outcome.CANCELLED, Outcome.PREEMPTED)


def bound(state: State, event: Bound) -> None:
    if allocation := state.allocations.get(event.allocation):
        record = state.ledger.allocations[event.allocation] = allocation.record
        record.host = event.host
        record.ports = {k: event.ports[k] for k, _ in record.request.ports if k in event.ports}


def started(state: State, event: CompanionStarted) -> None:
    if companion := _find(state, event):
        companion.restarts += event.name not in (SETUP, CLEANUP) and companion.started is not None
        companion.state, companion.failed = "running", False
        companion.started, companion.finished = event.time, None
        _tell(companion, PartEvent(type="Started", time=event.time))


def ended(state: State, event: CompanionEnded) -> None:
    if companion := _find(state, event):
        companion.finished = event.time
        _tell(companion, end_event(event.outcome, event.time, event))
        if event.restart_in_s is None:
            companion.state, companion.failed = "dead", is_failure(event.outcome)
        else:
            companion.state = "pending"
            message = f"It restarts within {format_duration(max(event.restart_in_s, 1))}."
            _tell(companion, PartEvent(type="Restarting", time=event.time, message=message))


def declared(job: Job, record: AllocationRecord) -> list[str]:
    """The names of an allocation's companions."""
    steps = dict.fromkeys(member.step for member in record.members)
    return list(dict.fromkeys(name for at in steps for name in names_of(job.steps[at].spec)))


def is_failure(outcome: Outcome | None) -> bool:
    return outcome not in (None, Outcome.SUCCEEDED, Outcome.CHECKPOINTED, *_STOPPED)


def end_event(
    outcome: Outcome, time: float | None, end: AttemptRecord | CompanionEnded
) -> PartEvent:
    """Under Nomad's names, so that its allocations and ours read alike."""
    kind = "Killed" if outcome in _STOPPED else "Lost" if outcome is Outcome.LOST else "Terminated"
    message = end.message or ("It exited with code 0." if outcome is Outcome.SUCCEEDED else "")
    return PartEvent(
        type=kind, time=time, message=message, exit_code=end.exit_code, signal=end.signal
    )


def _find(state: State, event: CompanionStarted | CompanionEnded) -> CompanionRecord | None:
    allocation = state.allocations.get(event.allocation)
    if allocation is None or event.name not in declared(allocation.job, allocation.record):
        return None
    record = state.ledger.allocations[event.allocation] = allocation.record
    companion = next((one for one in record.companions if one.name == event.name), None)
    if companion is None:
        companion = CompanionRecord(name=event.name)
        record.companions = [*record.companions, companion]
    return companion


def _tell(companion: CompanionRecord, event: PartEvent) -> None:
    companion.events = [*companion.events, event][-_EVENTS_KEPT:]
