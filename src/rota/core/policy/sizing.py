"""Requests that follow what tasks really use: `auto` sizes, and growth after a limit is hit."""

from math import ceil, inf
from typing import NamedTuple

from msgspec.structs import replace

from rota.core.job import Step
from rota.core.policy.matching import Matcher, Mismatch
from rota.core.room import MEM
from rota.model.job import Request
from rota.model.limits import MAX_NUMBER
from rota.model.records import Profile, Usage
from rota.model.states import Outcome

ENOUGH_RUNS = 3
"""Before a job's own tasks size those that follow them."""


class Ceiling(NamedTuple):
    mem_mib: int
    time_s: int


def ceiling(matcher: Matcher, step: Step, profile: Profile, now: float) -> Ceiling:
    """The most that a machine which otherwise suits the task could give it."""
    matches = matcher.matches(step, profile, now)
    # One that refuses it only for the hour of the day will take it later.
    later = [
        m for m, why in matches.refusals.items() if why is Mismatch.START and matches.expires < inf
    ]
    machines = [*matches.ranks, *later]
    if not machines:
        return Ceiling(profile.request.mem_mib or MAX_NUMBER, profile.request.time_s or MAX_NUMBER)
    return Ceiling(
        max(machine.room.capacity[MEM] for machine in machines),
        max((machine.config and machine.config.max_time_s) or MAX_NUMBER for machine in machines),
    )


def sized(profile: Profile, usage: Usage, most: Ceiling) -> Profile:
    """Raise `auto` amounts that are unset or tight to what was used, plus a margin."""
    request = profile.request
    if "mem" in profile.auto and (request.mem_mib or 0) <= 1.1 * usage.peak_mib:
        mem_mib = 32 * ceil((1.25 * usage.peak_mib + 64) / 32)
        request = replace(request, mem_mib=min(mem_mib, most.mem_mib))
    if "time" in profile.auto and (request.time_s or 0) <= 1.1 * usage.longest_s:
        request = replace(request, time_s=min(ceil(1.5 * usage.longest_s + 5), most.time_s))
    return replace(profile, request=request)


def grown(request: Request, outcome: Outcome, factor: float, most: Ceiling) -> Request:
    """More of what ran out, up to what some machine can give."""
    if outcome is Outcome.OUT_OF_MEMORY and request.mem_mib:
        return replace(request, mem_mib=min(ceil(request.mem_mib * factor), most.mem_mib))
    if outcome is Outcome.TIMEOUT and request.time_s:
        return replace(request, time_s=min(ceil(request.time_s * factor), most.time_s))
    return request
