"""Which chain each step belongs to.

It is decided from the whole job, whatever is up to date, so that a step has the same settings on
a rerun as it had the first time.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from rota.model.draft import Chain
from rota.model.job import Dependency
from rota.model.space import Parameters


class Shape(NamedTuple):
    """A job's graph, which no rules file can change."""

    after: Mapping[str, list[Dependency]]
    each: Mapping[str, list[str]]
    parameters: Parameters


class _Claim(NamedTuple):
    """Connected steps that one chain lists. The least is the strongest."""

    rank: tuple[float, int, str, list[str]]
    chain: int
    steps: list[str]
    tops: set[str]


def assign_chains(
    chains: Sequence[Chain], listed: Sequence[list[str]], shape: Shape
) -> dict[str, Chain]:
    """Where chains compete for a step, the one that makes the larger batches wins.

    On a tie it is the one that lists fewer tasks, and then the first by name. As in rbbt, a loser
    keeps only what still leads to its last step, if that is more than one step.
    """

    def claim(at: int, steps: list[str], tops: set[str]) -> _Claim:
        chain = chains[at]
        rank = (-_batch_size(steps, shape), len(chain.tasks), chain.name, steps)
        return _Claim(rank, at, steps, tops)

    claims = [
        claim(at, steps, set(steps) - {on.step for step in steps for on in shape.after[step]})
        for at, names in enumerate(listed)
        for steps in _connected(set(names), shape)
    ]
    heapq.heapify(claims)
    chain_of: dict[str, Chain] = {}
    while claims:
        _, at, steps, tops = heapq.heappop(claims)
        free = {step for step in steps if step not in chain_of}
        if len(free) == len(steps):
            chain_of |= dict.fromkeys(steps, chains[at])
            continue
        for rest in _connected(free, shape):
            if len(rest) > 1 and not tops.isdisjoint(rest):
                heapq.heappush(claims, claim(at, rest, tops))
    return chain_of


def _connected(steps: Collection[str], shape: Shape) -> Iterator[list[str]]:
    neighbours: dict[str, list[str]] = {step: [] for step in steps}
    for step in steps:
        for on in shape.after[step]:
            if on.step in neighbours:
                neighbours[step].append(on.step)
                neighbours[on.step].append(step)
    while neighbours:
        first, pending = neighbours.popitem()
        found = [first]
        for step in pending:
            if step in neighbours:
                found.append(step)
                pending += neighbours.pop(step)
        yield sorted(found)


def _batch_size(steps: list[str], shape: Shape) -> float:
    """The mean number of tasks in a batch, if there is one for each value that all steps share."""
    if not any(shape.each[step] for step in steps):
        return len(steps)
    inside = set(steps)
    shared = set.intersection(*(set(shape.each[step]) for step in steps))
    if any(on.all and on.step in inside for step in steps for on in shape.after[step]):
        shared = set()
    tasks = sum(shape.parameters.space(shape.each[step]).size for step in steps)
    return tasks / shape.parameters.space(sorted(shared)).size
