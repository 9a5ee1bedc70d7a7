"""How a GPU type that was asked for is compared with a name."""

from collections.abc import Iterable
from itertools import pairwise


def gpu_type_matches(wanted: str, name: str) -> bool:
    """A type matches any part of the name that is made of whole words, in any case."""
    return _words(wanted) in _words(name)


def narrowest_gpu_type(types: Iterable[str]) -> str | None:
    """The type whose GPUs suit all of these, if each is a narrower form of the one before."""
    ordered = sorted(types, key=lambda one: (len(_words(one)), one))
    nested = all(gpu_type_matches(wide, narrow) for wide, narrow in pairwise(ordered))
    return ordered[-1] if ordered and nested else None


def _words(name: str) -> str:
    spaced = "".join(char if char.isalnum() else " " for char in name.lower())
    return f" {' '.join(spaced.split())} "
