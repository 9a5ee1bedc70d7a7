"""`rota submit`."""

import click

from rota.cli.adoption import adopt_outputs
from rota.cli.job_options import JobCommand, job_options
from rota.cli.output import json_option, print_json, warn
from rota.cli.staleness import warn_if_stale
from rota.client.api import Client
from rota.client.prepare import Prepared, check_honoured


@click.command(
    cls=JobCommand,
    epilog="""\b
Examples:
  rota submit pipeline.yaml
  rota submit --gpus 1 --mem 16G --time 2h -- python train.py
  rota submit --array 1-100%10 --wrap 'simulate --seed $ROTA_INDEX'
  rota submit --dependency afterok:$(rota submit prepare.yaml) analyse.yaml""",
)
@job_options
@json_option
def submit(prepared: Prepared, as_json: bool) -> None:
    """Submit a job file or a command, print the job's id, and return."""
    for warning in prepared.warnings:
        warn(warning)
    check_honoured(prepared)
    client = Client()
    warn_if_stale(client)
    submitted = client.submit(prepared.job)
    adopt_outputs(prepared.job)
    for warning in submitted.warnings:
        warn(warning)
    if as_json:
        print_json(submitted)
    else:
        print(submitted.id)
    # As a cycle it is left to the process's end, where freeing a large job would take a while.
    leftover: list[object] = [prepared]
    leftover.append(leftover)
