"""The groups of one stage's tasks: those that a chain connects, and those that `pack` gathers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from rota.model.limits import MAX_BATCH_TASKS
from rota.planning.graph import Step
from rota.planning.hubs import Hubs
from rota.planning.room import TOO_MANY, Room

Run = tuple[Step, int, int]
"""A step, and the start and stop of a range of its tasks."""


class Group:
    """A batch in the making."""

    __slots__ = ("rank", "runs", "size", "steps", "time_s", "whole")

    def __init__(self, runs: list[Run], steps: tuple[Step, ...], size: int, time_s: int) -> None:
        self.runs = runs
        """In run order."""
        self.steps = steps
        """In the order in which their options count: the last to run first, but riders last."""
        self.size = size
        self.time_s = time_s
        self.whole = True
        """False for a piece of a group that was too large."""
        self.rank = (0, 0)
        """Above that of every group that it waits for."""

    @classmethod
    def single(cls, step: Step, position: int) -> Group:
        return cls([(step, position, position + 1)], (step,), 1, step.time_s)

    def take(self, other: Group) -> None:
        """Run another group's tasks after these."""
        self.runs += other.runs
        if other.steps != self.steps:
            self.steps = (*self.steps, *[step for step in other.steps if step not in self.steps])
        self.size += other.size
        self.time_s += other.time_s

    def objection(self, other: Group, room: Room) -> str | None:
        """Why there is no room for the other too."""
        if self.size + other.size > MAX_BATCH_TASKS:
            return TOO_MANY
        if other.time_s and self.time_s + other.time_s > room.time_s:
            return room.too_long
        return room.refusal


def chained(
    stage: Sequence[Step], hubs: Hubs, room: Room, split: Callable[[str], None]
) -> Iterator[Group]:
    """One group for each connected set of tasks, or several in a row if it is too large."""
    # The steps are connected, and so are their tasks if each has only one.
    lone = all(step.space.size == 1 for step in stage)
    for runs in [[(step, 0, 1) for step in stage]] if lone else _connected(stage, hubs):
        group = _measured(runs)
        if group.size <= MAX_BATCH_TASKS and group.time_s <= room.time_s:
            yield group
            continue
        pieces = [_measured(piece) for piece in _cut(runs, room, split)]
        for piece in pieces:
            piece.whole = len(pieces) == 1
        yield from pieces


def _connected(stage: Sequence[Step], hubs: Hubs) -> Iterable[list[Run]]:
    firsts: dict[Step, int] = {}
    parents: list[int] = []

    def root(task: int) -> int:
        while parents[task] != task:
            parents[task] = task = parents[parents[task]]
        return task

    for step in stage:
        first = firsts[step] = len(parents)
        parents += range(first, first + step.space.size)
        for upstream, shared, _ in step.links:
            if upstream not in firsts:
                continue
            ours, theirs = hubs.of(step.space, shared), hubs.of(upstream.space, shared)
            # A hub joins tasks only if some on each side of it are to run.
            waiting = {ours[at]: first + at for at in step.pending}
            live = set()
            for at in upstream.pending:
                if (hub := theirs[at]) in waiting:
                    live.add(hub)
                    parents[root(waiting[hub])] = root(firsts[upstream] + at)
            for at in step.pending:
                if (hub := ours[at]) in live and waiting[hub] != first + at:
                    parents[root(first + at)] = root(waiting[hub])
    found: dict[int, list[Run]] = {}
    for step, first in firsts.items():
        for at in step.pending:
            _append(found.setdefault(root(first + at), []), step, at)
    return found.values()


def _append(runs: list[Run], step: Step, position: int) -> None:
    follows = runs and runs[-1][0] is step and runs[-1][2] == position
    runs.append((step, runs.pop()[1] if follows else position, position + 1))


def _measured(runs: list[Run]) -> Group:
    size = own_s = shared_s = 0
    for step, start, stop in runs:
        size += stop - start
        if step.shares_time:
            shared_s = step.time_s
        else:
            own_s += step.time_s * (stop - start)
    steps = tuple(dict.fromkeys([step for step, _, _ in reversed(runs)]))
    return Group(runs, steps, size, own_s + shared_s)


def _cut(runs: list[Run], room: Room, split: Callable[[str], None]) -> Iterator[list[Run]]:
    piece: list[Run] = []
    size, time_s, shared = 0, 0, False
    for step, start, stop in runs:
        for position in range(start, stop):
            more_s = 0 if shared and step.shares_time else step.time_s
            if size == MAX_BATCH_TASKS or (size and more_s and time_s + more_s > room.time_s):
                split(TOO_MANY if size == MAX_BATCH_TASKS else room.too_long)
                yield piece
                piece, size, time_s, shared, more_s = [], 0, 0, False, step.time_s
            _append(piece, step, position)
            size, time_s, shared = size + 1, time_s + more_s, shared or step.shares_time
    yield piece


def pack_size(step: Step, room: Room, split: Callable[[str], None]) -> int:
    """How many tasks of a step that is in no chain go together."""
    if step.pack is None:
        return 1
    wanted = min(step.pack.tasks or len(step.pending), len(step.pending))
    if step.pack.time_s and step.time_s:
        wanted = min(wanted, step.pack.time_s // step.time_s)
    size = min(wanted, MAX_BATCH_TASKS, room.time_s // (step.time_s or 1))
    if size < wanted > 1:
        split(TOO_MANY if size == MAX_BATCH_TASKS else room.too_long)
    return max(size, 1)


def packed_ranges(step: Step, size: int) -> Iterator[Group]:
    """The cost follows the number of batches, not of tasks."""
    steps = (step,)
    runs: list[Run] = []
    count = 0
    for first, stop in step.pending.spans():
        start = first
        while start < stop:
            taken = min(size - count, stop - start)
            runs.append((step, start, start + taken))
            start, count = start + taken, count + taken
            if count == size:
                yield Group(runs, steps, count, count * step.time_s)
                runs, count = [], 0
    if runs:
        yield Group(runs, steps, count, count * step.time_s)


def packed_groups(
    stage: Sequence[Step], groups: Iterable[Group], room: Room, split: Callable[[str], None]
) -> list[Group]:
    """Join neighbouring groups for as long as the `pack` of every step that has one allows."""
    packs = {step: step.pack for step in stage if step.pack}
    if not packs:
        return list(groups)
    most_s = min((pack.time_s for pack in packs.values() if pack.time_s), default=None)
    packed: list[Group] = []
    held: Counter[Step] = Counter()
    for group in groups:
        counts: Counter[Step] = Counter()
        for step, start, stop in group.runs:
            counts[step] += stop - start
        held.update(counts)
        joins = (
            packed
            and all(held[step] <= (packs[step].tasks or held[step]) for step in packs)
            and not (most_s and packed[-1].time_s + group.time_s > most_s)
            # A group with none of the packed steps has nothing to count it by.
            and not counts.keys().isdisjoint(packs)
        )
        why = packed[-1].objection(group, room) if joins else None
        if joins and not why:
            packed[-1].take(group)
            continue
        if why and group.whole:
            split(why)
        packed.append(group)
        held = counts
    return packed
