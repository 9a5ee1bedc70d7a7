"""Evaluating an expression between two ads, and matching them."""

import math
from dataclasses import dataclass

from rota.classad.ad import Ad
from rota.classad.expression import Expression
from rota.classad.limits import CHARACTERS_PER_STEP, DEFAULT_BUDGET, MAX_NESTING, LimitError
from rota.classad.runtime import Datum, Items, Run, Scope
from rota.classad.values import ERROR, Value, truth


@dataclass(frozen=True, slots=True)
class Match:
    job_accepts: bool
    machine_accepts: bool
    rank: float
    """The job's liking for the machine. More is better."""
    used_clock: bool
    """Whether the clock was read, so that the same ads may match differently later."""
    cost: int
    """In steps, of which a few million take a second."""
    exhausted: bool
    """Whether either side's `Requirements` ran into a limit."""

    @property
    def matched(self) -> bool:
        return self.job_accepts and self.machine_accepts


def evaluate(
    expr: Expression,
    my: Ad | None = None,
    target: Ad | None = None,
    *,
    now: float,
    seed: int = 0,
    budget: int = DEFAULT_BUDGET,
) -> Value:
    """The value of `expr` inside `my`, matched against `target`. Past any limit it is `ERROR`."""
    return evaluate_in(Run(now, seed, budget), expr, my, target)


def match(
    job: Ad, machine: Ad, *, now: float, seed: int = 0, budget: int = DEFAULT_BUDGET
) -> Match:
    """Each ad's `Requirements` and the job's `Rank`, each with a budget of its own."""
    runs: list[Run] = []

    def attribute(key: str, my: Ad, target: Ad, default: Value) -> Value:
        if key not in my.attributes:
            return default
        runs.append(Run(now, seed, budget))
        return evaluate_in(runs[-1], my.attributes[key][1], my, target)

    job_accepts = truth(attribute("requirements", job, machine, True)) is True
    machine_accepts = truth(attribute("requirements", machine, job, True)) is True
    exhausted = any(run.exhausted for run in runs)
    rank = attribute("rank", job, machine, 0)
    # NaN would make any order of machines inconsistent.
    score = float(rank) if isinstance(rank, int | float) and not math.isnan(rank) else 0.0
    used_clock, cost = any(run.used_clock for run in runs), sum(run.cost(budget) for run in runs)
    return Match(job_accepts, machine_accepts, score, used_clock, cost, exhausted)


def evaluate_in(run: Run, expr: Expression, my: Ad | None, target: Ad | None) -> Value:
    scope = Scope({} if my is None else my.attributes, run)
    if target is not None:
        scope.other = Scope(target.attributes, run)
        scope.other.other = scope
    try:
        return _settle(scope.evaluate(expr), MAX_NESTING)
    except (LimitError, RecursionError):  # The caller may have used much of the stack already.
        run.exhausted = True
        return ERROR
    finally:
        scope.other = None  # Without the cycle, both scopes are freed at once.


def _settle(datum: Datum, levels: int) -> Value:
    """Evaluate every member. An ad can contain itself, so depth is bounded here too."""
    if levels == 0:
        raise LimitError
    if isinstance(datum, Items):
        return [_settle(member, levels - 1) for member in datum]
    if isinstance(datum, Scope):
        names = datum.attributes.items()
        datum.run.spend(sum(map(len, datum.attributes)) // CHARACTERS_PER_STEP)
        return {name: _settle(datum.own(key), levels - 1) for key, (name, _) in names}
    return datum
