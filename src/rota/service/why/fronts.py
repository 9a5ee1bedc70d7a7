"""Why a task has not gone to a queuing system or a peer, or has not started there."""

from rota.core.allocations import holding
from rota.core.front import Front
from rota.core.job import Job, Step
from rota.core.lane import Lane
from rota.core.machine import Allocation, Machine
from rota.core.policy.broker import expected_wait_s
from rota.core.policy.matching import Matches
from rota.core.state import State
from rota.model.ids import allocation_id
from rota.model.ranges import RangeSet
from rota.model.units import format_duration, plural
from rota.service.why.explanation import Explanation, indented, is_down, some


def why_not_sent(state: State, lane: Lane, matches: Matches, now: float) -> Explanation:
    found = [_why_not_there(front, lane, now) for front in matches.fronts]
    return Explanation(found[0].reason, [line for one in found for line in one.lines])


def why_pending(state: State, allocation: Allocation) -> Explanation | None:
    """None unless the allocation waits in another's queue."""
    record, front = allocation.record, allocation.machine
    if not isinstance(front, Front) or record.id not in front.pending or record.unprepared:
        return None
    name, waited = allocation_id(record.id), format_duration(state.now - record.created)
    if record.recalled:
        line = f"It is in {name}, which is being withdrawn from {front.name}."
    elif record.native_id is None:
        line = f"It is in {name}, which is being sent to {front.name}."
    else:
        line = f"It is in {name}, which has waited {waited} on {front.name} as {record.native_id}."
    lines = [line, *([f"{front.name} says: {record.pending}"] if record.pending else [])]
    if front.problem:
        lines.append(f"Nothing fails while {front.name} cannot be reached: {front.problem}")
        return Explanation("provider_down", lines)
    return Explanation("engine_queue" if record.native_id else "starting", lines)


def why_frozen(state: State, step: Step, position: int) -> list[str]:
    """What there is to add about a running task whose engine job is suspended, or out of reach."""
    for held, _ in holding(state, step.job, {step.index: RangeSet.of(position)}):
        job = held.machine.record.pilot or held.record
        front = state.fronts.get(held.machine.provider)
        if front and front.problem and front is not held.machine:
            return [f"That may be out of date, because {is_down(front)}"]
        if job.pending:
            return [f"{held.machine.provider} says that its job {job.native_id} is {job.pending}."]
    return []


def ignored_options(state: State, job: Job) -> list[str]:
    """Warnings for a job whose `options` only pilots would get."""
    lines = []
    for step in (step for step in job.steps if step.spec.options):
        fronts = state.matcher.matches(step, step.lanes[0].profile, state.now).fronts
        if fronts and not any(front.direct for front in fronts):
            names = ", ".join(front.name for front in fronts)
            lines.append(f"Its options do not apply on {names}, where pilots have the provider's.")
    return list(dict.fromkeys(lines))


def _why_not_there(front: Front, lane: Lane, now: float) -> Explanation:
    name, record, config = front.name, front.record, front.settings
    owner = lane.step.job.record.owner
    if record.drain:
        return Explanation("drained", [f"{name} is drained. To end that: rota resume {name}"])
    if front.problem:
        return Explanation("provider_down", [f"{name} cannot be reached: {front.problem}"])
    if front.benched_for(owner, now):
        rest = format_duration((record.benched_until or now) - now)
        lines = [f"What was last sent to {name} came to nothing, so it is left alone for {rest}:"]
        lines += indented((record.setback or "").splitlines())
        lines.append(f"`rota doctor {name}` looks for the cause; `rota resume {name}` tries now.")
        return Explanation("benched", lines)
    if front.shuns(owner, now):
        return Explanation("limit", [f"{name} takes no more jobs from this account just now."])
    if not front.direct:
        return _why_no_pilot(front, lane, now)
    if front.jobs >= config.max_jobs:
        line = f"{name} already has {plural(front.jobs, 'job')} from rota, which is its max_jobs."
        return Explanation("limit", [line])
    if not front.has_resources_for(lane.profile.request):
        return Explanation("resources", [f"The named resources of {name} are in use."])
    wait = format_duration(expected_wait_s(front, lane, now))
    return Explanation("broker", [f"It should start sooner elsewhere than on {name} ({wait})."])


def _why_no_pilot(front: Front, lane: Lane, now: float) -> Explanation:
    lines = [line for machine in front.pilots.values() if (line := _pilot(machine, lane, now))]
    lines = some(lines, "pilot")
    if len(front.pilots) >= front.settings.pilot.max:
        lines.append(f"{front.name} has {plural(len(front.pilots), 'pilot')}, which is its max.")
    return Explanation("pilot", lines or [f"It waits for a pilot on {front.name}."])


def _pilot(machine: Machine, lane: Lane, now: float) -> str | None:
    record, pilot = machine.record, machine.record.pilot
    if pilot is None or pilot.stopping or record.account != lane.step.job.record.owner:
        return None
    if pilot.arrived is None:
        waited, says = format_duration(now - pilot.requested), pilot.pending
        known = f" as {pilot.native_id}" if pilot.native_id else ""
        return f"Pilot {machine.name} has waited {waited}{known}" + (f": {says}" if says else ".")
    if record.ends and not machine.admits(lane, now):
        left = format_duration(max(0, record.ends - now))
        return f"Pilot {machine.name} has {left} left, which is too little for it."
    return None
