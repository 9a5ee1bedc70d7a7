"""`rota drain` and `rota resume`."""

import time

import click

from rota.cli.arguments import amount
from rota.cli.output import json_option, note, print_json
from rota.client.api import Client
from rota.model.requests import DrainRequest, ResumeRequest
from rota.model.units import format_duration, plural
from rota.model.views import DrainView


@click.command(
    epilog="""\b
Examples:
  rota drain local                        give running work an hour
  rota drain hpc --deadline 10m
  rota drain runners/gpu2 --deadline 0    move everything now"""
)
@click.argument("name")
@click.option(
    "--deadline",
    default="1h",
    metavar="TIME",
    help="How long running work may take to finish: by default 1h.",
)
@click.option("-d", "--detach", is_flag=True, help="Return at once. Ctrl-C does the same.")
@json_option
def drain(name: str, deadline: str, detach: bool, as_json: bool) -> None:
    """Give a provider or a machine no more work, and wait until it is empty.

    Running tasks may finish until the deadline. Then they are stopped, and run again elsewhere at
    no cost in retries. Services, and long tasks that can checkpoint, move at once. It stays
    drained until `rota resume`.
    """
    request = DrainRequest(name=name, within_s=amount("--deadline", deadline, "time"))
    client = Client()
    view, said = client.post(DrainView, "/v1/drain", request), None
    while view.draining and view.remaining and not detach:
        if view != said:
            note(_progress(view))
        said, view = view, client.get(DrainView, "/v1/drain", [("name", name), ("wait_s", 30)])
    if as_json:
        print_json(view)
    elif view.draining and view.remaining:
        print(_progress(view))
    elif view.draining or not view.remaining:
        print(f"{name} is drained{_tally(view)}. To use it again: rota resume {name}")
    else:
        print(f"{name} has been resumed.")


@click.command(
    epilog="""\b
Examples:
  rota resume local
  rota resume hpc      try again now, after mending what made its jobs fail"""
)
@click.argument("name")
@json_option
def resume(name: str, as_json: bool) -> None:
    """Let a drained or benched provider or machine take work again."""
    view = Client().post(DrainView, "/v1/resume", ResumeRequest(name=name))
    if as_json:
        print_json(view)
    else:
        print(
            f"{name} takes work again." if view.resumed else f"{name} was not drained or benched."
        )


def _progress(view: DrainView) -> str:
    left_s = (view.deadline or 0) - time.time()
    when = f"; the deadline is in {format_duration(left_s)}" if left_s > 0 else ""
    return f"{view.name} still holds {plural(view.remaining, 'allocation')}{_tally(view)}{when}."


def _tally(view: DrainView) -> str:
    counts = {"finished": view.finished, "migrating": view.migrating, "migrated": view.migrated}
    told = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    return f" ({told})" if told else ""
