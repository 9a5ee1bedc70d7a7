"""A simulation in which tasks take time, several people submit, and the config can be chosen."""

from collections import Counter
from heapq import heappop, heappush
from math import inf

from msgspec.structs import replace

from rota.core import events
from rota.core.effects import Recall
from rota.model.config import ProviderConfig
from rota.model.peers import PeerConfig
from rota.model.sharing import ConsumerConfig, Limits, SharingConfig
from rota.model.states import Outcome
from rota.service.shares import share_views
from tests.support.simulation import Simulation

ENDLESS = 1_000_000


def who(weight=1, group=None, may_jump=False, **limits):
    return ConsumerConfig(weight=weight, group=group, may_jump=may_jump, limits=Limits(**limits))


class Lab(Simulation):
    def __init__(self, cpus=4, machines=None, peers=None, grace_s=0, **sharing):
        """`peers` gives each one's trust. Victims take `grace_s` to stop."""
        self._sharing = SharingConfig(**sharing)
        self._peers = {name: PeerConfig(trust=trust) for name, trust in (peers or {}).items()}
        self._grace_s = grace_s
        self._ends = []
        self.owners, self.runs_s = {}, {}
        super().__init__(":memory:", **(machines or {"local": ProviderConfig(cpus=cpus)}))

    def restart(self):
        self.config = replace(self.config, sharing=self._sharing, peers=self._peers)
        super().restart()

    def work(self, owner, tasks=ENDLESS, run_s=inf, priority=0, namespace="default", **settings):
        job = self.core.state.counters.job + 1
        self.owners[job], self.runs_s[job] = owner, run_s
        more = {"owner": owner, "priority": priority, "namespace": namespace}
        return self.sweep(tasks, job=more, **settings)

    def lend(self, peer, cpu_s):
        self.core.state.accounts.credit(peer, cpu_s, self.now)

    def owner(self, task):
        return self.owners[int(task.partition("/")[0])]

    def holding(self, machine=None):
        return dict(Counter(map(self.owner, self.running(machine))))

    def shares(self):
        return {view.name: view for view in share_views(self.core.state, self.now)}

    def run(self, seconds):
        """Let time pass. Gives each owner's part of the dominant shares that were held in it."""
        until, held = self.now + seconds, Counter()
        while self.now < until:
            then = min(until, self.core.next_wake(), self._ends[0][0] if self._ends else inf)
            for name, consumer in self.core.state.accounts.consumers.items():
                if consumer.kind != "group":
                    held[name] += consumer.share * (then - self.now)
            self.now = then
            while self._ends and self._ends[0][0] <= then:
                _, number, at, outcome = heappop(self._ends)
                if number in self.held and self.held[number].at == at:
                    self._end(self.held[number], outcome)
            self.apply()
        return {name: part / (held.total() or 1) for name, part in held.items()}

    def apply(self, *batch):
        reports, self._outbox = self._outbox, []
        for event in reports:
            self.core.apply(event, self.now)
        return super().apply(*batch)

    def _go_on(self, held):
        super()._go_on(held)
        if held.id in self.held:
            run_s = self.runs_s.get(int(held.tasks[0].partition("/")[0]), inf)
            heappush(self._ends, (self.now + run_s, held.id, held.at, Outcome.SUCCEEDED))

    def _perform(self, effect):
        record = effect.allocation if isinstance(effect, Recall) else None
        if record and record.eviction and self._grace_s and record.id in self.held:
            held = self.held[record.id]
            held.recalled = True
            self._outbox.append(events.Recalled(record.id))
            heappush(self._ends, (self.now + self._grace_s, held.id, held.at, Outcome.CANCELLED))
        else:
            super()._perform(effect)
