"""Why a task that is ready has not started."""

from rota.core.job import Job, Lane, Step
from rota.core.machine import Machine, Reservation
from rota.core.policy.placement import Unusable, limits_reached, on_trial, sift, try_machine
from rota.core.room import GPUS, Shortfall, demand
from rota.core.state import State
from rota.model.ids import allocation_id
from rota.model.ranges import RangeSet
from rota.model.units import plural
from rota.service.views import bench_message
from rota.service.why.explanation import SHOWN, Explanation, amount, some, wanted
from rota.service.why.mismatch import why_unmatched


def why_queued(state: State, step: Step, position: int, now: float) -> Explanation:
    lane, batch = step.lane_of(position), step.batch_of(position)
    if batch is None or state.matcher.matches(step, lane.profile, now).hopeless:
        return _why_lane(state, lane, position, now)
    if batch.blocker:
        blocker = batch.blocker[0].task_id(batch.blocker[1])
        line = f"It starts with the rest of its batch, which waits for {blocker}."
        return Explanation("dependency", [line])
    if batch.lane is None:
        where = f"in {allocation_id(batch.out)}" if batch.out else "before it"
        return Explanation("batch", [f"It goes next, after the members of its batch {where}."])
    found = _why_lane(state, batch.lane, batch.lane.queued.first, now)
    together = plural(sum(len(part.positions) for part in batch.lane.parts), "task")
    return found._replace(
        lines=[f"It is in a batch of {together}, which asks as one.", *found.lines]
    )


def why_assigned(state: State, step: Step, position: int) -> Explanation:
    for number in step.job.allocations:
        record = state.allocations[number].record
        to_go = [(m.step, m.position) for m in record.members if not (m.outcome or m.returned)]
        if (step.index, position) in to_go:
            ahead = to_go.index((step.index, position))
            when = f"after {plural(ahead, 'other task')} of its batch" if ahead else "next"
            when = "once the hooks agree" if record.unprepared else when
            line = f"It is in {allocation_id(number)} on {record.machine}, and starts {when}."
            return Explanation("starting", [line])
    raise AssertionError("an assigned task is in no allocation")


def _why_lane(state: State, lane: Lane, position: int, now: float) -> Explanation:
    matches = state.matcher.matches(lane.step, lane.profile, now)
    if not matches.ranks:
        return why_unmatched(lane, matches, now)
    for limit in limits_reached(lane)[:1]:
        kind, most = "job" if isinstance(limit.of, Job) else "step", plural(limit.limit, "task")
        lines = [f"Its {kind} may run {most} at once (max_parallel), and runs {limit.active}."]
        lines.append(f"To raise the limit: rota edit {limit.of.id} -j {2 * limit.limit}")
        return Explanation("limit", lines)
    if on_trial(lane):
        line = "Nothing in its job has succeeded yet, so retries go first (max_fails)."
        return Explanation("limit", [line])
    usable, unusable = sift(lane, matches, now)
    found = [_why_not_there(lane, machine) for machine in usable]
    found += (_why_unusable(machine, why, now) for machine, why in unusable.items())
    lines = some([line for one in found for line in one.lines], "machine")
    if ahead := _ahead(state, lane, position, usable):
        lines.append(f"{plural(ahead, 'queued task')} {'is' if ahead == 1 else 'are'} ahead of it.")
    return Explanation(found[0].reason, lines)


def _ahead(state: State, lane: Lane, position: int, machines: list[Machine]) -> int:
    """Counts only those that want one of the same machines."""
    count = len(lane.queued & RangeSet.span(0, position))
    for key, task_class in state.queue.classes.items():
        matches = state.matcher.known(key.match)
        if matches is None or not matches.ranks.keys().isdisjoint(machines):
            count += sum(
                len(other.queued) for other in task_class.lanes if other.order < lane.order
            )
    return count


def _why_not_there(lane: Lane, machine: Machine) -> Explanation:
    reservation = machine.reservation
    earlier = reservation if reservation and reservation.lane.order < lane.order else None
    answer = try_machine(lane, machine, earlier)
    if isinstance(answer, Reservation):
        first = answer.lane.step.task_id(answer.position)
        line = f"{machine.name} keeps its free room for {first}, which is ahead and needs more."
        return Explanation("reservation", [line])
    if not isinstance(answer, Shortfall):
        return Explanation("starting", [f"It is about to start on {machine.name}."])
    needs, free = wanted(answer, lane.profile.request), amount(answer.resource, answer.available)
    line = f"It needs {needs}, and {machine.name} has {free} free"
    if holders := _holders(machine, answer.resource):
        line += f"; held by {holders}"
    if answer.resource == GPUS and machine.foreign_gpus:
        line += f"; a process outside rota is using GPU {', '.join(sorted(machine.foreign_gpus))}"
    return Explanation("resources", [line + "."])


def _holders(machine: Machine, resource: str) -> str:
    held: dict[Job, float] = {}
    for allocation in machine.holders.values():
        request = allocation.record.request
        if count := {**dict(demand(request)), GPUS: request.gpus}.get(resource):
            held[allocation.job] = held.get(allocation.job, 0) + count
    jobs = [
        f"job {job.id} ({job.record.name}, {job.record.owner}: {amount(resource, count)})"
        for job, count in sorted(held.items(), key=lambda item: -item[1])
    ]
    return ", ".join(jobs[:SHOWN]) + (f" and {len(jobs) - SHOWN} more" if jobs[SHOWN:] else "")


def _why_unusable(machine: Machine, why: Unusable, now: float) -> Explanation:
    match why:
        case Unusable.DOWN:
            return Explanation("provider_down", [f"{machine.name} is down: {machine.problem}."])
        case Unusable.BENCHED:
            line = f"{machine.name} is benched: {bench_message(machine, now)}."
            return Explanation("benched", [line])
        case Unusable.UNWANTED:
            line = f"{machine.name} is unwanted, because this job's tasks keep failing there."
            return Explanation("unwanted", [line])
