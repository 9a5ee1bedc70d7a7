"""The operators that evaluate all of their operands."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from rota.classad.calendar import instant
from rota.classad.runtime import Datum, Items, Scope
from rota.classad.values import (
    ERROR,
    INT_MAX,
    INT_MIN,
    UNDEFINED,
    AbsTime,
    RelTime,
    lower,
    truncate,
    truth,
    wrap,
)

Binary: TypeAlias = Callable[[Datum, Datum], Datum]

_NUMBERS = (int, float)  # Booleans too: they count as 0 and 1.


def _mismatch(left: Datum, right: Datum) -> Datum:
    """The answer when operands do not suit an operator: error wins over undefined."""
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(holds: Callable[[Any, Any], bool]) -> Binary:
    def compare(left: Datum, right: Datum) -> Datum:
        if isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS):
            if type(left) is float or type(right) is float:
                return holds(float(left), float(right))
            return holds(left, right)
        if isinstance(left, str) and isinstance(right, str):
            return holds(lower(left), lower(right))
        if isinstance(left, AbsTime | RelTime) and isinstance(right, type(left)):
            return holds(left.seconds, right.seconds)
        return _mismatch(left, right)

    return compare


def _identical(left: Datum, right: Datum) -> Datum:
    if type(left) is not type(right):
        return False
    return ERROR if isinstance(left, Items | Scope) else left == right


def _distinct(left: Datum, right: Datum) -> Datum:
    return _not(_identical(left, right))


def _arithmetic(
    symbol: str,
    on_integers: Callable[[int, int], int | None],
    on_reals: Callable[[float, float], float] | None,
) -> Binary:
    def calculate(left: Datum, right: Datum) -> Datum:
        if isinstance(left, int) and isinstance(right, int):
            whole = on_integers(left, right)
            if whole is None:
                return ERROR
            return whole if INT_MIN <= whole <= INT_MAX else wrap(whole)
        if on_reals and isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS):
            real = on_reals(float(left), float(right))
            # HTCondor takes +INF, and only that, as the sign of overflow.
            return ERROR if real == math.inf else real
        return _on_times(symbol, left, right)

    return calculate


def _on_times(symbol: str, left: Datum, right: Datum) -> Datum:
    match left, symbol, right:
        case (AbsTime(at, zone), "+", RelTime(by)) | (RelTime(by), "+", AbsTime(at, zone)):
            return instant(at + truncate(by), zone) or ERROR
        case AbsTime(at, zone), "-", RelTime(by):
            return instant(at - truncate(by), zone) or ERROR
        case (AbsTime(end), "-", AbsTime(start)) | (RelTime(end), "-", RelTime(start)):
            return RelTime(float(end - start))
        case RelTime(first), "+", RelTime(second):
            return RelTime(first + second)
        case (RelTime(length), "*", int(n) | float(n)) | (int(n) | float(n), "*", RelTime(length)):
            return ERROR if isinstance(n, bool) else RelTime(length * n)
        case RelTime(length), "/", int(n) | float(n):
            return ERROR if isinstance(n, bool) else RelTime(divide_reals(length, n))
    return _mismatch(left, right)


def _quotient(left: int, right: int) -> int | None:
    if right == 0:
        return None
    size = abs(left) // abs(right)
    return min(size, INT_MAX) if (left < 0) == (right < 0) else -size


def _remainder(left: int, right: int) -> int | None:
    if right == 0:
        return None
    size = abs(left) % abs(right)
    return -size if left < 0 else size


def divide_reals(left: float, right: float) -> float:
    """IEEE division, which Python refuses for a zero divisor."""
    return left / right if right else left * math.copysign(math.inf, right)


def _bitwise(combine: Callable[[int, int], int]) -> Binary:
    def calculate(left: Datum, right: Datum) -> Datum:
        if type(left) is int and type(right) is int:
            return wrap(combine(left, right))
        return _mismatch(left, right)

    return calculate


def _shift_right(number: int, places: int) -> int:
    return number >> (places % 64 if number >= 0 else min(max(places, 0), 64))


def _shift_right_unsigned(number: int, places: int) -> int:
    if number >= 0:
        return number >> (places % 64)
    return ((number >> 1) & INT_MAX) >> ((places - 1) % 64)


def _negate(value: Datum) -> Datum:
    if type(value) is int:
        return wrap(-value)
    if isinstance(value, float):
        return -value
    return RelTime(-value.seconds) if isinstance(value, RelTime) else _mismatch(value, value)


def _plus(value: Datum) -> Datum:
    return value if type(value) in (int, float, RelTime) else _mismatch(value, value)


def _complement(value: Datum) -> Datum:
    return ~value if type(value) is int else _mismatch(value, value)


def _not(value: Datum) -> Datum:
    holds = truth(value)
    return not holds if isinstance(holds, bool) else holds


UNARY: dict[str, Callable[[Datum], Datum]] = {
    "-": _negate,
    "+": _plus,
    "~": _complement,
    "!": _not,
}
COMPARISONS: dict[str, Binary] = {
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "=?=": _identical,
    "=!=": _distinct,
}
BINARY: dict[str, Binary] = {
    **COMPARISONS,
    "+": _arithmetic("+", operator.add, operator.add),
    "-": _arithmetic("-", operator.sub, operator.sub),
    "*": _arithmetic("*", operator.mul, operator.mul),
    "/": _arithmetic("/", _quotient, divide_reals),
    "%": _arithmetic("%", _remainder, None),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda number, places: number << (places % 64)),
    ">>": _bitwise(_shift_right),
    ">>>": _bitwise(_shift_right_unsigned),
}
