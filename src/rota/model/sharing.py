"""How machines are shared among consumers, and what each has had."""

from typing import NamedTuple

from msgspec import Struct

PEER_PREFIX = "peer:"
"""A guest job's owner is this, and then the peer's name."""
GROUP_PREFIX = "group:"
EVERYONE = "*"
"""In place of a name: the table of whoever has none, and the defaults of those who do."""
POLICIES = ("fair", "fcfs", "easy", "ourgrid")
"""The built-in ones. Each is the module of that name in `core/policy/`."""
PLUGINS = "rota.policies"
"""The group of entry points that holds others' policies."""
DAY_S = 86400


class Limits(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The most that may be held, running or queued at once. None is no limit."""

    cpus: int | None = None
    mem_mib: int | None = None
    gpus: float | None = None
    running: int | None = None
    queued: int | None = None


class ConsumerConfig(Struct, frozen=True, kw_only=True):
    """Of a user or a group."""

    weight: float = 1
    group: str | None = None
    may_jump: bool = False
    """Whether work with a positive priority goes ahead of other users'."""
    limits: Limits = Limits()


class SharingConfig(Struct, frozen=True, kw_only=True):
    policy: str = POLICIES[0]
    """One of `POLICIES`, the name of an entry point, or a file's absolute path."""
    half_life_s: int = DAY_S
    favour_half_life_s: int = 30 * DAY_S
    min_run_s: int = 10
    """How long a task runs before it may be preempted."""
    overdue_s: int = 2 * DAY_S
    users: dict[str, ConsumerConfig] = {}
    other_users: ConsumerConfig = ConsumerConfig()
    groups: dict[str, ConsumerConfig] = {}
    other_groups: ConsumerConfig = ConsumerConfig()
    namespaces: dict[str, Limits] = {}
    other_namespaces: Limits = Limits()


class ConsumerRecord(Struct, kw_only=True, omit_defaults=True):
    name: str
    time: float = 0
    """When the three figures below were true."""
    past: float = 0
    """Its dominant share, averaged with the half-life."""
    recent_s: float = 0
    """Its dominant share times seconds, decayed over a few rounds of tasks."""
    balance_s: float = 0
    """CPU seconds that a peer has given us, and not had back."""
    run_s: float | None = None
    """A moving average of its tasks' run times."""
    log_used: float | None = None
    """A moving average of the logarithm of run time over stated time."""


class ShareSample(NamedTuple):
    time: float
    consumer: str
    deserved: float
    used: float


class ShareView(Struct, kw_only=True):
    """Shares are fractions of the whole, by the resource of which the most is held."""

    name: str
    kind: str
    """`user`, `group` or `peer`."""
    group: str | None
    weight: float
    deserved: float
    used: float
    past_use: float
    balance_s: float | None
    trust: int | None
    cpus: int
    mem_mib: int
    gpus: float
    running: int
    queued: int
    limits: Limits


class SampleView(Struct):
    time: float
    consumer: str
    deserved: float
    used: float
