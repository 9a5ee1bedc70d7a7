"""Which machines could run a task at all, were they empty, and why the others could not."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

from rota.classad import Ad, Match, explain, match, parse
from rota.core.ads import job_ad, job_attributes
from rota.core.front import Front
from rota.core.job import Step
from rota.core.machine import Machine
from rota.core.room import TIME, Shortfall
from rota.model.config import JOINING, LOCAL, PEER, Config, ProviderConfig
from rota.model.job import Request
from rota.model.records import Profile
from rota.model.sharing import PEER_PREFIX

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
    OUT_OF_REACH = auto()
    REFUSED = auto()
    UNDESCRIBED = auto()
    REQUIRES = auto()
    START = auto()


class Reach(Enum):
    """How far from the server a step's tasks may go."""

    HERE = auto()
    PROVIDERS = auto()
    PEERS = auto()


Refusal = Mismatch | Shortfall
_PROVIDERS = Reach.PROVIDERS
_UNBOUNDED = (_PROVIDERS, (), 0)


def reach(step: Step) -> Reach:
    if step.kind.pty or step.job.record.owner.startswith(PEER_PREFIX):
        return Reach.HERE
    return Reach.PEERS if step.kind.overflow else _PROVIDERS


@dataclass(slots=True)
class Matches:
    ranks: dict[Machine, float] = field(default_factory=dict)
    """The machines that match, best first."""
    fronts: dict[Front, float] = field(default_factory=dict)
    refusals: dict[Machine, Refusal] = field(default_factory=dict)
    expires: float = inf
    """Finite if an expression read the clock."""
    runaway: bool = False
    unjoined: tuple[str, ...] = ()
    """Providers that the task names, to which a machine may yet come."""

    @property
    def hopeless(self) -> bool:
        """Whether no machine matches, and waiting will not change that."""
        if self.ranks or self.fronts or self.unjoined:
            return False
        return self.expires == inf and Mismatch.UNDESCRIBED not in self.refusals.values()


class Matcher:
    def __init__(
        self, config: Config, machines: Mapping[str, Machine], fronts: Mapping[str, Front]
    ) -> None:
        self._config = config
        self._machines = machines
        self._fronts = fronts
        starts = [parse(provider.start) for provider in config.providers.values() if provider.start]
        self._read_by_machines = frozenset().union(*(start.references for start in starts))
        self._any_start = bool(starts)
        self._cache: dict[Hashable, Matches] = {}
        self.spent = 0
        """Steps of evaluation so far."""
        self.epoch = 0
        """Grows whenever a machine comes, goes or changes."""

    def forget(self) -> None:
        """Call when a machine's ad or capacity has changed."""
        self._cache.clear()
        self.epoch += 1

    def key(self, step: Step, profile: Profile) -> Hashable:
        """Equal for tasks that match alike: the request, and the attributes that get read."""
        request, bounds = profile.request, (reach(step), profile.refused, profile.outlasted_s)
        if not self._needs_ads(request):
            return request if bounds == _UNBOUNDED else (request, bounds)
        own = (parse(source).references for source in (request.requires, request.rank) if source)
        read = self._read_by_machines.union(*own)
        attributes = job_attributes(step, profile).items()
        return request, bounds, repr([pair for pair in attributes if pair[0].lower() in read])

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

    def _awaits_machines(self, name: str) -> bool:
        config = self._config.provider(name)
        joined = (machine.provider == name for machine in self._machines.values())
        return config is not None and config.engine == JOINING and not any(joined)

    def known(self, key: Hashable) -> Matches | None:
        """The last answer, however old."""
        return self._cache.get(key)

    def _match(self, step: Step, profile: Profile, now: float) -> Matches:
        request, found, spent_before = profile.request, Matches(), self.spent
        ad = job_ad(step, profile) if self._needs_ads(request) else None
        changeable = False
        for machine in (*self._machines.values(), *self._fronts.values()):
            if machine.config is None:
                continue
            refusal: Refusal | None = _barred(machine, machine.config, step, profile)
            refusal, rank = refusal or _lack(machine, machine.config, profile), 0.0
            if refusal is None and ad is not None and machine.ad is not None:
                # A requirement that ran away on one machine gets no chance to on the others.
                result = (
                    _RUNAWAY if found.runaway else match(ad, machine.ad, now=now, seed=step.job.id)
                )
                self.spent += result.cost
                found.runaway, rank = result.exhausted and not result.job_accepts, result.rank
                changeable |= _may_change(result, ad, machine.ad, now)
                refusal = _mismatch(machine, result)
            if refusal is not None:
                found.refusals[machine] = refusal
            elif isinstance(machine, Front):
                found.fronts[machine] = rank
            else:
                found.ranks[machine] = rank
        found.ranks = dict(sorted(found.ranks.items(), key=lambda ranked: -ranked[1]))
        found.unjoined = tuple(filter(self._awaits_machines, request.providers))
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


def _mismatch(machine: Machine, result: Match) -> Mismatch | None:
    delegated = isinstance(machine, Front) and machine.direct and machine.description.matches_ads
    if not result.job_accepts and not delegated:
        return Mismatch.REQUIRES
    return None if result.machine_accepts else Mismatch.START


def _barred(
    machine: Machine, config: ProviderConfig, step: Step, profile: Profile
) -> Mismatch | None:
    named = profile.request.providers
    if named and machine.provider not in named:
        return Mismatch.NOT_NAMED
    if not named and not config.default:
        return Mismatch.NOT_DEFAULT
    if config.engine != LOCAL and reach(step) is Reach.HERE:
        return Mismatch.OUT_OF_REACH
    if config.engine == PEER and not named and reach(step) is not Reach.PEERS:
        return Mismatch.OUT_OF_REACH
    if machine.name in dict(profile.refused):
        return Mismatch.REFUSED
    return Mismatch.UNDESCRIBED if machine.ad is None else None


def _lack(machine: Machine, config: ProviderConfig, profile: Profile) -> Shortfall | None:
    request = profile.request
    if isinstance(machine, Front):
        outlasts = not machine.direct and machine.too_long(profile.outlasted_s)
        return outlasts or machine.lack(request)
    if machine.record.pilot and (request.time_s or 0) > config.pilot.usable_s:
        return Shortfall(TIME, request.time_s or 0, config.pilot.usable_s)
    if config.max_time_s and (request.time_s or 0) > config.max_time_s:
        return Shortfall(TIME, request.time_s or 0, config.max_time_s)
    fit = machine.room.emptied().fit(request)
    return fit if isinstance(fit, Shortfall) else None
