"""Riders: a group of `skip` tasks joins the end of the last batch that it waits for."""

from collections.abc import Iterable, Mapping
from operator import attrgetter

from rota.model.job import Request
from rota.planning.graph import Step
from rota.planning.groups import Group
from rota.planning.hubs import Hubs, Names
from rota.planning.room import Rooms

MAX_SEARCHED = 1000
"""How many batches are looked at for one rider. It keeps planning linear."""

_Hub = tuple[Step, Names, int]
_rank = attrgetter("rank")


class Riders:
    """Told of each stage in turn, once its tasks have their groups for good.

    A ride cannot close a cycle: the host waits already for whatever else its rider needs.
    """

    def __init__(self, hubs: Hubs, rooms: Rooms) -> None:
        self.hosts: list[Group] = []
        """Tasks that were alone until something rode on them."""
        self._hubs = hubs
        self._rooms = rooms
        self._stage_of: dict[Step, int] = {}
        self._placed: dict[Step, list[tuple[int, int, Group]]] = {}
        self._owners: dict[Step, dict[int, Group]] = {}
        self._requests: dict[Group, frozenset[Request]] = {}
        self._alone: set[Group] = set()
        self._at_hubs: dict[tuple[Step, Names], Mapping[int, list[Group]]] = {}
        self._needs: dict[Group, dict[_Hub, list[Group]]] = {}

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
        needs = self._needed_by(rider)
        if not needs:
            return "it waits for nothing that is to run"
        host = max((groups[-1] for groups in needs.values()), key=_rank)
        if not self._covers(host, needs):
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

    def _covers(self, host: Group, needs: Mapping[_Hub, list[Group]]) -> bool:
        """Whether the host is, or waits at any depth for, each of these groups."""
        unmet = {hub: groups for hub, groups in needs.items() if groups != [host]}
        if not unmet:
            return True
        lowest = min(groups[0].rank for groups in unmet.values())
        reached, pending, budget = {host}, [host], MAX_SEARCHED
        for group in pending:
            theirs = self._needs.get(group) or self._needs.setdefault(group, self._needed_by(group))
            # Waiting at the same hub settles it, however many groups meet there.
            unmet = {hub: groups for hub, groups in unmet.items() if hub not in theirs}
            for groups in theirs.values() if unmet else ():
                budget -= 1
                if budget < 0:
                    return False
                if len(groups) <= budget:
                    new = [one for one in groups if one.rank >= lowest and one not in reached]
                    reached.update(new)
                    pending += new
                    budget -= len(groups) - 1
            unmet = {h: them for h, them in unmet.items() if not all(g in reached for g in them)}
            if not unmet:
                return True
        return False

    def _needed_by(self, group: Group) -> dict[_Hub, list[Group]]:
        needs = {}
        for step, start, stop in group.runs:
            for upstream, shared, _ in step.links:
                if upstream in self._stage_of:
                    at_hubs = self._groups_at_hubs(upstream, shared)
                    for hub in self._hubs.of(step.space, shared)[start:stop]:
                        if hub in at_hubs:
                            needs[upstream, shared, hub] = at_hubs[hub]
        return needs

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
