"""`rota forecast`: what will happen."""

import click

from rota.cli import wording
from rota.cli.arguments import complete_id
from rota.cli.output import harmless, json_option, print_fields, print_json
from rota.client.api import Client
from rota.model.statistics import Forecast, Moment


@click.command(
    epilog="""\b
Examples:
  rota forecast         your latest job
  rota forecast 12 --json"""
)
@click.argument("job", default="last", shell_complete=complete_id)
@json_option
def forecast(job: str, as_json: bool) -> None:
    """Say when a job is likely to start and finish.

    The real scheduler runs a copy of the queue forward, with run times like those of earlier tasks.
    It knows nothing of work that has yet to be submitted, and changes nothing.
    """
    answer = Client().get(Forecast, "/v1/forecast", [("id", job)])
    if as_json:
        print_json(answer)
        return
    print(
        f"Job {answer.id} is {answer.state}."
        if not answer.state.ended
        else f"Job {answer.id} {answer.state}."
    )
    unknown = "never" if answer.state.ended else "unknown"
    print_fields(
        {
            "Start": _when(answer.start, answer.made) if answer.start else unknown,
            "Finish": _when(answer.finish, answer.made) if answer.finish else unknown,
        }
    )
    if not answer.state.ended:
        print(harmless(answer.message))


def _when(moment: Moment, now: float) -> str:
    date = wording.date(moment.expected)
    if moment.latest < now:
        return f"{date}, {wording.ago(moment.expected)}"
    return f"{date}, {moment.phrase(now)}"
