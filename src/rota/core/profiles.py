"""Changes to a task's profile, and how to tell of them."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from rota.model.job import JobSpec, Request, Retries, StepSpec
from rota.model.records import Profile
from rota.model.requests import Changes
from rota.model.units import format_duration, format_size

_SHOWN: dict[str, tuple[str, Callable[[Any], str]]] = {
    "cpus": ("cpus", str),
    "mem_mib": ("mem", format_size),
    "disk_mib": ("disk", format_size),
    "time_s": ("time", format_duration),
    "gpus": ("gpus", "{:g}".format),
    "gpu_mem_mib": ("gpu_mem", format_size),
    "gpu_type": ("gpu_type", str),
    "resources": ("resources", lambda pairs: ",".join(f"{name}={n}" for name, n in pairs)),
    "providers": ("provider", ",".join),
    "requires": ("requires", str),
    "rank": ("rank", str),
}
_AUTO_FIELDS = {"mem": "mem_mib", "time": "time_s"}


def first_profile(job: JobSpec, step: StepSpec) -> Profile:
    priority = job.priority if step.priority is None else step.priority
    return Profile(
        request=step.request, priority=priority, retries=step.retries, auto=tuple(step.auto)
    )


def withheld(wanted: Profile, granted: Profile, changes: Changes) -> str | None:
    """Which of the stated changes a hook took back. Giving more than was asked is no refusal."""
    for name in Changes.__struct_fields__:
        if getattr(changes, name) is not None:
            asked, got = (_value(profile, name) for profile in (wanted, granted))
            numbers = isinstance(asked, int | float) and isinstance(got, int | float)
            if got < asked if numbers else got != asked:
                return f"a hook would change it back: {describe_change(wanted, granted)}."
    return None


def _value(profile: Profile, name: str) -> Any:
    others = {"priority": profile.priority, "retries": _retries(profile)}
    return getattr(profile.request, name, others.get(name))


def changed(profile: Profile, changes: Changes) -> Profile:
    stated = {
        name: value
        for name in Request.__struct_fields__
        if (value := getattr(changes, name, None)) is not None
    }
    stated |= {name: None for name in ("mem_mib", "disk_mib", "time_s") if stated.get(name) == 0}
    request = replace(profile.request, **stated)
    if changes.gpus == 0:
        request = replace(request, gpu_mem_mib=None, gpu_type=None)
    elif not request.gpus and (request.gpu_mem_mib or request.gpu_type):
        request = replace(request, gpus=1)
    retries = profile.retries
    if changes.retries is not None:
        retries = replace(retries or Retries(), attempts=changes.retries)
    return replace(
        profile,
        request=request,
        priority=profile.priority if changes.priority is None else changes.priority,
        retries=retries,
        auto=tuple(name for name in profile.auto if _AUTO_FIELDS[name] not in stated),
        refused=(),
    )


def describe_change(before: Profile, after: Profile) -> str:
    """Such as `mem 1G -> 2G, priority 0 -> 5`."""
    return ", ".join(f"{name} {old} -> {new}" for name, old, new in differences(before, after))


def differences(before: Profile, after: Profile) -> list[tuple[str, str, str]]:
    pairs: list[tuple[str, object, object]] = []
    for field, (name, show) in _SHOWN.items():
        old, new = getattr(before.request, field), getattr(after.request, field)
        pairs.append((name, show(old) if old else "none", show(new) if new else "none"))
    pairs.append(("priority", before.priority, after.priority))
    pairs.append(("retries", _retries(before), _retries(after)))
    return [(name, str(old), str(new)) for name, old, new in pairs if old != new]


def _retries(profile: Profile) -> int:
    return profile.retries.attempts if profile.retries else 0
