"""Naming a host for `ssh`, and having it run a command whatever the login shell there."""

import os
import re
import shlex
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from rota.model.errors import InputError

_DESTINATION = re.compile(
    r"(?:ssh://)?(?:(?P<user>\w[\w.@+-]*)@)?"
    r"(?:(?P<host>\w[\w.+-]*)|\[(?P<address>[0-9a-fA-F:.]+)\])(?::(?P<port>\d{1,5}))?/?",
    re.ASCII,
)

READY = b"rota-is-listening\n"
OPENING = f"exec sh -c 'echo {READY.decode().strip()}; read -r line; eval \"$line\"'"
"""All that the login shell has to parse, in words that sh, csh and fish read alike.

What comes before `READY` is the noise of start-up files. Only then is the real command sent, as
one line of standard input, so that no such file can swallow it.
"""
_LOGIN = (
    'if command -v bash >/dev/null; then exec bash -lc \'exec "$@" <&3 3<&-\' rota "$@"; fi;'
    ' exec "$@" <&3 3<&-'
)

KEEP_ALIVE = ("-o", "ServerAliveInterval=15", "-o", "ServerAliveCountMax=3")
PLAIN = (
    *("-T", "-x", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none"),
    *("-o", "PermitLocalCommand=no", "-o", "ConnectTimeout=20"),
)
"""Undoes what a user's config adds for sessions at a terminal."""


class Destination(NamedTuple):
    host: str
    user: str | None = None
    port: int | None = None

    def __str__(self) -> str:
        return self.host

    @property
    def arguments(self) -> list[str]:
        """The last of ssh's arguments before a command."""
        user = ["-l", self.user] if self.user else []
        port = ["-p", str(self.port)] if self.port else []
        return [*user, *port, "--", self.host]


def destination(text: str) -> Destination:
    found = _DESTINATION.fullmatch(text) if len(text) <= 300 else None
    port = int(found["port"]) if found and found["port"] else None
    if not found or not (port is None or 0 < port < 2**16):
        raise InputError(
            f"{text[:300]!r} does not name a host for ssh.",
            "Write [USER@]HOST[:PORT], or the name of a Host in ~/.ssh/config.",
        )
    return Destination(found["host"] or found["address"], found["user"], port)


def login_line(argv: Sequence[str]) -> bytes:
    """The answer to `READY`: run this, with the PATH that a login would give.

    The program's name may start with `~/`. The rest is taken as it stands.
    """
    home, program = ("~/", argv[0][2:]) if argv[0].startswith("~/") else ("", argv[0])
    words = shlex.join([program, *argv[1:]]).replace("\n", "'\"$newline\"'")
    newline = "newline=$(printf '\\n.'); newline=${newline%.}"
    return os.fsencode(f"{newline}; set -- {home}{words}; exec 3<&0 </dev/null; {_LOGIN}\n")


def control_path(ssh: Sequence[str], to: Destination, kept_by: str, uid: int) -> str:
    """Where a master listens. A home may be too deep for a socket's name, or be on NFS."""
    name = blake2b(ascii([*ssh, to, kept_by]).encode(), digest_size=10).hexdigest()
    return f"/tmp/rota-ssh-{uid}/{name}"
