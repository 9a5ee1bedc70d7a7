"""Catching an attempt that exits 0 because it found what an unfinished one had left.

While attempts at some outputs have yet to end well, a small file holds what the outputs were like
before the first. So it does not matter which job or machine makes the next attempt.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b

from . import stamps

_SUFFIX = ".unfinished"
_TICK_S = 0.02


class Leftovers:
    def __init__(self, job_folder: str, notes_folder: str, outputs: Sequence[str]) -> None:
        self._folder = job_folder
        # A folder that is listed beside a file in it is there for other tasks to write to as well.
        parents = {parent for output in outputs for parent in stamps.parents(output)}
        self._outputs = sorted(set(outputs) - parents)
        name = blake2b(os.fsencode("\0".join(self._outputs)), digest_size=12).hexdigest()
        self._mark = os.path.join(job_folder, notes_folder, name + _SUFFIX)
        self._left: bytes | None = None

    def begin(self) -> None:
        state, changed = stamps.state(self._folder, self._outputs)
        try:
            with open(self._mark, "xb", buffering=0) as file:
                file.write(state)
        except FileExistsError:
            with suppress(OSError), open(self._mark, "rb") as file:
                if file.read(len(state)) != state:
                    self._left = state
                    _outlast(changed)
        except OSError:
            pass

    def untouched(self) -> str | None:
        """One of the outputs, if all are still just as an unfinished attempt left them."""
        if self._left and self._left == stamps.state(self._folder, self._outputs)[0]:
            return self._outputs[0]
        return None

    def clear(self) -> None:
        with suppress(OSError):
            os.unlink(self._mark)


def _outlast(changed_ns: int) -> None:
    """A file's times are coarse, and writing it again within one tick would not show."""
    tick = _TICK_S + (changed_ns % 10**9 == 0)
    time.sleep(min(max(changed_ns / 1e9 + tick - time.time(), 0), tick))
