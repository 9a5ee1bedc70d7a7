"""Which tasks each task waits for, as digests that outlast renamed steps and reordered samples."""

from collections.abc import Hashable, Iterable, Sequence

from rota.model.command import digest_of
from rota.model.job import StepSpec
from rota.model.join import Join
from rota.model.ranges import RangeSet
from rota.model.space import Axis, Parameters, Space


def gathered(parameters: Parameters, step: StepSpec, is_all: bool, up: Join) -> list[str]:
    """Digests of the values that tasks gather over: none, one for all, or one for each task."""
    if not up.target.axes:
        return []
    own = up.source
    free = sorted(name for name in up.target.names if is_all or name not in own.names)
    if not free:
        return []
    alone = parameters.space(free)
    if is_all or own.size * alone.size == parameters.space([*step.each, *free]).size:
        return [digest_of(sorted(map(_whole, alone.axes)))]
    known: dict[Hashable, str] = {}
    digests = []
    for position in range(own.size):
        if (key := up.key(position)) not in known:
            known[key] = _values(up.target, up.image(RangeSet.of(position)), free)
        digests.append(known[key])
    return digests


def combined(parts: Sequence[list[str]]) -> list[str]:
    """One list of that form for several, in any order."""
    parts = [part for part in parts if part]
    return [
        digest_of(sorted({part[position % len(part)] for part in parts}))
        for position in range(max(map(len, parts), default=0))
    ]


def _whole(axis: Axis) -> str:
    if axis.numbers is not None:  # There may be millions.
        return digest_of([*axis.names, *(str(n) for run in axis.table.numbers for n in run)])
    return _values(Space([axis]), range(axis.size), sorted(axis.names))


def _values(space: Space, positions: Iterable[int], names: list[str]) -> str:
    rows = {"\0".join([row[name] for name in names]) for row in map(space.params, positions)}
    return digest_of([*names, *sorted(rows)])
