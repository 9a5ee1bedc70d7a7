"""Planned batches: which of a batch's members can run together now, and with what request.

A batch is formed afresh whenever a member changes. So after a failure, a hold or an edit, those
that can still go make a new, smaller batch, and nothing that has finished runs again.
"""

from bisect import bisect_left
from collections import Counter
from functools import lru_cache

from rota.core.job import Step
from rota.core.lane import Batch, BatchLane, Part
from rota.core.state import State
from rota.model.batch import UNLIMITED_S, merged
from rota.model.job import Request
from rota.model.ranges import RangeSet
from rota.model.records import Member, Phase, Profile
from rota.model.states import When

_PENDING = (Phase.WAITING, Phase.QUEUED)


def form_unsettled(state: State) -> None:
    for batch in state.unsettled:
        if batch.lane is not None:
            state.queue.remove(batch.lane)
        batch.lane = batch.blocker = None
        state.stranded.pop(batch, None)
        if batch.out is None and not batch.job.record.awaiting:
            _form(state, batch)
    state.unsettled.clear()


def _form(state: State, batch: Batch) -> None:
    if not (parts := _choose(state, batch, trim=False)):
        return
    profile = _profile(state, parts, batch.spec.time_s)
    if profile is None:
        # Together they fit nowhere, so take as many as do. The others follow later.
        parts = _choose(state, batch, trim=True)
        profile = _profile(state, parts, _time_of_a_part(batch)) if parts else None
    if profile is None:
        state.stranded[batch] = None
        return
    batch.blocker = _outside_blocker(batch, parts)
    if batch.blocker is not None:
        step, position = batch.blocker
        step.watchers.setdefault(position, []).append(batch)
        return
    batch.lane = BatchLane(batch, profile, parts)
    state.queue.add(batch.lane)


def _time_of_a_part(batch: Batch) -> int | None:
    """A part of a batch asks for its members' times, not for a chain's that may be too long."""
    return UNLIMITED_S if batch.spec.time_s == UNLIMITED_S else None


def _choose(state: State, batch: Batch, trim: bool) -> list[Part]:
    """The pending members, but for those that follow a member which is left behind."""
    parts: list[Part] = []
    chosen = {step: RangeSet() for step in batch.members}
    for step, span in batch.segments:
        positions = step.among(RangeSet.span(*span), _PENDING)
        for link in step.links:
            if link.upstream in batch.members and (unmet := positions & link.unmet):
                inside = (
                    link.needed_by(unmet) & batch.members[link.upstream]
                ) - link.upstream.ended
                # A runner passes over what follows a failure, so a handler must go later.
                left = inside if link.when is When.FAILURE else inside - chosen[link.upstream]
                positions = positions - link.needing(left)
        for lane in step.lanes:
            part = Part(lane, positions & lane.positions)
            if part.positions and trim:
                part = _as_many_as_fit(state, parts, part)
            if part.positions:
                parts.append(part)
                chosen[step] |= part.positions
    return parts


def _as_many_as_fit(state: State, parts: list[Part], part: Part) -> Part:
    def first(count: int) -> Part:
        return Part(part.lane, part.positions.slice(0, count))

    counts = range(1, len(part.positions) + 1)
    return first(
        bisect_left(counts, True, key=lambda n: not _profile(state, [*parts, first(n)], None))
    )


def _profile(state: State, parts: list[Part], time_s: int | None) -> Profile | None:
    """None if no machine could ever run them all."""
    profiles: dict[Profile, int] = {}
    for lane, positions in parts:
        profiles[lane.profile] = profiles.get(lane.profile, 0) + len(positions)
    profile = _together(tuple(profiles.items()), time_s)
    if profile is None:
        return None
    # A batch is matched as its first step, which must not carry another past a `start`.
    alike = len({state.matcher.key(part.lane.step, profile) for part in parts}) == 1
    return profile if alike and state.could_run(parts[0].lane.step)(profile) else None


@lru_cache(maxsize=256)
def _together(counts: tuple[tuple[Profile, int], ...], time_s: int | None) -> Profile | None:
    requests: Counter[Request] = Counter()
    for profile, count in counts:
        requests[profile.request] += count
    request = merged(requests, time_s)
    if request is None:
        return None
    return Profile(
        request=request,
        priority=max(profile.priority for profile, _ in counts),
        avoid=tuple(sorted({name for profile, _ in counts for name in profile.avoid})),
        refused=tuple(sorted({pair for profile, _ in counts for pair in profile.refused})),
        outlasted_s=max(profile.outlasted_s for profile, _ in counts),
    )


def _outside_blocker(batch: Batch, parts: list[Part]) -> tuple[Step, int] | None:
    """An unfinished task outside that they need: a late one, so that it is seldom asked again."""
    for lane, positions in reversed(parts):
        for link in reversed(lane.step.links):
            if unmet := positions & link.unmet:
                needed = link.needed_by(unmet) - batch.members.get(link.upstream, RangeSet())
                if needed := needed - link.upstream.ended:
                    return link.upstream, needed.last
    return None


def link_members(members: list[Member], steps: list[Step]) -> None:
    """Tell each member which earlier ones must succeed for it to start."""
    places: dict[int, dict[int, int]] = {}
    tasks: dict[int, RangeSet] = {}
    for at, member in enumerate(members):
        one = RangeSet.of(member.position)
        member.after = sorted(
            {
                places[link.upstream.index][position]
                for link in steps[member.step].links
                if link.upstream.index in tasks
                for position in link.needed_by(one) & tasks[link.upstream.index]
            }
        )
        places.setdefault(member.step, {})[member.position] = at
        tasks.setdefault(member.step, RangeSet()).add(member.position, member.position + 1)
