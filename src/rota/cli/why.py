"""`rota why`."""

import click

from rota.cli.arguments import id_argument
from rota.cli.output import harmless_lines, json_option, print_json
from rota.client.api import Client


@click.command(
    epilog="""\b
Examples:
  rota why             your latest job
  rota why 12/map:3    one task"""
)
@id_argument
@json_option
def why(reference: str, as_json: bool) -> None:
    """Say why a job, step or task waits, failed or was skipped, and what would help."""
    answer = Client().why(reference)
    if as_json:
        print_json(answer)
    else:
        print(harmless_lines(answer.message))
