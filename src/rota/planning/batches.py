"""The planner: chains, `skip` and `pack` become a job's batches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from rota.model.batch import UNLIMITED_S
from rota.model.config import ProviderConfig
from rota.model.draft import Chain, Settled
from rota.model.errors import InputError, Origin
from rota.model.job import BatchSpec, JobSpec, Options
from rota.model.space import Parameters
from rota.model.units import format_duration
from rota.planning import groups
from rota.planning.batch_options import batch_options
from rota.planning.graph import Step, pending_steps
from rota.planning.groups import Group
from rota.planning.hubs import Hubs
from rota.planning.riders import Riders
from rota.planning.room import Room, Rooms
from rota.planning.stages import find_stages

MAX_GROUPS = 1_000_000
"""Of what the planner holds one by one: chained tasks, riders, their hosts and packs."""


class Plan(NamedTuple):
    batches: list[BatchSpec]
    """Those of several tasks."""
    splits: list[str]
    """Why tasks that were to go together do not."""
    notes: list[str]
    """The same, where that is nothing unusual."""
    warnings: list[str]


def plan_batches(
    job: JobSpec,
    parameters: Parameters,
    settled: Mapping[str, Settled],
    chains: Mapping[str, Chain],
    providers: Mapping[str, ProviderConfig],
) -> Plan:
    steps = pending_steps(job, parameters, settled, chains)
    planner = _Planner(parameters, providers)
    stages = find_stages(steps, planner.rooms, planner.stage_splits)
    planner.admit(stages)
    for number, stage in enumerate(stages):
        planner.add_stage(number, stage)
    return planner.finish()


class _Planner:
    def __init__(self, parameters: Parameters, providers: Mapping[str, ProviderConfig]) -> None:
        self.rooms = Rooms(providers)
        self.stage_splits: list[str] = []
        self._hubs = Hubs(parameters)
        self._riders: Riders | None = None
        self._groups: list[Group] = []
        self._splits: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        self._warnings: dict[str, None] = {}

    def admit(self, stages: Sequence[Sequence[Step]]) -> None:
        """Refuse what would take too much memory, before any of it is used."""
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
        if any(step.skip for step in listed):
            counted = (step for step, size in listed.items() if size == step.space.size)
            spare = MAX_GROUPS - sum(listed.values())
            self._riders = Riders(self._hubs, self.rooms, counted, spare)

    def add_stage(self, number: int, stage: Sequence[Step]) -> None:
        first, room = stage[0], self._room(stage)
        self._check_chain_time(stage, room)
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
        alike: dict[tuple[Step, ...], tuple[str | None, Options]] = {}
        for group in (*self._groups, *(self._riders.hosts if self._riders else ())):
            if group.size == 1:
                continue
            if (steps := group.steps) not in alike:
                chain = next((step.chain.name for step in steps if step.chain), None)
                alike[steps] = chain, batch_options(steps, self._warn)
                self._note_unstated(steps)
            chain, options = alike[steps]
            members = [(step.place, start, stop) for step, start, stop in group.runs]
            time_s = _own_time(group)
            batches.append(BatchSpec(members=members, chain=chain, time_s=time_s, options=options))
        splits = [*self.stage_splits, *self._splits]
        return Plan(batches, splits, list(self._notes), list(self._warnings))

    def _warn(self, warning: str) -> None:
        self._warnings[warning] = None

    def _check_chain_time(self, stage: Sequence[Step], room: Room) -> None:
        """Any one member may use all of it, so that no split would help."""
        for step in stage:
            if step.chain and step.shares_time and step.time_s > room.time_s:
                self._warn(
                    f'{step.settings["time"].origin}: chain "{step.chain.name}" asks for '
                    f"{format_duration(step.time_s)} and cannot run, since {room.too_long}. "
                    'Lower its "time", or remove that so that the chain can be split.'
                )

    def _note_unstated(self, steps: Sequence[Step]) -> None:
        for key in ("mem",) if any(step.unlimited for step in steps) else ("time", "mem"):
            stating = [step for step in steps if key in step.settings]
            if stating and (silent := [step for step in steps if key not in step.settings]):
                self._notes[
                    f'{stating[0].settings[key].origin}: "{silent[0].name}" states no {key}, so '
                    f'the batch that it shares with "{stating[0].name}" is sized without it.'
                ] = None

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


def _own_time(group: Group) -> int | None:
    """The batch's time, where that is not the sum of its members'."""
    if any(step.unlimited for step in group.steps):
        return UNLIMITED_S
    return group.time_s if any(step.shares_time for step in group.steps) else None
