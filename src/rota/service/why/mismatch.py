"""Why no machine matches a task."""

from collections import Counter

from rota.classad import Clause, explain, parse
from rota.core.ads import job_ad
from rota.core.front import Front
from rota.core.job import Job
from rota.core.lane import Lane
from rota.core.machine import Machine
from rota.core.policy.matching import STEPS_PER_TURN, Matches, Mismatch, Reach, reach
from rota.core.room import GPUS, TIME, Shortfall
from rota.core.state import State
from rota.model.errors import suggest
from rota.model.job import Request
from rota.model.ranges import RangeSet
from rota.model.units import format_duration, format_size, plural
from rota.service.why.explanation import SHOWN, Explanation, amount, indented, some, wanted

_LONGEST_CLAUSE = 200


def never_runnable(state: State, job: Job, now: float) -> list[str]:
    """A warning for each of the first few steps that no provider could ever run."""
    warnings: list[str] = []
    may_spend = state.matcher.spent + STEPS_PER_TURN * SHOWN
    for step in job.steps:
        if len(warnings) == SHOWN or state.matcher.spent > may_spend:
            break
        for lane in step.lanes:
            matches = state.matcher.matches(step, lane.profile, now)
            if matches.hopeless and lane.positions - step.ended - RangeSet(step.spec.up_to_date):
                lines = indented(_refusals(lane, matches, now).lines)
                warnings.append(
                    "\n".join([f'no provider can run step "{step.spec.name}":', *lines])
                )
                break
    return warnings


def why_unmatched(lane: Lane, matches: Matches, now: float) -> Explanation:
    found = _refusals(lane, matches, now)
    opening = "No provider takes it now, but that is looked at again as time passes:"
    if matches.hopeless:
        opening = "No provider can ever run it:"
    return Explanation(found.reason, [opening, *indented(found.lines)])


def _refusals(lane: Lane, matches: Matches, now: float) -> Explanation:
    request = lane.profile.request
    known = list(dict.fromkeys(machine.provider for machine in matches.refusals))
    listed = f"There are: {', '.join(known) or 'none'}."
    lines = [
        f'There is no provider "{name}". {suggest(name, known, listed)}'
        for name in request.providers
        if name not in known and name not in matches.unjoined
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
            lines.append(f"{machine.name} is not up: {str(machine.problem).rstrip('.')}.")
        elif refusal is Mismatch.REFUSED:
            reasons["refused"] += 1
            lines.append(f"{machine.name} refused it: {dict(lane.profile.refused)[machine.name]}")
        elif refusal is Mismatch.OUT_OF_REACH:
            lines.append(_out_of_reach(lane, machine))
        elif refusal is Mismatch.NOT_DEFAULT:
            name = machine.provider
            lines.append(f"{name} only takes work that names it: --provider {name}")
    lines += (f"No machine has joined {name}: see `rota runner`." for name in matches.unjoined)
    lines = some(list(dict.fromkeys(lines)), "machine")
    if failing := [m for m, refusal in matches.refusals.items() if refusal is Mismatch.REQUIRES]:
        return Explanation("requirements", _requires_fails(lane, failing, matches, now) + lines)
    reason = reasons.most_common(1)[0][0] if reasons else "provider"
    return Explanation(reason, lines or ["No provider is enabled, or none has a machine yet."])


def _out_of_reach(lane: Lane, machine: Machine) -> str:
    if reach(lane.step) is Reach.HERE:
        return f"It can run only on the server's own machine, and so not on {machine.provider}."
    return f"{machine.name} is a peer, and takes only work that opts in: --overflow"


def _too_large_for(front: Front, lack: Shortfall, request: Request) -> str:
    job = f"a job on {front.name}" if front.direct else f"a pilot on {front.name}"
    if lack.resource != TIME:
        most = amount(lack.resource, lack.available) if lack.available else "none"
        return f"It needs {wanted(lack, request)}, and {job} can have {most}."
    asked, most = format_duration(lack.wanted), format_duration(lack.available)
    if not request.time_s:
        return f"A pilot's end cut it off after {asked}, and {job} can give it only {most}."
    return f"It needs {asked}, and {job} can give it {most} at most."


def _too_small(machine: Machine, lack: Shortfall, request: Request) -> str:
    if isinstance(machine, Front):
        source = "" if machine.direct else " Its size is `pilot` in the config."
        return _too_large_for(machine, lack, request) + source
    if lack.resource == TIME:
        asked, most = format_duration(lack.wanted), format_duration(lack.available)
        return f"It needs {asked}, and {machine.name} allows {most} (max_time)."
    has = f"{amount(lack.resource, lack.available)} in all." if lack.available else "none."
    if lack.resource == GPUS and machine.room.gpus:
        kinds = Counter(
            (gpu.type or "GPU") + (f" with {format_size(gpu.mem_mib)}" if gpu.mem_mib else "")
            for gpu in machine.room.gpus
        )
        has = ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) + "."
    elif machine.config and lack.resource not in (GPUS, *machine.room.capacity):
        has = f"{has} {suggest(lack.resource, machine.config.resources)}".rstrip()
    return f"It needs {wanted(lack, request)}, and {machine.name} has {has}"


def _requires_fails(lane: Lane, machines: list[Machine], matches: Matches, now: float) -> list[str]:
    ads = {m.name: m.ad for m in (machines[:1] if matches.runaway else machines) if m.ad}
    source = lane.profile.request.requires or "true"
    clauses = explain(parse(source), job_ad(lane.step, lane.profile), ads, now=now)
    known = {name for ad in ads.values() for name in ad}
    lines = [
        f"{_quoted(clause)} fails on {len(clause.failing)} of {plural(len(ads), 'machine')}"
        + (_hint(clause, known) if len(clause.failing) == len(ads) else ".")
        for clause in clauses
        if clause.failing
    ]
    apart = all(len(clause.failing) < len(ads) for clause in clauses)
    return some(lines, "clause") + ["No machine meets all of them at once."] * apart


def _hint(clause: Clause, known: set[str]) -> str:
    if clause.fault:
        return f": {clause.fault}."
    for name in clause.missing[:1]:
        return f"; no machine has an attribute {name}. {suggest(name, known)}".rstrip()
    if near := clause.nearest:
        return f"; the nearest on offer is {near.attribute} = {near.value}, on {near.target}."
    return "."


def _start_refuses(lane: Lane, machine: Machine, now: float) -> list[str]:
    assert machine.ad is not None
    task, lines = job_ad(lane.step, lane.profile), []
    for clause in explain(parse("START"), machine.ad, {"": task}, now=now):
        if clause.failing:
            read = parse(clause.text).references
            facts = [f"{name} = {task[name]}" for name in task if name.lower() in read]
            facts += (f"no {name}" for name in clause.missing)
            ending = f"; this one has {', '.join(facts)}." if facts else "."
            ending = f": {clause.fault}." if clause.fault else ending
            lines.append(f"{machine.name} starts a task only if {_quoted(clause)}{ending}")
    return lines


def _quoted(clause: Clause) -> str:
    long = len(clause.text) > _LONGEST_CLAUSE
    return f"`{clause.text[:_LONGEST_CLAUSE]}{'...' if long else ''}`"
