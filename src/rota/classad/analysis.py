"""Why a requirement fails: clause by clause, target by target."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rota.classad import syntax
from rota.classad.ad import Ad
from rota.classad.display import format_value
from rota.classad.evaluation import evaluate_in
from rota.classad.expression import Expression
from rota.classad.limits import DEFAULT_BUDGET
from rota.classad.operators import COMPARISONS
from rota.classad.runtime import IMPLICIT, Run
from rota.classad.syntax import Node
from rota.classad.values import ERROR, Special, Value, lower, truth

_COMPARED_CHARACTERS = 80


class Nearest(NamedTuple):
    """The closest that any failing target comes to satisfying a comparison."""

    attribute: str
    value: str
    target: str


@dataclass(frozen=True, slots=True)
class Clause:
    text: str
    failing: tuple[str, ...]
    """The targets where it is not true, in the order given."""
    missing: tuple[str, ...]
    """The attributes that it reads and no ad defines, as they were spelled."""
    nearest: Nearest | None
    used_clock: bool = False
    """Whether it read the clock where it failed, so that it may come true later."""
    fault: str | None = None
    """Why it is neither true, false nor undefined on some target."""


def explain(expr: Expression, my: Ad, targets: Mapping[str, Ad], *, now: float) -> list[Clause]:
    """Judge each of the conditions that `expr` joins with `&&` against every target."""
    judge = _Judge(my, targets, now)
    return [judge.clause(Expression(node)) for node in _conjuncts(expr.tree, my)]


def _conjuncts(tree: Node, my: Ad) -> Iterator[Node]:
    followed: set[str] = set()
    pending = [tree]
    while pending:
        node = syntax.ungrouped(pending.pop())
        key = _own_condition(node, my)
        if isinstance(node, syntax.Chain) and node.operators[0] == "&&":
            pending.extend(reversed(node.operands))
        elif key is not None and key not in followed:
            followed.add(key)
            pending.append(my[key].tree)
        else:
            yield node


def _own_condition(node: Node, my: Ad) -> str | None:
    """The attribute of `my` that `node` names. A constant is better told by its name."""
    match syntax.reference(node):
        case "" | "my", name if name in my and not isinstance(my[name].tree, syntax.Literal):
            return lower(name)
    return None


class _Judge:
    def __init__(self, my: Ad, targets: Mapping[str, Ad], now: float) -> None:
        self._my = my
        self._targets = targets
        self._now = now
        # Clauses share each target's budget, or a thousand of them could spend a thousand budgets.
        self._runs = {name: Run(now, 0, DEFAULT_BUDGET) for name in targets}

    def clause(self, expr: Expression) -> Clause:
        unresolved: dict[str, str] = {}
        failing, used_clock, fault = [], False, None
        for name in self._targets:
            if truth(value := self._value(expr, name)) is not True:
                failing.append(name)
                used_clock |= self._runs[name].used_clock
                fault = fault or _fault(expr, value, self._runs[name])
            unresolved |= self._runs[name].unresolved
        ads = (self._my, *self._targets.values())
        missing = (name for name in unresolved.values() if not any(name in ad for ad in ads))
        nearest = self._nearest(expr.tree, failing)
        return Clause(str(expr), tuple(failing), tuple(missing), nearest, used_clock, fault)

    def _value(self, expr: Expression, target: str) -> Value:
        run = self._runs[target] = self._runs[target].continued()
        return evaluate_in(run, expr, self._my, self._targets[target])

    def _nearest(self, node: Node, failing: list[str]) -> Nearest | None:
        match node:
            case syntax.Chain((left, right), (operator,)) if operator in COMPARISONS:
                for offer, demand in ((left, right), (right, left)):
                    if attribute := self._target_attribute(offer):
                        return self._closest(attribute, offer, demand, failing)
        return None

    def _target_attribute(self, node: Node) -> str | None:
        match syntax.reference(syntax.ungrouped(node)):
            case "target", name:
                return name
            case "", name if name not in self._my and lower(name) not in IMPLICIT:
                return name
        return None

    def _closest(self, name: str, offer: Node, demand: Node, failing: list[str]) -> Nearest | None:
        offered, wanted = Expression(offer), Expression(demand)
        best: tuple[float, Value, str] | None = None
        for target in failing:
            value = self._value(offered, target)
            if not isinstance(value, Special):
                distance = _distance(value, self._value(wanted, target))
                if distance is not None and (best is None or distance < best[0]):
                    best = distance, value, target
        return None if best is None else Nearest(name, format_value(best[1]), best[2])


def _fault(expr: Expression, value: Value, run: Run) -> str | None:
    if run.exhausted:
        return "it takes too long to evaluate"
    if value is ERROR:
        unknown = expr.unknown_functions
        return f"there is no function {unknown[0]}" if unknown else "its types do not go together"
    return "it is neither true nor false" if truth(value) is ERROR else None


def _distance(offered: Value, wanted: Value) -> float | None:
    if isinstance(wanted, Special):
        return None
    if isinstance(offered, int | float) and isinstance(wanted, int | float):
        return abs(offered - wanted)
    if isinstance(offered, str) and isinstance(wanted, str):
        return _unlikeness(offered[:_COMPARED_CHARACTERS], wanted[:_COMPARED_CHARACTERS])
    return math.inf


@lru_cache(maxsize=1024)  # Many machines offer the same few strings.
def _unlikeness(one: str, other: str) -> float:
    from difflib import SequenceMatcher

    return 1 - SequenceMatcher(None, lower(one), lower(other)).ratio()
