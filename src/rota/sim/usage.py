"""What each step asked for against what it used, and what it should ask for next time."""

from collections.abc import Mapping
from math import ceil, fsum

from rota.core.policy.sizing import sized
from rota.model.job import Request
from rota.model.records import Profile, Usage
from rota.model.schedule import Attempt, Schedule
from rota.model.states import Outcome
from rota.model.statistics import StepUse
from rota.sim.statistics import percentile

_AUTO = Profile(request=Request(), auto=("mem", "time"))
_LEAST_TELLING_S = 1
"""A shorter task's CPU use says more about starting than about the task."""


def step_uses(schedule: Schedule, names: Mapping[int, str]) -> list[StepUse]:
    """Jobs of one owner and name count as one. The step that held most CPU time is first."""
    groups: dict[tuple[str, str, str], list[Attempt]] = {}
    for attempt in schedule.attempts:
        groups.setdefault((names[attempt.job], attempt.owner, attempt.step), []).append(attempt)

    def held_s(attempts: list[Attempt]) -> float:
        return fsum(_run_s(one) * one.request.cpus for one in attempts)

    ranked = sorted(groups.items(), key=lambda group: -held_s(group[1]))
    return [_use(*key, attempts) for key, attempts in ranked]


def _use(job: str, owner: str, step: str, attempts: list[Attempt]) -> StepUse:
    asked = attempts[-1].request
    measured = [one for one in attempts if one.cpu_s is not None]
    measured_s = fsum(map(_run_s, measured))
    cpu_s = fsum(one.cpu_s or 0 for one in measured)
    cpus, mem_mib, time_s = _suggestion(attempts)
    return StepUse(
        job=job,
        owner=owner,
        step=step,
        tasks=sum(one.final for one in attempts),
        cpus=asked.cpus,
        mem_mib=asked.mem_mib,
        time_s=asked.time_s,
        used_cpus=cpu_s / measured_s if measured_s else None,
        used_mem_mib=max((one.max_mem_mib or 0 for one in attempts), default=0) or None,
        used_time_s=max(map(_run_s, attempts)),
        suggested_cpus=cpus,
        suggested_mem_mib=mem_mib,
        suggested_time_s=time_s,
    )


def _suggestion(attempts: list[Attempt]) -> tuple[int | None, int | None, int | None]:
    """What `auto` would ask for after the successes, and twice any limit that failed a task."""
    good = [one for one in attempts if one.outcome is Outcome.SUCCEEDED]
    peak_mib = max((one.max_mem_mib or 0 for one in good), default=0)
    usage = Usage(longest_s=max(map(_run_s, good), default=0), peak_mib=peak_mib)
    enough = sized(_AUTO, usage, lambda _: True).request if good else Request()
    mem_mib, time_s = enough.mem_mib or 0, enough.time_s or 0
    for one in attempts:
        if one.final and one.outcome is Outcome.OUT_OF_MEMORY:
            mem_mib = max(mem_mib, 2 * (one.request.mem_mib or 0))
        elif one.final and one.outcome is Outcome.TIMEOUT:
            time_s = max(time_s, 2 * (one.request.time_s or 0))
    busy = sorted(
        one.cpu_s / _run_s(one)
        for one in good
        if one.cpu_s is not None and _run_s(one) >= _LEAST_TELLING_S
    )
    cpus = max(ceil(percentile(busy, 90) - 0.2), 1) if busy else None
    return cpus, mem_mib or None, time_s or None


def _run_s(attempt: Attempt) -> float:
    return attempt.finished - attempt.started
