"""Reaching the server of another machine: each request is a session of one lasting ssh login.

The session runs `rota tunnel` there. A password or a code is asked for on the terminal, once.
"""

import errno
import os
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache

from rota.client.wire import NoListenerError
from rota.model import hosts
from rota.model.errors import InputError, Origin, UnavailableError
from rota.model.job import JobSpec

OPEN, NO_SERVER, NO_FOLDER = b"rota-tunnel-open\n", b"rota-no-server\n", b"rota-no-folder\n"
"""What the other end says before all else."""

_PERSIST_S = 600
_SSH_FAILED, _NOT_FOUND = 255, 127
_MOST_NOISE = 2**20
_TUNNEL = ("sh", "-c", 'PATH="$PATH:$HOME/.local/bin" exec rota tunnel "$@"', "rota")
_sessions: list[subprocess.Popen[bytes]] = []


def connect(url: str, may_start: bool = True) -> socket.socket:
    """A stream to the server there, for one request."""
    peer, answer = _call(url, ["--start"] * may_start)
    if answer != OPEN:
        peer.close()
        raise NoListenerError
    return peer


def folder_warnings(url: str, job: JobSpec) -> list[str]:
    """Files do not travel to a server, so it needs the job's folder under the same name."""
    if all(os.path.isabs(step.dir or "") for step in job.steps):
        return []
    peer, answer = _call(url, ["--folder", job.dir])
    peer.close()
    if answer == OPEN:
        return []
    return [
        f"{_destination(url)} has no folder {job.dir}, and no files are sent there, so tasks will "
        "fail to start. Submit from a folder that both machines have, or give an absolute --dir."
    ]


def private_control_path(ssh: Sequence[str], to: hosts.Destination, kept_by: str) -> str:
    from rota.runner.errands import MakeFolder

    path = hosts.control_path(ssh, to, kept_by, os.geteuid())
    MakeFolder(os.path.dirname(path), strict=True).perform()
    return path


def _destination(url: str) -> hosts.Destination:
    try:
        return hosts.destination(url)
    except InputError as error:
        raise error.at(Origin("ROTA_SERVER")) from None


@cache
def _command(url: str) -> list[str]:
    """A config that shares connections by itself is left to do so."""
    to = _destination(url)
    try:
        told = subprocess.run(["ssh", "-G", *to.arguments], capture_output=True, check=False)
    except FileNotFoundError:
        raise UnavailableError(f"{url} needs ssh, which is not on PATH.") from None
    sharing = []
    if b"\ncontrolpath " not in told.stdout:
        sharing = ["-S", private_control_path(["ssh"], to, "client"), "-o", "ControlMaster=auto"]
        sharing += ["-o", f"ControlPersist={_PERSIST_S}"]
    return ["ssh", *sharing, *hosts.KEEP_ALIVE, *hosts.PLAIN, *to.arguments, hosts.OPENING]


def _call(url: str, arguments: Sequence[str]) -> tuple[socket.socket, bytes]:
    argv = _command(url)
    _sessions[:] = [session for session in _sessions if session.poll() is None]
    ours, theirs = socket.socketpair()
    with tempfile.TemporaryFile() as said:
        with theirs:
            session = subprocess.Popen(
                argv, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=said
            )
        _sessions.append(session)
        if _hear(ours, [hosts.READY]):
            ours.sendall(hosts.login_line([*_TUNNEL, *arguments]))
            if answer := _hear(ours, [OPEN, NO_SERVER, NO_FOLDER]):
                return ours, answer
        ours.close()
        status = session.wait()
        said.seek(0)
        raise _failure(url, status, said.read().decode(errors="replace").strip())


def _hear(peer: socket.socket, awaited: Sequence[bytes]) -> bytes | None:
    """Skip what start-up files print. The other end then waits, so nothing is read past it."""
    heard = b""
    while len(heard) < _MOST_NOISE:
        try:
            data = peer.recv(2**16)
        except ConnectionError:
            break
        if not data:
            break
        heard += data
        for word in awaited:
            if word in heard:
                return word
    return None


def _failure(url: str, status: int, said: str) -> Exception:
    host, last_line = _destination(url), said.rpartition("\n")[2].strip().rstrip(".")
    if status == _SSH_FAILED or status < 0:
        # As an error of the network's, it is sat out by a command that waits for work.
        return OSError(errno.EHOSTUNREACH, last_line or "the connection was closed")
    if status == _NOT_FOUND:
        return UnavailableError(
            f"{host} has no rota command.", "Install it there, on the PATH that a login gives."
        )
    _, marked, error = f"\n{said}".rpartition("\nerror: ")
    return UnavailableError(f"on {host}, {error if marked else f'rota failed: {last_line}.'}")
