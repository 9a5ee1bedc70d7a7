"""`rota cancel`, `hold`, `release` and `purge`, and what they share with `retry` and `edit`."""

import click

from rota.cli.arguments import Command, is_empty, selection_arguments
from rota.cli.output import json_option, note, print_json, warn
from rota.client.api import Client
from rota.model.errors import InputError
from rota.model.requests import Action, Selection, Verb
from rota.model.units import plural

_JOBS_LISTED = 10
# What to say when tasks were changed, and when none were.
_WORDS = {
    Verb.CANCEL: ("Cancelled", "nothing that matches is unfinished"),
    Verb.HOLD: ("Held", "nothing that matches is waiting or queued"),
    Verb.RELEASE: ("Released", "nothing that matches is held"),
    Verb.RETRY: ("Retrying", "nothing that matches has failed or been cancelled"),
    Verb.EDIT: ("Edited", "nothing that matches is still to start"),
    Verb.PURGE: ("Purged", "no finished job matches"),
}


def action_arguments(command: Command) -> Command:
    """Passes `selection`, `everything` and `as_json`."""
    all_option = click.option("--all", "everything", is_flag=True, help="All of your jobs.")
    return selection_arguments(all_option(json_option(command)))


def act(verb: Verb, action: Action, everything: bool, as_json: bool) -> None:
    if is_empty(action.selection) and not everything:
        raise InputError(
            f"say what to {verb}.",
            "Give an id (12, 12/map, last), a name, --state, --where or --all.",
        )
    if everything and action.selection.ids:
        raise InputError("--all means all of your jobs, so it takes no ids.", "Leave one out.")
    affected = Client().act(verb, action)
    for warning in dict.fromkeys(text for job in affected for text in job.warnings):
        warn(warning)
    done, otherwise = _WORDS[verb]
    changed = [job for job in affected if job.tasks]
    if as_json:
        print_json(affected)
    elif not changed:
        if not any(job.warnings for job in affected):
            note(f"Nothing to {verb}: {otherwise}.")
    elif len(changed) > _JOBS_LISTED:
        tasks = sum(job.tasks for job in changed)
        print(f"{done} {plural(tasks, 'task')} of {plural(len(changed), 'job')}.")
    else:
        for job in changed:
            print(f"{done} {plural(job.tasks, 'task')} of job {job.job}.")


@click.command(
    epilog="""\b
Examples:
  rota cancel last
  rota cancel 12/map:3
  rota cancel 12 --where lr=0.1
  rota cancel --state queued      let running tasks finish"""
)
@action_arguments
def cancel(selection: Selection, everything: bool, as_json: bool) -> None:
    """Cancel jobs, steps or tasks.

    A running task gets SIGTERM, and SIGKILL after its grace period. `rota wait` returns once it
    has gone.
    """
    act(Verb.CANCEL, Action(selection=selection), everything, as_json)


@click.command(
    epilog="""\b
Examples:
  rota hold 12
  rota hold 12/report
  rota hold --all"""
)
@action_arguments
def hold(selection: Selection, everything: bool, as_json: bool) -> None:
    """Keep tasks from starting until they are released. Running tasks carry on."""
    act(Verb.HOLD, Action(selection=selection), everything, as_json)


@click.command(
    epilog="""\b
Examples:
  rota release 12
  rota release 12 --where sample=a"""
)
@action_arguments
def release(selection: Selection, everything: bool, as_json: bool) -> None:
    """Let held tasks start."""
    act(Verb.RELEASE, Action(selection=selection), everything, as_json)


@click.command(
    epilog="""\b
Examples:
  rota purge 12
  rota purge --all      every finished job of yours"""
)
@action_arguments
def purge(selection: Selection, everything: bool, as_json: bool) -> None:
    """Forget whole, finished jobs, with their history and the logs that rota kept.

    Outputs, and logs that went to files of yours, are never deleted. Here --state is the job's
    own: succeeded, failed or cancelled. To have this done by age or size, set [retention].
    """
    act(Verb.PURGE, Action(selection=selection), everything, as_json)
