"""What other people have to do with a task's wait: turns, limits and preemption."""

from collections import Counter

from rota.core.consumers import Budget, Consumer
from rota.core.job import Job
from rota.core.lane import Lane
from rota.core.limits import RUNNING, Limit, may_start
from rota.core.machine import Machine
from rota.core.policy.base import granted
from rota.core.policy.fair import Fair
from rota.core.policy.victims import Search
from rota.core.queue import TaskClass
from rota.core.shares import deserved_shares
from rota.core.state import State
from rota.core.step import Category
from rota.model.ids import allocation_id
from rota.model.ranges import RangeSet
from rota.model.units import format_duration, plural
from rota.service.why.explanation import Explanation, amount, indented, some

_KEYS = {RUNNING: "max_running", "cpus": "max_cpus", "mem_mib": "max_mem", "gpus": "max_gpus"}


def why_limited(limit: Limit) -> Explanation:
    of = limit.of
    if isinstance(of, Category):
        line = f"Its category {of.name} may run {plural(of.limit, 'task')} at once"
        return Explanation("limit", [f"{line}, and runs {of.active}."])
    if not isinstance(of, Budget):
        kind, most = "job" if isinstance(of, Job) else "step", plural(limit.limit, "task")
        lines = [f"Its {kind} may run {most} at once (max_parallel), and runs {limit.used:g}."]
        lines.append(f"To raise the limit: rota edit {of.id} -j {2 * int(limit.limit)}")
        return Explanation("limit", lines)
    most, used, each = (
        plural(count, "running task")
        if limit.resource == RUNNING
        else amount(limit.resource, count)
        for count in (limit.limit, limit.used, limit.each)
    )
    line = f"The {of.kind} {of.name} may have {most} at once ({_KEYS[limit.resource]})"
    if limit.each > limit.limit:
        lines = [f"{line}, and this needs {each}.", "It cannot start until an admin raises that."]
        return Explanation("limit", lines)
    return Explanation("limit", [f"{line}, and has {used}."])


def why_preempting(state: State, lane: Lane, position: int) -> Explanation | None:
    """None unless room is being cleared for this very task."""
    claims, place = state.scheduler.claims, _place_in(lane, position)
    for claim in [claim for claim in claims if claim.lane is lane][place : place + 1]:
        victims = [
            f"{allocation_id(held.record.id)} (job {held.job.id}, {held.job.record.owner}) has "
            f"{format_duration(max(step.spec.grace_s for step in held.steps))} to stop."
            for held in claims.stopping(claim)
        ]
        line = f"It starts on {claim.machine.name} once the work preempted for it has stopped."
        return Explanation("preemption", [line, *indented(some(victims, "allocation"))])
    return None


def why_not_preempting(state: State, lane: Lane, machines: list[Machine]) -> list[str]:
    if lane.task_class is None or not state.accounts.evictable:
        return []
    search = Search(state, state.scheduler.policy, state.scheduler.claims)
    if search.eviction(lane.task_class, lane, machines.__contains__) or search.protected is None:
        return []
    held, wait = search.protected, format_duration(max(1, search.look_again - state.now))
    name = f"{allocation_id(held.record.id)} (job {held.job.id}, {held.job.record.owner})"
    return [f"{name} may be preempted in {wait}, when it has had its minimum run."]


def why_behind(state: State, lane: Lane, position: int, machines: list[Machine]) -> Explanation:
    """Who is ahead, of those that want one of the same machines."""
    policy, owner = state.scheduler.policy, state.accounts.of(lane.step.job.record.owner)
    ahead = _ahead(state, lane, machines)
    ahead[owner] += _place_in(lane, position)
    if not isinstance(policy, Fair):
        return Explanation("order", _count(ahead.total(), ""))
    own = ahead.pop(owner)
    rivals = list(ahead)
    if not rivals:
        return Explanation("order", _count(own, ""))
    deserved = deserved_shares(state)
    lines = [f"Others have their turn before {owner.name}, who {_use(state, owner, deserved)}:"]
    others = [
        f"{one.name} {_ground(state, one, owner) or _use(state, one, deserved)}." for one in rivals
    ]
    lines += indented(some(others, "user"))
    return Explanation("fair_share", lines + _count(own, f" of {owner.name}'s own"))


def _place_in(lane: Lane, position: int) -> int:
    return len(lane.queued & RangeSet.span(0, position))


def _ahead(state: State, lane: Lane, machines: list[Machine]) -> Counter[Consumer]:
    """Queued tasks, by their owners in the policy's order."""
    ahead: Counter[Consumer] = Counter()
    own, policy, before = lane.task_class, state.scheduler.policy, True
    if own is None:
        return ahead
    for other in dict.fromkeys(policy.order()):
        before &= other is not own
        if not _competes(state, other, machines):
            continue
        lanes = other.lanes if before else []
        # Classes of one rank take turns, lane by lane, by arrival.
        if isinstance(policy, Fair):
            merged = other.consumer is own.consumer and other.key.priority == own.key.priority
        else:
            merged = granted(other) == granted(own)
        if merged and (before or other is own or lane is not own.lane):
            lanes = [one for one in other.lanes if one.order[1:] < lane.order[1:]] or lanes[:1]
        if lanes:
            ahead[other.consumer] += sum(len(one.queued) for one in lanes)
    return ahead


def _competes(state: State, task_class: TaskClass, machines: list[Machine]) -> bool:
    matches = state.matcher.known(task_class.key.match)
    if matches is not None and matches.ranks.keys().isdisjoint(machines):
        return False
    return any(may_start(state, lane) for lane in task_class.lanes)


def _count(tasks: int, whose: str) -> list[str]:
    verb = "is" if tasks == 1 else "are"
    return [f"{plural(tasks, 'queued task')}{whose} {verb} ahead of it."] if tasks else []


def _use(state: State, consumer: Consumer, deserved: dict[Consumer, float]) -> str:
    past = consumer.history(state.now)[1]
    text = f"holds {consumer.share:.0%}, deserves {deserved.get(consumer, 0):.0%}"
    text += f" and has had {past:.0%} in the past"
    group = consumer.group
    if group:
        text += f" (group {group.name}: {group.share:.0%} of {deserved.get(group, 0):.0%})"
    return text


def _ground(state: State, rival: Consumer, owner: Consumer) -> str | None:
    """What puts a rival ahead, if not its use."""
    if rival.standing < owner.standing:
        return "is more trusted" if rival.kind == "peer" else "is one of this lab's own users"
    if rival.balance_s(state.now) > owner.balance_s(state.now):
        return "is owed more for what it has lent"
    policy = state.scheduler.policy
    return policy.exception_for(rival) if isinstance(policy, Fair) else None
