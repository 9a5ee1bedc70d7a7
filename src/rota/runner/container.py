"""Running a task's command under Apptainer, or under Singularity, which takes the same options."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from . import program
from .program import LaunchError
from .protocol import Container

_REFUSED = 255
_FATAL = re.compile(r"^(?:\x1b\[[0-9;]*m)?FATAL: {2,3}(?:\x1b\[[0-9;]*m)? ?(.+)\s*\Z", re.MULTILINE)


def find_runtime(container: Container, path: str) -> str:
    command = container["command"]
    try:
        file = program.find(command, path)
    except LaunchError:
        file = ""
    if not os.path.exists(file):
        raise LaunchError(
            f'Cannot start its container: "{command}" was not found. Install Apptainer, or set '
            "the provider's container_command."
        )
    return file


def wrap(
    container: Container,
    argv: list[str],
    start: str,
    visible: Iterable[str],
    gpus: bool,
    wrapped: bool = False,
) -> list[str]:
    image = container["image"]
    if image.startswith("/") and not os.path.exists(image):
        raise LaunchError(f'Cannot start its container: there is no image "{image}".')
    # Without --no-eval, Apptainer runs any `$(...)` in a variable's value. Without --quiet, its
    # remarks would pass for the task's own.
    words = [container["command"], "--quiet", "exec", "--no-eval"]
    words += [] if wrapped else ["--pwd", start]
    for path in _outermost([container["folder"], start, *visible]):
        # Unlike --bind, this takes any path: its fields are CSV.
        quoted = path.replace('"', '""')
        words += ["--mount", f'type=bind,"source={quoted}","destination={quoted}"']
    return [*words, *["--nv"] * gpus, *container["flags"], image, *argv]


def forwarded(container: Container, variables: Mapping[str, str]) -> dict[str, str]:
    """In this form, variables win over the image's own, and outlast `--cleanenv`."""
    is_singularity = "singularity" in os.path.basename(container["command"])
    prefix = "SINGULARITYENV_" if is_singularity else "APPTAINERENV_"
    return {prefix + name: value for name, value in variables.items()}


def refusal(exit_code: int | None, stderr: int) -> str | None:
    """Why the runtime gave up, if it did. It says so only on the task's standard error."""
    if exit_code != _REFUSED or not os.path.isfile(path := f"/proc/self/fd/{stderr}"):
        return None
    try:
        with open(path, "rb") as file:
            file.seek(max(os.fstat(stderr).st_size - 4096, 0))
            said = _FATAL.search(file.read(4096).decode(errors="replace"))
    except OSError:
        return None
    return f"Cannot start its container: {said[1].strip()[:500].rstrip('.')}." if said else None


def _outermost(paths: Iterable[str]) -> list[str]:
    """Those that are not seen through another. A link may lead out of the folder that holds it."""
    spellings = {spell(path) for path in paths for spell in (os.path.abspath, os.path.realpath)}
    kept: list[str] = []
    for path in sorted(spellings - {"/"}):
        if not any(path.startswith(f"{outer}/") for outer in kept):
            kept.append(path)
    return kept
