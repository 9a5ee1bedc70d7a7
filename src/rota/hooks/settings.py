"""The values that a hook may set. Each is checked as it is assigned, so an error has a line."""

import math
import os
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, cast

from rota.model import units
from rota.model.errors import InputError
from rota.model.job import Attribute
from rota.model.limits import MAX_EXPRESSION_LENGTH, MAX_NUMBER

Read = TypeVar("Read")
Write = TypeVar("Write")


class Setting(Generic[Read, Write]):
    """An attribute that takes a `Write` and gives back a `Read`."""

    def __init__(self, check: Callable[[Any], Read]) -> None:
        self._check = check

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, subject: object, owner: type | None = None) -> Read:
        return cast(Read, self if subject is None else vars(subject)[self._name])

    def __set__(self, subject: object, value: Write) -> None:
        vars(subject)[self._name] = checked(self._name, self._check, value)


def checked(name: str, check: Callable[[Any], Read], value: object) -> Read:
    try:
        return check(value)
    except InputError as error:
        raise InputError(f"{name}: {error.cause}", error.mend) from None


def mib(size: str) -> int:
    """A size such as `"8G"` in MiB, to compare with a request."""
    return units.parse_size(text(size))


def seconds(time: str) -> int:
    """A time such as `"1h30m"` in seconds, to compare with a request."""
    # Elsewhere a bare number is minutes, and in a hook a number is seconds: neither is safe.
    if text(time).strip().replace(".", "").isdigit():
        raise InputError(f'"{time}" has no unit.', 'Write it like "90s" or "1h".')
    return units.parse_duration(time)


def wrong(value: object, wanted: str, mend: str = "") -> InputError:
    return InputError(f"{reprlib.repr(value)} is not {wanted}.", mend)


def optional(check: Callable[[Any], Read]) -> Callable[[Any], Read | None]:
    return lambda value: None if value is None else check(value)


def whole(least: int) -> Callable[[Any], int]:
    def check(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, int):
            raise wrong(value, "a whole number")
        if not least <= value <= MAX_NUMBER:
            raise wrong(value, f"between {least:,} and {MAX_NUMBER:,}")
        return int(value)

    return check


def amount(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise wrong(value, "a number")
    if not 0 <= value <= MAX_NUMBER:
        raise wrong(value, f"between 0 and {MAX_NUMBER:,}")
    return int(value) if value == int(value) else float(value)


def size(value: object) -> int:
    return whole(1)(mib(value) if isinstance(value, str) else math.ceil(amount(value)))


def delay(value: object) -> float:
    return seconds(value) if isinstance(value, str) else amount(value)


def duration(value: object) -> int:
    return whole(1)(math.ceil(delay(value)))


def text(value: object) -> str:
    if not isinstance(value, str):
        raise wrong(value, "text")
    if "\0" in value:
        raise InputError(f"{reprlib.repr(value)} holds a NUL character.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise wrong(value, "valid Unicode") from None
    return value


def word(value: object) -> str:
    if not (found := text(value)):
        raise InputError("it cannot be empty.")
    return found


def path(value: object) -> str:
    return word(_unwrapped(value))


def expression(value: object) -> str:
    from rota import classad

    written = word(value)
    if len(written) > MAX_EXPRESSION_LENGTH:
        raise InputError(f"an expression has at most {MAX_EXPRESSION_LENGTH:,} characters.")
    try:
        classad.parse(written)
    except classad.ClassAdSyntaxError as error:
        raise InputError(
            f"in {reprlib.repr(written)}, column {error.column}: {error.cause}", error.mend
        ) from None
    return written


def words(value: object) -> list[str]:
    return [word(member) for member in _members(value)]


def command(value: object) -> list[str]:
    argv = [text(_unwrapped(member)) for member in _members(value)]
    if not argv or not argv[0]:
        raise InputError("it names no program.")
    return argv


def resources(value: object) -> dict[str, int]:
    return {name: checked(name, whole(1), count) for name, count in _items(value)}


def variables(value: object) -> dict[str, str]:
    found = {name: checked(name, text, _unwrapped(content)) for name, content in _items(value)}
    for name in found:
        if "=" in name:
            raise wrong(name, "a variable's name")
    return found


def attributes(value: object) -> dict[str, Attribute]:
    from rota.classad import is_name

    found = {name: checked(name, _attribute, content) for name, content in _items(value)}
    for name in found:
        if not is_name(name):
            raise wrong(name, "an attribute's name", 'Use letters, digits and "_".')
    return found


def _attribute(value: object) -> Attribute:
    return [*map(_scalar, value)] if isinstance(value, list | tuple) else _scalar(value)


def _scalar(value: object) -> bool | int | float | str:
    if isinstance(value, str):
        return text(value)
    if not isinstance(value, int | float):
        raise wrong(value, "text, a number, True, False or a list of those")
    if not -(2**63) <= value < 2**63:
        raise wrong(value, "a number that an ad can hold")
    return value


def _unwrapped(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _members(value: object) -> list[object]:
    if not isinstance(value, list | tuple):
        raise wrong(value, "a list")
    return list(value)


def _items(value: object) -> list[tuple[str, object]]:
    if not isinstance(value, Mapping):
        raise wrong(value, "a dict")
    return [(checked("a name", word, name), content) for name, content in value.items()]
