"""What a machine draws: its idle watts, and a difference for each spell in another state."""

from collections.abc import Iterable, Iterator
from math import fsum

from rota.model.schedule import MachineLog
from rota.model.statistics import MachineFigures

HOUR_S = 3600

Spell = tuple[float, float, float]
"""A start, a stop, and an amount that holds between them."""


def power(log: MachineLog, start: float, end: float) -> Iterator[Spell]:
    """Spells of watts, which add up to what the machine draws at each moment."""
    if watts := log.watts:
        yield start, end, log.cpus * watts.idle
        yield from ((a, b, cpus * (watts.busy - watts.idle)) for a, b, cpus in log.busy)
        yield from ((a, b, log.cpus * (watts.off - watts.idle)) for a, b in log.off)
        yield from ((a, b, log.cpus * (watts.waking - watts.idle)) for a, b in log.waking)


def integral(spells: Iterable[Spell], start: float, end: float) -> float:
    return fsum(
        [
            ((b if b < end else end) - (a if a > start else start)) * amount
            for a, b, amount in spells
            if a < end and b > start
        ]
    )


def machine_figures(log: MachineLog, start: float, end: float) -> MachineFigures:
    length_s = (end - start) or float("inf")
    joules = integral(power(log, start, end), start, end) if log.watts else None
    return MachineFigures(
        provider=log.provider,
        cpus=log.cpus,
        utilisation=integral(log.busy, start, end) / (log.cpus * length_s),
        off_s=integral(((a, b, 1) for a, b in log.off), start, end),
        wakes=sum(start <= a <= end for a, _ in log.waking),
        energy_wh=None if joules is None else joules / HOUR_S,
        mean_watts=None if joules is None else joules / length_s,
    )
