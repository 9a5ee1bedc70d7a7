"""Lists written as one string, such as "a, b, c"."""

from collections.abc import Callable
from functools import reduce
from operator import add

from rota.classad.functions.conversions import leading_real
from rota.classad.registry import builtin
from rota.classad.runtime import Datum, Scope
from rota.classad.values import ERROR, UNDEFINED, Special, lower, truncate

DELIMITERS = ", "
_LEAST_POSITIVE_FLOAT32 = 2.0**-126


def entries(scope: Scope, text: str, delimiters: str) -> list[str]:
    """The entries, trimmed, without the empty ones."""
    fields = _fields(scope, text, delimiters)
    return [entry for field in fields if (entry := field.strip(" \t\n\r\v\f"))]


def _fields(scope: Scope, text: str, delimiters: str) -> list[str]:
    scope.run.spend(len(delimiters) + len(text) // 8)
    unified = text.translate(dict.fromkeys(map(ord, delimiters), delimiters[:1]))
    return unified.split(delimiters[0]) if delimiters else [text]


@builtin("stringListSize", str, str)
def size(scope: Scope, text: str, delimiters: str = DELIMITERS) -> int:
    return len(entries(scope, text, delimiters))


def _summary(name: str, summarise: Callable[[list[float]], float], when_empty: Datum) -> None:
    @builtin(name, str, str)
    def summary(scope: Scope, text: str, delimiters: str = DELIMITERS) -> Datum:
        found = entries(scope, text, delimiters)
        scope.run.spend(len(found))
        numbers = [number for number in map(leading_real, found) if number is not None]
        if len(numbers) < len(found):
            return ERROR
        if not numbers:
            return when_empty
        whole = not "".join(found).strip("+-0123456789")
        return truncate(summarise(numbers)) if whole else summarise(numbers)


_summary("stringListSum", lambda numbers: reduce(add, numbers, 0.0), 0.0)
_summary("stringListAvg", lambda numbers: reduce(add, numbers, 0.0) / len(numbers), 0.0)
_summary("stringListMin", min, UNDEFINED)
# HTCondor starts from the least positive real, so it never finds a negative maximum.
_summary("stringListMax", lambda numbers: max(_LEAST_POSITIVE_FLOAT32, *numbers), UNDEFINED)


def _operands(left: Datum, right: Datum, delimiters: Datum) -> tuple[str, str, str] | Special:
    """Undefined counts as empty, unless both sides are."""
    one, other = ("" if value is UNDEFINED else value for value in (left, right))
    marks = DELIMITERS + "\t\r\n" if delimiters is UNDEFINED else delimiters
    if not (isinstance(one, str) and isinstance(other, str) and isinstance(marks, str)):
        return ERROR
    return UNDEFINED if left is UNDEFINED and right is UNDEFINED else (one, other, marks)


def _membership(name: str, key: Callable[[str], str], *, subset: bool) -> None:
    @builtin(name)
    def contained(scope: Scope, left: Datum, right: Datum, delimiters: Datum = UNDEFINED) -> Datum:
        operands = _operands(left, right, delimiters)
        if isinstance(operands, Special):
            return operands
        part, whole, marks = operands
        wanted = entries(scope, part, marks) if subset else [part]
        if part and not wanted:
            return False
        return set(map(key, wanted)) <= set(map(key, entries(scope, whole, marks)))


_membership("stringListMember", str, subset=False)
_membership("stringListIMember", lower, subset=False)
_membership("stringListSubsetMatch", str, subset=True)
_membership("stringListISubsetMatch", lower, subset=True)


@builtin("stringListsIntersect", str, str, str, strict=True)
def intersect(scope: Scope, left: str, right: str, delimiters: str = DELIMITERS) -> bool:
    """Alone among these functions, it does not trim entries."""
    marks = delimiters or DELIMITERS
    return any(set(_fields(scope, left, marks)) & set(_fields(scope, right, marks)))
