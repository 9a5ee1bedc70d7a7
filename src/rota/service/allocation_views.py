"""An allocation as clients see it, wherever it runs."""

from msgspec.structs import replace

from rota.core.job import Job
from rota.model.allocation_detail import AllocationDetail
from rota.model.description import Cause
from rota.model.failures import HARMLESS
from rota.model.ids import allocation_id, provider_of
from rota.model.records import AllocationRecord, Phase, Reschedule
from rota.model.states import Outcome
from rota.model.views import AllocationView, RescheduleView
from rota.service.parts import part_states
from rota.store.store import Store

_NEVER_BEGUN = (Cause.REFUSED, Cause.FAILED_TO_START)


def allocation_view(store: Store, job: Job, record: AllocationRecord) -> AllocationView:
    over = record.finished is not None
    following = store.later_allocation(record.id, "next") if over else None
    winner = store.later_allocation(record.id, "preempted_by") if record.evicted_for else None
    kept = [member for member in record.members if not member.returned] or record.members
    return AllocationView(
        id=allocation_id(record.id),
        job=job.id,
        namespace=job.record.namespace,
        provider=provider_of(record.machine),
        machine=record.machine,
        host=record.host,
        native_id=record.native_id,
        tasks=[job.steps[member.step].task_id(member.position) for member in kept],
        state=_state(record),
        cause=record.cause,
        message=record.eviction or record.message or record.pending,
        job_version=record.job_version,
        cpus=record.request.cpus,
        mem_mib=record.request.mem_mib,
        disk_mib=record.request.disk_mib,
        time_s=record.request.time_s,
        gpus=list(record.gpus),
        ports=record.ports,
        created=record.created,
        finished=record.finished,
        previous=_id(record.previous),
        next=_id(following),
        next_try=_next_try(job, record) if over and following is None else None,
        preempted_by=_id(winner),
        preempted=list(map(allocation_id, record.preempted)),
        migrating=record.migrating,
        reschedule_events=list(map(_reschedule, record.reschedules)),
        states=part_states(store, job, record),
        engine=settled_detail(record),
    )


def settled_detail(record: AllocationRecord) -> AllocationDetail | None:
    """The runner tells of an end before the engine's next poll can."""
    detail = record.detail
    if detail is None or record.finished is None or detail.state not in ("pending", "running"):
        return detail
    parts = [
        replace(part, state="dead", finished=part.finished or record.finished)
        for part in detail.states
    ]
    return replace(detail, state=_state(record), states=parts)


def _id(number: int | None) -> str | None:
    return None if number is None else allocation_id(number)


def _state(record: AllocationRecord) -> str:
    if record.finished is None:
        started = any(member.started is not None for member in record.members)
        return "running" if started or record.companions else "pending"
    outcomes = {member.outcome for member in record.members}
    if record.cause in _NEVER_BEGUN:
        return "failed"
    if Outcome.LOST in outcomes or (record.cause and outcomes == {None}):
        return "lost"
    return "complete" if outcomes <= HARMLESS else "failed"


def _next_try(job: Job, record: AllocationRecord) -> float | None:
    for member in record.members:
        step = job.steps[member.step]
        task = step.tasks.get(member.position)
        if task and task.allocation == record.id and step.phase_of(task.position) is Phase.DELAYED:
            return task.due
    return None


def _reschedule(event: Reschedule) -> RescheduleView:
    return RescheduleView(
        time=event.time,
        previous=allocation_id(event.allocation),
        machine=event.machine,
        delay_s=event.delay_s,
        message=event.reason,
    )
