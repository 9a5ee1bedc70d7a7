"""An order for a graph that does not depend on how it was written down."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import TypeVar

from rota.model.job import JobSpec

T = TypeVar("T", bound=Hashable)


def by_depth(after: Mapping[T, Iterable[T]], name: Callable[[T], str]) -> list[T]:
    """Each node after those that it waits for, and by name among those of one depth."""
    sorter = TopologicalSorter(after)
    sorter.prepare()
    order: list[T] = []
    while ready := sorter.get_ready():
        order += sorted(ready, key=name)
        sorter.done(*ready)
    return order


def step_places(job: JobSpec) -> list[int]:
    place = {step.name: at for at, step in enumerate(job.steps)}
    after = {at: [place[on.step] for on in step.after] for at, step in enumerate(job.steps)}
    return by_depth(after, lambda at: job.steps[at].name)
