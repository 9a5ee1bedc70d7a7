"""What one allocation must hold so that several tasks can run in it, one after another."""

from collections.abc import Iterable, Mapping

from rota.model.gpus import narrowest_gpu_type
from rota.model.job import Request
from rota.model.limits import MAX_EXPRESSION_LENGTH, MAX_NUMBER

UNLIMITED_S = MAX_NUMBER
"""As a batch's `time_s`: it has no limit for as long as it holds a member that has none."""


def merged(requests: Mapping[Request, int], time_s: int | None = None) -> Request | None:
    """The request of a batch, from how many of its members make each request, in run order.

    Time is the sum of the stated times, or else `time_s`; every other amount is the maximum.
    It is never less than a member needs. None if the members can never share a machine.
    """
    gpu_types = {request.gpu_type for request in requests if request.gpu_type}
    gpu_type = narrowest_gpu_type(gpu_types)
    providers = _common_providers(requests)
    requires = _all_of(request.requires for request in requests)
    if (gpu_types and not gpu_type) or providers is None or len(requires) > MAX_EXPRESSION_LENGTH:
        return None
    if (ports := _all_ports(requests)) is None:
        return None
    total_s = sum(request.time_s * count for request, count in requests.items() if request.time_s)
    longest_s = _most(request.time_s for request in requests)
    if time_s and all(request.time_s for request in requests):
        time_s = min(time_s, total_s)  # What is left of a batch cannot use more than its limits.
    elif time_s == UNLIMITED_S:
        time_s = total_s = 0
    resources: dict[str, int] = {}
    for request in requests:
        for name, amount in request.resources:
            resources[name] = max(amount, resources.get(name, 0))
    return Request(
        cpus=max(request.cpus for request in requests),
        mem_mib=_most(request.mem_mib for request in requests),
        disk_mib=_most(request.disk_mib for request in requests),
        time_s=_most((longest_s, time_s)) if time_s else min(total_s, MAX_NUMBER) or None,
        gpus=max(request.gpus for request in requests),
        gpu_mem_mib=_most(request.gpu_mem_mib for request in requests),
        gpu_type=gpu_type,
        resources=tuple(sorted(resources.items())),
        providers=providers,
        requires=requires or None,
        rank=_first(request.rank for request in requests),
        ports=ports,
        spread=all(request.spread for request in requests),
    )


def _all_ports(requests: Iterable[Request]) -> tuple[tuple[str, int], ...] | None:
    """None if a label would have two numbers, or a number two labels."""
    ports: dict[str, int] = {}
    for request in requests:
        for label, number in request.ports:
            if number and ports.get(label, 0) not in (0, number):
                return None
            ports[label] = number or ports.get(label, 0)
    static = list(filter(None, ports.values()))
    return tuple(sorted(ports.items())) if len(set(static)) == len(static) else None


def _all_of(expressions: Iterable[str | None]) -> str:
    clauses = list(dict.fromkeys(filter(None, expressions)))
    # On a line of its own, a closing bracket is safe from a comment at the end of a clause.
    return " && ".join(f"({one}\n)" for one in clauses) if clauses[1:] else "".join(clauses)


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
