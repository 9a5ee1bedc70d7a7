"""Finding and starting a task's program, and saying plainly why that failed."""

from __future__ import annotations

import errno
import os
import signal
from collections.abc import Mapping, Sequence
from typing import Any

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class LaunchError(Exception):
    """The task could not be started. The text is a sentence for its owner."""


def find(name: str, path: str) -> str:
    """Look a command up as a shell would, from the current directory."""
    if "/" in name:
        return name
    unusable = None
    for folder in path.split(":"):
        if os.path.isfile(candidate := f"{folder or '.'}/{name}"):
            if os.access(candidate, os.X_OK):
                return candidate
            unusable = unusable or candidate
    if unusable:
        return unusable
    raise LaunchError(not_found(name))


def not_found(name: str) -> str:
    if "/" in name:
        return f'Command not found: "{name}".'
    mend = ""
    if os.path.isfile(name):
        mend = f" For the file in its directory, write ./{name}."
    elif " " in name:
        mend = " A command and its arguments must be separate words."
    return f'Command not found: "{name}" is not on the task\'s PATH.{mend}'


def spawn(
    file: str, argv: Sequence[str], env: Mapping[str, str], fds: Sequence[int], terminal: str = ""
) -> int:
    """Start a program as the leader of a new process group, with these as its descriptors.

    With the path of a terminal, it leads a session there, and that replaces the first three.
    """
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate(fds)]
    if terminal:
        actions[:3] = [(os.POSIX_SPAWN_OPEN, to, terminal, os.O_RDWR, 0) for to in range(3)]
    leading: dict[str, Any] = {"setsid": True} if terminal else {"setpgroup": 0}
    try:
        return os.posix_spawn(
            file,
            argv,  # type: ignore[arg-type]
            env,
            file_actions=actions,
            setsigdef=_IGNORED_BY_PYTHON,
            **leading,
        )
    except OSError as error:
        head = _head(file)
        is_script = b"\0" not in head and not head.startswith(b"\xef\xbb\xbf#!")
        if error.errno == errno.ENOEXEC and is_script:
            return spawn("/bin/sh", ["sh", "--", file, *argv[1:]], env, fds, terminal)
        raise LaunchError(flaw(file) or _refusal(file, error)) from None


def flaw(file: str) -> str | None:
    """What is visibly wrong with a file that is meant to be run."""
    if not os.path.exists(file):
        return not_found(file) if os.access(os.path.dirname(file) or ".", os.X_OK) else None
    if os.path.isdir(file):
        return f'"{file}" is a directory, not a program.'
    if not os.access(file, os.X_OK):
        return f'"{file}" is not executable. Try chmod +x.'
    head = _head(file)
    if head.startswith(b"\xef\xbb\xbf#!"):
        return f'"{file}" has a byte order mark before its #! line. Save it without one.'
    if head.startswith(b"#!"):
        if head.endswith(b"\r"):
            return f'"{file}" has Windows (CRLF) line endings in its #! line. Try dos2unix.'
        for interpreter in map(os.fsdecode, head[2:].split()[:1]):
            if not os.path.isfile(interpreter) or not os.access(interpreter, os.X_OK):
                return f'"{file}" has a bad interpreter: "{interpreter}" cannot be run.'
    return None


def _refusal(file: str, error: OSError) -> str:
    if error.errno == errno.ENOEXEC:
        return f'"{file}" is not a program for this kind of machine.'
    if error.errno == errno.E2BIG:
        return "The command's arguments and environment are too long for the system."
    if error.errno == errno.ENOENT:
        if os.path.exists(file):
            return f'"{file}" needs a loader or an interpreter that this machine lacks.'
        return not_found(file)
    return f'Cannot run "{file}": {error.strerror}.'


def _head(file: str) -> bytes:
    try:
        if not os.path.isfile(file):
            return b""
        with open(file, "rb") as stream:
            return stream.read(256).partition(b"\n")[0]
    except OSError:
        return b""
