"""The planner: chains, `skip` and `pack` become a job's batches."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from rota.model.config import ProviderConfig
from rota.model.draft import Chain, Layer
from rota.model.errors import InputError, Origin
from rota.model.job import BatchSpec, JobSpec, Options
from rota.model.space import Parameters
from rota.planning import groups
from rota.planning.graph import Step, pending_steps
from rota.planning.groups import Group
from rota.planning.hubs import Hubs
from rota.planning.riders import Riders
from rota.planning.room import Room, Rooms
from rota.planning.stages import find_stages

MAX_GROUPS = 5_000_000
"""Of what the planner holds one by one: chained tasks, riders, their hosts and packs."""

_ONE_OF = ("queue", "partition", "account")


class Plan(NamedTuple):
    batches: list[BatchSpec]
    """Those of several tasks."""
    splits: list[str]
    """Why tasks that were to go together do not."""
    notes: list[str]
    """The same, where that is nothing unusual."""
    warnings: list[str]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that planning makes stays alive, and searching it for garbage doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def plan_batches(
    job: JobSpec,
    parameters: Parameters,
    settled: Mapping[str, Layer],
    chains: Mapping[str, Chain],
    providers: Mapping[str, ProviderConfig],
) -> Plan:
    steps = pending_steps(job, parameters, settled, chains)
    planner = _Planner(parameters, providers, has_riders=any(step.skip for step in steps))
    stages = find_stages(steps, planner.rooms, planner.stage_splits)
    planner.check_size(stages)
    for number, stage in enumerate(stages):
        planner.add_stage(number, stage)
    return planner.finish()


class _Planner:
    def __init__(
        self, parameters: Parameters, providers: Mapping[str, ProviderConfig], has_riders: bool
    ) -> None:
        self.rooms = Rooms(providers)
        self.stage_splits: list[str] = []
        self._hubs = Hubs(parameters)
        self._riders = Riders(self._hubs, self.rooms) if has_riders else None
        self._groups: list[Group] = []
        self._splits: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        self._warnings: dict[str, None] = {}

    def check_size(self, stages: Sequence[Sequence[Step]]) -> None:
        listed = {step: step.space.size for stage in stages for step in stage if stage[1:]}
        for step in (step for stage in stages for step in stage):
            if step.skip:
                listed |= {s: s.space.size for s in (step, *(on.upstream for on in step.links))}
            elif step.pack and step not in listed:
                size = groups.pack_size(step, self._room([step]), lambda _: None)
                listed[step] = len(step.pending) // size if size > 1 else 0
        if sum(listed.values()) > MAX_GROUPS:
            largest = max(listed, key=listed.__getitem__)
            raise InputError(
                f'chains, "skip" and "pack" would group {sum(listed.values()):,} tasks and packs, '
                f"and the limit is {MAX_GROUPS:,}.",
                'Use a larger "pack" in place of a chain, or split the job.',
                largest.settings["each"].origin if "each" in largest.settings else None,
            )

    def add_stage(self, number: int, stage: Sequence[Step]) -> None:
        first, room = stage[0], self._room(stage)
        split_pack = self._pack_splitter(stage)
        rides = self._riders if all(step.skip for step in stage) else None
        made: Iterable[Group]
        if len(stage) == 1 and not rides:
            size = groups.pack_size(first, room, split_pack)
            made = list(groups.packed_ranges(first, size)) if size > 1 else []
        else:
            if first.chain and len(stage) > 1:
                split = partial(self._split, first.chain.origin, f'chain "{first.chain.name}"')
                made = groups.chained(stage, self._hubs, room, split)
            else:
                made = (Group.single(first, position) for position in first.pending)
            if rides:
                made = [group for group in made if not self._ride(rides, group)]
            made = groups.packed_groups(stage, made, room, split_pack)
        self._groups += made
        if self._riders:
            self._riders.note_stage(number, stage, made)

    def finish(self) -> Plan:
        batches = []
        alike: dict[tuple[Step, ...], tuple[str | None, bool, Options]] = {}
        for group in (*self._groups, *(self._riders.hosts if self._riders else ())):
            if group.size == 1:
                continue
            if (steps := group.steps) not in alike:
                chain = next((step.chain.name for step in steps if step.chain), None)
                alike[steps] = chain, any(step.shares_time for step in steps), self._options(steps)
            chain, shares_time, options = alike[steps]
            members = [(step.place, start, stop) for step, start, stop in group.runs]
            time_s = group.time_s if shares_time else None
            batches.append(BatchSpec(members=members, chain=chain, time_s=time_s, options=options))
        splits = [*self.stage_splits, *self._splits]
        return Plan(batches, splits, list(self._notes), list(self._warnings))

    def _room(self, steps: Iterable[Step]) -> Room:
        return self.rooms.of(step.spec.request for step in steps)

    def _split(self, origin: Origin, what: str, why: str) -> None:
        self._splits[f"{origin}: {what} is split: {why}."] = None

    def _pack_splitter(self, stage: Sequence[Step]) -> Callable[[str], None]:
        packed = [step for step in stage if step.pack]
        for step in packed:
            timed = step.pack and (step.time_s or step.pack.tasks)
            if not timed and step.space.size > 1:
                raise InputError(
                    f'step "{step.name}" is to be packed by time, but its tasks state none.',
                    'Give it a "time", or pack by count, like pack: 100.',
                    step.settings["pack"].origin,
                )
        step = (packed or stage)[0]
        return lambda why: self._split(
            step.settings["pack"].origin, f'a pack of "{step.name}"', why
        )

    def _ride(self, riders: Riders, group: Group) -> bool:
        if why := riders.ride(group):
            step = group.steps[0]
            origin = step.settings["skip"].origin
            self._notes[f'{origin}: "{step.name}" keeps a batch of its own: {why}.'] = None
        return why is None

    def _options(self, steps: Sequence[Step]) -> Options:
        """The first step that has an option decides it, but the most GPUs decide `gres`."""
        options: Options = {}
        for step in steps:
            for name, value in step.spec.options.items():
                if options.setdefault(name, value) != value and name in _ONE_OF:
                    winner = next(other for other in steps if name in other.spec.options)
                    self._warnings[
                        f'{step.settings[f"options.{name}"].origin}: "{step.name}" asks for the '
                        f'{name} "{value}", but shares a batch with "{winner.name}", whose '
                        f'"{options[name]}" is used.'
                    ] = None
        if with_gres := [step.spec for step in steps if "gres" in step.spec.options]:
            options["gres"] = max(with_gres, key=lambda spec: spec.request.gpus).options["gres"]
        return options
