"""Whether steps can share an allocation, and for how long, as far as the configuration tells."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rota.model.batch import merged
from rota.model.config import ProviderConfig
from rota.model.gpus import gpu_type_matches, narrowest_gpu_type
from rota.model.job import Request
from rota.model.limits import MAX_BATCH_TASKS, MAX_NUMBER
from rota.model.units import format_duration

TOO_MANY = f"a batch has a limit of {MAX_BATCH_TASKS:,} tasks"


class Room(NamedTuple):
    time_s: int = MAX_NUMBER
    provider: str | None = None
    """Whose limit the time is."""
    refusal: str | None = None
    """Why they cannot share one at all."""

    @property
    def too_long(self) -> str:
        limit = format_duration(self.time_s)
        if self.provider is None:
            return f"a batch has a limit of {limit}"
        return f'provider "{self.provider}" has a time limit (max_time) of {limit}'


class Rooms:
    def __init__(self, providers: Mapping[str, ProviderConfig]) -> None:
        self._providers = providers
        self._known: dict[frozenset[Request], Room] = {}

    def of(self, requests: Iterable[Request]) -> Room:
        distinct = frozenset(requests)
        if distinct not in self._known:
            self._known[distinct] = self._find(distinct)
        return self._known[distinct]

    def _find(self, requests: frozenset[Request]) -> Room:
        whole = merged(dict.fromkeys(requests, 1))
        if whole is None:
            return Room(refusal=_why_apart(requests))
        names = self._able(whole)
        # What fits nowhere even alone gains nothing by a split. The server reports it.
        if not names and all(map(self._able, requests)):
            return Room(refusal="together they exceed the limits of every provider")
        limits = {
            name: self._providers[name].max_time_s or MAX_NUMBER
            for name in sorted(names or self._allowed(whole))
        }
        best = max(limits, key=limits.__getitem__, default=None)
        return Room() if best is None or limits[best] == MAX_NUMBER else Room(limits[best], best)

    def _allowed(self, request: Request) -> list[str]:
        return [
            name
            for name, provider in self._providers.items()
            if (name in request.providers if request.providers else provider.default)
        ]

    def _able(self, request: Request) -> list[str]:
        return [name for name in self._allowed(request) if _fits(request, self._providers[name])]


def _fits(request: Request, provider: ProviderConfig) -> bool:
    """An amount that the configuration leaves to be detected is taken to be enough."""
    gpus = None
    if provider.gpus is not None:
        kind, least = request.gpu_type, request.gpu_mem_mib or 0
        gpus = sum(
            (not kind or gpu.type is None or gpu_type_matches(kind, gpu.type))
            and (gpu.mem_mib or least) >= least
            for gpu in provider.gpus
        )
    amounts = (
        (request.cpus, provider.cpus),
        (request.mem_mib, provider.mem_mib),
        (request.disk_mib, provider.disk_mib),
        (request.gpus, gpus),
        *((count, provider.resources.get(name, 0)) for name, count in request.resources),
    )
    return all(offered is None or (wanted or 0) <= offered for wanted, offered in amounts)


def _why_apart(requests: frozenset[Request]) -> str:
    if merged({Request(requires=request.requires): 1 for request in requests}) is None:
        return 'together, their "requires" are longer than an expression may be'
    if merged({Request(ports=request.ports): 1 for request in requests}) is None:
        return 'their "ports" give one label two numbers, or one number two labels'
    kinds = {request.gpu_type for request in requests if request.gpu_type}
    what = "kinds of GPU" if kinds and not narrowest_gpu_type(kinds) else "providers"
    return f"they cannot share a machine, since they need different {what}"
