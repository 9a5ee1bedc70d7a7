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
