"""The steps that have work to do, as the planner sees them.

Tasks never get edges. Those of two steps meet at *hubs*, one for each value of the parameters
that the steps share, so a dependency of all on all costs no more than one of each on each.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rota.model.draft import Chain, Layer, Pack, Setting
from rota.model.job import JobSpec, StepSpec
from rota.model.ranges import RangeSet
from rota.model.space import Axis, Parameters, Space
from rota.model.states import When
from rota.planning.order import step_places

Names = tuple[str, ...]


class Link(NamedTuple):
    upstream: Step
    shared: Names
    on_failure: bool


class Step:
    def __init__(
        self, place: int, spec: StepSpec, space: Space, settings: Layer, chain: Chain | None
    ) -> None:
        self.place = place
        self.name = spec.name
        self.spec = spec
        self.space = space
        self.settings = settings
        self.chain = chain
        self.pending = space.everything() - RangeSet(spec.up_to_date)
        self.links: list[Link] = []
        self.skip = "skip" in settings and bool(settings["skip"].value)
        self.pack: Pack | None = settings["pack"].value if "pack" in settings else None
        self.time_s = spec.request.time_s or 0
        time: Setting | None = settings.get("time")
        self.shares_time = bool(chain and self.time_s and time is chain.block.layer.get("time"))
        """Whether its time is the chain's, which counts once for all the members of a group."""


def pending_steps(
    job: JobSpec, parameters: Parameters, settled: Mapping[str, Layer], chains: Mapping[str, Chain]
) -> list[Step]:
    """Each after those that it waits for."""
    steps: dict[str, Step] = {}
    for place in step_places(job):
        spec = job.steps[place]
        step = Step(place, spec, parameters.of(spec), settled[spec.name], chains.get(spec.name))
        if not step.pending:
            continue
        for on in spec.after:
            if upstream := steps.get(on.step):
                shared = () if on.all else tuple(sorted({*spec.each} & {*upstream.spec.each}))
                step.links.append(Link(upstream, shared, on.when is When.FAILURE))
        steps[spec.name] = step
    return list(steps.values())


class Hubs:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._known: dict[tuple[Space, Names], Sequence[int]] = {}

    def of(self, step: Step, shared: Names) -> Sequence[int]:
        """For each position, a number that is the same wherever these parameters' values are."""
        if (step.space, shared) not in self._known:
            self._known[step.space, shared] = self._number(step.space, shared)
        return self._known[step.space, shared]

    def _number(self, space: Space, shared: Names) -> Sequence[int]:
        common = self._parameters.space(shared)
        if common.axes == space.axes and all(axis.distinct for axis in space.axes):
            return range(space.size)
        hubs = [0]
        for axis in space.axes:
            offsets = [0] * axis.size
            for other, stride in zip(common.axes, common.strides, strict=True):
                if other.table is axis.table:
                    offsets = [row * stride for row in _rows_in(other, axis)]
            hubs = [hub + offset for hub in hubs for offset in offsets]
        return hubs


def _rows_in(narrow: Axis, wide: Axis) -> Sequence[int]:
    if narrow is wide and wide.distinct:
        return range(wide.size)
    names = narrow.names
    return [narrow.rows_with(names, wide.project(row, names))[0] for row in range(wide.size)]
