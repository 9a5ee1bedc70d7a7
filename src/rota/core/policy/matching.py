"""Which machines could run a task at all, were they empty, and why the others could not."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

from rota.classad import match, parse
from rota.core.ads import job_ad, job_attributes
from rota.core.job import Step
from rota.core.machine import Machine
from rota.core.room import TIME, Shortfall
from rota.model.config import ProviderConfig
from rota.model.job import Request
from rota.model.records import Profile

CLOCK_RECHECK_S = 5
_CACHE_SIZE = 10_000


class Mismatch(Enum):
    NOT_NAMED = auto()
    NOT_DEFAULT = auto()
    UNDESCRIBED = auto()
    REQUIRES = auto()
    START = auto()


Refusal = Mismatch | Shortfall


@dataclass(slots=True)
class Matches:
    ranks: dict[Machine, float] = field(default_factory=dict)
    """The machines that match, best first."""
    refusals: dict[Machine, Refusal] = field(default_factory=dict)
    expires: float = inf
    """Finite if an expression read the clock."""

    @property
    def hopeless(self) -> bool:
        """Whether no machine matches, and waiting will not change that."""
        undescribed = Mismatch.UNDESCRIBED in self.refusals.values()
        return not self.ranks and self.expires == inf and not undescribed


class Matcher:
    def __init__(self, machines: Iterable[Machine]) -> None:
        self._machines = {machine: machine.config for machine in machines if machine.config}
        starts = [parse(config.start) for config in self._machines.values() if config.start]
        self._read_by_machines = frozenset().union(*(start.references for start in starts))
        self._any_start = bool(starts)
        self._cache: dict[Hashable, Matches] = {}

    def forget(self) -> None:
        """Call when a machine's ad or capacity has changed."""
        self._cache.clear()

    def key(self, step: Step, profile: Profile) -> Hashable:
        """Equal for tasks that match alike: the request, and the attributes that get read."""
        request = profile.request
        if not self._needs_ads(request):
            return request
        own = (parse(source).references for source in (request.requires, request.rank) if source)
        read = self._read_by_machines.union(*own)
        attributes = job_attributes(step, profile).items()
        return request, repr([(name, value) for name, value in attributes if name.lower() in read])

    def matches(
        self, step: Step, profile: Profile, now: float, key: Hashable | None = None
    ) -> Matches:
        key = key or self.key(step, profile)
        found = self._cache.get(key)
        if found is None or now >= found.expires:
            if len(self._cache) >= _CACHE_SIZE:
                self._cache.clear()
            found = self._cache[key] = self._match(step, profile, now)
        return found

    def _needs_ads(self, request: Request) -> bool:
        return bool(self._any_start or request.requires or request.rank)

    def _match(self, step: Step, profile: Profile, now: float) -> Matches:
        request, found = profile.request, Matches()
        ad = job_ad(step, profile) if self._needs_ads(request) else None
        for machine, config in self._machines.items():
            refusal = _refuse_outright(machine, config, request)
            rank = 0.0
            if refusal is None and ad is not None and machine.ad is not None:
                result = match(ad, machine.ad, now=now, seed=step.job.id)
                rank = result.rank
                if result.used_clock:
                    found.expires = now + CLOCK_RECHECK_S
                if not result.matched:
                    refusal = Mismatch.START if result.job_accepts else Mismatch.REQUIRES
            if refusal is None:
                found.ranks[machine] = rank
            else:
                found.refusals[machine] = refusal
        found.ranks = dict(sorted(found.ranks.items(), key=lambda ranked: -ranked[1]))
        return found


def _refuse_outright(machine: Machine, config: ProviderConfig, request: Request) -> Refusal | None:
    if request.providers and machine.provider not in request.providers:
        return Mismatch.NOT_NAMED
    if not request.providers and not config.default:
        return Mismatch.NOT_DEFAULT
    if machine.ad is None:
        return Mismatch.UNDESCRIBED
    if config.max_time_s and (request.time_s or 0) > config.max_time_s:
        return Shortfall(TIME, request.time_s or 0, config.max_time_s)
    fit = machine.room.emptied().fit(request)
    return fit if isinstance(fit, Shortfall) else None
