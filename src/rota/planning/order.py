"""An order for a graph that does not depend on how it was written down."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

from rota.model.job import JobSpec

T = TypeVar("T", bound=Hashable)


def by_depth(after: Mapping[T, Iterable[T]], name: Callable[[T], str]) -> list[T]:
    """Each node after those that it waits for, and by name among those of one depth. No cycles."""
    later: dict[T, list[T]] = {node: [] for node in after}
    waits = dict.fromkeys(after, 0)
    for node, earlier in after.items():
        for other in earlier:
            later[other].append(node)
            waits[node] += 1
    order: list[T] = []
    ready = [node for node, count in waits.items() if not count]
    while ready:
        level, ready = sorted(ready, key=name), []
        order += level
        for node in level:
            for other in later[node]:
                waits[other] -= 1
                if not waits[other]:
                    ready.append(other)
    return order


def step_places(job: JobSpec) -> list[int]:
    place = {step.name: at for at, step in enumerate(job.steps)}
    after = {at: [place[on.step] for on in step.after] for at, step in enumerate(job.steps)}
    return by_depth(after, lambda at: job.steps[at].name)
