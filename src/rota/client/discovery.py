"""Which server a command means: the one named, a named home's, the machine's, or its own."""

import os

from rota.client.wire import Local, Remote, Route, Tunnel
from rota.model.errors import InputError, Origin, UnavailableError
from rota.model.shared_socket import SHARED_SOCKET, is_trusted

_SERVER, _TOKEN = Origin("ROTA_SERVER"), Origin("ROTA_TOKEN")


def other_server() -> Route | None:
    """None means the server of the user's own home."""
    if named := os.environ.get("ROTA_SERVER", "").strip():
        return _named(named)
    if not os.environ.get("ROTA_HOME") and is_trusted(SHARED_SOCKET):
        return Local(SHARED_SOCKET)
    return None


def _named(named: str) -> Route:
    scheme, is_url, _ = named.partition("://")
    if not is_url:
        if "/" not in named and named.rpartition(":")[2].isdigit() and ":" in named:
            raise InputError(f'"{named}" has no scheme.', f"Write https://{named}.", _SERVER)
        return Local(os.path.abspath(os.path.expanduser(named)))
    if scheme == "ssh":
        return Tunnel(named)
    if scheme == "https":
        return _remote(named)
    raise InputError(
        f"a server cannot be reached by {scheme}://.",
        "Give the path of its socket, ssh://HOST, or https://HOST:PORT.",
        _SERVER,
    )


def _remote(url: str) -> Remote:
    from rota.runner import pinned

    try:
        pinned.host_and_port(url)
    except ValueError:
        mend = "Write it like https://lab.example.org:7447."
        raise InputError("this is not a server's URL.", mend, _SERVER) from None
    mend = "`rota token create`, on the server's machine, makes one."
    if not (text := os.environ.get("ROTA_TOKEN")):
        raise UnavailableError(f"the server at {url} needs a token in ROTA_TOKEN.", mend)
    try:
        return Remote(url.rstrip("/"), pinned.Token.parse(text))
    except ValueError as error:
        raise UnavailableError(f"{error}.", mend, _TOKEN) from None
