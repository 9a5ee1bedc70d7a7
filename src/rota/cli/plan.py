"""`rota plan`: what a job would run."""

import sys
from collections.abc import Iterable
from itertools import islice

import click
import msgspec

from rota.cli.job_options import JobCommand, job_options
from rota.cli.output import json_option, warn
from rota.cli.plan_explain import explained, print_explanation
from rota.cli.plan_graph import LANGUAGES, draw
from rota.cli.plan_summary import print_summary
from rota.client.prepare import Prepared
from rota.model.errors import InputError, Origin
from rota.planning.preview import Preview

_LINES_PER_WRITE = 50


@click.command(
    cls=JobCommand,
    epilog="""\b
Examples:
  rota plan pipeline.yaml --param sample=a,b
  rota plan pipeline.yaml --rules cluster.yaml --explain
  rota plan pipeline.yaml --graph dot | dot -Tsvg > plan.svg
  rota plan pipeline.yaml --provider hpc --script
  rota plan --json -- gzip {} ::: *.txt""",
)
@job_options
@json_option
@click.option("--explain", is_flag=True, help="Give the file and line that set each value.")
@click.option("--graph", type=click.Choice(LANGUAGES), help="Draw the plan in this language.")
@click.option("--script", is_flag=True, help="Print what each queuing system would be sent.")
def plan(prepared: Prepared, as_json: bool, explain: bool, graph: str | None, script: bool) -> None:
    """Show what a job would run, and run nothing.

    It takes the same arguments as "rota run", checks them as fully, and needs no server.
    """
    if graph and (as_json or explain):
        other = "--json" if as_json else "--explain"
        raise InputError(f"it cannot be combined with {other}.", "Use one.", Origin("--graph"))
    if script and (graph or explain):
        other = "--graph" if graph else "--explain"
        raise InputError(f"it cannot be combined with {other}.", "Use one.", Origin("--script"))
    for warning in prepared.warnings:
        if as_json or graph or script or warning not in prepared.remarks:
            warn(warning)
    for refusal in prepared.refusals:
        warn(f"cannot be run: {refusal}")
    preview = Preview(prepared.job, prepared.parameters, prepared.chains)
    if script:
        from rota.cli.plan_script import print_scripts

        print_scripts(prepared, preview, as_json)
    elif graph:
        print("\n".join(draw(prepared, preview, graph)))
    elif as_json:
        _print_json(prepared, preview, explain)
    else:
        print_summary(prepared, preview, with_commands=not explain)
        if explain:
            print_explanation(prepared)


def _print_json(prepared: Prepared, preview: Preview, explain: bool) -> None:
    """An item a line, so that a plan of any size needs little memory."""
    write, encode = sys.stdout.buffer.write, msgspec.json.Encoder().encode
    lists: dict[str, Iterable[object]] = {
        "tasks": preview.tasks(),
        "batches": preview.batches(),
        "warnings": [*prepared.warnings, *(f"cannot be run: {r}" for r in prepared.refusals)],
        "refusals": [
            {"file": at.file, "line": at.line, "cause": cause, "mend": mend}
            for cause, mend, at, _ in prepared.refusals
        ],
        "remarks": prepared.remarks,
    }
    if explain:
        lists["settings"] = explained(prepared)
    for at, (key, items) in enumerate(lists.items()):
        write((b"],\n" if at else b"{") + f'"{key}": ['.encode())
        lines, before = map(encode, items), b"\n "
        while chunk := b",\n ".join(islice(lines, _LINES_PER_WRITE)):
            write(before + chunk)
            before = b",\n "
    write(b"]}\n")
