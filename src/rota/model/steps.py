"""A job's steps as a list or as a table, and what can be asked of either without reading each."""

from collections.abc import Container
from itertools import chain, repeat
from operator import attrgetter
from os.path import commonprefix
from typing import cast, get_args

from msgspec import json
from msgspec.structs import replace

from rota.model.collector import collector_paused
from rota.model.graph import Condition, Graph
from rota.model.job import Dependency, OwnField, StepSpec, StepTable
from rota.model.ranges import Span
from rota.model.space import Parameters
from rota.model.states import When

Steps = list[StepSpec] | StepTable

MAX_LISTED = 1000
"""More steps than this are sent, stored and held as a table."""

_MOST_SHARED_VALUES = 64
_FIELDS = StepSpec.__struct_fields__
_encode = json.Encoder().encode


def compact(steps: Steps) -> Steps:
    """The same steps, as a table if they are many. Their dependencies must be among them."""
    if isinstance(steps, StepTable) or len(steps) <= MAX_LISTED:
        return steps
    with collector_paused():
        return _tabulated(steps)


def _tabulated(steps: list[StepSpec]) -> StepTable:
    fields, own, shared = [], [], []
    for name in _varying(steps):
        encoded = list(map(_encode, map(attrgetter(name), steps)))
        if name in get_args(OwnField) and len(set(encoded)) > _MOST_SHARED_VALUES:
            fields.append(name)
            own.append(encoded)
        else:
            shared.append(encoded)
    keys = list(zip(*shared, strict=True)) or [()] * len(steps)
    examples = dict(zip(keys, steps, strict=True))
    places = {key: at for at, key in enumerate(examples)}
    kind = list(map(places.__getitem__, keys))
    joined = map(b",".join, zip(*own, strict=True)) if own else repeat(b"", len(steps))
    rows = [f"[{row.decode()}]" for row in joined]
    by_kind: list[list[str]] = [[] for _ in examples]
    for its_kind, row in zip(kind, rows, strict=True):
        by_kind[its_kind].append(row)
    heads = [commonprefix(some) if len(some) > 1 else "" for some in by_kind]  # noqa: RUF071
    waits, after, conditions = _edges(steps)
    return StepTable(
        kinds=[replace(step, after=[]) for step in examples.values()],
        fields=cast(list[OwnField], fields),
        names=names_of(steps),
        kind=kind,
        rows=list(map(str.removeprefix, rows, map(heads.__getitem__, kind))),
        heads={at: head for at, head in enumerate(heads) if head},
        waits=waits,
        after=after,
        conditions=conditions,
    )


def _varying(steps: list[StepSpec]) -> list[str]:
    """The fields that may differ. Attributes do even if they are equal, as 1 and True are."""
    first = steps[0]
    varying = {"name", "after", *["attributes"] * bool(first.attributes)}
    constant = attrgetter(*(name for name in _FIELDS if name not in varying))
    values = constant(first)
    for step in steps:
        if constant(step) != values:
            varying.update(name for name in _FIELDS if getattr(step, name) != getattr(first, name))
            if not (rest := [name for name in _FIELDS if name not in varying]):
                break
            constant = attrgetter(*rest)
            values = constant(first)
    return [name for name in _FIELDS if name in varying - {"name", "after"}]


def names_of(steps: Steps) -> list[str]:
    return steps.names if isinstance(steps, StepTable) else [step.name for step in steps]


def kinds_of(steps: Steps) -> list[StepSpec]:
    """For each step, one that is the same but for its name, its `after` and its `OwnField`s."""
    return list(map(steps.kinds.__getitem__, steps.kind)) if isinstance(steps, StepTable) else steps


def samples(steps: Steps, but: Container[int] = ()) -> list[int]:
    """The place of the first step of each kind."""
    places = [at for at in range(len(steps)) if at not in but] if but else range(len(steps))
    if not isinstance(steps, StepTable):
        return list(places)
    kinds = map(steps.kind.__getitem__, reversed(places))
    return sorted(dict(zip(kinds, reversed(places), strict=True)).values())


def sizes_of(steps: Steps, parameters: Parameters) -> list[int]:
    """How many tasks each has."""
    return [parameters.of(kind).size if kind.each else 1 for kind in kinds_of(steps)]


def up_to_date(steps: Steps) -> dict[int, list[Span]]:
    """By place, for the steps that have any such task."""
    if isinstance(steps, StepTable) and "up_to_date" in steps.fields:
        spans = (steps.own(at)["up_to_date"] for at in range(len(steps)))
    else:
        spans = (kind.up_to_date for kind in kinds_of(steps))
    return {at: some for at, some in enumerate(spans) if some}


def graph_of(steps: Steps) -> Graph:
    return steps.graph if isinstance(steps, StepTable) else Graph(*_edges(steps))


def _edges(steps: list[StepSpec]) -> tuple[list[int], list[int], dict[int, Condition]]:
    place = {step.name: at for at, step in enumerate(steps)}
    afters: list[list[Dependency]] = list(map(attrgetter("after"), steps))
    edges, usual = list(chain.from_iterable(afters)), When.SUCCESS
    return (
        list(map(len, afters)),
        [place[on.step] for on in edges],
        {at: (on.when, on.all) for at, on in enumerate(edges) if on.all or on.when is not usual},
    )
