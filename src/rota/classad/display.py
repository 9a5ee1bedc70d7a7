"""Values for people and for JSON."""

import math

from rota.classad.ad import Ad
from rota.classad.calendar import format_abstime
from rota.classad.evaluation import evaluate
from rota.classad.expression import Expression
from rota.classad.limits import DEFAULT_BUDGET
from rota.classad.printer import CANONICAL, non_finite
from rota.classad.values import AbsTime, RelTime, Special, Value


def format_value(value: Value) -> str:
    """In ClassAd syntax, on one line."""
    if isinstance(value, list):
        return CANONICAL.list_of(map(format_value, value))
    if isinstance(value, dict):
        return CANONICAL.record_of((name, format_value(member)) for name, member in value.items())
    return CANONICAL.scalar(value)


def describe(
    expr: Expression,
    my: Ad | None = None,
    target: Ad | None = None,
    *,
    now: float,
    seed: int = 0,
    budget: int = DEFAULT_BUDGET,
) -> dict[str, object]:
    """Like `evaluate`, but as `{"type": ..., "value": ...}`, ready for JSON."""
    return _described(evaluate(expr, my, target, now=now, seed=seed, budget=budget))


def _described(value: Value) -> dict[str, object]:
    kind, content = _kind_and_content(value)
    return {"type": kind, "value": content}


def _kind_and_content(value: Value) -> tuple[str, object]:
    match value:
        case Special():
            return value.value, None
        case bool():
            return "boolean", value
        case int():
            return "integer", value
        case float():
            return "real", value if math.isfinite(value) else non_finite(value)
        case str():
            return "string", value
        case AbsTime():
            return "abstime", format_abstime(value)
        case RelTime():
            return "reltime", _kind_and_content(value.seconds)[1]
        case list():
            return "list", [_described(member) for member in value]
        case dict():
            return "classad", {name: _described(member) for name, member in value.items()}
