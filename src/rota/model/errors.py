"""Errors that a user can act on. Their parts stay fields, so every interface says the same."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple


class Origin(NamedTuple):
    """Where a value was written: a file and line, or an option such as `--mem`."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class RotaError(Exception):
    """Something went wrong that is no bug of rota's."""

    exit_status: ClassVar[int] = 1

    def __init__(self, cause: str, mend: str = "", origin: Origin | None = None) -> None:
        super().__init__(cause, mend, origin)
        self.cause = cause
        self.mend = mend
        self.origin = origin

    def __str__(self) -> str:
        where = f"{self.origin}: " if self.origin else ""
        return f"{where}{self.cause}" + (f"\n  {self.mend}" if self.mend else "")


class InputError(RotaError):
    """The request was wrong, and nothing was changed."""

    exit_status = 2

    def at(self, origin: Origin | None) -> "InputError":
        """The same error with a place, unless it already has one."""
        return type(self)(self.cause, self.mend, self.origin or origin)


class NotFoundError(InputError):
    """An id or a name matches nothing."""


class UnavailableError(RotaError):
    """There is no server, it cannot store anything just now, or it refuses this user."""

    exit_status = 3


class UnknownCallerError(UnavailableError):
    """The request came with no token, or with one that is wrong, expired or revoked."""


class ForbiddenError(UnavailableError):
    """The server knows who asks, and will not do it for them."""


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """A mend that names the nearest known word, if any is near."""
    from difflib import get_close_matches

    spelled = {name.lower(): name for name in known}
    near = get_close_matches(word.lower()[:100], spelled, n=1)
    return f'Did you mean "{spelled[near[0]]}"?' if near else otherwise
