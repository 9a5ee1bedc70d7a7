"""Providers and machines, with each resource split by who holds it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rota.model.description import Unit
from rota.model.provider_views import HolderView, MachineView, ProviderView
from rota.service.clusters import views
from rota.web.visit import Page, Visit

_COLOURS = 8
_MACHINES = 12
_FIRST = ("cpus", "mem_mib", "gpus")


class Meter(NamedTuple):
    resource: str
    unit: Unit
    owners: list[tuple[str, float]]
    """What is used beyond these is a named resource, or is held outside rota."""


def providers(visit: Visit) -> Page:
    found = views.providers(visit.desk.service, visit.caller)
    page = visit.slice(max((len(one.machines) for one in found), default=0), _MACHINES)

    def machines(provider: ProviderView) -> list[tuple[MachineView, list[Meter]]]:
        paged = len(provider.machines) > _MACHINES
        shown = provider.machines[page.start : page.stop] if paged else provider.machines
        return [(one, _meters(one.units, [one])) for one in shown]

    places = [(provider, meters_of(provider), machines(provider)) for provider in found]
    return Page("providers", {"providers": places, "page": page, "colours": colours(visit)})


def meters_of(provider: ProviderView) -> list[Meter]:
    direct = [holder for holder in provider.holders if holder.host]  # The others still wait.
    return _meters(provider.units, provider.machines, direct)


def _meters(
    units: Mapping[str, Unit], machines: Sequence[MachineView], direct: Sequence[HolderView] = ()
) -> list[Meter]:
    held: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for holder in (*direct, *(holder for machine in machines for holder in machine.holders)):
        held["cpus"][holder.owner] += holder.cpus
        held["mem_mib"][holder.owner] += holder.mem_mib or 0
    for machine in machines:
        sharers = Counter(gpu for holder in machine.holders for gpu in holder.gpus)
        used = {gpu.id: gpu.used for gpu in machine.gpus}
        for holder in machine.holders:
            held["gpus"][holder.owner] += sum(used.get(g, 1) / sharers[g] for g in holder.gpus)
    return [
        Meter(
            name,
            replace(unit, used=max(unit.used, sum(held[name].values()))),  # An engine's lags.
            [pair for pair in sorted(held[name].items()) if pair[1]],
        )
        for name in dict.fromkeys((*_FIRST, *units))
        if (unit := units.get(name)) and unit.total and (name != "disk_mib" or unit.used)
    ]


def colours(visit: Visit) -> dict[str, int]:
    """A consumer has the same one on every page."""
    names = sorted(
        visit.desk.service.state.accounts.consumers, key=lambda name: (":" in name, name)
    )
    return defaultdict(int, {name: at % _COLOURS for at, name in enumerate(names)})
