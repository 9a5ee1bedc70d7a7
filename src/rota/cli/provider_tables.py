"""Providers, their queues, machines and GPUs, and who holds them, as tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from time import time

from rota.cli import wording
from rota.cli.output import (
    Painted,
    harmless,
    harmless_lines,
    print_section,
    print_table,
)
from rota.model.description import Unit
from rota.model.provider_views import MachineView, ProviderView
from rota.model.units import format_duration, format_size, plural
from rota.model.views import DrainView

_SIZES = ("mem_mib", "disk_mib")
_BUILT_IN = ("cpus", *_SIZES, "gpus")
_HOLDERS_SHOWN = 20


def print_providers(chosen: Sequence[ProviderView], *, in_full: bool) -> None:
    _print_totals(chosen)
    _print_queues(chosen)
    _print_machines(chosen)
    _print_gpus(chosen)
    _print_holders(chosen, in_full)
    for name, text in _remarks(chosen, in_full):
        print(f"\n{harmless(name)}: {harmless_lines(text)}")


def _print_totals(chosen: Sequence[ProviderView]) -> None:
    named = sorted({name for provider in chosen for name in provider.units} - {*_BUILT_IN})
    queuing = any(provider.mode for provider in chosen)
    print_table(
        (
            *("PROVIDER", "ENGINE", "STATE", "RUNNING", *["PENDING"][:queuing]),
            *("CPUS", "MEM", "DISK", "GPUS", *named),
        ),
        (
            (
                provider.name,
                provider.engine
                + ("" if provider.mode in (None, "direct") else f"/{provider.mode}"),
                Painted.state(provider.state),
                provider.running,
                *[provider.pending if provider.mode else None][:queuing],
                *_uses(provider.units, (*_BUILT_IN, *named)),
            )
            for provider in chosen
        ),
    )


def _print_queues(chosen: Sequence[ProviderView]) -> None:
    print_section(
        ("PROVIDER", "QUEUE", "STATE", "MAX TIME", "WAITING", "RUNNING", "CPUS", "MEM", "GPUS"),
        (
            (
                provider.name,
                queue.name + " (default)" * queue.default,
                "open" if queue.open else "closed",
                queue.max_time_s and format_duration(queue.max_time_s),
                queue.load,
                queue.running,
                *_uses(queue.units, ("cpus", "mem_mib", "gpus")),
            )
            for provider in chosen
            for queue in provider.queues
        ),
    )


def _print_machines(chosen: Sequence[ProviderView]) -> None:
    """Pilots and joined machines. A provider's only machine is its line in the first table."""
    print_section(
        ("MACHINE", "STATE", "HOST", "OWNER", "ENGINE JOB", "TIME LEFT", "CPUS", "MEM", "GPUS"),
        (
            (
                machine.name,
                Painted.state(machine.state),
                machine.host,
                machine.owner,
                machine.pilot and machine.pilot.native_id,
                _until(machine.pilot.ends if machine.pilot else None),
                *_uses(machine.units, ("cpus", "mem_mib", "gpus")),
            )
            for machine in _one_of_many(chosen)
        ),
    )


def _print_gpus(chosen: Sequence[ProviderView]) -> None:
    print_section(
        ("MACHINE", "GPU", "TYPE", "MEM", "USED", "BY"),
        (
            (
                machine.name,
                gpu.id,
                gpu.type,
                wording.size(gpu.mem_mib),
                "by another program" if gpu.foreign else f"{gpu.used:.0%}",
                ", ".join(f"{h.owner} ({h.task})" for h in machine.holders if gpu.id in h.gpus)
                or None,
            )
            for provider in chosen
            for machine in provider.machines
            for gpu in machine.gpus
        ),
    )


def _print_holders(chosen: Sequence[ProviderView], in_full: bool) -> None:
    places: list[ProviderView | MachineView] = [*(m for p in chosen for m in p.machines), *chosen]
    held = [(place.name, holder) for place in places for holder in place.holders]
    shown = held if in_full else held[:_HOLDERS_SHOWN]
    print_section(
        ("ON", "ALLOCATION", "OWNER", "TASK", "HOLDS", "FOR", "ENGINE JOB"),
        (
            (
                name,
                holder.allocation,
                holder.owner,
                holder.task,
                wording.request(holder.cpus, holder.mem_mib, len(holder.gpus), None),
                wording.elapsed(holder.since, None),
                holder.native_id and holder.native_id + _aside(holder.pending or holder.host),
            )
            for name, holder in shown
        ),
    )
    if len(shown) < len(held):
        print(f"and {len(held) - len(shown):,} more; `rota providers NAME` lists them all")


def _remarks(chosen: Sequence[ProviderView], in_full: bool) -> Iterable[tuple[str, str]]:
    for provider in chosen:
        places: list[ProviderView | MachineView] = [provider, *_one_of_many([provider])]
        for place in places:
            if place.message:
                yield place.name, place.message
            if place.drain and (place is provider or not provider.drain):
                yield place.name, _drain_progress(place.name, place.drain)
        # Jobs that were sent together fail alike.
        for failure in provider.failures[0 if in_full else -1 :]:
            yield (
                provider.name,
                f"{failure.subject}, {wording.ago(failure.time)}: {failure.message}",
            )


def _drain_progress(name: str, drain: DrainView) -> str:
    if not drain.remaining:
        return f"drained; `rota resume {name}` gives it work again"
    return (
        f"draining: {plural(drain.remaining, 'allocation')} left, {drain.finished:,} finished, "
        f"{drain.migrated:,} moved; the deadline is in {_until(drain.deadline)}"
    )


def _one_of_many(chosen: Sequence[ProviderView]) -> list[MachineView]:
    return [m for provider in chosen for m in provider.machines if m.name != provider.name]


def _aside(text: str | None) -> str:
    return f" ({text})" if text else ""


def _until(moment: float | None) -> str | None:
    return None if moment is None else format_duration(moment - time())


def _uses(units: Mapping[str, Unit], names: Sequence[str]) -> list[str | None]:
    return [_use(units.get(name), format_size if name in _SIZES else _number) for name in names]


def _number(amount: float) -> str:
    return f"{amount:,.2f}".rstrip("0").rstrip(".")


def _use(unit: Unit | None, spell: Callable[[float], str]) -> str | None:
    if unit is None or not unit.total:
        return None
    return f"{spell(unit.used) if unit.used else 0}/{spell(unit.total)}"
