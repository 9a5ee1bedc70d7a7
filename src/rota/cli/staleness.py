"""Noticing that a running server is older than rota itself, or than its settings."""

import os
from contextlib import suppress

from rota import __version__
from rota.cli.output import warn
from rota.client.api import Client
from rota.model.views import ServerView

MEND = "`rota server restart` mends that; tasks carry on."


def warn_if_stale(client: Client, view: ServerView | None = None) -> None:
    if stale := staleness(client, view or client.server()):
        warn(f"{stale} {MEND}" if client.connection.is_own else stale)


def staleness(client: Client, view: ServerView) -> str | None:
    if view.version and view.version != __version__:
        return f"the server runs rota {view.version}, and this is {__version__}."
    if client.connection.is_own and view.started:
        config = client.connection.home.config_file
        with suppress(OSError):
            # The ctime changes too when an older file is moved into place.
            if view.started < os.stat(config).st_ctime:
                return f"the server has not read {config} since it was changed."
    return None
