"""`rota wait`."""

import math
import time

import click
from msgspec.structs import replace

from rota.cli import wording
from rota.cli.arguments import amount, selection_arguments
from rota.cli.output import json_option, note, print_json
from rota.cli.summary import summarise
from rota.cli.watch import Watcher
from rota.client.api import Client
from rota.client.connection import DeadlineError
from rota.model.ids import parse_reference
from rota.model.requests import Selection


@click.command(
    epilog="""\b
Examples:
  rota wait                       all of your unfinished jobs
  rota wait 12 13
  rota wait 12/trim && echo trimmed
  rota wait last --timeout 90s"""
)
@selection_arguments
@click.option(
    "--timeout",
    metavar="TIME",
    help="Give up after this long, as in 90s or 2h, with status 124. A bare number is minutes.",
)
@click.option("-q", "--quiet", is_flag=True, help="Show no progress and no summary.")
@json_option
def wait(selection: Selection, timeout: str | None, quiet: bool, as_json: bool) -> None:
    """Wait for jobs, steps or tasks to end, and exit 1 unless they all succeeded.

    Ctrl-C only stops the waiting.
    """
    limit_s = math.inf if timeout is None else amount("--timeout", timeout, "time")
    deadline = time.monotonic() + limit_s
    watcher = Watcher(quiet=quiet)
    client = watcher.client
    selection = client.pin(selection)
    progress = client.progress(selection)
    if progress.jobs:
        selection = _fixed(client, selection, [job.id for job in progress.jobs])
        client.connection.deadline = deadline
        try:
            progress = watcher.watch(selection)
        except KeyboardInterrupt:
            note("\nStopped waiting. The work carries on.")
            raise
    if as_json:
        print_json(progress)
    if not progress.done:
        raise DeadlineError(f"the time ran out, with {wording.tally(progress.counts)}.")
    if not quiet:
        summarise(client, selection, progress)
    if progress.jobs and not progress.succeeded:
        click.get_current_context().exit(1)


def _fixed(client: Client, selection: Selection, jobs: list[int]) -> Selection:
    """The work that is selected now, whatever states it passes through and whatever comes later."""
    if not selection.ids:
        return replace(selection, ids=[str(job) for job in jobs], states=[])
    if not selection.states:
        return selection

    def job_of(text: str) -> int:
        job = parse_reference(text).job
        return job if isinstance(job, int) else client.detail(text).job.id

    return replace(selection, ids=[t for t in selection.ids if job_of(t) in jobs], states=[])
