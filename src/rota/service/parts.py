"""The states of what shares an allocation: its tasks and their companions."""

from rota.core.companions import declared, end_event, is_failure
from rota.core.job import Job
from rota.model.allocation_detail import PartEvent, PartState
from rota.model.companions import CompanionRecord
from rota.model.ranges import RangeSet
from rota.model.records import AllocationRecord, AttemptRecord, Member
from rota.store.store import Store


def part_states(store: Store, job: Job, record: AllocationRecord) -> list[PartState]:
    """Sorted by name. A task's is its id. What never ran is left out once it never will."""
    attempts = _attempts(store, record)
    states = [
        _of_member(job, record, member, attempts.get((member.step, member.position)))
        for member in record.members
        if not member.returned
    ]
    reported = {companion.name: companion for companion in record.companions}
    for name in declared(job, record):
        if name in reported or record.finished is None:
            states.append(_of_companion(record, reported.get(name) or CompanionRecord(name=name)))
    return sorted(states, key=lambda state: state.name)


def _attempts(store: Store, record: AllocationRecord) -> dict[tuple[int, int], AttemptRecord]:
    ended = [member for member in record.members if member.outcome]
    return {
        (step, attempt.position): attempt
        for step in {member.step for member in ended}
        for span in RangeSet.each(m.position for m in ended if m.step == step).spans()
        for attempt in store.attempts(record.job, step, span)
        if attempt.allocation == record.id
    }


def _of_member(
    job: Job, record: AllocationRecord, member: Member, attempt: AttemptRecord | None
) -> PartState:
    events = [PartEvent(type="Received", time=record.created)]
    if member.started is not None:
        events.append(PartEvent(type="Started", time=member.started))
    if attempt and attempt.outcome:
        events.append(end_event(attempt.outcome, attempt.finished, attempt))
    return PartState(
        name=job.steps[member.step].task_id(member.position),
        state="dead" if member.outcome else "pending" if member.started is None else "running",
        failed=is_failure(member.outcome),
        started=member.started,
        finished=attempt.finished if attempt else None,
        events=events,
    )


def _of_companion(record: AllocationRecord, companion: CompanionRecord) -> PartState:
    lost = record.finished is not None and companion.state == "running"
    loss = PartEvent(type="Lost", time=record.finished, message="Its end was not recorded.")
    events = companion.events
    if record.finished is not None and events and events[-1].type == "Restarting":
        events = events[:-1]  # Its tasks ended first.
    return PartState(
        name=companion.name,
        state=companion.state if record.finished is None else "dead",
        failed=companion.failed or lost,
        restarts=companion.restarts,
        started=companion.started,
        finished=record.finished if lost else companion.finished,
        events=[*events, *[loss] * lost],
    )
