"""`rota tunnel`: the far end of `ROTA_SERVER=ssh://HOST`. Nobody types it."""

import os
import socket
import threading
from contextlib import suppress

import click

from rota.client import ssh
from rota.client.connection import Connection, NoServerError


@click.command(hidden=True)
@click.option("--start", is_flag=True, help="Start a server if none is running.")
@click.option("--folder", help="Only say whether this folder is here.")
def tunnel(start: bool, folder: str | None) -> None:
    """Join standard input and output to this machine's server."""
    if folder is not None:
        os.write(1, ssh.OPEN if os.path.isdir(folder) else ssh.NO_FOLDER)
        return
    # Machines that share a home share its start-up files, and this one would call itself.
    if os.environ.get("ROTA_SERVER", "").strip().startswith("ssh://"):
        del os.environ["ROTA_SERVER"]
    connection = Connection(may_start=start)
    if connection.route.headers:  # The request is passed on as it is, with no token.
        del os.environ["ROTA_SERVER"]
        connection = Connection(may_start=start)
    try:
        server = connection.open()
    except NoServerError:
        os.write(1, ssh.NO_SERVER)
        return
    server.settimeout(None)
    threading.Thread(target=_pass_on, args=(server,), daemon=True).start()
    with suppress(OSError), open(1, "wb", closefd=False) as client:
        data = ssh.OPEN
        while data:
            client.write(data)
            client.flush()
            data = server.recv(2**16)


def _pass_on(server: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 2**16):
            server.sendall(data)
        server.shutdown(socket.SHUT_RDWR)  # The client has gone, perhaps out of a long wait.
