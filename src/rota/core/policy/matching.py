"""Which machines could run a task at all, were they empty, and why the others could not."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

from rota.classad import Ad, Match, explain, match, parse
from rota.core.ads import job_ad, job_attributes
from rota.core.job import Step
from rota.core.machine import Machine
from rota.core.room import TIME, Shortfall
from rota.model.config import ProviderConfig
from rota.model.job import Request
from rota.model.records import Profile

CLOCK_RECHECK_S = 5
STEPS_PER_TURN = 100_000
"""What matching may cost before others get a turn: about a twentieth of a second."""
_STEPS_PER_S = 2000
"""What one class may cost over time, if it reads the clock."""
_CACHE_SIZE = 10_000
_RUNAWAY = Match(False, False, rank=0, used_clock=False, cost=0, exhausted=True)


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
    runaway: bool = False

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
        self.spent = 0
        """Steps of evaluation so far."""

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

    def known(self, key: Hashable) -> Matches | None:
        """The last answer, however old."""
        return self._cache.get(key)

    def is_cheap(self, key: Hashable, now: float) -> bool:
        """Whether `matches` would answer without evaluating an expression."""
        return isinstance(key, Request) or (key in self._cache and now < self._cache[key].expires)

    def _match(self, step: Step, profile: Profile, now: float) -> Matches:
        request, found, spent_before = profile.request, Matches(), self.spent
        ad = job_ad(step, profile) if self._needs_ads(request) else None
        changeable = False
        for machine, config in self._machines.items():
            refusal, rank = _refuse_outright(machine, config, request), 0.0
            if refusal is None and ad is not None and machine.ad is not None:
                # A requirement that ran away on one machine gets no chance to on the others.
                result = (
                    _RUNAWAY if found.runaway else match(ad, machine.ad, now=now, seed=step.job.id)
                )
                self.spent += result.cost
                found.runaway, rank = result.exhausted and not result.job_accepts, result.rank
                changeable |= _may_change(result, ad, machine.ad, now)
                if not result.matched:
                    refusal = Mismatch.START if result.job_accepts else Mismatch.REQUIRES
            if refusal is None:
                found.ranks[machine] = rank
            else:
                found.refusals[machine] = refusal
        found.ranks = dict(sorted(found.ranks.items(), key=lambda ranked: -ranked[1]))
        if changeable:
            found.expires = now + max(CLOCK_RECHECK_S, (self.spent - spent_before) / _STEPS_PER_S)
        return found


def _may_change(result: Match, job: Ad, machine: Ad, now: float) -> bool:
    """No hour of the day mends a clause that fails without reading the clock."""
    if result.matched or not result.used_clock or result.exhausted:
        return result.used_clock and not result.exhausted
    return not any(
        clause.failing and not clause.used_clock
        for my, other in ((job, machine), (machine, job))
        if "Requirements" in my
        for clause in explain(my["Requirements"], my, {"": other}, now=now)
    )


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
