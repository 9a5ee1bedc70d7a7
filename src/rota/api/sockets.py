"""A server's Unix sockets as files: their folders, their modes, and what a crash left."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rota.model.errors import UnavailableError
from rota.model.home import socket_address

_MEND = "Set `socket`, under [server] in the config, to another path."


def bind(path: str, *, for_everyone: bool) -> socket.socket:
    """Not yet listening. Call it before any thread starts, as it changes the umask for a moment."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        with _umask(0o022):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        _clear(path)
        # A chmod afterwards could be led astray by a symbolic link.
        with socket_address(path) as address, _umask(0o111 if for_everyone else 0o177):
            listener.bind(address)
    except OSError as error:
        listener.close()
        cause = f"cannot listen at {path}: {error.strerror or error}."
        raise UnavailableError(cause, _MEND) from None
    return listener


def _clear(path: str) -> None:
    """Remove what a dead server left, and nothing else."""
    with suppress(FileNotFoundError):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise OSError("a file that is not a socket is there")
        with socket.socket(socket.AF_UNIX) as probe, socket_address(path) as address:
            probe.setblocking(False)
            with suppress(ConnectionRefusedError):
                probe.connect(address)
                raise OSError("another server listens there")
        os.unlink(path)


@contextmanager
def _umask(mask: int) -> Iterator[None]:
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)
