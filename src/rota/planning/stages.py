"""Stages: the steps whose tasks may be chained together. Every other step is a stage alone.

Stages form no cycle. Nor then can batches that stay within stages and keep to their order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from rota.planning.graph import Step
from rota.planning.order import by_depth
from rota.planning.room import Rooms


class _Stage:
    __slots__ = ("earlier", "later", "name", "requests", "steps", "watched")

    def __init__(self, step: Step) -> None:
        self.name = step.name
        self.steps = {step}
        self.requests = {step.spec.request}
        self.watched = {link.upstream for link in step.links if link.on_failure}
        self.earlier: set[_Stage] = set()
        self.later: set[_Stage] = set()


def find_stages(steps: Sequence[Step], rooms: Rooms, splits: list[str]) -> list[list[Step]]:
    """Each after those that it waits for, as the steps are and as each one's steps will be."""
    rank = {step: at for at, step in enumerate(steps)}
    stage_of: dict[Step, _Stage] = {}
    for step in steps:
        if _merely_continues(step, stage_of):
            stage = stage_of[step] = stage_of[step.links[0].upstream]
            stage.steps.add(step)
            stage.name = min(stage.name, step.name)
            continue
        stage = stage_of[step] = _Stage(step)
        for link in step.links:
            stage.earlier.add(stage_of[link.upstream])
            stage_of[link.upstream].later.add(stage)
        if step.chain is None:
            continue
        mates = {link.upstream for link in step.links if link.upstream.chain is step.chain}
        # The latest first: an earlier one may be reached through it.
        for mate in sorted(mates, key=rank.__getitem__, reverse=True):
            ours, theirs = stage_of[step], stage_of[mate]
            if ours is theirs:
                continue
            if why := _objection(ours, theirs, rooms):
                splits.append(
                    f'{step.chain.origin}: chain "{step.chain.name}" is split between '
                    f'"{mate.name}" and "{step.name}": {why}.'
                )
            else:
                _join(ours, theirs, stage_of)
    after = {stage: stage.earlier for stage in stage_of.values()}
    ordered = by_depth(after, lambda stage: stage.name)
    return [sorted(stage.steps, key=rank.__getitem__) for stage in ordered]


def _merely_continues(step: Step, stage_of: dict[Step, _Stage]) -> bool:
    """As most steps of a chain do. Nothing could then object, so it needs no stage of its own."""
    if step.chain is None or len(step.links) != 1:
        return False
    [(mate, _, on_failure)] = step.links
    alike = mate.chain is step.chain and step.spec.request in stage_of[mate].requests
    return alike and not on_failure


def _objection(one: _Stage, two: _Stage, rooms: Rooms) -> str | None:
    """Why the stage of the latest step cannot join one that the step waits for."""
    if watched := (one.watched & two.steps) | (two.watched & one.steps):
        return (
            f'a step that runs when "{min(s.name for s in watched)}" fails must outlast its batch'
        )
    # No way leads from `one` to `two`: it would have kept the step out of `one` before now.
    if between := _between(two, one):
        return f'as one batch it would form a cycle with "{between}", which has to run in between'
    return rooms.of(one.requests | two.requests).refusal


def _between(first: _Stage, last: _Stage) -> str | None:
    """A step of a third stage on the way from one to the other."""
    if len(last.earlier) == (first in last.earlier):
        return None
    # Either side holds every way between them, and one is often far smaller than the other.
    ahead: set[_Stage] = set()
    behind: set[_Stage] = set()
    forwards = _walk(first, last, attrgetter("later"), ahead)
    backwards = _walk(last, first, attrgetter("earlier"), behind)
    while next(forwards, False):
        if not next(backwards, False):
            ahead = set()
            for _ in _walk(first, last, lambda stage: stage.later & behind, ahead):
                pass
            break
    return min((stage.name for stage in ahead & last.earlier), default=None)


def _walk(
    start: _Stage, end: _Stage, onward: Callable[[_Stage], set[_Stage]], reached: set[_Stage]
) -> Iterator[bool]:
    """Fill `reached` with what lies onward but not past `end`, pausing at each link."""
    pending = [start]
    for stage in pending:
        for other in onward(stage):
            if other is not end and other not in reached:
                reached.add(other)
                pending.append(other)
            yield True


def _join(one: _Stage, two: _Stage, stage_of: dict[Step, _Stage]) -> None:
    kept, gone = (one, two) if len(one.steps) > len(two.steps) else (two, one)
    stage_of.update(dict.fromkeys(gone.steps, kept))
    kept.name = min(kept.name, gone.name)
    kept.steps |= gone.steps
    kept.requests |= gone.requests
    kept.watched |= gone.watched
    for other in gone.earlier:
        other.later.remove(gone)
        other.later.add(kept)
    for other in gone.later:
        other.earlier.remove(gone)
        other.earlier.add(kept)
    kept.earlier |= gone.earlier
    kept.later |= gone.later
    kept.earlier.discard(kept)
    kept.later.discard(kept)
