"""The built-in functions. Importing a module registers what it defines."""

from rota.classad.functions import (  # noqa: F401
    commands,
    conversions,
    lists,
    numbers,
    patterns,
    reflection,
    stringlists,
    strings,
    times,
    versions,
)
from rota.classad.functions.times import may_read_clock

__all__ = ["may_read_clock"]
