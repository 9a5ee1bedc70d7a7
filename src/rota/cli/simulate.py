"""`rota simulate`: what would happen."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import product
from typing import TYPE_CHECKING, Any

import click

from rota.cli import figures
from rota.cli.arguments import Whole
from rota.cli.output import harmless, is_terminal, json_option, note, print_json, warn
from rota.model.errors import InputError, Origin, suggest
from rota.model.units import format_duration, plural

if TYPE_CHECKING:
    from collections.abc import Callable

    from rota.model.config import Config
    from rota.model.schedule import Schedule
    from rota.model.statistics import Report
    from rota.model.workload import Workload

_QUIET_S = 1
_LOG_EVERY_S = 10


@click.command(
    epilog="""\b
Examples:
  rota simulate KTH-SP2.swf.gz --policy fcfs,easy,fair
  rota simulate pipeline.yaml --config bigger.toml --html run.html
  rota simulate history --since 30d --config one-more-node.toml
  rota simulate synthetic --jobs 5000 --load 0.9 --seed 7 --broker round_robin,least_load"""
)
@click.argument("workload", type=click.Path(readable=False))
@click.option("--config", type=click.Path(readable=False), metavar="FILE", help="The platform.")
@click.option("--cpus", type=Whole(1), metavar="N", help="Or one pool of N CPUs.")
@click.option("--policy", "policies", multiple=True, metavar="A,B", help="Policies to compare.")
@click.option("--broker", "brokers", multiple=True, metavar="A,B", help="Brokers to compare.")
@click.option("--exact-estimates", is_flag=True, help="Let each task state its true run time.")
@click.option("--seed", type=int, default=0, metavar="N", help="For all that is left to chance.")
@figures.deadline_option
@figures.time_option("--since", "For history: only jobs submitted this long ago, or less.")
@click.option("--jobs", type=Whole(1, 5_000_000), metavar="N", help="For synthetic: how many.")
@click.option("--users", type=Whole(1, 10_000), metavar="N", help="For synthetic: of how many.")
@click.option(
    "--load",
    type=click.FloatRange(0.001, 100),
    metavar="X",
    help="For synthetic: demand over capacity.",
)
@click.option("--param", multiple=True, metavar="NAME=A,B", help="For a job file, as in rota run.")
@click.option("--set", multiple=True, metavar="STEP.KEY=VALUE", help="For a job file, likewise.")
@click.option("--rules", multiple=True, metavar="FILE", help="For a job file, likewise.")
@figures.csv_option
@figures.html_option
@json_option
def simulate(
    policies: Sequence[str],
    brokers: Sequence[str],
    exact_estimates: bool,
    deadline_s: int | None,
    csv_file: str | None,
    html_file: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Run a workload through the real scheduler, on simulated machines.

    WORKLOAD is an SWF trace, a WfFormat instance, a job file, "synthetic", or "history" for this
    server's own. With several policies or brokers, --json prints a list.
    """
    from rota.client.scenarios import Choice, scenario
    from rota.sim import simulation, statistics

    inputs = (chosen["workload"], chosen["config"], *chosen["rules"])
    figures.check_apart(inputs, {"--csv": csv_file, "--html": html_file})
    # What a custom policy prints must not get into the data.
    with simulation.rare_collections(), redirect_stdout(sys.stderr):
        workload, config = scenario(Choice(**chosen))
        variants = _variants(config, _words(policies), _words(brokers))
        if exact_estimates:
            workload = simulation.with_exact_estimates(workload)
        notes = _remarks(workload)
        for remark in notes:
            note(remark)
        runs: list[tuple[Report, Schedule]] = []
        reports = []
        for policy, broker, variant in variants:
            with _progress(", ".join(filter(None, (policy, broker))), workload) as on_progress:
                schedule = simulation.simulate(workload, variant, chosen["seed"], on_progress)
            report = statistics.summarise(schedule, deadline_s)
            report.policy, report.broker, report.dropped = policy, broker, workload.dropped
            report.title = _title(workload, report, only=len(variants) == 1)
            report.notes = notes + schedule.problems + _troubles(report)
            for trouble in report.notes[len(notes) :]:
                warn(trouble)
            reports.append(report)
            if csv_file or html_file:
                runs.append((report, schedule))
    _write(runs, csv_file, html_file)
    if as_json:
        print_json(reports if reports[1:] else reports[0])
    else:
        figures.print_reports(reports)


def _words(given: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (w.strip() for text in given for w in text.split(",")))))


def _variants(
    config: "Config", policies: list[str], brokers: list[str]
) -> "list[tuple[str, str | None, Config]]":
    from msgspec.structs import replace

    from rota.client.scenarios import with_policy
    from rota.model.config import BROKERS

    for broker in brokers:
        if broker not in BROKERS:
            mend = suggest(broker, BROKERS, f"The brokers are {', '.join(BROKERS)}.")
            raise InputError(f'"{broker}" is not a broker.', mend, Origin("--broker"))
    brokered = brokers or any(provider.queues for provider in config.providers.values())
    named: Sequence[str | None] = policies or (None,)
    configs = {policy: with_policy(config, policy) for policy in named}
    return [
        (policy or one.sharing.policy, broker if brokered else None, replace(one, broker=broker))
        for (policy, one), broker in product(configs.items(), brokers or [config.broker])
    ]


def _remarks(workload: "Workload") -> list[str]:
    if not workload.dropped:
        return workload.notes
    reasons = ", ".join(f"{count:,} with {flaw}" for flaw, count in workload.dropped.items())
    dropped = sum(workload.dropped.values())
    total = plural(dropped + len(workload.arrivals), "job")
    return [f"Dropped {dropped:,} of {total}: {reasons}.", *workload.notes]


def _troubles(report: "Report") -> list[str]:
    from rota.sim.wording import label

    if not report.failed_requests:
        return []
    return [
        f"Under {label(report)}, {plural(report.failed_requests, 'task')} never finished: no "
        "provider has what they ask for, or none lasts for as long as they run."
    ]


def _title(workload: "Workload", report: "Report", only: bool) -> str:
    from rota.sim.wording import label

    cpus = plural(sum(machine.cpus for machine in report.machines.values()), "CPU")
    return f"{workload.name} on {cpus}" + (f", under {label(report)}" if only else "")


@contextmanager
def _progress(name: str, workload: "Workload") -> "Iterator[Callable[[int], None]]":
    """One line that is redrawn on a terminal, and a line now and then in a log."""
    terminal, began = is_terminal(sys.stderr), time.monotonic()
    due, total = began + (_QUIET_S if terminal else _LOG_EVERY_S), 0

    def show(ended: int) -> None:
        nonlocal due, total
        if (now := time.monotonic()) < due:
            return
        due, total = now + (0.2 if terminal else _LOG_EVERY_S), total or workload.tasks
        line = f"{harmless(name)}: {min(ended, total):,} of {plural(total, 'task')}"
        if 0 < ended < total:
            line += f", about {format_duration(round((now - began) * (total / ended - 1)))} left"
        print(f"\r\x1b[K{line}" if terminal else f"{line}\n", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if terminal and total:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _write(
    runs: "list[tuple[Report, Schedule]]", csv_file: str | None, html_file: str | None
) -> None:
    if csv_file:
        from rota.sim.exports import write_csv

        with figures.written(csv_file) as file:
            for at, (report, schedule) in enumerate(runs):
                labels = {"policy": report.policy or "", "broker": report.broker or ""}
                write_csv(file, schedule, labels, header=not at)
    if html_file:
        from rota.sim.page import page

        with figures.written(html_file) as file:
            file.write(page(runs))
