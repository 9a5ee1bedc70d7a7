"""`rota server backup` and `restore`."""

import click

from rota.cli import wording
from rota.cli.output import harmless_lines, json_option, print_json
from rota.client import launch
from rota.client.connection import Connection
from rota.model.errors import InputError
from rota.model.home import Home
from rota.model.units import format_size, plural


@click.command(
    epilog="""\b
Examples:
  rota server backup rota.tar.gz
  rota server backup --logs /backups     a new file there, named by the time"""
)
@click.argument("file")
@click.option("--logs", is_flag=True, help="Include the tasks' logs.")
@click.option("--force", is_flag=True, help="Replace an earlier backup of this name.")
@json_option
def backup(file: str, logs: bool, force: bool, as_json: bool) -> None:
    """Save the database, config and certificate in one file.

    The server may be running. The file holds secrets, so only you can read it. It holds no
    outputs, and none of the files that the config names.
    """
    from rota.service.backups.making import back_up

    view = back_up(_own_home(), file, logs=logs, replace=force)
    if as_json:
        print_json(view)
        return
    _say(
        f"Saved {_jobs(view.jobs, view.unfinished)} in {view.path} "
        f"({format_size(max(view.size_mib, 1))}).",
        f"It holds: {', '.join(view.holds)}." + ("" if logs else " For the logs too, add --logs."),
    )


@click.command(
    epilog="""\b
Examples:
  rota server stop && rota server restore rota.tar.gz
  ROTA_HOME=new-home rota server restore rota.tar.gz"""
)
@click.argument("file")
@click.option("--stop-tasks", is_flag=True, help="End the tasks that still run on this machine.")
@json_option
def restore(file: str, stop_tasks: bool, as_json: bool) -> None:
    """Go back to a backup. The server must be stopped.

    The backup is checked first, and what it replaces is kept in a folder of the home. Jobs that
    were unfinished in it carry on from there, so tasks that have ended since may run again.
    """
    from rota.service.backups import restoring

    view = restoring.restore(_own_home(), file, stop_tasks=stop_tasks)
    if as_json:
        print_json(view)
        return
    _say(
        f"Restored {_jobs(view.jobs, view.unfinished)} as of {wording.date(view.made)}. "
        f"The next job will be {view.next_job}.",
        view.replaced and f"What was replaced is in {view.replaced}.",
        view.other_config and f"The config stays as it is. The backup's is {view.other_config}.",
        "Tokens that were revoked since then are valid again: see `rota token list`.",
        "Unfinished jobs carry on when the server starts, and may repeat what ran since then."
        if view.unfinished
        else None,
    )


def _own_home() -> Home:
    connection = Connection(may_start=False)
    if not connection.is_own:
        raise InputError(
            f"the files of the server at {connection.route.name} are not this command's to use.",
            "On its machine and as its account, unset ROTA_SERVER and set ROTA_HOME to its home.",
        )
    launch.check_is_ours(connection.home)
    return connection.home


def _jobs(jobs: int, unfinished: int) -> str:
    return plural(jobs, "job") + (f" ({unfinished:,} unfinished)" if unfinished else "")


def _say(*lines: str | None) -> None:
    print(harmless_lines("\n".join(filter(None, lines))))
