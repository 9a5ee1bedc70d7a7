"""The steps that have work to do, as the planner sees them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from rota.model.draft import UNLIMITED, Chain, Pack, Setting, Settled
from rota.model.job import JobSpec, StepSpec
from rota.model.ranges import RangeSet
from rota.model.space import Parameters, Space
from rota.model.states import When
from rota.planning.hubs import Names, shared_names
from rota.planning.order import step_places


class Link(NamedTuple):
    upstream: Step
    shared: Names
    on_failure: bool


class Step:
    __slots__ = (
        *("chain", "links", "name", "pack", "pending", "place", "settings", "shares_time"),
        *("skip", "space", "spec", "time_s", "unlimited"),
    )

    def __init__(
        self, place: int, spec: StepSpec, space: Space, settings: Settled, chain: Chain | None
    ) -> None:
        self.place = place
        self.name = spec.name
        self.spec = spec
        self.space = space
        self.settings = settings
        self.chain = chain
        self.pending = space.everything()
        if spec.up_to_date:
            self.pending = self.pending - RangeSet(spec.up_to_date)
        self.links: list[Link] = []
        self.skip = "skip" in settings and bool(settings["skip"].value)
        self.pack: Pack | None = settings["pack"].value if "pack" in settings else None
        self.time_s = spec.request.time_s or 0
        time: Setting | None = settings.get("time")
        self.unlimited = time is not None and time.value == UNLIMITED
        self.shares_time = bool(chain and self.time_s and time is chain.block.layer.get("time"))
        """Whether its time is the chain's, which counts once for all the members of a group."""


def pending_steps(
    job: JobSpec,
    parameters: Parameters,
    settled: Mapping[str, Settled],
    chains: Mapping[str, Chain],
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
                shared = shared_names(spec, upstream.spec, on.all)
                step.links.append(Link(upstream, shared, on.when is When.FAILURE))
        steps[spec.name] = step
    return list(steps.values())
