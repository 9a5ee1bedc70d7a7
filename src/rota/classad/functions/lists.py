"""Searching and summarising lists."""

from collections.abc import Iterator
from functools import reduce

from rota.classad.operators import BINARY, COMPARISONS, Binary
from rota.classad.registry import builtin
from rota.classad.runtime import Datum, Items, Scope
from rota.classad.values import ERROR, UNDEFINED

_NAMED_COMPARISONS = {
    **{symbol: COMPARISONS[symbol] for symbol in ("<", "<=", "==", "!=", ">=", ">")},
    "is": COMPARISONS["=?="],
    "isnt": COMPARISONS["=!="],
}


def _compared(items: Items, compare: Binary, value: Datum) -> Iterator[Datum]:
    for item in items:
        items.scope.run.spend_on(value)
        yield compare(item, value)


@builtin("member", object, Items, passes_undefined=True)
def member(value: Datum, items: Items) -> Datum:
    if value is ERROR or isinstance(value, Items | Scope):
        return ERROR
    return True in _compared(items, COMPARISONS["=="], value)


@builtin("identicalMember")
def identical_member(value: Datum, items: Datum) -> Datum:
    if items is UNDEFINED:
        return UNDEFINED
    if not isinstance(items, Items) or isinstance(value, Items | Scope):
        return ERROR
    return True in _compared(items, COMPARISONS["=?="], value)


def _quantifier(name: str, *, decisive: bool) -> None:
    @builtin(name)
    def quantified(symbol: Datum, items: Datum, value: Datum) -> Datum:
        if symbol is UNDEFINED:
            return UNDEFINED
        if not isinstance(symbol, str) or symbol not in _NAMED_COMPARISONS:
            return ERROR
        if not isinstance(items, Items):
            return UNDEFINED if items is UNDEFINED else ERROR
        for answer in _compared(items, _NAMED_COMPARISONS[symbol], value):
            if not isinstance(answer, bool):
                return ERROR if answer is ERROR else False
            if answer is decisive:
                return decisive
        return not decisive


_quantifier("anyCompare", decisive=True)
_quantifier("allCompare", decisive=False)


def _numbers(items: Items) -> list[int | float] | None:
    """The defined members, if all of them are numbers."""
    numbers = []
    for item in items:
        if isinstance(item, int | float):
            numbers.append(item)
        elif item is not UNDEFINED:
            return None
    return numbers


def _total(numbers: list[int | float]) -> Datum:
    first: Datum = numbers[0] if numbers else 0
    return reduce(BINARY["+"], numbers[1:], first)


@builtin("sum", Items, passes_undefined=True)
def total(items: Items) -> Datum:
    numbers = _numbers(items)
    return ERROR if numbers is None else _total(numbers)


@builtin("avg", Items, passes_undefined=True)
def average(items: Items) -> Datum:
    numbers = _numbers(items)
    if numbers is None:
        return ERROR
    return BINARY["/"](_total(numbers), float(len(numbers))) if numbers else 0


def _extreme(name: str, beats: Binary) -> None:
    @builtin(name, Items, passes_undefined=True)
    def extreme(items: Items) -> Datum:
        numbers = _numbers(items)
        if not numbers:
            return ERROR if numbers is None else UNDEFINED
        best = reduce(lambda best, number: number if beats(number, best) else best, numbers)
        if any(isinstance(number, float) for number in numbers):
            return float(best)
        return best if len(numbers) == 1 else int(best)


_extreme("min", COMPARISONS["<"])
_extreme("max", COMPARISONS[">"])
