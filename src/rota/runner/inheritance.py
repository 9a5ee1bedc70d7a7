"""What a task would otherwise inherit from whichever command happened to start the server."""

from __future__ import annotations

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager


def lift_cpu_time_limit() -> None:
    """One shell's `ulimit -S -t` must not kill everyone's work."""
    hard = resource.getrlimit(resource.RLIMIT_CPU)[1]
    resource.setrlimit(resource.RLIMIT_CPU, (hard, hard))


@contextmanager
def umask(mask: int | None) -> Iterator[None]:
    usual = None if mask is None else os.umask(mask)
    try:
        yield
    finally:
        if usual is not None:
            os.umask(usual)
