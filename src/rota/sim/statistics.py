"""The figures of a schedule, whether it was simulated or really happened."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from math import ceil, dist, fsum, sqrt
from operator import attrgetter, sub
from typing import NamedTuple

from msgspec.structs import asdict, replace

from rota.model.schedule import Attempt, Schedule
from rota.model.states import Outcome
from rota.model.statistics import Figures, MachineFigures, PathTask, Report, Spread
from rota.sim.energy import HOUR_S, machine_figures

SHORT_S = 10
"""Bounded slowdown counts a shorter task as this long."""


class _Setting(NamedTuple):
    """What the figures of every group are relative to."""

    start: float
    length_s: float
    deadline_s: float | None


class _Tally(NamedTuple):
    """All that figures need of some attempts. Those of everybody are made from each user's."""

    times: dict[str, list[float]]
    """Of those that were final, each list in order."""
    cpu_s: list[float]
    wasted_cpu_s: list[float]
    queued_s: list[float]
    failed_tasks: int


def summarise(schedule: Schedule, deadline_s: float | None = None) -> Report:
    """With a deadline, each task is due that long after its job was submitted."""
    attempts, end = schedule.attempts, schedule.end
    setting = _Setting(schedule.start, end - schedule.start, deadline_s)
    machines = {log.name: machine_figures(log, schedule.start, end) for log in schedule.machines}
    cpus = sum(machine.cpus for machine in machines.values())
    by_owner = _grouped(attempts, attrgetter("owner"))
    tallies = {owner: _tally(own, setting) for owner, own in by_owner.items()}
    overall = _figures(list(tallies.values()), setting, cpus, _energy_wh(machines.values()))
    overall.failed_requests = sum(schedule.submitted.values()) - overall.tasks

    users: dict[str, Figures] = {}
    watts = {log.provider: log.watts.busy for log in schedule.machines if log.watts}
    for owner, submitted in sorted(schedule.submitted.items()):
        own = [tallies[owner]] if owner in tallies else []
        drawn_wh = _drawn_wh(by_owner[owner], watts) if watts else None
        users[owner] = _figures(own, setting, cpus, drawn_wh)
        users[owner].failed_requests = submitted - users[owner].tasks

    providers: dict[str, Figures] = {}
    by_provider = _grouped(attempts, attrgetter("provider"))
    for name in dict.fromkeys(machine.provider for machine in machines.values()):
        its = [machine for machine in machines.values() if machine.provider == name]
        size, there = sum(machine.cpus for machine in its), by_provider[name]
        if len(its) == len(machines):
            providers[name] = replace(overall, failed_requests=0)
        else:
            providers[name] = _figures([_tally(there, setting)], setting, size, _energy_wh(its))
        providers[name].mean_queue_length = _share(fsum(_local_waits_s(there)), setting.length_s)

    path = [
        PathTask(id=one.task, wait_s=waited_s(one), run_s=one.finished - one.started)
        for one in schedule.critical_path
    ]
    return Report(
        **asdict(overall),
        fairness=jain([user.mean_bounded_slowdown for user in users.values() if user.tasks]),
        critical_path_s=fsum(task.run_s for task in path),
        critical_path=path,
        users=users,
        providers=providers,
        machines=machines,
    )


def _tally(attempts: Sequence[Attempt], setting: _Setting) -> _Tally:
    success = Outcome.SUCCEEDED
    unsuccessful = [one for one in attempts if one.outcome is not success]
    times = _times([attempt for attempt in attempts if attempt.final], setting)
    return _Tally(
        times={name: sorted(values) for name, values in times.items()},
        cpu_s=_cpu_s(attempts),
        wasted_cpu_s=_cpu_s(unsuccessful),
        queued_s=[attempt.started - attempt.ready for attempt in attempts],
        failed_tasks=sum(attempt.final for attempt in unsuccessful),
    )


def _figures(
    tallies: Sequence[_Tally], setting: _Setting, cpus: int, energy_wh: float | None
) -> Figures:
    names = _times([], setting)
    times = {name: spread(chain(*(one.times[name] for one in tallies))) for name in names}
    wait = times["wait_s"]
    cpu_s = fsum(chain(*(one.cpu_s for one in tallies)))
    queued_s = fsum(chain(*(one.queued_s for one in tallies)))
    return Figures(
        tasks=wait.count,
        failed_requests=0,
        failed_tasks=sum(one.failed_tasks for one in tallies),
        attempts=sum(len(one.cpu_s) for one in tallies),
        makespan_s=times["completion_s"].max,
        mean_wait_s=wait.mean,
        max_wait_s=wait.max,
        mean_flow_s=times["flow_s"].mean,
        mean_bounded_slowdown=times["bounded_slowdown"].mean,
        utilisation=_share(cpu_s, cpus * setting.length_s),
        energy_wh=energy_wh,
        mean_watts=None if energy_wh is None else _share(energy_wh * HOUR_S, setting.length_s),
        cpu_hours=cpu_s / HOUR_S,
        wasted_cpu_hours=fsum(chain(*(one.wasted_cpu_s for one in tallies))) / HOUR_S,
        mean_queue_length=_share(queued_s, setting.length_s),
        delayed_tasks=sum(late > 0 for one in tallies for late in one.times["lateness_s"]),
        times=times,
    )


def _times(finals: Sequence[Attempt], setting: _Setting) -> dict[str, Iterable[float]]:
    start, _, deadline_s = setting
    ready = [(_first(one) if one.earlier else one).ready - start for one in finals]
    completion = [one.finished - start for one in finals]
    execution = [one.finished - one.started for one in finals]
    wait = [waited_s(one) if one.earlier else one.started - one.ready for one in finals]
    local = _local_waits_s(finals)
    flow = list(map(sub, completion, ready))
    slowdown = [
        f / run if run > SHORT_S else f / SHORT_S for f, run in zip(flow, execution, strict=True)
    ]
    late = [one.finished - one.submitted - deadline_s for one in finals] if deadline_s else []
    jobs: dict[int, float] = {}
    for one in finals:
        if one.finished - one.submitted >= jobs.get(one.job, 0):
            jobs[one.job] = one.finished - one.submitted
    return {
        "ready_s": ready,
        "completion_s": completion,
        "execution_s": execution,
        "wait_s": wait,
        "global_wait_s": map(sub, wait, local),
        "local_wait_s": local,
        "flow_s": flow,
        "bounded_slowdown": [value if value > 1 else 1.0 for value in slowdown],
        "lateness_s": late,
        "tardiness_s": [max(value, 0.0) for value in late],
        "job_makespan_s": jobs.values(),
    }


def _local_waits_s(attempts: Iterable[Attempt]) -> list[float]:
    return [one.started - (one.placed if one.placed > one.ready else one.ready) for one in attempts]


def waited_s(attempt: Attempt) -> float:
    """All the time that a task spent ready and not running, up to this attempt."""
    total = attempt.started - attempt.ready
    while attempt.earlier:
        attempt = attempt.earlier
        total += attempt.started - attempt.ready
    return total


def _first(attempt: Attempt) -> Attempt:
    while attempt.earlier:
        attempt = attempt.earlier
    return attempt


def spread(values: Iterable[float]) -> Spread:
    """All zeros, if there are no values."""
    ordered = sorted(values)
    count, total = len(ordered), fsum(ordered)
    ordered = ordered or [0.0]
    mean = _share(total, count)
    variance = _share(dist(ordered, [mean] * len(ordered)) ** 2, count)
    return Spread(
        count=count,
        sum=total,
        mean=mean,
        stddev=sqrt(variance),
        variance=variance,
        min=ordered[0],
        p50=percentile(ordered, 50),
        p90=percentile(ordered, 90),
        p95=percentile(ordered, 95),
        p99=percentile(ordered, 99),
        max=ordered[-1],
    )


def percentile(ordered: Sequence[float], percent: int) -> float:
    return ordered[max(ceil(len(ordered) * percent / 100) - 1, 0)]


def jain(values: Sequence[float]) -> float:
    squares = fsum(value * value for value in values)
    return fsum(values) ** 2 / (len(values) * squares) if squares else 1.0


def _cpu_s(attempts: Iterable[Attempt]) -> list[float]:
    return [(one.finished - one.started) * one.request.cpus for one in attempts]


def _drawn_wh(attempts: Iterable[Attempt], watts: dict[str, float]) -> float:
    groups = _grouped(attempts, attrgetter("provider")).items()
    return fsum(fsum(_cpu_s(group)) * watts.get(name, 0) for name, group in groups) / HOUR_S


def _energy_wh(machines: Iterable[MachineFigures]) -> float | None:
    known = [machine.energy_wh for machine in machines if machine.energy_wh is not None]
    return fsum(known) if known else None


def _grouped(
    attempts: Iterable[Attempt], key: Callable[[Attempt], str]
) -> dict[str, list[Attempt]]:
    groups: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        groups[key(attempt)].append(attempt)
    return groups


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
