"""`rota retry` and `rota edit`: the actions that can change what a task asks for."""

import click

from rota.cli.actions import act, action_arguments
from rota.cli.job_options import change_options
from rota.model.errors import InputError
from rota.model.requests import Action, Changes, Selection, Verb


@click.command(
    epilog="""\b
Examples:
  rota retry last
  rota retry 12/map --mem 32G
  rota retry 12 --where sample=a && rota wait 12"""
)
@action_arguments
@change_options(max_parallel=False)
def retry(selection: Selection, changes: Changes, everything: bool, as_json: bool) -> None:
    """Run again what failed, and what it blocked. What succeeded is kept.

    Cancelled tasks run again if nothing failed, or with --state cancelled.
    """
    act(Verb.RETRY, Action(selection=selection, changes=changes), everything, as_json)


@click.command(
    epilog="""\b
Examples:
  rota edit 12 --priority 10
  rota edit 12/map --cpus 8 --time 2h
  rota edit 12 --time 0 --mem 0      lift these limits
  rota edit last -j 4"""
)
@action_arguments
@change_options(max_parallel=True)
def edit(selection: Selection, changes: Changes, everything: bool, as_json: bool) -> None:
    """Change the requests, priority or -j of work that has not started."""
    if changes == Changes():
        raise InputError(
            "say what to change.", "For example --mem 8G; `rota edit --help` lists the options."
        )
    act(Verb.EDIT, Action(selection=selection, changes=changes), everything, as_json)
