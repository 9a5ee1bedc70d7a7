"""`rota providers`."""

from collections.abc import Callable, Sequence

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
from rota.client.api import Client
from rota.model.errors import NotFoundError, suggest
from rota.model.units import format_size
from rota.model.views import ProviderView, UnitView

_SIZES = ("mem_mib", "disk_mib")
_BUILT_IN = ("cpus", *_SIZES, "gpus")


@click.command(
    epilog="""\b
Examples:
  rota providers
  rota providers local --ad > machine.ad      the names that --requires can use"""
)
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--ad", "as_ad", is_flag=True, help="Print each machine's ClassAd.")
@json_option
def providers(names: Sequence[str], as_ad: bool, as_json: bool) -> None:
    """Show where tasks can run. Amounts are given as used/total."""
    client = Client()
    warn_if_stale(client)
    known = {provider.name: provider for provider in client.providers()}
    for name in names:
        if name not in known:
            mend = suggest(name, known, "`rota providers` lists them.")
            raise NotFoundError(f'no provider is named "{name}".', mend)
    chosen = [known[name] for name in names or known]
    if as_json:
        print_json(chosen)
    elif not chosen:
        note("No provider is enabled, so nothing can run. Enable one in the config file.")
    elif as_ad:
        print("\n\n".join(harmless_lines(provider.ad.rstrip()) for provider in chosen))
    else:
        _print_providers(chosen)
        _print_gpus(chosen)
        for provider in chosen:
            if provider.message:
                print(f"\n{harmless(provider.name)}: {harmless_lines(provider.message)}")


def _print_providers(chosen: Sequence[ProviderView]) -> None:
    named = sorted({name for provider in chosen for name in provider.units} - {*_BUILT_IN})
    print_table(
        ("PROVIDER", "ENGINE", "STATE", "RUNNING", "CPUS", "MEM", "DISK", "GPUS", *named),
        (
            (
                provider.name,
                provider.engine,
                Painted.state(provider.state),
                provider.running,
                *(
                    _use(provider.units.get(unit), format_size if unit in _SIZES else _number)
                    for unit in (*_BUILT_IN, *named)
                ),
            )
            for provider in chosen
        ),
    )


def _print_gpus(chosen: Sequence[ProviderView]) -> None:
    rows = [
        (
            provider.name,
            gpu.id,
            gpu.type,
            wording.size(gpu.mem_mib),
            "by another program" if gpu.foreign else f"{gpu.used:.0%}",
        )
        for provider in chosen
        for gpu in provider.gpus
    ]
    if rows:
        print()
        print_table(("PROVIDER", "GPU", "TYPE", "MEM", "USED"), rows)


def _number(amount: float) -> str:
    return f"{amount:,.2f}".rstrip("0").rstrip(".")


def _use(unit: UnitView | None, spell: Callable[[float], str]) -> str | None:
    if unit is None or not unit.total:
        return None
    return f"{spell(unit.used) if unit.used else 0}/{spell(unit.total)}"
