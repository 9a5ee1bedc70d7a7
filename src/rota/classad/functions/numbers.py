"""Rounding, powers and chance."""

import math
from collections.abc import Callable

from rota.classad.functions.conversions import to_real
from rota.classad.operators import divide_reals
from rota.classad.registry import builtin
from rota.classad.runtime import Datum, Items, Scope
from rota.classad.values import ERROR, INT_MIN, Special, truncate, wrap

_NEARLY_ZERO = 1e-8


def _rounding(name: str, to_whole: Callable[[float], int]) -> None:
    @builtin(name)
    def rounded(value: Datum) -> Datum:
        if type(value) is int:
            return value
        number = to_real(value)
        if isinstance(number, Special):
            return ERROR
        return truncate(to_whole(number)) if math.isfinite(number) else INT_MIN


_rounding("floor", math.floor)
_rounding("ceil", math.ceil)
_rounding("ceiling", math.ceil)
_rounding("round", round)


@builtin("pow")
def power(base: Datum, exponent: Datum) -> Datum:
    x, y = to_real(base), to_real(exponent)
    if isinstance(x, Special) or isinstance(y, Special):
        return ERROR
    if type(base) is int and type(exponent) is int and exponent >= 0:
        # HTCondor rounds as if the result were positive: pow(-2, 3) is -7 there, and so here.
        return truncate(_real_power(x, y) + 0.5)
    return _real_power(x, y)


def _real_power(base: float, exponent: float) -> float:
    """C's `pow`, which answers where Python raises."""
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


@builtin("quantize")
def quantize(value: Datum, step: Datum) -> Datum:
    number = to_real(value)
    if isinstance(number, Special):
        return ERROR
    if not isinstance(step, Items):
        return _next_multiple(value, number, step)
    last: Datum = 0
    for last in step:
        size = to_real(last)
        if isinstance(size, Special):
            return ERROR
        if size >= number:
            return last
    return _next_multiple(value, number, last)


def _next_multiple(value: Datum, number: float, step: Datum) -> Datum:
    size = to_real(step)
    if isinstance(size, Special):
        return ERROR
    if abs(size) <= _NEARLY_ZERO:
        return value
    if type(value) is int and type(step) is int:
        total = wrap(value + step - 1)
        times = abs(total) // abs(step)
        return wrap(times * step if (total < 0) == (step < 0) else -times * step)
    ratio = divide_reals(number, size)
    return (math.copysign(math.ceil(ratio), ratio) if math.isfinite(ratio) else ratio) * size


@builtin("random")
def random_number(scope: Scope, bound: Datum = 1.0) -> Datum:
    if type(bound) is int and bound > 0:
        return scope.run.random().randrange(bound)
    if type(bound) is float and bound > 0:
        return scope.run.random().random() * bound
    return ERROR
