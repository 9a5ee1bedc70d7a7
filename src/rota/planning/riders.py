"""Riders: a group of `skip` tasks joins the end of the last batch that it waits for."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import islice
from operator import attrgetter

from rota.model.job import Request
from rota.planning.graph import Step
from rota.planning.groups import Group
from rota.planning.hubs import Hubs, Names
from rota.planning.room import Rooms

MAX_SEARCHED = 1000
"""How many hubs are looked at for one rider. It keeps planning linear."""

_Hub = tuple[Step, Names, int]
_rank = attrgetter("rank")


class Riders:
    """Told of each stage in turn, once its tasks have their groups for good.

    A ride cannot close a cycle: the host waits already for whatever else its rider needs.
    """

    def __init__(self, hubs: Hubs, rooms: Rooms, counted: Iterable[Step], spare: int) -> None:
        """Beyond the steps that are `counted`, a search may list only `spare` tasks in all."""
        self.hosts: list[Group] = []
        """Tasks that were alone until something rode on them."""
        self._hubs = hubs
        self._rooms = rooms
        self._stage_of: dict[Step, int] = {}
        self._placed: dict[Step, list[tuple[int, int, Group]]] = {}
        self._owners: dict[Step, dict[int, Group]] = {}
        self._requests: dict[Group, frozenset[Request]] = {}
        """Those of each host's steps, kept so that a long line of riders is not read anew."""
        self._alone: set[Group] = set()
        self._at_hubs: dict[tuple[Step, Names], Mapping[int, list[Group]]] = {}
        self._counted = set(counted)
        self._spare = spare
        self._waits: dict[Group, dict[_Hub, None]] = {}
        self._past: dict[_Hub, tuple[frozenset[Group], dict[_Hub, None]]] = {}
        # For the hubs that were sought lately, those from which no way leads there.
        self._dead_ends: Callable[[_Hub], set[_Hub]] = lru_cache(64)(lambda _: set())

    def note_stage(self, number: int, stage: Iterable[Step], groups: Iterable[Group]) -> None:
        self._stage_of |= dict.fromkeys(stage, number)
        for at, group in enumerate(groups):
            group.rank = (number, at)
            self._place(group, group)

    def ride(self, rider: Group) -> str | None:
        """Add the group to its host, or say why it stays a batch of its own."""
        if any(link.on_failure for step in rider.steps for link in step.links):
            return "it runs after a failure"
        if not rider.whole:
            return "it is part of a chain that was split"
        needs = {hub: groups for hub in self._hubs_of(rider) if (groups := self._groups_at(hub))}
        if not needs:
            return "it waits for nothing that is to run"
        host = max((groups[-1] for groups in needs.values()), key=_rank)
        if not all(them == [host] or self._covers(host, hub, them) for hub, them in needs.items()):
            return "it waits for batches that do not wait for each other"
        held = self._requests.get(host) or frozenset(step.spec.request for step in host.steps)
        requests = held.union(step.spec.request for step in rider.steps)
        if why := host.objection(rider, self._rooms.of(requests)):
            return why
        self._requests[host] = requests
        if host in self._alone:
            self._alone.remove(host)
            self.hosts.append(host)
        self._place(rider, host)
        host.take(rider)
        return None

    def _place(self, tasks: Group, owner: Group) -> None:
        for step, start, stop in tasks.runs:
            self._placed.setdefault(step, []).append((start, stop, owner))

    def _covers(self, host: Group, sought: _Hub, groups: list[Group]) -> bool:
        """Whether the host is, or waits at any depth for, each of the groups at a hub."""
        # Waiting at the same hub settles it, however many groups meet there.
        if sought in (direct := self._waited_at(host)):
            return True
        missing = {*groups[: MAX_SEARCHED + 1]} - {host}
        countable, dead_ends = len(groups) <= MAX_SEARCHED, self._dead_ends(sought)
        seen: set[_Hub] = set()
        pending, met_any = deque(direct), False
        while pending:
            hub = pending.popleft()
            if hub in seen or hub in dead_ends or self._stage_of[hub[0]] < groups[0].rank[0]:
                continue
            if len(seen) == MAX_SEARCHED:
                return False
            seen.add(hub)
            there, further = self._look_past(hub)
            if met := missing & there:
                missing, met_any = missing - met, True
            if sought in further or (countable and not missing):
                return True
            pending.extend(islice(further, MAX_SEARCHED))
        if not met_any:
            dead_ends |= seen
        return False

    def _look_past(self, hub: _Hub) -> tuple[frozenset[Group], dict[_Hub, None]]:
        """The groups at a hub, and the hubs at which they wait."""
        if hub not in self._past:
            step = hub[0]
            if step not in self._counted and step.space.size <= self._spare:
                self._counted.add(step)
                self._spare -= step.space.size
            groups = self._groups_at(hub) if step in self._counted else []
            further = {other: None for group in groups for other in self._waited_at(group)}
            self._past[hub] = frozenset(groups), further
        return self._past[hub]

    def _waited_at(self, group: Group) -> dict[_Hub, None]:
        if group not in self._waits:
            self._waits[group] = self._hubs_of(group)
        return self._waits[group]

    def _hubs_of(self, group: Group) -> dict[_Hub, None]:
        return {
            (upstream, shared, hub): None
            for step, start, stop in group.runs
            for upstream, shared, _ in step.links
            if upstream in self._stage_of
            for hub in self._hubs.of(step.space, shared)[start:stop]
        }

    def _groups_at(self, hub: _Hub) -> list[Group]:
        step, shared, number = hub
        return self._groups_at_hubs(step, shared).get(number, [])

    def _groups_at_hubs(self, step: Step, shared: Names) -> Mapping[int, list[Group]]:
        """Each list is in order of rank."""
        if (step, shared) not in self._at_hubs:
            hubs = self._hubs.of(step.space, shared)
            found: dict[int, list[Group]] = {}
            for position, group in self._owners_of(step).items():
                found.setdefault(hubs[position], []).append(group)
            for groups in found.values():
                if len(groups) > 1:
                    groups[:] = sorted(set(groups), key=_rank)
            self._at_hubs[step, shared] = found
        return self._at_hubs[step, shared]

    def _owners_of(self, step: Step) -> dict[int, Group]:
        if step not in self._owners:
            placed = self._placed.pop(step, ())
            owners = {at: group for start, stop, group in placed for at in range(start, stop)}
            for position in () if owners else step.pending:
                group = owners[position] = Group.single(step, position)
                group.rank = (self._stage_of[step], position)
                self._alone.add(group)
            self._owners[step] = owners
        return self._owners[step]
