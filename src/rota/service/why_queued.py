"""Why a queued task has not started: the policies' own refusals, put into words."""

from collections import Counter
from typing import NamedTuple

from rota.classad import Clause, explain, parse
from rota.core.ads import job_ad
from rota.core.job import Job, Lane, Step
from rota.core.machine import Machine, Reservation
from rota.core.policy.matching import Matches, Mismatch
from rota.core.policy.placement import Unusable, limits_reached, sift, try_machine
from rota.core.room import CPUS, DISK, GPUS, MEM, TIME, Shortfall, demand
from rota.core.state import State
from rota.model.errors import suggest
from rota.model.ids import allocation_id
from rota.model.job import Request
from rota.model.ranges import RangeSet
from rota.model.units import format_duration, format_size, plural
from rota.service.views import bench_message

_SHOWN = 4


class Explanation(NamedTuple):
    reason: str
    lines: list[str]


def never_runnable(state: State, job: Job, now: float) -> list[str]:
    """A warning for each step that no provider could ever run."""
    warnings = []
    for step in job.steps:
        for lane in step.lanes:
            matches = state.matcher.matches(step, lane.profile, now)
            if matches.hopeless and lane.positions - step.ended - RangeSet(step.spec.up_to_date):
                lines = _mismatches(state, lane, matches, now).lines
                warnings.append(
                    "\n  ".join([f'no provider can run step "{step.spec.name}":', *lines])
                )
                break
        if len(warnings) == _SHOWN:
            break
    return warnings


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
    reason, lines = _why_lane(state, batch.lane, batch.lane.queued.first, now)
    together = plural(sum(len(part.positions) for part in batch.lane.parts), "task")
    return Explanation(reason, [f"It is in a batch of {together}, which asks as one.", *lines])


def _why_lane(state: State, lane: Lane, position: int, now: float) -> Explanation:
    matches = state.matcher.matches(lane.step, lane.profile, now)
    if not matches.ranks:
        reason, lines = _mismatches(state, lane, matches, now)
        opening = (
            "No provider can ever run it:" if matches.hopeless else "No provider takes it now:"
        )
        return Explanation(reason, [opening, *(f"  {line}" for line in lines)])
    for limit in limits_reached(lane)[:1]:
        kind = "job" if isinstance(limit.of, Job) else "step"
        return Explanation(
            "limit",
            [
                f"Its {kind} may run {plural(limit.limit, 'task')} at once (max_parallel), "
                f"and has {limit.active} running.",
                f"To raise the limit: rota edit {limit.of.id} -j {2 * limit.limit}",
            ],
        )
    usable, unusable = sift(lane, matches, now)
    found = [_why_not_there(lane, machine) for machine in usable]
    found += (_why_unusable(machine, why, now) for machine, why in unusable.items())
    lines = _some([line for one in found for line in one.lines], "machine")
    if ahead := _ahead(state, lane, position):
        lines.append(f"{plural(ahead, 'queued task')} {'is' if ahead == 1 else 'are'} ahead of it.")
    return Explanation(found[0].reason, lines)


def _ahead(state: State, lane: Lane, position: int) -> int:
    lanes = (other for task_class in state.queue.classes.values() for other in task_class.lanes)
    earlier = sum(len(other.queued) for other in lanes if other.order < lane.order)
    return earlier + len(lane.queued & RangeSet.span(0, position))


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
    wanted, free = _wanted(answer, lane.profile.request), _amount(answer.resource, answer.available)
    line = f"It needs {wanted}, and {machine.name} has {free} free"
    if holders := _holders(machine, answer.resource):
        line += f"; held by {holders}"
    if answer.resource == GPUS and machine.foreign_gpus:
        line += f"; a process outside rota is using GPU {', '.join(sorted(machine.foreign_gpus))}"
    return Explanation("resources", [line + "."])


def _holders(machine: Machine, resource: str) -> str:
    held: dict[Job, float] = {}
    for allocation in machine.holders.values():
        request = allocation.record.request
        if amount := {**dict(demand(request)), GPUS: request.gpus}.get(resource):
            held[allocation.job] = held.get(allocation.job, 0) + amount
    largest = sorted(held.items(), key=lambda item: -item[1])
    named = [
        f"job {job.id} ({job.record.name}, {job.record.owner}: {_amount(resource, amount)})"
        for job, amount in largest
    ]
    return ", ".join(named[:_SHOWN]) + (f" and {len(named) - _SHOWN} more" * (len(named) > _SHOWN))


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


def _mismatches(state: State, lane: Lane, matches: Matches, now: float) -> Explanation:
    request = lane.profile.request
    known = [machine.provider for machine in matches.refusals]
    listed = f"There are: {', '.join(known) or 'none'}."
    lines = [
        f'There is no provider "{name}". {suggest(name, known, listed)}'
        for name in request.providers
        if name not in known
    ]
    reasons = Counter[str]()
    for machine, refusal in matches.refusals.items():
        if isinstance(refusal, Shortfall):
            reasons["resources"] += 1
            lines.append(_too_small(machine, refusal, request))
        elif refusal is Mismatch.START:
            reasons["start"] += 1
            lines += _start_refuses(lane, machine, now)
        elif refusal is Mismatch.UNDESCRIBED:
            reasons["provider_down"] += 1
            lines.append(f"{machine.name} is not up: {machine.problem}.")
        elif refusal is Mismatch.NOT_DEFAULT:
            lines.append(f"{machine.name} only takes work that names it: --provider {machine.name}")
    lines = _some(lines, "machine")
    failing = [m for m, refusal in matches.refusals.items() if refusal is Mismatch.REQUIRES]
    if failing:
        reasons["requirements"] = len(state.machines) + 1
        lines = _requires_fails(lane, failing, now) + lines
    reason = reasons.most_common(1)[0][0] if reasons else "provider"
    return Explanation(reason, lines or ["No provider is enabled in the config."])


def _too_small(machine: Machine, lack: Shortfall, request: Request) -> str:
    if lack.resource == TIME:
        wanted, most = format_duration(lack.wanted), format_duration(lack.available)
        return f"It needs {wanted}, and {machine.name} allows {most} (max_time)."
    has = _amount(lack.resource, lack.available) if lack.available else "none"
    if lack.resource == GPUS and machine.room.gpus:
        kinds = Counter(
            (gpu.type or "GPU") + (f" with {format_size(gpu.mem_mib)}" if gpu.mem_mib else "")
            for gpu in machine.room.gpus
        )
        has = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    elif lack.available:
        has += " in all"
    hint = (
        ""
        if lack.available
        else suggest(lack.resource, set(machine.room.capacity) - {lack.resource})
    )
    return f"It needs {_wanted(lack, request)}, and {machine.name} has {has}. {hint}".rstrip()


def _requires_fails(lane: Lane, machines: list[Machine], now: float) -> list[str]:
    ads = {machine.name: machine.ad for machine in machines if machine.ad}
    source = lane.profile.request.requires or "true"
    clauses = explain(parse(source), job_ad(lane.step, lane.profile), ads, now=now)
    known = {name for ad in ads.values() for name in ad}
    return _some(
        [
            f"`{clause.text}` fails on {len(clause.failing)} of {plural(len(ads), 'machine')}"
            + _hints(clause, known)
            for clause in clauses
            if clause.failing
        ],
        "clause",
    )


def _hints(clause: Clause, known: set[str]) -> str:
    for name in list(clause.missing)[:1]:
        return f"; no machine has an attribute {name}. {suggest(name, known)}".rstrip()
    if near := clause.nearest:
        return f"; the nearest on offer is {near.attribute} = {near.value}, on {near.target}."
    return "."


def _start_refuses(lane: Lane, machine: Machine, now: float) -> list[str]:
    assert machine.ad is not None
    task = {"this task": job_ad(lane.step, lane.profile)}
    return [
        f"{machine.name} starts a task only if `{clause.text}`"
        + (f"; this one has {near.attribute} = {near.value}." if (near := clause.nearest) else ".")
        for clause in explain(parse("START"), machine.ad, task, now=now)
        if clause.failing
    ]


def _wanted(lack: Shortfall, request: Request) -> str:
    text = _amount(lack.resource, lack.wanted)
    if lack.resource == GPUS:
        text += f" of type {request.gpu_type}" if request.gpu_type else ""
        text += f" with {format_size(request.gpu_mem_mib)}" if request.gpu_mem_mib else ""
    return text + {MEM: " of memory", DISK: " of disk"}.get(lack.resource, "")


def _amount(resource: str, amount: float) -> str:
    if resource in (MEM, DISK):
        return format_size(amount)
    if resource in (CPUS, GPUS):
        return plural(amount, resource[:3].upper())
    return f"{amount:g} {resource}"


def _some(lines: list[str], noun: str) -> list[str]:
    more = len(lines) - _SHOWN
    return [*lines[:_SHOWN], f"And {plural(more, f'more {noun}')}."] if more > 1 else lines
