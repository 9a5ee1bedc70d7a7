"""Noticing that a running server is older than rota itself, or than its settings."""

import os
from contextlib import suppress

from rota import __version__
from rota.cli.output import warn
from rota.client.api import Client
from rota.model.views import ServerView


def warn_if_stale(client: Client, view: ServerView | None = None) -> None:
    view, connection = view or client.server(), client.connection
    mend = " `rota server restart` mends that; tasks carry on." if connection.is_own else ""
    if view.version and view.version != __version__:
        warn(f"the server runs rota {view.version}, and this is {__version__}.{mend}")
    elif connection.is_own and view.started:
        config = connection.home.config_file
        with suppress(OSError):
            # The ctime changes too when an older file is moved into place.
            if view.started < os.stat(config).st_ctime:
                warn(f"the server has not read {config} since it was changed.{mend}")
