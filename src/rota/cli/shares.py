"""`rota shares`."""

import click

from rota.cli.output import json_option, note, print_json, print_table
from rota.cli.staleness import warn_if_stale
from rota.client.api import Client
from rota.model.sharing import Limits, ShareView
from rota.model.units import format_duration, format_size, plural

_COLUMNS = ("CONSUMER", "WEIGHT", "DESERVED", "USED", "PAST USE", "BALANCE", "RUNNING", "QUEUED")


@click.command(
    epilog="""\b
Examples:
  rota shares
  rota shares --json"""
)
@json_option
def shares(as_json: bool) -> None:
    """Show what each user, group and peer deserves, holds and has had.

    Shares are of everything that there is, by the resource of which the most is held. DESERVED is
    a weight's worth, capped at what is wanted. PAST USE is an average that fades with the
    half-life. BALANCE is the CPU time that a peer has lent us and not had back.
    """
    client = Client()
    warn_if_stale(client)
    views = client.get(list[ShareView], "/v1/shares")
    if as_json:
        print_json(views)
    elif not views:
        note("Nobody has submitted anything yet.")
    elif any(view.limits != Limits() for view in views):
        print_table([*_COLUMNS, "LIMITS"], [[*_row(view), _limits(view.limits)] for view in views])
    else:
        print_table(_COLUMNS, list(map(_row, views)))


def _row(view: ShareView) -> list[str]:
    name = f"group {view.name}" if view.kind == "group" else view.name
    return [
        ("  " if view.group else "") + name + (f" (trust {view.trust})" if view.trust else ""),
        f"{view.weight:g}",
        *map(_percent, (view.deserved, view.used, view.past_use)),
        "-" if view.balance_s is None else format_duration(view.balance_s),
        str(view.running),
        str(view.queued),
    ]


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _limits(limits: Limits) -> str:
    parts = (
        limits.cpus is not None and plural(limits.cpus, "CPU"),
        limits.mem_mib is not None and format_size(limits.mem_mib),
        limits.gpus is not None and plural(limits.gpus, "GPU"),
        limits.running is not None and f"{limits.running} running",
        limits.queued is not None and f"{limits.queued} queued",
    )
    return ", ".join(part for part in parts if part) or "-"
