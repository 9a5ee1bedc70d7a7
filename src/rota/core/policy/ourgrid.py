"""`ourgrid`: the allocation of the OurGrid peer, weaknesses included, for comparison.

Each running task counts as one worker, whatever its size.
"""

from __future__ import annotations

from collections.abc import Iterable

from rota.core.consumers import Consumer
from rota.core.lane import Lane
from rota.core.machine import Allocation
from rota.core.policy.base import ANY, NONE, Candidates, Policy, Reserves, Tally
from rota.core.policy.line import Key
from rota.core.queue import TaskClass

Workers = dict[Consumer, int]


class OurGrid(Policy):
    reserves = Reserves.EACH
    key_reads_use = True
    protects_new_work = False

    def key(self, task_class: TaskClass, lane: Lane) -> Key:
        """A free worker goes to the lowest surplus, and then to the oldest request."""
        consumer = task_class.consumer
        return consumer.standing, consumer.held.running, lane.order

    def takes_below(self, task_class: TaskClass, holder: Consumer, tally: Tally) -> float:
        taker = task_class.consumer
        return ANY if holder is not taker and holder.standing >= taker.standing else NONE

    def victim(
        self, task_class: TaskClass, candidates: Candidates, tally: Tally
    ) -> Allocation | None:
        taker, lowest = task_class.consumer, max(holder.standing for holder in candidates)
        everyone = [one for one in self.state.accounts.consumers.values() if one.kind != "group"]
        workers = _holdings((one for one in everyone if one.standing == lowest), tally)
        own = lowest == taker.standing
        if own:
            workers.setdefault(taker, 0)
        pool = workers if own else _holdings(everyone, tally)
        deserved = sum(pool.values()) // len({*workers, taker})

        def error_without(holder: Consumer) -> float:
            moved = {**workers, holder: workers[holder] - 1}
            return self._error({**moved, taker: workers[taker] + 1} if own else moved)

        holder = min(
            (holder for holder in candidates if holder.standing == lowest),
            key=lambda holder: (
                error_without(holder),
                self._balance(holder),
                -workers[holder],
                -next(iter(holder.evictable)),
            ),
        )
        if own:
            ours, theirs = self._balance(taker), self._balance(holder)
            if ours == theirs and (workers[taker] >= deserved or workers[holder] < deserved):
                return None
            before, after = self._error(workers), error_without(holder)
            if after > before or (after == before and ours < theirs):
                return None
        return candidates[holder][-1]

    def _balance(self, consumer: Consumer) -> float:
        return consumer.balance_s(self.state.now)

    def _error(self, workers: Workers) -> float:
        """How far the split of workers is from the split of balances."""
        balances, held = sum(map(self._balance, workers)) or 1, sum(workers.values()) or 1
        gaps = (abs(self._balance(one) / balances - count / held) for one, count in workers.items())
        return round(sum(gaps), 5)


def _holdings(consumers: Iterable[Consumer], tally: Tally) -> Workers:
    return {one: count for one in consumers if (count := tally.held(one).running)}


POLICY = OurGrid
