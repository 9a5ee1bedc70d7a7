"""`rota doctor`: the config, then each provider, as far as the first thing that is wrong."""

import os
import sys
from collections.abc import Iterator, Sequence

import click

from rota.cli import home_size
from rota.cli.arguments import amount
from rota.cli.output import harmless, harmless_lines, json_option, paint, print_json
from rota.cli.staleness import MEND, staleness
from rota.client import providers as routes
from rota.client.api import Client
from rota.client.probes import probe
from rota.model.errors import InputError
from rota.model.provider_views import Check
from rota.model.units import plural

_LOGS_COUNTED = 200_000
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": "dim"}


@click.command(
    epilog="""\b
Examples:
  rota doctor
  rota doctor hpc --timeout 10m       on a cluster with a long queue"""
)
@click.argument("names", nargs=-1, metavar="[PROVIDER]...")
@click.option("--timeout", default="2m", metavar="TIME", help="How long a probe may wait (2m).")
@json_option
def doctor(names: Sequence[str], timeout: str, as_json: bool) -> None:
    """Check the config, and send a probe through each provider.

    A probe is a real job of one short task, which is forgotten afterwards. The exit status is 1 if
    anything failed, and 2 if that is the config.
    """
    timeout_s = amount("--timeout", timeout, "time")
    found = []
    for check in _examine(names, timeout_s):
        found.append(check)
        if not as_json:
            _print(check)
    if as_json:
        print_json(found)
    if failed := [check for check in found if check.state == "failed"]:
        sys.exit(InputError.exit_status if failed[0].check == "config" else 1)


def _examine(names: Sequence[str], timeout_s: int) -> Iterator[Check]:
    client = Client()
    if client.connection.is_own:
        yield (verdict := _config(client.connection.home.config_file))
        if verdict.state == "failed":
            return
    yield _server(client)
    if not names:
        yield from _size(client)
        yield from client.get(list[Check], "/v1/peers/checks")
    sound = []
    for provider in routes.providers(client, names):
        checks = routes.checks(client, provider.name)
        yield from checks
        if all(check.state != "failed" for check in checks):
            sound.append(provider.name)
    yield from probe(client, sound, timeout_s)


def _config(path: str) -> Check:
    from rota.formats.config import read_config

    try:
        config = read_config(path)
    except InputError as error:
        message = f"{error.origin or path}: {error.cause}"
        return Check(
            provider=None, check="config", state="failed", message=message, mend=error.mend
        )
    source = path if os.path.exists(path) else f"{path} does not exist, so the defaults hold"
    message = f"{source}: {plural(len(config.providers), 'provider')}"
    if not config.providers:
        mend = "Enable one, or nothing can run."
        return Check(provider=None, check="config", state="warning", message=message, mend=mend)
    return Check(provider=None, check="config", state="ok", message=message)


def _server(client: Client) -> Check:
    view = client.server()
    if view.problem:
        return Check(provider=None, check="server", state="failed", message=view.problem)
    if stale := staleness(client, view):
        return Check(provider=None, check="server", state="failed", message=stale, mend=MEND)
    return Check(provider=None, check="server", state="ok", message=f"rota {view.version} answers")


def _size(client: Client) -> Iterator[Check]:
    view = client.server()
    if size := home_size.measure(client.connection, view.home, _LOGS_COUNTED):
        if size.is_large and not _is_limited(client):
            mend = "To have old jobs and logs removed, set limits under [retention] in the config."
            yield Check(provider=None, check="home", state="warning", message=str(size), mend=mend)
        else:
            yield Check(provider=None, check="home", state="ok", message=str(size))


def _is_limited(client: Client) -> bool:
    from rota.formats.config import read_config
    from rota.model.config import RetentionConfig

    connection = client.connection
    return connection.is_own and (
        read_config(connection.home.config_file).retention != RetentionConfig()
    )


def _print(check: Check) -> None:
    state = paint(check.state.ljust(7), _COLOURS.get(check.state), sys.stdout)
    subject = harmless(" ".join(filter(None, (check.provider, check.check))))
    text = harmless_lines("\n".join(filter(None, (check.message, check.mend))))
    print(f"{state}  {subject}: {text}".replace("\n", "\n" + " " * 11), flush=True)
