"""`rota status`. Workflow tools poll it, so what only the table needs is imported late."""

from collections.abc import Sequence

import click

from rota.cli.arguments import Whole, complete_id, namespace_option, state_option
from rota.cli.output import json_option, print_encoded_json
from rota.client.connection import Connection
from rota.client.jobs import encoded_jobs
from rota.model.states import JobState

_FINISHED_SHOWN = 10


@click.command(
    epilog="""\b
Examples:
  rota status                    what is unfinished, and what ended lately
  rota status last               one job, step by step
  rota status --state failed -a  every job that failed
  rota status --json 12 13       for a script"""
)
@click.argument("ids", nargs=-1, metavar="[JOB]...", shell_complete=complete_id)
@state_option(JobState, "job")
@click.option("-a", "--all", "everything", is_flag=True, help="List every finished job.")
@click.option(
    "-n",
    "--limit",
    type=Whole(0),
    metavar="N",
    help=f"List the latest N finished jobs: by default {_FINISHED_SHOWN}, or with --json all.",
)
@namespace_option
@json_option
def status(
    ids: Sequence[str],
    states: list[JobState],
    everything: bool,
    limit: int | None,
    namespace: str | None,
    as_json: bool,
) -> None:
    """List jobs, oldest first. A job that you name is shown with its steps."""
    if everything or ids:
        limit = None
    elif limit is None and not as_json:
        limit = _FINISHED_SHOWN
    if as_json:
        print_encoded_json(
            encoded_jobs(Connection(), ids, states, limit, steps=False, namespace=namespace)
        )
    else:
        from rota.cli.job_tables import print_status

        print_status(ids, states, limit, namespace)
