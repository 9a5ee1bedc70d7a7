"""Requests that follow what tasks really use: `auto` sizes, and growth after a limit is hit."""

from math import ceil

from msgspec.structs import replace

from rota.model.job import Request
from rota.model.limits import MAX_NUMBER
from rota.model.records import Profile, Usage
from rota.model.states import Outcome

ENOUGH_RUNS = 3
"""Before a job's own tasks size those that follow them."""


def sized(profile: Profile, usage: Usage, max_mem_mib: int | None) -> Profile:
    """Raise `auto` amounts that are unset or tight to what was used, plus a margin."""
    request = profile.request
    if "mem" in profile.auto and (request.mem_mib or 0) <= 1.1 * usage.peak_mib:
        mem = 32 * ceil((1.25 * usage.peak_mib + 64) / 32)
        request = replace(request, mem_mib=min(mem, max_mem_mib or mem))
    if "time" in profile.auto and (request.time_s or 0) <= 1.1 * usage.longest_s:
        request = replace(request, time_s=ceil(1.5 * usage.longest_s + 5))
    return replace(profile, request=request)


def grown(request: Request, outcome: Outcome, factor: float, max_mem_mib: int | None) -> Request:
    """More of what ran out, up to what some machine can give."""
    if outcome is Outcome.OUT_OF_MEMORY and request.mem_mib:
        mem = min(ceil(request.mem_mib * factor), max_mem_mib or request.mem_mib)
        return replace(request, mem_mib=max(mem, request.mem_mib))
    if outcome is Outcome.TIMEOUT and request.time_s:
        return replace(request, time_s=min(ceil(request.time_s * factor), MAX_NUMBER))
    return request
