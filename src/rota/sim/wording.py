"""A report as tables of text, which the terminal and the page both show."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from rota.model.statistics import Figures, Report, Spread, StepUse
from rota.model.units import format_duration, format_size

MOST_ROWS = 20


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: list[Sequence[str]]
    left_out: int = 0


def percent(share: float) -> str:
    return f"{share:.1%}"


def energy(wh: float | None) -> str:
    if wh is None:
        return "-"
    scale, unit = (1e6, "MWh") if wh >= 1e6 else (1e3, "kWh") if wh >= 1e3 else (1, "Wh")
    return f"{wh / scale:.3g} {unit}" if wh / scale < 100 else f"{wh / scale:,.0f} {unit}"


def duration(seconds: float) -> str:
    sign, size = "-" if seconds < 0 else "", abs(seconds)
    return sign + (f"{size * 1000:.0f}ms" if 0.0005 < size < 0.1 else format_duration(size))


def label(report: Report) -> str:
    return ", ".join(filter(None, (report.policy, report.broker)))


def headline(report: Report) -> dict[str, str]:
    """What does not apply is a dash."""
    times, timed = report.times, report.times["lateness_s"].count
    return {
        "Tasks": f"{report.tasks:,}",
        "Unfinished": f"{report.failed_requests:,}" if report.failed_requests else "-",
        "Failed": f"{report.failed_tasks:,}" if report.failed_tasks else "-",
        "Late": f"{report.delayed_tasks:,}" if timed else "-",
        "Makespan": duration(report.makespan_s),
        "Critical path": duration(report.critical_path_s) if report.critical_path[1:] else "-",
        "Mean wait": duration(report.mean_wait_s),
        "95% wait at most": duration(times["wait_s"].p95),
        "Longest wait": duration(report.max_wait_s),
        "Mean flow time": duration(report.mean_flow_s),
        "Mean bounded slowdown": f"{report.mean_bounded_slowdown:,.2f}",
        "Fairness": f"{report.fairness:.2f}" if len(report.users) > 1 else "-",
        "Utilisation": percent(report.utilisation),
        "Mean queue length": f"{report.mean_queue_length:,.1f}",
        "Wasted CPU time": duration(report.wasted_cpu_hours * 3600)
        if report.wasted_cpu_hours
        else "-",
        "Energy": energy(report.energy_wh),
    }


def comparison(reports: Sequence[Report]) -> Table:
    columns = [headline(report) for report in reports]
    rows: list[Sequence[str]] = [
        (name, *(column[name] for column in columns))
        for name in columns[0]
        if any(column[name] != "-" for column in columns)
    ]
    return Table("", ("", *map(label, reports)), rows)


def details(report: Report) -> list[Table]:
    tables = [_times(report.times)]
    if len(report.users) > 1:
        tables.append(_groups("User", report.users))
    if len(report.providers) > 1:
        tables.append(_groups("Provider", report.providers))
    if report.critical_path[1:]:
        rows = [(t.id, duration(t.wait_s), duration(t.run_s)) for t in report.critical_path]
        tables.append(_bounded("Critical path", ("Task", "Waited", "Ran"), rows))
    if report.steps:
        headers = ("Step", "Tasks", "CPUs", "Memory", "Time", "Suggested")
        tables.append(_bounded("Used / requested", headers, list(map(_step, report.steps))))
    return tables


def _times(times: Mapping[str, Spread]) -> Table:
    measures: dict[str, tuple[str, Callable[[float], str]]] = {
        "wait_s": ("Wait", duration),
        "local_wait_s": ("Of that, at the provider", duration),
        "execution_s": ("Run time", duration),
        "flow_s": ("Flow time", duration),
        "bounded_slowdown": ("Bounded slowdown", "{:,.2f}".format),
        "tardiness_s": ("Tardiness", duration),
    }
    rows: list[Sequence[str]] = [
        (name, *map(show, (one.mean, one.min, one.p50, one.p90, one.p99, one.max)))
        for key, (name, show) in measures.items()
        if (one := times[key]).max or key == "wait_s"
    ]
    return Table("Times", ("Per task", "Mean", "Least", "Median", "90%", "99%", "Most"), rows)


def _groups(kind: str, groups: Mapping[str, Figures]) -> Table:
    rows = [
        (
            *(name, f"{one.tasks:,}", f"{one.cpu_hours:,.1f}", percent(one.utilisation)),
            *(duration(one.mean_wait_s), duration(one.max_wait_s)),
            *(f"{one.mean_bounded_slowdown:,.2f}", energy(one.energy_wh)),
        )
        for name, one in sorted(groups.items(), key=lambda item: -item[1].cpu_hours)
    ]
    headers = (kind, "Tasks", "CPU hours", "Use", "Mean wait", "Longest", "Slowdown", "Energy")
    width = None if any(one.energy_wh is not None for one in groups.values()) else -1
    return _bounded(f"{kind}s", headers[:width], [row[:width] for row in rows])


def _step(use: StepUse) -> Sequence[str]:
    def pair(used: float | None, asked: int | None, show: Callable[[float], str]) -> str:
        return " / ".join("-" if value is None else show(value) for value in (used, asked))

    suggested = (
        use.suggested_cpus and f"--cpus {use.suggested_cpus}",
        use.suggested_mem_mib and f"--mem {format_size(use.suggested_mem_mib)}",
        use.suggested_time_s and f"--time {format_duration(use.suggested_time_s)}",
    )
    return (
        f"{use.job}/{use.step}",
        f"{use.tasks:,}",
        pair(use.used_cpus, use.cpus, lambda cpus: f"{round(cpus, 1):g}"),
        pair(use.used_mem_mib, use.mem_mib, format_size),
        pair(use.used_time_s, use.time_s, duration),
        " ".join(option for option in suggested if option) or "-",
    )


def _bounded(title: str, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    return Table(title, headers, list(rows[:MOST_ROWS]), max(len(rows) - MOST_ROWS, 0))
