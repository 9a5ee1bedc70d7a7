"""`rota ui`."""

import os
import socket
from urllib.parse import urlsplit

import click
from msgspec.structs import replace

from rota.cli.arguments import Whole
from rota.cli.output import json_option, note, print_json
from rota.client.api import Client
from rota.client.wire import Remote, Tunnel
from rota.model.errors import InputError, Origin
from rota.model.logins import LoginRequest, LoginView


@click.command(
    epilog="""\b
Examples:
  rota ui
  rota ui --port 7448     the same port every time, for a standing SSH tunnel"""
)
@click.option(
    "--port",
    type=Whole(1, 65535),
    metavar="N",
    help="Serve on this port of the server's 127.0.0.1. By default, the last one or any.",
)
@click.option("--no-open", is_flag=True, help="Do not start a browser.")
@json_option
def ui(port: int | None, no_open: bool, as_json: bool) -> None:
    """Print an address that logs a browser in to the web pages, and open it.

    The address works once, within ten minutes. The browser then stays logged in for a week.
    """
    client = Client()
    route = client.connection.route
    if isinstance(route, Remote) and port:
        cause = f"the pages of {route.url} are on that port."
        raise InputError(cause, "Leave this option out.", Origin("--port"))
    wanted = None if isinstance(route, Remote) else port or 0
    login = client.post(LoginView, "/v1/logins", LoginRequest(port=wanted))
    if isinstance(route, Remote):  # The server may not know the name by which we reach it.
        login = replace(login, url=f"{route.url}/login?{urlsplit(login.url).query}")
    if as_json:
        print_json(login)
        return
    print(login.url, flush=True)
    note("It logs one browser in, within ten minutes.")
    if isinstance(route, Tunnel):
        _explain_tunnel(login, route.url, "First, on this machine")
    elif login.port and "SSH_CONNECTION" in os.environ:
        _explain_tunnel(
            login, _this_machine(), "For a browser on your own machine, first run there"
        )
    elif not no_open:
        _open(login.url)


def _explain_tunnel(login: LoginView, destination: str, lead: str) -> None:
    note(f"{lead}:\n  ssh -N -L {login.port}:127.0.0.1:{login.port} {destination}")
    if login.tls_url:
        note(f"Or, with no tunnel: {login.tls_url}")


def _this_machine() -> str:
    user = os.environ.get("USER")
    return f"{user}@{socket.gethostname()}" if user else socket.gethostname()


def _open(url: str) -> None:
    """With no display, `webbrowser` would hand the terminal to a text browser."""
    if any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        import webbrowser

        webbrowser.open(url)
