"""What each consumer deserves just now: its weight's worth, but no more than it can use."""

from collections.abc import Mapping
from itertools import groupby
from operator import attrgetter

from rota.core.consumers import Amounts, Consumer
from rota.core.state import State


def queued_amounts(state: State) -> dict[Consumer, Amounts]:
    """What each owner's ready tasks ask for. Those that could run nowhere do not count."""
    queued: dict[Consumer, Amounts] = {}
    for key, task_class in state.queue.classes.items():
        matches = state.matcher.known(key.match)
        if matches is None or not matches.hopeless:
            tasks = sum(len(lane.queued) for lane in task_class.lanes)
            queued.setdefault(task_class.consumer, Amounts()).count(task_class.request, tasks)
    return queued


def deserved_shares(state: State) -> dict[Consumer, float]:
    """Of all that hold or want anything. A class gets what higher ones leave."""
    queued, weight = queued_amounts(state), state.scheduler.policy.weight
    demands: dict[Consumer, float] = {}
    members: dict[Consumer, dict[Consumer, float]] = {}
    for one in state.accounts.consumers.values():
        if one.kind != "group" and (one.held.running or one in queued):
            wanted = _capped(one, one.share + one.scale.share(queued.get(one) or Amounts()))
            (members.setdefault(one.group, {}) if one.group else demands)[one] = wanted
    demands |= {group: _capped(group, sum(own.values())) for group, own in members.items()}
    deserved: dict[Consumer, float] = {}
    for _, equals in groupby(sorted(demands, key=_STANDING), _STANDING):
        left = max(0.0, 1 - sum(deserved.values()))
        deserved |= _divide(left, {one: (weight(one), demands[one]) for one in equals})
    for group, own in members.items():
        deserved |= _divide(deserved[group], {one: (weight(one), own[one]) for one in own})
    return deserved


_STANDING = attrgetter("standing")


def _capped(consumer: Consumer, demand: float) -> float:
    """Its limits bound its demand, in the proportions of what it holds."""
    limits, held = consumer.limits, consumer.held
    pairs = (
        (limits.cpus, held.cpus),
        (limits.mem_mib, held.mem_mib),
        (limits.gpus, held.gpus),
        (limits.running, held.running),
    )
    bounds = (consumer.share * most / used for most, used in pairs if most is not None and used)
    return min([demand, *bounds])


def _divide(whole: float, claims: Mapping[Consumer, tuple[float, float]]) -> dict[Consumer, float]:
    """By weight and demand. What one cannot use goes to the others."""
    parts, weights = {}, sum(weight for weight, _ in claims.values())
    for one, (weight, demand) in sorted(claims.items(), key=lambda pair: pair[1][1] / pair[1][0]):
        parts[one] = min(demand, whole * weight / max(weights, weight))
        whole, weights = whole - parts[one], weights - weight
    return parts
