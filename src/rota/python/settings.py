"""The job file's keys as keyword arguments, and Python's values as a job file's."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TypedDict

from rota.formats.files import check_utf8
from rota.formats.nodes import Node
from rota.model.errors import InputError, Origin

Path = str | os.PathLike[str]
Command = str | Sequence[Path | float]
"""Shell text, or a program and its arguments."""
Size = str | float
"""Like `"4G"`. A number is MiB."""
Time = str | float | timedelta
"""Like `"90s"` or `"1h30m"`. A number is minutes."""

_DEEPEST = 32
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Needs(TypedDict, total=False):
    """What can still be changed once a task has been submitted."""

    cpus: int
    mem: Size | None
    time: Time | None
    disk: Size | None
    gpus: float
    gpu_mem: Size | None
    gpu_type: str | None
    resources: Mapping[str, int]
    provider: str | Sequence[str] | None
    requires: str | None
    rank: str | None
    retries: int | Mapping[str, object]


class Settings(Needs, total=False):
    """What a task needs, and how it is run."""

    attributes: Mapping[str, object]
    checkpoint: bool | Mapping[str, object]
    cleanup: Command
    conda: Path
    container: Path
    dir: Path
    env: Mapping[str, Path | float]
    export: str | Sequence[str]
    grace: Time
    modules: str | Sequence[str]
    options: Mapping[str, object]
    overflow: bool
    pack: int | str | Mapping[str, object]
    ports: str | Sequence[str] | Mapping[str, object]
    preemptible: bool
    replicas: int
    restart: str
    rule: str
    setup: Command
    sidecars: Mapping[str, object]
    stderr: Path
    stdin: Path
    stdout: Path
    venv: Path


class StepSettings(Settings, total=False):
    each: str | Sequence[str]
    after: str | Mapping[str, object] | Sequence[str | Mapping[str, object]]
    inputs: Path | Sequence[Path]
    outputs: Path | Sequence[Path]
    priority: int
    max_parallel: int


def caller() -> Origin:
    """The line that called into rota, which errors name as they would a job file's."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


def entries(values: Mapping[str, object], origin: Origin, depth: int = 0) -> dict[str, Node]:
    return {str(key): node(value, origin, depth) for key, value in values.items()}


def node(value: object, origin: Origin, depth: int = 0) -> Node:
    if depth > _DEEPEST:
        raise InputError(f"this value is nested more than {_DEEPEST} deep.", "Flatten it.", origin)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        value = value.tolist()
    if isinstance(value, Mapping):
        return Node(entries(value, origin, depth + 1), origin)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return Node([node(item, origin, depth + 1) for item in items], origin)
    return Node(text(value, origin), origin, quoted=isinstance(value, str | os.PathLike))


def text(value: object, origin: Origin) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case timedelta():
            return f"{value.total_seconds():f}s"
        case int() | float():
            return str(value)
        case str() | os.PathLike():
            check_utf8([written := os.fsdecode(value)])
            return written
    raise InputError(
        f"a job cannot hold a value of the type {type(value).__name__}.",
        "Give text, a path, a number, or a list or dict of those.",
        origin,
    )


def written(value: Node) -> object:
    """As plain text, lists and dicts."""
    if isinstance(value.value, dict):
        return {key: written(item) for key, item in value.value.items()}
    return value.value if isinstance(value.value, str) else list(map(written, value.value))
