"""What one user, group, peer or namespace holds, and what it has had."""

from __future__ import annotations

from math import exp, inf, log
from typing import TYPE_CHECKING

from rota.model.sharing import GROUP_PREFIX, PEER_PREFIX, ConsumerConfig, ConsumerRecord, Limits

if TYPE_CHECKING:
    from rota.core.job import Step
    from rota.core.machine import Allocation
    from rota.model.job import Request

OWN, UNTRUSTED = 0.0, inf
"""The highest and the lowest class. Between them a peer's class is its trust."""
UNKNOWN_RUN_S = 1.0
_LEARNING_RATE = 0.5
_LEAST_RUN_S = 1e-4


class Amounts:
    """Sums of requests."""

    __slots__ = ("cpus", "gpus", "mem_mib", "running")

    def __init__(self, cpus: int = 0, mem_mib: int = 0, gpus: float = 0, running: int = 0) -> None:
        self.cpus = cpus
        self.mem_mib = mem_mib
        self.gpus = gpus
        self.running = running

    def count(self, request: Request, times: int) -> None:
        self.cpus += times * request.cpus
        self.running += times
        if request.mem_mib:
            self.mem_mib += times * request.mem_mib
        if request.gpus:
            self.gpus = round(self.gpus + times * request.gpus, 12) if self.running else 0

    def copy(self) -> Amounts:
        return Amounts(self.cpus, self.mem_mib, self.gpus, self.running)


class Scale:
    """What use is measured against: all that there is, and how fast use is forgotten."""

    __slots__ = ("cpus", "favour_s", "gpus", "mem_mib", "past_s", "recent_s")

    def __init__(self, half_life_s: float, favour_half_life_s: float) -> None:
        self.cpus = self.mem_mib = self.gpus = inf
        self.past_s = half_life_s / log(2)
        self.favour_s = favour_half_life_s / log(2)
        self.recent_s = self.past_s

    def share(self, of: Amounts | Request) -> float:
        """The largest fraction of any one resource."""
        share = of.cpus / self.cpus
        if of.mem_mib or of.gpus:
            return max(share, (of.mem_mib or 0) / self.mem_mib, of.gpus / self.gpus)
        return share


class Budget:
    """Whatever can have limits."""

    __slots__ = ("held", "kind", "limits", "limits_starts", "name", "requests")

    def __init__(self, kind: str, name: str, limits: Limits) -> None:
        self.kind = kind
        self.name = name
        self.limits = limits
        self.held = Amounts()
        """A namespace's is kept up only if it limits starts."""
        stated = (limits.cpus, limits.mem_mib, limits.gpus, limits.running)
        self.limits_starts = any(limit is not None for limit in stated)
        self.requests: dict[int, Request] = {}
        """By allocation, and only if it limits starts."""


class Consumer(Budget):
    """Who is charged. Its figures are brought up to date only when its use changes."""

    __slots__ = (
        "evictable",
        "group",
        "may_jump",
        "priorities",
        "record",
        "scale",
        "share",
        "standing",
        "weight",
    )

    def __init__(
        self,
        record: ConsumerRecord,
        config: ConsumerConfig,
        scale: Scale,
        group: Consumer | None = None,
        standing: float = OWN,
    ) -> None:
        kind = "peer" if record.name.startswith(PEER_PREFIX) else "user"
        kind = "group" if record.name.startswith(GROUP_PREFIX) else kind
        super().__init__(kind, record.name.removeprefix(GROUP_PREFIX), config.limits)
        self.record = record
        self.scale = scale
        self.share = 0.0
        """What it holds, on that scale."""
        self.weight = config.weight
        self.group = group
        self.may_jump: bool = config.may_jump or (group is not None and group.may_jump)
        self.standing = standing
        """Its class. A lower number is served first."""
        self.evictable: dict[int, Allocation] = {}
        """Those of its allocations that may be preempted, oldest first."""
        self.priorities: dict[int, int] = {}
        """How many of those have each."""

    def take(self, request: Request, sign: int, now: float) -> None:
        if now > self.record.time:
            self.settle(now)
        self.held.count(request, sign)
        self.share = self.scale.share(self.held)

    def history(self, now: float) -> tuple[float, float]:
        """Its recent and its past share."""
        record, scale, share = self.record, self.scale, self.share
        if now <= record.time:
            return share + (record.recent_s / scale.recent_s - share), share + (record.past - share)
        gone_s = record.time - now
        recent = share + (record.recent_s / scale.recent_s - share) * exp(gone_s / scale.recent_s)
        return recent, share + (record.past - share) * exp(gone_s / scale.past_s)

    def balance_s(self, now: float) -> float:
        """What its running work takes is deducted as it goes, and nobody is ever in debt."""
        gone_s = max(0.0, now - self.record.time)
        kept = self.record.balance_s * exp(-gone_s / self.scale.favour_s)
        return max(0.0, kept - self.held.cpus * gone_s)

    def settle(self, now: float) -> None:
        record = self.record
        if now > record.time:
            recent, record.past = self.history(now)
            record.recent_s = recent * self.scale.recent_s
            if record.balance_s:
                record.balance_s = self.balance_s(now)
            record.time = now

    def learn(self, ran_s: float, stated_s: int | None) -> None:
        record = self.record
        record.run_s = _nearer(record.run_s, ran_s)
        if stated_s:
            record.log_used = _nearer(record.log_used, log(max(ran_s, _LEAST_RUN_S) / stated_s))

    def expected_s(self, step: Step, request: Request) -> float:
        """How long a task will run: as its step's have, or as this consumer's tend to."""
        usage, record = step.record.usage, self.record
        if usage.runs:
            return min(usage.total_s / usage.runs, request.time_s or inf)
        if request.time_s:
            return request.time_s * exp(min(0.0, record.log_used or 0))
        return UNKNOWN_RUN_S if record.run_s is None else record.run_s


def _nearer(average: float | None, value: float) -> float:
    return value if average is None else average + _LEARNING_RATE * (value - average)
