"""`rota report`: what happened."""

import click

from rota.cli import figures
from rota.cli.arguments import complete_id
from rota.cli.output import json_option, note, print_json
from rota.client.api import Client
from rota.model.errors import InputError, Origin
from rota.model.statistics import Reported


@click.command(
    epilog="""\b
Examples:
  rota report last                  one job: its critical path, and what to ask for next time
  rota report --since 30d --html month.html
  rota report --swf history.swf"""
)
@click.argument("job", required=False, shell_complete=complete_id)
@figures.time_option("--since", "Only jobs submitted this long ago, or less.")
@figures.deadline_option
@figures.csv_option
@figures.html_option
@figures.file_option("--swf", "Write the attempts as a trace in the Standard Workload Format.")
@json_option
def report(
    job: str | None, since_s: int | None, deadline_s: int | None, as_json: bool, **files: str | None
) -> None:
    """Give the statistics of one job, or of all that this server remembers."""
    if job is not None and since_s:
        raise InputError("it cannot be combined with a job.", "Use one.", Origin("--since"))
    paths = {name.removesuffix("_file"): path for name, path in files.items() if path}
    figures.check_apart((), {f"--{kind}": path for kind, path in paths.items()})
    stated = {"id": job, "since_s": since_s, "deadline_s": deadline_s}
    query = [(name, str(value)) for name, value in stated.items() if value is not None]
    query += [("export", kind) for kind in paths]
    answer = Client().get(Reported, "/v1/report", query)
    for kind, text in answer.exports.items():
        with figures.written(paths[kind]) as file:
            file.write(text)
    for remark in answer.report.notes:
        note(remark)
    if as_json:
        print_json(answer.report)
    elif answer.report.attempts:
        figures.print_reports([answer.report])
    else:
        note("No task of that has ended yet." if job or since_s else "No task has ended yet.")
