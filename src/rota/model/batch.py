"""What one allocation must hold so that several tasks can run in it, one after another."""

from collections.abc import Iterable, Mapping

from rota.model.job import Request
from rota.model.limits import MAX_NUMBER


def merged(requests: Mapping[Request, int], time_s: int | None = None) -> Request | None:
    """The request of a batch, from how many of its members make each request, in run order.

    Time is the sum of the stated times, or else `time_s`; every other amount is the maximum.
    It is never less than a member needs. None if the members can never share a machine.
    """
    gpu_types = {request.gpu_type for request in requests if request.gpu_type}
    providers = _common_providers(requests)
    if len(gpu_types) > 1 or providers is None:
        return None
    total_s = sum(request.time_s * count for request, count in requests.items() if request.time_s)
    longest_s = _most(request.time_s for request in requests)
    if time_s and all(request.time_s for request in requests):
        time_s = min(time_s, total_s)  # What is left of a batch cannot use more than its limits.
    resources: dict[str, int] = {}
    for request in requests:
        for name, amount in request.resources:
            resources[name] = max(amount, resources.get(name, 0))
    requires = list(dict.fromkeys(request.requires for request in requests if request.requires))
    return Request(
        cpus=max(request.cpus for request in requests),
        mem_mib=_most(request.mem_mib for request in requests),
        disk_mib=_most(request.disk_mib for request in requests),
        time_s=_most((longest_s, time_s)) if time_s else min(total_s, MAX_NUMBER) or None,
        gpus=max(request.gpus for request in requests),
        gpu_mem_mib=_most(request.gpu_mem_mib for request in requests),
        gpu_type=next(iter(gpu_types), None),
        resources=tuple(sorted(resources.items())),
        providers=providers,
        # On a line of its own, a closing bracket is safe from a comment at the end of a clause.
        requires=" && ".join(f"({one}\n)" for one in requires)
        if requires[1:]
        else _first(requires),
        rank=_first(request.rank for request in requests),
    )


def _common_providers(requests: Iterable[Request]) -> tuple[str, ...] | None:
    """A task that names none may only use the default ones, so it cannot join one that does."""
    first, *others = (request.providers for request in requests)
    if not first:
        return None if any(others) else ()
    return tuple(name for name in first if all(name in other for other in others)) or None


def _most(amounts: Iterable[int | None]) -> int | None:
    return max(filter(None, amounts), default=None)


def _first(texts: Iterable[str | None]) -> str | None:
    return next(filter(None, texts), None)
