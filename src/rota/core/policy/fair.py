"""`fair`: weighted dominant-resource shares choose the group, and then the user.

Whoever presses least on the machines goes first. Pressure is what a consumer holds, plus what it
has held of late, plus what it has held in the past, over its weight. All three are fractions of
the whole, so they agree once shares are fair. The first splits many slots at once, the second
evens out turns on few slots, and the third tilts towards those who have been away.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, chain
from math import inf
from typing import TYPE_CHECKING

from rota.core.consumers import OWN, UNKNOWN_RUN_S, Consumer
from rota.core.lane import Lane
from rota.core.policy.base import ANY, NONE, Policy, Reserves, Tally, granted
from rota.core.policy.line import Key, Line, Lines, Walk
from rota.core.queue import TaskClass

if TYPE_CHECKING:
    from rota.core.state import State

_RECENT = 16
"""With one slot too few to split by weight, shares are off by about a quarter over this."""
_PAST = (1 + _RECENT) / 3
"""After long sole use of the machines, a user gets half as much as an equal newcomer."""
_AGEING = 100
"""A task stands in its user's line as if it came later by this many times its area."""
_FEW = 32
"""Only a user with at most this many tasks queued can be overdue, so no backlog rules for long."""
_REFRESHES = 32
"""Of every pressure, in the time for which recent use is remembered."""
_LEAST_CREDIT_S = 1e-3
_ROUNDING = 1e-9


class _OwnLine(Line):
    """One user's classes, by priority, and then by area with ageing."""

    def __init__(self) -> None:
        super().__init__()
        self.by_age = Line()
        self.overdue: TaskClass | None = None

    def first(self, walk: Walk) -> TaskClass | None:
        """The oldest keeps its place once it has lacked room, or smaller tasks would starve it."""
        found = Line.first(self, walk)
        if found is None or len(self.items) == 1:
            return found
        oldest = self.by_age.first(walk)
        if oldest is None or oldest is found:
            return found
        return oldest if oldest.reserved or walk.is_blocked(oldest) else found


class Fair(Policy):
    reserves = Reserves.EACH

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._overdue = Line()
        self._overdue_s = state.config.sharing.overdue_s
        self._everyone = Lines()
        self._groups: dict[Consumer, Lines] = {}
        self._waiting: dict[Consumer, _OwnLine] = {}
        self._refreshed = -inf

    def begin(self) -> None:
        accounts, now = self.state.accounts, self.state.now
        accounts.pace(len(self._waiting), now)
        if abs(now - self._refreshed) * _REFRESHES >= accounts.scale.recent_s:
            self._refreshed = now
            accounts.changed.update(dict.fromkeys(self._waiting))

    def file(self, task_class: TaskClass, lane: Lane | None) -> None:
        consumer = task_class.consumer
        if granted(task_class):
            super().file(task_class, lane)
            return
        if consumer not in self._waiting:
            self._waiting[consumer] = _OwnLine()
        own = self._waiting[consumer]
        if lane is None:
            own.drop(task_class)
            own.by_age.drop(task_class)
        else:
            job = lane.step.job
            late = lane.step.waits or job.spec.after  # It may have only just become ready.
            task_class.since = self.state.now if late else job.record.submitted
            due = job.record.submitted + _AGEING * self._area_s(consumer, lane)
            own.put(task_class, (lane.order[0], due, lane.order))
            own.by_age.put(task_class, lane.order)
        self.state.accounts.changed[consumer] = None

    def _area_s(self, consumer: Consumer, lane: Lane) -> float:
        """Seconds of the whole. Tasks that state no time keep their order of arrival."""
        request = lane.profile.request
        if request.time_s is None:
            return 0
        return consumer.scale.share(request) * consumer.expected_s(lane.step, request)

    def reconsider(self, consumer: Consumer) -> None:
        own, group, parent = self._waiting.get(consumer), consumer.group, self._everyone
        if group and (own or group in self._groups):
            parent = self._groups.get(group) or self._groups.setdefault(group, Lines())
        if own is not None:
            if own.overdue:
                self._overdue.drop(own.overdue)
                own.overdue = None
            if own.items:
                oldest = own.by_age.items[0]
                if self.state.now - oldest.since >= self._overdue_s:
                    self._mind_overdue(consumer, own, oldest)
                parent.put(own, self._rank(consumer, oldest.lanes[0].order[1:]))
            else:
                parent.drop(self._waiting.pop(consumer))
        if group and parent is not self._everyone:
            if parent.items:
                self._everyone.put(parent, self._rank(group, (0, group.name)))
            else:
                self._everyone.drop(self._groups.pop(group))

    def _mind_overdue(self, consumer: Consumer, own: _OwnLine, oldest: TaskClass) -> None:
        counts = accumulate(len(lane.queued) for one in own.items for lane in one.lanes)
        if consumer.standing == OWN and all(count <= _FEW for count in counts):
            own.overdue = oldest
            self._overdue.put(oldest, (oldest.since, oldest.lanes[0].order))

    def exception_for(self, consumer: Consumer) -> str | None:
        """Why some of its work is ahead whatever the shares, if any is."""
        for line, ground in (
            (self.line, "has a priority that an admin lets jump other users"),
            (self._overdue, "has a task that is overdue"),
        ):
            if any(task_class.consumer is consumer for task_class in line.items):
                return ground
        return None

    def _rank(self, consumer: Consumer, arrival: Key) -> Key:
        """A peer whose favours are not yet repaid comes first in its class, by their size."""
        if consumer.standing != OWN and self._in_credit(consumer, consumer.held.cpus):
            return consumer.standing, 0, (consumer.held.cpus + 1) / self.weight(consumer), arrival
        return consumer.standing, 1, self.pressure(consumer, consumer.share), arrival

    def pressure(self, consumer: Consumer, share: float) -> float:
        recent, past = consumer.history(self.state.now)
        return (share + _RECENT * recent + _PAST * past) / consumer.weight

    def weight(self, consumer: Consumer) -> float:
        if consumer.standing == OWN:
            return consumer.weight
        return consumer.weight + consumer.balance_s(self.state.now)

    def _in_credit(self, peer: Consumer, cpus: int) -> bool:
        """Whether its balance would outlast tasks on so many CPUs. It buys no more than that."""
        run_s = peer.record.run_s or UNKNOWN_RUN_S
        return peer.balance_s(self.state.now) > cpus * run_s + _LEAST_CREDIT_S

    def first(self, walk: Walk) -> TaskClass | None:
        if self.line.items and (found := self.line.first(walk)):
            return found
        if self._overdue.items and (found := self._overdue.first(walk)):
            return found
        return self._everyone.first(walk)

    def order(self) -> Iterator[TaskClass]:
        return chain(self.line.classes(), self._overdue.classes(), self._everyone.classes())

    def takes_below(self, task_class: TaskClass, holder: Consumer, tally: Tally) -> float:
        taker = task_class.consumer
        if holder.standing != taker.standing:
            return super().takes_below(task_class, holder, tally)
        if holder is taker:
            return task_class.key.priority
        if granted(task_class):
            return granted(task_class) if holder.may_jump else ANY
        below, request = 1 if holder.may_jump else ANY, task_class.request
        if taker.group is not holder.group:
            taker, holder = taker.group or taker, holder.group or holder
        gained, lost = tally.held(taker).copy(), tally.held(holder)
        gained.count(request, 1)
        ours, theirs = taker.scale.share(gained), taker.scale.share(lost)
        # The taker must still have less than the holder has now, so that none can take back.
        fairer = ours / self.weight(taker) < theirs / self.weight(holder) * (1 - _ROUNDING)
        if taker.standing != OWN:
            ours_owed, theirs_owed = (
                self._in_credit(taker, gained.cpus),
                self._in_credit(holder, lost.cpus),
            )
            if ours_owed or theirs_owed:
                return ANY if ours_owed and (fairer or not theirs_owed) else NONE
        if not fairer:
            return NONE
        if self.pressure(taker, ours) >= self.pressure(holder, theirs):
            # The victim would be first in line again, and get the next room.
            tally.look_again = self.state.now + max(1, taker.scale.recent_s / _REFRESHES)
            return NONE
        return below


POLICY = Fair
