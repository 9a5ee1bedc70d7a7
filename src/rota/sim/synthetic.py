"""Made-up work with the usual marks of the real thing: many small jobs, and loose estimates."""

from collections.abc import Iterator
from itertools import count, islice
from math import ceil, exp, log
from random import Random
from statistics import fmean
from typing import NamedTuple

from rota.model.config import ProviderConfig
from rota.model.workload import Arrival, Workload, lone_task

_SERIAL_SHARE = 0.35
_SPREAD = 1.0
"""Of the logarithm of run times: between users, and again between one user's jobs."""
_ROUND_LIMITS_S = (60, 300, 900, 1800, 3600, 7200, 14400, 28800, 43200, 86400, 172800)
_CALIBRATION_JOBS = 2000


class Recipe(NamedTuple):
    jobs: int = 1000
    users: int = 8
    cpus: int = 64
    load: float = 0.8
    """The CPU time asked for, as a share of what there is."""
    run_s: float = 600
    """A typical job's."""
    widest: int = 64


def synthetic(recipe: Recipe, seed: int) -> Workload:
    arrivals = [arrival for arrival, _ in islice(_stream(recipe, Random(seed), 0), recipe.jobs)]
    return Workload(name=f"synthetic, seed {seed}", arrivals=arrivals, cpus=recipe.cpus)


def others_work(
    seed: int, site: str, config: ProviderConfig, start: float
) -> Iterator[tuple[Arrival, float]]:
    """The endless work of a site's other users, each job with its run time."""
    cpus, platform = config.cpus or 1, config.platform
    recipe = Recipe(users=20, cpus=cpus * platform.nodes, load=platform.load, widest=cpus)
    return _stream(recipe, Random(f"{seed} {site} users"), start)


def _stream(recipe: Recipe, dice: Random, time: float) -> Iterator[tuple[Arrival, float]]:
    owners = [f"u{number}" for number in range(1, recipe.users + 1)]
    habits_s = [recipe.run_s * exp(dice.gauss(0, _SPREAD)) for _ in owners]
    widest = min(recipe.widest, recipe.cpus)
    doublings = max(widest // 2, 1).bit_length() - 1

    def draw() -> tuple[str, int, float]:
        # As in real logs, the first few users submit most of the jobs.
        user = int(exp(dice.uniform(0, log(recipe.users + 1)))) - 1
        cpus = 1 if dice.random() < _SERIAL_SHARE else 2 ** dice.randint(0, doublings)
        return owners[user], cpus, ceil(habits_s[user] * exp(dice.gauss(0, _SPREAD)))

    work = fmean(cpus * run_s for _, cpus, run_s in (draw() for _ in range(_CALIBRATION_JOBS)))
    rate = recipe.load * recipe.cpus / work
    for number in count(1):
        owner, cpus, run_s = draw()
        guess_s = run_s * dice.uniform(1, 4)
        limit_s = next((limit for limit in _ROUND_LIMITS_S if limit >= guess_s), ceil(guess_s))
        yield Arrival(number, round(time), owner, lone_task(cpus, limit_s), [run_s]), run_s
        time += dice.expovariate(rate)
