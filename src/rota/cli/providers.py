"""`rota providers`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from time import time

import click

from rota.cli import wording
from rota.cli.output import (
    Painted,
    harmless,
    harmless_lines,
    json_option,
    note,
    print_json,
    print_table,
)
from rota.cli.staleness import warn_if_stale
from rota.client import providers as routes
from rota.client.api import Client
from rota.model.description import Unit
from rota.model.errors import InputError, Origin
from rota.model.provider_views import MachineView, ProviderView
from rota.model.units import format_duration, format_size, plural
from rota.model.views import DrainView

_SIZES = ("mem_mib", "disk_mib")
_BUILT_IN = ("cpus", *_SIZES, "gpus")
_HOLDERS_SHOWN = 20


@click.command(
    epilog="""\b
Examples:
  rota providers
  rota providers hpc                          with each allocation that it holds
  rota providers local --ad > machine.ad      the names that --requires can use"""
)
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--ad", "as_ad", is_flag=True, help="Print each machine's ClassAd.")
@click.option(
    "--hooks",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Write a provider's fetch-work hooks here, and print HTCondor's config for them.",
)
@json_option
def providers(names: Sequence[str], as_ad: bool, hooks: str | None, as_json: bool) -> None:
    """Show where tasks can run. Amounts are given as used/total."""
    if hooks is not None:
        _install_hooks(names, hooks, as_json)
        return
    client = Client()
    warn_if_stale(client)
    chosen = routes.providers(client, names, fresh=True)
    if as_json:
        print_json(chosen)
    elif not chosen:
        note("No provider is enabled, so nothing can run. Enable one in the config file.")
    elif as_ad:
        print("\n\n".join(harmless_lines(provider.ad.rstrip()) for provider in chosen))
    else:
        _print_providers(chosen)
        _print_queues(chosen)
        _print_machines(chosen)
        _print_gpus(chosen)
        _print_holders(chosen, in_full=bool(names))
        for name, text in _remarks(chosen, in_full=bool(names)):
            print(f"\n{harmless(name)}: {harmless_lines(text)}")


def _install_hooks(names: Sequence[str], folder: str, as_json: bool) -> None:
    from pathlib import Path

    from rota.formats.config import read_config
    from rota.model.home import Home
    from rota.service.clusters.fetch.install import install_hooks

    known = read_config(Home.find().config_file).providers
    fetching = [known[name] for name in names or known if name in known]
    fetching = [provider for provider in fetching if provider.mode == "fetch"]
    if len(fetching) != 1:
        raise InputError(
            "hooks are for one provider in fetch mode.",
            'Name one that has mode = "fetch" in the config.',
            Origin("--hooks"),
        )
    settings = install_hooks(fetching[0], Path(folder).absolute())
    if as_json:
        print_json(settings)
    else:
        print("\n".join(f"{name} = {value}" for name, value in settings.items()))


def _print_providers(chosen: Sequence[ProviderView]) -> None:
    named = sorted({name for provider in chosen for name in provider.units} - {*_BUILT_IN})
    queuing = any(provider.mode for provider in chosen)
    print_table(
        (
            *("PROVIDER", "ENGINE", "STATE", "RUNNING", *["PENDING"][:queuing]),
            *("CPUS", "MEM", "DISK", "GPUS", *named),
        ),
        (
            (
                provider.name,
                provider.engine
                + ("" if provider.mode in (None, "direct") else f"/{provider.mode}"),
                Painted.state(provider.state),
                provider.running,
                *[provider.pending if provider.mode else None][:queuing],
                *_uses(provider.units, (*_BUILT_IN, *named)),
            )
            for provider in chosen
        ),
    )


def _print_queues(chosen: Sequence[ProviderView]) -> None:
    _print_section(
        ("PROVIDER", "QUEUE", "STATE", "MAX TIME", "WAITING", "RUNNING", "CPUS", "MEM", "GPUS"),
        (
            (
                provider.name,
                queue.name + " (default)" * queue.default,
                "open" if queue.open else "closed",
                queue.max_time_s and format_duration(queue.max_time_s),
                queue.load,
                queue.running,
                *_uses(queue.units, ("cpus", "mem_mib", "gpus")),
            )
            for provider in chosen
            for queue in provider.queues
        ),
    )


def _print_machines(chosen: Sequence[ProviderView]) -> None:
    """Pilots and joined machines. A provider's only machine is its line in the first table."""
    _print_section(
        ("MACHINE", "STATE", "HOST", "OWNER", "ENGINE JOB", "TIME LEFT", "CPUS", "MEM", "GPUS"),
        (
            (
                machine.name,
                Painted.state(machine.state),
                machine.host,
                machine.owner,
                machine.pilot and machine.pilot.native_id,
                _until(machine.pilot.ends if machine.pilot else None),
                *_uses(machine.units, ("cpus", "mem_mib", "gpus")),
            )
            for machine in _one_of_many(chosen)
        ),
    )


def _print_gpus(chosen: Sequence[ProviderView]) -> None:
    _print_section(
        ("MACHINE", "GPU", "TYPE", "MEM", "USED", "BY"),
        (
            (
                machine.name,
                gpu.id,
                gpu.type,
                wording.size(gpu.mem_mib),
                "by another program" if gpu.foreign else f"{gpu.used:.0%}",
                ", ".join(f"{h.owner} ({h.task})" for h in machine.holders if gpu.id in h.gpus)
                or None,
            )
            for provider in chosen
            for machine in provider.machines
            for gpu in machine.gpus
        ),
    )


def _print_holders(chosen: Sequence[ProviderView], in_full: bool) -> None:
    places: list[ProviderView | MachineView] = [*(m for p in chosen for m in p.machines), *chosen]
    held = [(place.name, holder) for place in places for holder in place.holders]
    shown = held if in_full else held[:_HOLDERS_SHOWN]
    _print_section(
        ("ON", "ALLOCATION", "OWNER", "TASK", "HOLDS", "FOR", "ENGINE JOB"),
        (
            (
                name,
                holder.allocation,
                holder.owner,
                holder.task,
                wording.request(holder.cpus, holder.mem_mib, len(holder.gpus), None),
                wording.elapsed(holder.since, None),
                holder.native_id and holder.native_id + _aside(holder.pending or holder.host),
            )
            for name, holder in shown
        ),
    )
    if len(shown) < len(held):
        print(f"and {len(held) - len(shown):,} more; `rota providers NAME` lists them all")


def _remarks(chosen: Sequence[ProviderView], in_full: bool) -> Iterable[tuple[str, str]]:
    for provider in chosen:
        places: list[ProviderView | MachineView] = [provider, *_one_of_many([provider])]
        for place in places:
            if place.message:
                yield place.name, place.message
            if place.drain and (place is provider or not provider.drain):
                yield place.name, _drain_progress(place.name, place.drain)
        # Jobs that were sent together fail alike.
        for failure in provider.failures[0 if in_full else -1 :]:
            yield (
                provider.name,
                f"{failure.subject}, {wording.ago(failure.time)}: {failure.message}",
            )


def _drain_progress(name: str, drain: DrainView) -> str:
    if not drain.remaining:
        return f"drained; `rota resume {name}` gives it work again"
    return (
        f"draining: {plural(drain.remaining, 'allocation')} left, {drain.finished:,} finished, "
        f"{drain.migrated:,} moved; the deadline is in {_until(drain.deadline)}"
    )


def _one_of_many(chosen: Sequence[ProviderView]) -> list[MachineView]:
    return [m for provider in chosen for m in provider.machines if m.name != provider.name]


def _print_section(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if listed := list(rows):
        print()
        print_table(headers, listed)


def _aside(text: str | None) -> str:
    return f" ({text})" if text else ""


def _until(moment: float | None) -> str | None:
    return None if moment is None else format_duration(moment - time())


def _uses(units: Mapping[str, Unit], names: Sequence[str]) -> list[str | None]:
    return [_use(units.get(name), format_size if name in _SIZES else _number) for name in names]


def _number(amount: float) -> str:
    return f"{amount:,.2f}".rstrip("0").rstrip(".")


def _use(unit: Unit | None, spell: Callable[[float], str]) -> str | None:
    if unit is None or not unit.total:
        return None
    return f"{spell(unit.used) if unit.used else 0}/{spell(unit.total)}"
