"""Templates: text in which `$name` and `${name}` stand for values, and `$$` for a dollar sign.

`${name:stem}` and the other modifiers take a part of a path, as `{.}` does in GNU parallel.
A value is put in once and never read again, so whatever it holds stays text.
"""

import posixpath
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from rota.model.errors import InputError

MODIFIERS: dict[str, Callable[[str], str]] = {
    "stem": lambda path: posixpath.splitext(path)[0],
    "base": posixpath.basename,
    "dir": lambda path: posixpath.dirname(path) or ".",
    "basestem": lambda path: posixpath.splitext(posixpath.basename(path))[0],
    # For tools that count from 0 what rota counts from 1.
    "less1": lambda word: str(int(word) - 1) if re.fullmatch("[0-9]{1,18}", word) else word,
}
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MARK = re.compile(
    rf"\$(?:(\$)|({NAME.pattern})|\{{({NAME.pattern})(?::({'|'.join(MODIFIERS)}))?\}}|(\{{))"
)


class Slot(NamedTuple):
    name: str
    modifier: str | None


def escape(text: str) -> str:
    """The template that gives exactly this text."""
    return text.replace("$", "$$")


@lru_cache(maxsize=4096)
def parse(template: str) -> tuple[str | Slot, ...]:
    """Literal text and slots by turns, starting and ending with literal text.

    A dollar sign before anything but a name, a brace or another dollar sign is itself.
    """
    parts: list[str | Slot] = []
    literal, at = "", 0
    for mark in _MARK.finditer(template):
        dollar, bare, braced, modifier, broken = mark.groups()
        if broken:
            raise InputError(
                f'"{template[mark.start() :][:40]}" is not of the form ${{name}}.',
                "For a dollar sign write $$.",
            )
        literal += template[at : mark.start()] + (dollar or "")
        at = mark.end()
        if not dollar:
            parts += (literal, Slot(bare or braced, modifier))
            literal = ""
    return (*parts, literal + template[at:])


def names(template: str) -> list[str]:
    return [part.name for part in parse(template) if isinstance(part, Slot)]


def fill_known(template: str, values: Mapping[str, str]) -> list[str]:
    """Fill the slots that have a value. Gives literal text and the other names, by turns."""
    pieces = [""]
    for part in parse(template):
        if isinstance(part, str):
            pieces[-1] += part
        elif (value := values.get(part.name)) is None:
            pieces += (part.name, "")
        else:
            pieces[-1] += MODIFIERS[part.modifier](value) if part.modifier else value
    return pieces


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill the slots that have a value, and show the others as `${name}`."""
    if "$" not in template:
        return template
    return show_open(fill_known(template, values))


def show_open(pieces: list[str]) -> str:
    """Join what `fill_known` gave, with the names that it left written as `${name}`."""
    return "".join(f"${{{piece}}}" if at % 2 else piece for at, piece in enumerate(pieces))
