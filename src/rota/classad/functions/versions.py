"""Ordering version strings, in which runs of digits compare as numbers."""

import operator
import re
from collections.abc import Callable

from rota.classad.functions.conversions import to_string
from rota.classad.registry import builtin
from rota.classad.runtime import Datum
from rota.classad.values import ERROR, UNDEFINED, Special, utf8

_NUMBER = re.compile(rb"(0*)(\d+)")


@builtin("versioncmp", passes_undefined=True)
def compare_versions(left: Datum, right: Datum) -> int | Special:
    one, other = to_string(left), to_string(right)
    if isinstance(one, Special) or isinstance(other, Special):
        return ERROR
    return 0 if one == other else _difference(utf8(one) + b"\0", utf8(other) + b"\0")


def _difference(left: bytes, right: bytes) -> int:
    """Both end in a NUL, as in C."""
    last = min(len(left), len(right)) - 1
    shared = next((at for at in range(last) if left[at] != right[at]), last)
    start = len(left[:shared].rstrip(b"0123456789"))
    one, other = _NUMBER.match(left, start), _NUMBER.match(right, start)
    if one and other:
        if more_zeros := len(other[1]) - len(one[1]):
            return more_zeros
        # After a leading zero, digits compare as a fraction's do.
        if not one[1] and (more_digits := len(one[2]) - len(other[2])):
            return more_digits
    return left[shared] - right[shared]


def _relation(name: str, holds: Callable[[int, int], bool]) -> None:
    @builtin(name, passes_undefined=True)
    def related(left: Datum, right: Datum) -> Datum:
        order = compare_versions(left, right)
        return order if isinstance(order, Special) else holds(order, 0)


_relation("versionLT", operator.lt)
_relation("versionLE", operator.le)
_relation("versionEQ", operator.eq)
_relation("versionGE", operator.ge)
_relation("versionGT", operator.gt)


@builtin("version_in_range")
def version_in_range(version: Datum, least: Datum, greatest: Datum) -> Datum:
    if least is UNDEFINED or greatest is UNDEFINED:
        return UNDEFINED
    below, above = compare_versions(least, version), compare_versions(version, greatest)
    if isinstance(below, Special) or isinstance(above, Special):
        return ERROR
    return below <= 0 and above <= 0
