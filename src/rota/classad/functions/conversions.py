"""Testing and changing the type of a value."""

import math
import re

from rota.classad.calendar import format_abstime, format_reltime
from rota.classad.printer import CONDOR
from rota.classad.registry import builtin
from rota.classad.runtime import Datum, Items, Scope, Term
from rota.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, Special, lower, truncate

_LEADING_REAL = re.compile(
    r"""\s*+( [-+]? (?: (0x (?:[\da-f]+\.?[\da-f]*|\.[\da-f]+) (?:p[-+]?\d+)?)
                      | (?:\d+\.?\d*|\.\d+) (?:e[-+]?\d+)? | inf | nan ) )""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)


def leading_real(text: str) -> float | None:
    """The number that `text` starts with, as C's `strtod` reads it."""
    found = _LEADING_REAL.match(text)
    if found is None:
        return None
    try:
        return float.fromhex(found[1]) if found[2] else float(found[1])
    except OverflowError:
        return -math.inf if found[1].startswith("-") else math.inf


@builtin("real")
def to_real(value: Datum) -> float | Special:
    match value:
        case int() | float():
            return float(value)
        case AbsTime() | RelTime():
            return float(truncate(value.seconds))
        case str() if (number := leading_real(value)) is not None:
            return number
    return UNDEFINED if value is UNDEFINED else ERROR


@builtin("int")
def to_integer(value: Datum) -> int | Special:
    if isinstance(value, int):
        return int(value)
    number = to_real(value)
    return number if isinstance(number, Special) else truncate(number)


@builtin("bool", passes_undefined=True)
def to_boolean(value: Datum) -> Datum:
    match value:
        case int() | float():
            return value != 0
        case RelTime():
            return value.seconds != 0
        case str():
            return {"true": True, "false": False}.get(lower(value), UNDEFINED)
    return ERROR


@builtin("string")
def to_string(value: Datum) -> str | Special:
    match value:
        case str() | Special():
            return value
        case AbsTime():
            return format_abstime(value)
        case RelTime():
            return format_reltime(value)
    return _unevaluated(value)


def _unevaluated(value: Datum) -> str:
    """Lists and ads show their members as written."""
    if isinstance(value, Items):
        return CONDOR.list_of(_member(value.scope, member) for member in value.members)
    if isinstance(value, Scope):
        pairs = value.attributes.values()
        value.run.spend(sum(map(len, value.attributes)))
        return CONDOR.record_of((name, _member(value, term)) for name, term in pairs)
    return CONDOR.scalar(value)


def _member(scope: Scope, member: "Term | Datum") -> str:
    if isinstance(member, Term):
        scope.run.spend_on_printing(member.tree)
        return CONDOR.show(member.tree)
    scope.run.spend(4 + len(member) // 2 if isinstance(member, str) else 4)
    return _unevaluated(member)


def _type_test(name: str, kind: type) -> None:
    builtin(name)(lambda value: type(value) is kind)


builtin("isUndefined")(lambda value: value is UNDEFINED)
builtin("isError")(lambda value: value is ERROR)
_type_test("isBoolean", bool)
_type_test("isInteger", int)
_type_test("isReal", float)
_type_test("isString", str)
_type_test("isList", Items)
_type_test("isClassAd", Scope)
_type_test("isAbsTime", AbsTime)
_type_test("isRelTime", RelTime)
