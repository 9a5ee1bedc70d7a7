"""`rota server start`, `stop`, `restart`, `status`, `run` and `unit`."""

import gc
import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from rota.cli import backups, home_size, wording
from rota.cli.output import json_option, note, print_error, print_fields, print_json, warn
from rota.cli.staleness import warn_if_stale
from rota.client import launch, wire
from rota.client.api import Client
from rota.client.connection import Connection, NoServerError
from rota.model.errors import InputError, Origin, RotaError, UnavailableError
from rota.model.home import Home
from rota.model.views import ServerView

if TYPE_CHECKING:
    from rota.model.config import Config

_ANSWER_WAIT_S = 10
_STOP_WAIT_S = 120
_LOGS_COUNTED = 20_000


@click.group(
    epilog="""\b
Examples:
  rota server status
  rota server restart          take up a changed config or an upgrade; tasks carry on
  rota server stop --cancel    end everything
  rota server backup FILE      save the queue and its history"""
)
def server() -> None:
    """Start, stop, back up or ask after the server.

    You seldom need to: your own server starts on first use, and exits when it has long been
    idle. A shared one is started by its admin.
    """


server.add_command(backups.backup)
server.add_command(backups.restore)


def _client(timeout_s: float = _ANSWER_WAIT_S) -> Client:
    return Client(Connection(may_start=False, timeout_s=timeout_s))


def _look(client: Client) -> ServerView:
    try:
        return client.server()
    except NoServerError:
        connection = client.connection
        home = connection.home.dir if connection.is_own else None
        return ServerView(running=False, pid=None, home=home)


@server.command()
@json_option
def start(as_json: bool) -> None:
    """Start a server in the background. It stays until it is stopped."""
    client = _client()
    connection = client.connection
    # It is asked, since one that has just been killed may still be listening.
    started = not _look(client).running
    if isinstance(connection.route, wire.Tunnel):
        connection.route.may_start = True
    elif started and connection.is_own:
        started = launch.start(connection.home, exit_when_idle=False)
    _announce(client, "Started the server" if started else "Already running", as_json)


def _announce(client: Client, news: str, as_json: bool) -> None:
    view = client.server()
    if as_json:
        print_json(view)
    else:
        print(f"{news} (pid {view.pid}).")
    for caution in view.cautions:
        warn(caution)


@server.command()
@click.option("--cancel", is_flag=True, help="Cancel all work first.")
@json_option
def stop(cancel: bool, as_json: bool) -> None:
    """Stop the server. Running tasks carry on, and the next server collects their outcomes."""
    client = _client()
    view = _look(client)
    connection = client.connection
    if (
        cancel
        and not view.running
        and connection.is_own
        and os.path.exists(connection.home.database)
    ):
        # Tasks outlive their server, and only a server can cancel them.
        launch.start(connection.home, exit_when_idle=False)
        view = client.server()
    if view.running:
        _stop(view, cancel)
    if as_json:
        print_json(ServerView(running=False, pid=None, home=view.home))
    elif view.running:
        print(f"Stopped the server (pid {view.pid}).")
    else:
        note("No server is running.")


@server.command()
@json_option
def restart(as_json: bool) -> None:
    """Replace the server, to take up a changed config or an upgrade. Running tasks carry on."""
    from rota.formats.config import read_config

    client = _client()
    connection = client.connection
    if not connection.is_own:
        raise InputError(
            f"the server at {connection.route.name} cannot be started from here.",
            "Restart its service; or unset ROTA_SERVER, and set ROTA_HOME to that server's home.",
        )
    launch.check_is_ours(connection.home)
    # A mistake there must not cost a working server.
    _check_files(read_config(connection.home.config_file), connection.home.config_file)
    old = _look(client)
    if old.running:
        _stop(old, cancel=False, restarting=True)
    try:
        launch.start(connection.home, exit_when_idle=False)
    except RotaError as error:
        if not old.running:
            raise
        mend = f"{error.mend} The server is now stopped; running tasks carry on.".lstrip()
        raise type(error)(error.cause, mend, error.origin) from None
    _announce(client, f"{'Restarted' if old.running else 'Started'} the server", as_json)


def _check_files(config: "Config", origin: str) -> None:
    policy = config.sharing.policy
    named = (
        *config.hooks,
        config.access.cert,
        config.access.key,
        policy.endswith(".py") and policy,
    )
    for path in named:
        if path and not os.access(path, os.R_OK):
            cause = f"cannot read {path}, which it names."
            raise InputError(cause, "Check the path. The server was left as it is.", Origin(origin))


def _stop(view: ServerView, cancel: bool, restarting: bool = False) -> None:
    client = _client(_STOP_WAIT_S)
    with suppress(NoServerError):  # It may go before its answer arrives.
        client.stop_server(cancel=cancel, restarting=restarting)
    deadline = time.monotonic() + _STOP_WAIT_S
    is_here = isinstance(client.connection.route, wire.Local)
    while _is_alive(view.pid) if is_here else _look(client).pid == view.pid:
        if time.monotonic() > deadline:
            raise UnavailableError(
                f"the server (pid {view.pid}) has not stopped.", f"See server.log in {view.home}."
            )
        time.sleep(0.01)


def _is_alive(pid: int | None) -> bool:
    """A zombie has gone: in a container there may be nobody to reap it."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False


@server.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether a server is running. This never starts one."""
    client = _client()
    view = _look(client)
    connection = client.connection
    if size := home_size.measure(connection, view.home, _LOGS_COUNTED):
        view.database_mib = size.database_mib
        view.logs_mib = None if size.uncounted else size.logs_mib
    if as_json:
        print_json(view)
        return
    print("The server is running." if view.running else "No server is running.")
    print_fields(
        {
            "Pid": view.pid,
            "Version": view.version,
            "Started": view.started
            and f"{wording.date(view.started)} ({wording.ago(view.started)})",
            "Home": view.home,
            "Size": size and f"{size}{' (to limit it, set [retention])' * size.is_large}",
            "Socket": view.socket if view.running else connection.route.name,
            "URL": view.url,
            "Certificate": view.fingerprint and f"SHA-256 {view.fingerprint}",
            "You": f"{view.user}{' (admin)' if view.admin else ''}" if view.shared else None,
            "Config": connection.home.config_file if connection.is_own else None,
            "Log": connection.home.server_log if connection.is_own else None,
        }
    )
    for caution in filter(None, (view.problem, *view.cautions)):
        warn(caution)
    warn_if_stale(client, view)


@server.command(short_help="Run a server in the foreground.")
@click.option("--detach", is_flag=True, hidden=True)
@click.option("--exit-when-idle", is_flag=True, hidden=True)
def run(detach: bool, exit_when_idle: bool) -> None:
    """Run a server in the foreground, logging to stderr, as a service manager expects."""
    gc.disable()  # Until it serves: collections are a seventh of a server's start.
    home = Home.find()
    if detach:
        from rota.runner.inheritance import lift_cpu_time_limit

        launch.detach(home)
        lift_cpu_time_limit()

    from rota.formats.config import read_config

    config = read_config(home.config_file)
    if exit_when_idle and config.access.shared:
        sys.exit(launch.IS_SHARED)

    from rota.api.serve import AlreadyRunningError, serve

    try:
        serve(home, config, exit_when_idle=exit_when_idle)
    except AlreadyRunningError as error:
        if not detach:
            raise
        print_error(str(error))
        sys.exit(launch.HOME_IS_BUSY)


@server.command(short_help="Print a systemd unit for a shared server.")
def unit() -> None:
    """Print a systemd unit for a shared server that runs this copy of rota."""
    from importlib.resources import files

    escaped = sys.executable.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    text = files("rota.cli").joinpath("rota.service").read_text()
    print(text.replace("/usr/bin/python3", f'"{escaped}"'), end="")
