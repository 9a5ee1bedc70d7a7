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
        self._stored_at = -inf
        self._longest_s = self._longest_at = 0.0
        for record in list(self._records.values()):
            self.of(record.name)
            if record.run_s:
                self._note_run(record.run_s, record.time)

    def of(self, name: str) -> Consumer:
        """A job's owner, or a group by its prefixed name."""
        if name not in self.consumers:
            self.consumers[name] = self._open(name)
        return self.consumers[name]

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
        return tuple([budget for budget in self.budgets(owner, namespace) if budget.limits_starts])

    def add(self, allocation: Allocation, time: float) -> None:
        record = allocation.record
        self.touched[allocation.machine] = allocation
        if record.lead:
            self.leads[record.id] = allocation
            return
        owner = self._count(allocation, time, 1)
        willing = owner.standing != OWN or all(step.spec.preemptible for step in allocation.steps)
        if willing and not isinstance(allocation.machine, Front):
            owner.evictable[record.id] = allocation
            owner.priorities[allocation.profile.priority] += 1
            self.evictable[owner] = None

    def remove(self, allocation: Allocation, time: float) -> None:
        record = allocation.record
        self.touched[allocation.machine] = allocation
        if record.lead:
            del self.leads[record.id]
            return
        owner = self._count(allocation, time, -1)
        if owner.evictable.pop(record.id, None):
            owner.priorities -= Counter([allocation.profile.priority])
            if not owner.evictable:
                del self.evictable[owner]
        self._learn(owner, allocation, time)

    def _count(self, allocation: Allocation, time: float, sign: int) -> Consumer:
        job, request = allocation.job.record, allocation.record.request
        owner = self.of(job.owner)
        for consumer in (owner, owner.group) if owner.group else (owner,):
            consumer.settle(time)
            consumer.held.count(request, sign)
            self._unstored[consumer] = None
        namespace = self.namespace(job.namespace)
        namespace.held.count(request, sign)
        for budget in (owner, owner.group, namespace):
            if budget and budget.limits_starts:
                if sign > 0:
                    budget.requests[allocation.record.id] = request
                else:
                    del budget.requests[allocation.record.id]
        self.changed[owner] = None
        return owner

    def _learn(self, owner: Consumer, allocation: Allocation, time: float) -> None:
        record = allocation.record
        first = record.members[0]
        if first.started is None:
            return
        ran_s = max(0.0, time - first.started)
        self._note_run(ran_s, time)
        if len(record.members) == 1 and first.outcome not in (Outcome.PREEMPTED, Outcome.LOST):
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
        self.changed[lender] = self._unstored[lender] = None

    def _note_run(self, ran_s: float, time: float) -> None:
        if ran_s > self._longest(time):
            self._longest_s, self._longest_at = ran_s, time

    def _longest(self, now: float) -> float:
        """The longest run of late."""
        return self._longest_s * exp(min(0.0, self._longest_at - now) / self.scale.recent_s)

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

    def _settle_all(self, now: float) -> None:
        for consumer in self.consumers.values():
            consumer.settle(now)
            self.changed[consumer] = None

    def flush(self, ledger: Ledger, now: float) -> None:
        due = abs(now - self._stored_at) >= _STORE_EVERY_S
        if due:
            self._stored_at = now
        for consumer in [one for one in self._unstored if due or not one.held.running]:
            ledger.consumers[consumer.record.name] = consumer.record
            del self._unstored[consumer]


def _usual_s(allocation: Allocation) -> float:
    """What the members that succeeded take on average, so that a slow machine earns no more."""
    usages = (
        allocation.job.steps[member.step].record.usage
        for member in allocation.record.members
        if member.outcome is Outcome.SUCCEEDED
    )
    return sum(usage.total_s / usage.runs if usage.runs else inf for usage in usages)
