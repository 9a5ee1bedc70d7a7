"""`rota providers`."""

from collections.abc import Sequence

import click

from rota.cli.output import (
    harmless_lines,
    json_option,
    note,
    print_json,
)
from rota.cli.provider_tables import print_providers
from rota.cli.staleness import warn_if_stale
from rota.client import providers as routes
from rota.client.api import Client
from rota.model.errors import InputError, Origin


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
        print_providers(chosen, in_full=bool(names))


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
