"""Why a task that is ready has not started."""

from rota.core.job import Job, Step
from rota.core.lane import Lane
from rota.core.limits import limits_reached, on_trial
from rota.core.machine import Machine
from rota.core.policy.base import Reserves
from rota.core.policy.matching import Matches
from rota.core.policy.usable import Unusable, sift
from rota.core.room import CPUS, GPUS, Shortfall, other_demand
from rota.core.state import State
from rota.model.ids import allocation_id
from rota.model.units import plural
from rota.service.views import bench_message
from rota.service.why.explanation import SHOWN, Explanation, amount, is_down, some, wanted
from rota.service.why.fronts import why_not_sent, why_pending
from rota.service.why.mismatch import why_unmatched
from rota.service.why.sharing import why_behind, why_limited, why_not_preempting, why_preempting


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
            if pending := why_pending(state, state.allocations[number]):
                return pending
            if record.pending and record.members[0].started is None:
                where = f"It is in {allocation_id(number)} on {record.machine}."
                return Explanation("provider", [where, record.pending])
            ahead = to_go.index((step.index, position))
            when = f"after {plural(ahead, 'other task')} of its batch" if ahead else "next"
            when = "once the hooks agree" if record.unprepared else when
            line = f"It is in {allocation_id(number)} on {record.machine}, and starts {when}."
            return Explanation("starting", [line])
    raise AssertionError("an assigned task is in no allocation")


def _why_lane(state: State, lane: Lane, position: int, now: float) -> Explanation:
    matches = state.matcher.matches(lane.step, lane.profile, now)
    if not (matches.ranks or matches.fronts):
        return why_unmatched(lane, matches, now)
    if reached := limits_reached(state, lane):
        return why_limited(reached[0])
    if on_trial(lane):
        line = "Nothing in its job has succeeded yet, so retries go first (max_fails)."
        return Explanation("limit", [line])
    if kept := lane.task_class and state.scheduler.allowances.in_the_way(lane.task_class):
        budget, first = kept[0], kept[1].step.id
        line = f"What the {budget.kind} {budget.name} may still have is kept for {first}"
        return Explanation("limit", [f"{line}, which is ahead and needs more."])
    if preempting := why_preempting(state, lane, position):
        return preempting
    found = _why_no_machine(state, lane, position, matches, now)
    if matches.fronts:
        found.append(why_not_sent(state, lane, matches, now))
    lines = [line for one in found for line in one.lines]
    if problem := state.scheduler.policy.problem:
        lines.append(f"The policy {state.config.sharing.policy} is at fault: {problem}")
    return Explanation(found[0].reason, lines)


def _why_no_machine(
    state: State, lane: Lane, position: int, matches: Matches, now: float
) -> list[Explanation]:
    usable, unusable = sift(lane, matches, now)
    there = [_why_not_there(state, lane, machine) for machine in usable]
    there.sort(key=lambda one: one.reason == "resources")
    for machine, why in unusable.items():
        told_by_its_front = why in (Unusable.LEAVING, Unusable.UNSUITED) and machine.record.pilot
        if not (told_by_its_front and matches.fronts):
            there.append(_why_unusable(machine, why, now))
    if not there:
        return []
    lines = some([line for one in there for line in one.lines], "machine")
    behind = why_behind(state, lane, position, usable)
    lines += behind.lines + why_not_preempting(state, lane, usable)
    outranked = behind.reason == "fair_share" and there[0].reason == "resources"
    return [Explanation(behind.reason if outranked else there[0].reason, lines)]


def _why_room_is_kept(state: State, lane: Lane, machine: Machine) -> Explanation:
    scheduler = state.scheduler
    claims = [claim.lane for claim in scheduler.claims.on.get(machine, ())]
    reserved = scheduler.reservations.get(machine)
    if scheduler.policy.reserves is Reserves.EVERYTHING:
        reserved = next(iter(scheduler.reservations.values()), None)
    first = reserved.lane if reserved else next(iter(claims), lane)
    if first is lane or not first.queued:
        return Explanation("starting", [f"It is about to start on {machine.name}."])
    owner = first.step.job.record.owner
    whose = "" if owner == lane.step.job.record.owner else f" of {owner}"
    task = first.step.task_id(first.queued.first) + whose
    line = f"{machine.name} keeps its free room for {task}, which is ahead and needs more."
    return Explanation("reservation", [line])


def _why_not_there(state: State, lane: Lane, machine: Machine) -> Explanation:
    answer = machine.room.fit(lane.profile.request, machine.foreign_gpus)
    if not isinstance(answer, Shortfall):
        return _why_room_is_kept(state, lane, machine)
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
        taken = {CPUS: request.cpus, GPUS: request.gpus, **dict(other_demand(request))}
        if count := taken.get(resource):
            held[allocation.job] = held.get(allocation.job, 0) + count
    jobs = [
        f"job {job.id} ({job.record.name}, {job.record.owner}: {amount(resource, count)})"
        for job, count in sorted(held.items(), key=lambda item: -item[1])
    ]
    return ", ".join(jobs[:SHOWN]) + (f" and {len(jobs) - SHOWN} more" if jobs[SHOWN:] else "")


def _why_unusable(machine: Machine, why: Unusable, now: float) -> Explanation:
    match why:
        case Unusable.DOWN:
            return Explanation("provider_down", [is_down(machine)])
        case Unusable.BENCHED:
            line = f"{machine.name} is benched: {bench_message(machine, now)}."
            return Explanation("benched", [line])
        case Unusable.LEAVING:
            if not machine.record.drain:
                return Explanation("pilot", [f"Pilot {machine.name} is stopping."])
            line = f"{machine.name} is drained. To end that: rota resume {machine.name}"
            return Explanation("drained", [line])
        case Unusable.UNSUITED:
            line = f"{machine.name} serves another account, or ends too soon for it."
            return Explanation("pilot" if machine.record.pilot else "provider", [line])
        case Unusable.UNWANTED:
            line = f"{machine.name} is unwanted, because this job's tasks keep failing there."
            return Explanation("unwanted", [line])
