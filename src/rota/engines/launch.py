"""The `/bin/sh` text that starts a submission's command, whatever its words hold."""

import os
import re
import shlex
import signal

from rota.engines.interface import Phase, RefusedError, Sighting, Submission
from rota.model.description import Cause

CANNOT_EXECUTE, NOT_FOUND = 126, 127

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SPECIAL = re.compile(rb"[^ -~]|[\\${]")


def lines(submission: Submission, *wrapper: str) -> list[str]:
    """Export the variables, and become the command."""
    for name in submission.env:
        if not _NAME.fullmatch(name):
            raise RefusedError(f"{name!r} cannot be the name of a variable.")
    exports = [f"export {name}={shlex.quote(text)}" for name, text in submission.env.items()]
    written = [*exports, f"exec {shlex.join([*wrapper, *submission.argv])}"]
    if any("\0" in line for line in written):
        raise RefusedError("A command or a variable cannot hold a NUL.")
    return written


def plain(line: str) -> str:
    """The same shell text on one printable line."""
    return line if line.isprintable() else f'eval "$(printf %b {shlex.quote(_octal(line))})"'


def arguments(script: list[str]) -> list[str]:
    """For `/bin/sh`, with none of the script's characters that an engine would interpolate."""
    return ["-c", 'eval "$(printf %b "$1")"', "rota", _octal("; ".join(script))]


def _octal(text: str) -> str:
    return _SPECIAL.sub(lambda found: b"\\0%03o" % found[0][0], os.fsencode(text)).decode()


def exited(native_id: str, host: str | None, code: int, signal_number: int = 0) -> Sighting:
    """A job whose command ended with no word from the engine."""
    if signal_number:
        names = {member.value: member.name for member in signal.Signals}
        reason = f"killed by {names.get(signal_number, f'signal {signal_number}')}"
        return Sighting(native_id=native_id, phase=Phase.ENDED, host=host, reason=reason)
    unstarted = code in (CANNOT_EXECUTE, NOT_FOUND)
    return Sighting(
        native_id=native_id,
        phase=Phase.ENDED,
        host=host,
        exit_code=code,
        cause=Cause.FAILED_TO_START if unstarted else None,
        reason=f"exit code {code}" + (": the command could not be started" if unstarted else ""),
    )
