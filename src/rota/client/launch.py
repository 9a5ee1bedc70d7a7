"""Starting a home's server in the background: once, however many commands race to."""

import fcntl
import os
import signal
import subprocess
import sys
import time

from rota.client.wire import listening
from rota.model.errors import InputError, RotaError, UnavailableError
from rota.model.home import Home

HOME_IS_BUSY = os.EX_TEMPFAIL
"""The exit status of a detached server that found another holding the home."""
IS_SHARED = os.EX_NOPERM
"""The exit status of a server that was started on first use, and found that it is a shared one."""

_KILLED = -signal.SIGKILL % 256
_BUSY_WAIT_S = 60
_ERROR_MARK = "error: "


class NotOnDemandError(UnavailableError):
    """Starting this home's server is for its admin to do."""


def start(home: Home, *, exit_when_idle: bool) -> bool:
    """Return once a server listens, and say whether this call started it."""
    try:
        if listening(home.socket):
            return False
        check_is_ours(home)
        _make_folders(home)
        with open(f"{home.dir}/run/start.lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            deadline = time.monotonic() + _BUSY_WAIT_S
            while not listening(home.socket):
                status, said = _spawn(home, exit_when_idle)
                if status == 0:
                    return True
                # Another server is on its way in or out, or this one was killed as it started.
                if status not in (HOME_IS_BUSY, _KILLED) or time.monotonic() > deadline:
                    raise _start_up_error(home, status, said)
                time.sleep(0.2)
    except OSError as error:
        raise UnavailableError(
            f"cannot start a server in {home.dir}: {error.strerror}.",
            "Set ROTA_HOME to a folder that you can write to.",
        ) from None
    return False


def check_is_ours(home: Home) -> None:
    """Root would run the owner's tasks and hooks as root, and leave files of its own there."""
    private = os.path.dirname(home.socket)
    if os.geteuid() == 0 and os.path.exists(private) and os.stat(private).st_uid != 0:
        raise NotOnDemandError(
            f"{home.dir} is another account's home, so root does not start its server.",
            "Start it from that account.",
        )


def detach(home: Home) -> None:
    """Return in a child that belongs to no command.

    This process exits with 0 as soon as a server listens, or else with the child's status.
    """
    child = os.fork()
    if child == 0:
        os.setsid()
        return
    while not listening(home.socket):
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            os._exit(os.waitstatus_to_exitcode(status) % 256 or 1)
        time.sleep(0.005)
    os._exit(0)


def _make_folders(home: Home) -> None:
    os.makedirs(home.dir, 0o700, exist_ok=True)
    os.makedirs(os.path.dirname(home.socket), 0o700, exist_ok=True)


def _spawn(home: Home, exit_when_idle: bool) -> tuple[int, str]:
    """Give the exit status of `detach`, and what was logged meanwhile."""
    argv = [sys.executable, "-P", "-m", "rota", "server", "run", "--detach"]
    with open(os.open(home.server_log, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "rb") as log:
        begin = log.seek(0, os.SEEK_END)
        status = subprocess.call(
            [*argv, "--exit-when-idle"] if exit_when_idle else argv,
            cwd="/",
            env=_environment(home),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        return status % 256, os.pread(log.fileno(), 2**20, begin).decode(errors="replace")


def _environment(home: Home) -> dict[str, str]:
    """This environment, with the paths that lead to the home made absolute."""
    env = dict(os.environ)
    if env.get("ROTA_HOME"):
        env["ROTA_HOME"] = home.dir
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME"):
        if env.get(name):
            env[name] = os.path.abspath(env[name])
    return env


def _start_up_error(home: Home, status: int, said: str) -> RotaError:
    if status == IS_SHARED:
        return NotOnDemandError(
            f"the shared server of {home.dir} is not running, and never starts by itself.",
            "Start its service, or: rota server start",
        )
    _, found, message = f"\n{said}".rpartition(f"\n{_ERROR_MARK}")
    if found:
        kind = InputError if status == InputError.exit_status else UnavailableError
        return kind(message.rstrip())
    last_line = said.rstrip().rpartition("\n")[2]
    return UnavailableError(
        f"the server could not start. {last_line}".rstrip(), f"Its log is {home.server_log}."
    )
