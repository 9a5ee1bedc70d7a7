"""Every consumer's account, kept up as allocations take and free resources."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from math import exp, inf
from typing import TYPE_CHECKING

from rota.core.consumers import OWN, UNTRUSTED, Budget, Consumer, Scale
from rota.core.front import Front
from rota.core.room import CPUS, GPUS, MEM
from rota.model.config import PEER, Config
from rota.model.sharing import GROUP_PREFIX, PEER_PREFIX, ConsumerConfig, ConsumerRecord
from rota.model.states import Outcome

if TYPE_CHECKING:
    from rota.core.ledger import Ledger
    from rota.core.machine import Allocation, Machine

_STORE_EVERY_S = 10
"""A crash forgets this much of a busy consumer's past, and no commit pays for a row each."""
_ROUNDS = 4
"""Recent use is remembered for about this many turns of every waiting consumer."""
_SHORTEST_TURN_S = 0.25
_CUT_SHORT = (Outcome.PREEMPTED, Outcome.LOST)


class Accounts:
    def __init__(self, config: Config, records: Iterable[ConsumerRecord]) -> None:
        self._config = config
        self.scale = Scale(config.sharing.half_life_s, config.sharing.favour_half_life_s)
        self.consumers: dict[str, Consumer] = {}
        self._namespaces: dict[str, Budget] = {}
        self._records = {record.name: record for record in records}
        self.leads: dict[int, Allocation] = {}
        self.evictable: dict[Consumer, None] = {}
        """Those that hold anything which may be preempted."""
        self.changed: dict[Consumer, None] = {}
        """Owners whose use has changed since the policy last looked."""
        self.touched: dict[Machine, Allocation] = {}
        """Machines whose allocations have changed since the last pass, each with the latest."""
        self._unstored: dict[Consumer, None] = {}
        self._idled: dict[Consumer, None] = {}
        """Those of them that have held nothing at some time since the last flush."""
        self._limited: dict[tuple[str, str], tuple[Budget, ...]] = {}
        self._stored_at = -inf
        self._longest_s = self._longest_at = 0.0
        for record in list(self._records.values()):
            self.of(record.name)
            if record.run_s:
                self._note_run(record.run_s, record.time)

    def of(self, name: str) -> Consumer:
        """A job's owner, or a group by its prefixed name."""
        return self.consumers.get(name) or self.consumers.setdefault(name, self._open(name))

    def _open(self, name: str) -> Consumer:
        sharing = self._config.sharing
        record = self._records.pop(name, None) or ConsumerRecord(name=name)
        if name.startswith(GROUP_PREFIX):
            config = sharing.groups.get(name.removeprefix(GROUP_PREFIX), sharing.other_groups)
            return Consumer(record, config, self.scale)
        if name.startswith(PEER_PREFIX):
            peer = self._config.peers.get(name.removeprefix(PEER_PREFIX))
            config = ConsumerConfig(limits=sharing.users.get(name, sharing.other_users).limits)
            return Consumer(record, config, self.scale, None, (peer and peer.trust) or UNTRUSTED)
        config = sharing.users.get(name, sharing.other_users)
        group = self.of(GROUP_PREFIX + config.group) if config.group else None
        return Consumer(record, config, self.scale, group)

    def namespace(self, name: str) -> Budget:
        if name not in self._namespaces:
            sharing = self._config.sharing
            limits = sharing.namespaces.get(name, sharing.other_namespaces)
            self._namespaces[name] = Budget("namespace", name, limits)
        return self._namespaces[name]

    def budgets(self, owner: str, namespace: str) -> tuple[Budget, ...]:
        """All that a job's work counts against."""
        consumer, space = self.of(owner), self.namespace(namespace)
        return (consumer, consumer.group, space) if consumer.group else (consumer, space)

    def limited(self, owner: str, namespace: str) -> tuple[Budget, ...]:
        """Those of them that may keep a task from starting."""
        found = self._limited.get((owner, namespace))
        if found is None:
            found = tuple(one for one in self.budgets(owner, namespace) if one.limits_starts)
            self._limited[owner, namespace] = found
        return found

    def add(self, allocation: Allocation, time: float) -> None:
        record = allocation.record
        self.touched[allocation.machine] = allocation
        if record.lead:
            self.leads[record.id] = allocation
            return
        self._count(allocation, time, 1)
        owner = allocation.owner
        guest, steps = owner.standing != OWN, allocation.steps
        if not (guest or steps[0].kind.preemptible) or isinstance(allocation.machine, Front):
            return
        if guest or len(steps) == 1 or all(step.kind.preemptible for step in steps):
            owner.evictable[record.id] = allocation
            priority = allocation.profile.priority
            owner.priorities[priority] = owner.priorities.get(priority, 0) + 1
            self.evictable[owner] = None

    def remove(self, allocation: Allocation, time: float) -> None:
        record = allocation.record
        self.touched[allocation.machine] = allocation
        if record.lead:
            del self.leads[record.id]
            return
        self._count(allocation, time, -1)
        owner = allocation.owner
        if not owner.held.running:
            self._idled[owner] = self._idled[owner.group or owner] = None
        if record.id in owner.evictable:
            del owner.evictable[record.id]
            priority = allocation.profile.priority
            if left := owner.priorities.pop(priority) - 1:
                owner.priorities[priority] = left
            elif not owner.evictable:
                del self.evictable[owner]
        self._learn(owner, allocation, time)

    def _count(self, allocation: Allocation, time: float, sign: int) -> None:
        owner, request = allocation.owner, allocation.record.request
        owner.take(request, sign, time)
        self.changed[owner] = self._unstored[owner] = None
        if owner.group:
            owner.group.take(request, sign, time)
            self._unstored[owner.group] = None
        for budget in allocation.budgets:
            if not isinstance(budget, Consumer):
                budget.held.count(request, sign)
            if sign > 0:
                budget.requests[allocation.record.id] = request
            else:
                del budget.requests[allocation.record.id]

    def _learn(self, owner: Consumer, allocation: Allocation, time: float) -> None:
        record = allocation.record
        first = record.members[0]
        if first.started is None:
            return
        ran_s = time - first.started if time > first.started else 0.0
        self._note_run(ran_s, time)
        if len(record.members) == 1 and first.outcome not in _CUT_SHORT:
            owner.learn(ran_s, record.request.time_s)
        config = allocation.machine.config
        if config and config.engine == PEER:
            earned_s = record.request.cpus * min(ran_s, _usual_s(allocation))
            self.credit(allocation.machine.provider, earned_s, time)

    def credit(self, peer: str, cpu_s: float, time: float) -> None:
        """A peer has done us a favour."""
        lender = self.of(PEER_PREFIX + peer)
        lender.settle(time)
        lender.record.balance_s += cpu_s
        self.changed[lender] = self._unstored[lender] = self._idled[lender] = None

    def _note_run(self, ran_s: float, time: float) -> None:
        if ran_s > self._longest(time):
            self._longest_s, self._longest_at = ran_s, time

    def _longest(self, now: float) -> float:
        """The longest run of late."""
        if now <= self._longest_at:
            return self._longest_s
        return self._longest_s * exp((self._longest_at - now) / self.scale.recent_s)

    def pace(self, waiting: int, now: float) -> None:
        """Remember recent use for long enough that shares even out, though tasks are long or
        slots few, and no longer, so that nobody is shut out while a newcomer catches up."""
        turn_s = max(_SHORTEST_TURN_S, self._longest(now))
        wanted_s = min(self.scale.past_s, _ROUNDS * turn_s * max(2, waiting))
        if not 0.75 * self.scale.recent_s <= wanted_s <= 1.25 * self.scale.recent_s:
            self._settle_all(now)
            self.scale.recent_s = wanted_s

    def measure(self, machines: Iterable[Machine], fronts: Iterable[Front], now: float) -> None:
        """Take in what there is to share. A pilot counts once it is up.

        A peer counts only if there is nothing else: what it claims must not tip our users' shares.
        """
        totals: Counter[str] = Counter()
        borrowed: Counter[str] = Counter()
        for machine in machines:
            room = machine.room
            totals.update({**room.capacity, GPUS: len(room.gpus)})
        for front in fronts:
            if front.direct:
                units = {name: int(unit.total) for name, unit in front.description.units.items()}
                counted = borrowed if front.settings.engine == PEER else totals
                counted.update({CPUS: front.settings.max_jobs, **units})
        scale, totals = self.scale, totals if totals[CPUS] else borrowed
        if totals[CPUS] and scale.cpus != inf:
            self._settle_all(now)
        scale.cpus = totals[CPUS] or scale.cpus
        scale.mem_mib, scale.gpus = totals[MEM] or inf, totals[GPUS] or inf
        for consumer in self.consumers.values():
            consumer.share = scale.share(consumer.held)

    def _settle_all(self, now: float) -> None:
        for consumer in self.consumers.values():
            consumer.settle(now)
            self.changed[consumer] = None

    def flush(self, ledger: Ledger, now: float) -> None:
        if not -_STORE_EVERY_S < now - self._stored_at < _STORE_EVERY_S:
            self._stored_at = now
            for consumer in self._unstored:
                ledger.consumers[consumer.record.name] = consumer.record
            self._unstored.clear()
        elif self._idled:
            for consumer in self._idled:
                if not consumer.held.running:
                    ledger.consumers[consumer.record.name] = consumer.record
                    del self._unstored[consumer]
        self._idled.clear()


def _usual_s(allocation: Allocation) -> float:
    """What the members that succeeded take on average, so that a slow machine earns no more."""
    usages = (
        allocation.job.steps[member.step].record.usage
        for member in allocation.record.members
        if member.outcome is Outcome.SUCCEEDED
    )
    return sum(usage.total_s / usage.runs if usage.runs else inf for usage in usages)
