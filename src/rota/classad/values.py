"""The values of the language, and the C-like rules for its numbers and strings."""

import enum
import string
from dataclasses import dataclass
from typing import Final, TypeAlias


class Special(enum.Enum):
    """The two values that are not answers. Both are falsy, so neither passes for `true`."""

    UNDEFINED = "undefined"
    ERROR = "error"

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return self.name


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR


@dataclass(frozen=True, slots=True)
class AbsTime:
    """An instant in seconds since 1970, seen from a zone `offset` seconds east of Greenwich."""

    seconds: int
    offset: int


@dataclass(frozen=True, slots=True)
class RelTime:
    """A length of time."""

    seconds: float


Scalar: TypeAlias = bool | int | float | str | Special | AbsTime | RelTime
Value: TypeAlias = "Scalar | list[Value] | dict[str, Value]"

INT_MIN: Final = -(1 << 63)
INT_MAX: Final = (1 << 63) - 1

_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TO_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)


def wrap(number: int, bits: int = 64) -> int:
    """Overflow as a two's-complement integer does."""
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def truncate(number: float) -> int:
    """Round towards zero. What does not fit becomes the least integer, as on x86."""
    return int(number) if INT_MIN <= number <= INT_MAX else INT_MIN


def truth(value: object) -> bool | Special:
    """A value as a condition: numbers count, and strings, lists and ads are errors."""
    if value is True or value is False or value is UNDEFINED:
        return value
    return value != 0 if isinstance(value, int | float) else ERROR


def lower(text: str) -> str:
    """Only ASCII letters have a case in this language."""
    return text.lower() if text.isascii() else text.translate(_TO_LOWER)


def upper(text: str) -> str:
    return text.upper() if text.isascii() else text.translate(_TO_UPPER)


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
