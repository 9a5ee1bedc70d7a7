"""Requests that follow what tasks really use: `auto` sizes, and growth after a limit is hit."""

from bisect import bisect_left
from collections.abc import Callable
from math import ceil
from typing import Literal

from msgspec.structs import replace

from rota.model.limits import MAX_NUMBER
from rota.model.records import Profile, Usage
from rota.model.states import Outcome

CouldRun = Callable[[Profile], bool]
Amount = Literal["mem_mib", "time_s"]

ENOUGH_RUNS = 3
"""Before a job's own tasks size those that follow them."""
RAN_OUT_OF: dict[Outcome | None, Amount] = {
    Outcome.OUT_OF_MEMORY: "mem_mib",
    Outcome.TIMEOUT: "time_s",
}


def sized(profile: Profile, usage: Usage, could_run: CouldRun) -> Profile:
    """Raise `auto` amounts that are unset or tight to what was used, plus a margin."""
    request = profile.request
    if "mem" in profile.auto and (request.mem_mib or 0) <= 1.1 * usage.peak_mib:
        mem_mib = 32 * ceil((1.25 * usage.peak_mib + 64) / 32)
        profile = _raised(profile, "mem_mib", mem_mib, could_run)
    if "time" in profile.auto and (request.time_s or 0) <= 1.1 * usage.longest_s:
        profile = _raised(profile, "time_s", ceil(1.5 * usage.longest_s + 5), could_run)
    return profile


def grown(profile: Profile, outcome: Outcome | None, factor: float, could_run: CouldRun) -> Profile:
    """With more of what ran out, if anything did."""
    if (name := RAN_OUT_OF.get(outcome)) and (amount := getattr(profile.request, name)):
        return _raised(profile, name, ceil(amount * factor), could_run)
    return profile


def _raised(profile: Profile, name: Amount, wanted: int, could_run: CouldRun) -> Profile:
    """As near to `wanted` as some provider can give.

    The most is searched for, because a `start` expression can limit it as well as a capacity.
    """

    def asking(amount: int) -> Profile:
        return replace(profile, request=replace(profile.request, **{name: amount}))

    more = range((getattr(profile.request, name) or 0) + 1, min(wanted, MAX_NUMBER) + 1)
    if more and could_run(asking(more[-1])):
        return asking(more[-1])
    possible = bisect_left(more, True, key=lambda amount: not could_run(asking(amount)))
    return asking(more[possible - 1]) if possible else profile
