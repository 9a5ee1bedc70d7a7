"""Keeping the cycle collector away from work that makes many objects, all of which stay alive."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 50_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Searching them for garbage as they grow would double the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                gc.freeze()  # With the next line, this makes them old without a search.
                gc.unfreeze()
            gc.enable()
