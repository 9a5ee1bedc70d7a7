"""A runner on paper: it takes the core's orders, lets time pass, and reports as a real one does."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from rota.core.effects import Assign, Order, Recall
from rota.core.events import Ended, Recalled, Released, Started
from rota.model.records import AllocationRecord, Member
from rota.model.states import Outcome
from rota.runner.protocol import LEAD_PATIENCE_S
from rota.sim.nodes import Node
from rota.sim.world import RunTimes, Server

_SUCCESS = Outcome.SUCCEEDED


class _Held(Struct):
    record: AllocationRecord
    member: int = -1
    """The one that was started last."""
    since: float | None = None
    """Since when that one runs, if it does."""


def _succeeded(members: list[Member], places: list[int]) -> bool:
    return all(members[at].outcome is _SUCCESS for at in places)


class Runner:
    def __init__(self, server: Server, node: Node, run_times: RunTimes) -> None:
        self.on_release: Callable[[], object] | None = None
        self._server = server
        self._world = server.world
        self._node = node
        self._run_times = run_times
        self._held: dict[int, _Held] = {}
        self._leads: dict[int, dict[int, AllocationRecord]] = {}
        """By shape, oldest first."""

    def perform(self, order: Order) -> None:
        if isinstance(order, Assign):
            self.assign(order.allocation)
        elif isinstance(order, Recall):
            self.recall(order.allocation)

    def assign(self, record: AllocationRecord) -> None:
        if not record.lead:
            self._hold(record)
        elif record.shape in [held.record.shape for held in self._held.values()]:
            self._leads.setdefault(record.shape, {})[record.id] = record
            self._world.at(self._world.now + LEAD_PATIENCE_S, partial(self._drop_lead, record))
        else:
            self._server.tell(Released(record.id, self._world.now))

    def adopt(self, record: AllocationRecord) -> None:
        """Carry on with an allocation that a real runner has begun."""
        begun = [at for at, member in enumerate(record.members) if member.started is not None]
        if not begun:
            self.assign(record)
        else:
            held = self._held[record.id] = _Held(record)
            self._node.occupy()
            held.member = begun[-1]
            if record.members[held.member].outcome is None:
                self._run(held, record.members[held.member].started or 0)
            else:
                self._go_on(held)
        if record.recalled:
            self.recall(record)

    def recall(self, record: AllocationRecord) -> None:
        held = self._held.get(record.id)
        if held is None:
            self._drop_lead(record)
        elif held.since is None:
            self._release(held)
        elif record.eviction or record.members[held.member].cancelled:
            self._end(held, Outcome.CANCELLED)
        else:
            self._server.tell(Recalled(record.id))

    def die(self) -> None:
        """Whoever runs the machine tells the core."""
        for held in self._held.values():
            self._stop(held)
            self._node.vacate()
        self._held.clear()
        self._leads.clear()

    def _hold(self, record: AllocationRecord) -> None:
        held = self._held[record.id] = _Held(record)
        awake = self._node.occupy()
        if awake > self._world.now:
            self._world.at(awake, partial(self._woken, held))
        else:
            self._go_on(held)

    def _woken(self, held: _Held) -> None:
        if self._held.get(held.record.id) is held:
            self._go_on(held)

    def _go_on(self, held: _Held) -> None:
        record, now = held.record, self._world.now
        members = record.members
        at = held.member + 1
        while at < len(members) and not record.recalled:
            after = members[at].after
            if not after or _succeeded(members, after):
                held.member = at
                self._server.mention(Started(record.id, at, now))
                self._run(held, now)
                return
            at += 1
        self._release(held)

    def _run(self, held: _Held, since: float) -> None:
        held.since = since
        member = held.record.members[held.member]
        run_s = self._run_times(held.record.job, member.step, member.position) / self._node.speed
        self._world.at(since + run_s, partial(self._finish, held))

    def _finish(self, held: _Held) -> None:
        if held.since is not None:  # Otherwise it was stopped first.
            self._end(held, _SUCCESS)

    def _end(self, held: _Held, outcome: Outcome) -> None:
        self._stop(held)
        self._server.tell(Ended(held.record.id, held.member, self._world.now, outcome))
        self._go_on(held)

    def _stop(self, held: _Held) -> None:
        if held.since is not None:
            self._node.log.busy.append((held.since, self._world.now, held.record.request.cpus))
            held.since = None

    def _release(self, held: _Held) -> None:
        record = held.record
        del self._held[record.id]
        lead = self._leads.get(record.shape)
        heir = lead.pop(next(iter(lead))) if lead else None
        self._server.tell(Released(record.id, self._world.now, heir.id if heir else None))
        if heir:
            self._hold(heir)
        self._node.vacate()
        if self.on_release:
            self.on_release()

    def _drop_lead(self, record: AllocationRecord) -> None:
        if self._leads.get(record.shape, {}).pop(record.id, None):
            self._server.tell(Released(record.id, self._world.now))
