"""Laying out steps from left to right, each after those that it waits for."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from rota.core.job import Step
from rota.model.states import TaskState, When
from rota.model.views import StepView
from rota.service.views import step_view

WIDTH, HEIGHT = 164, 70
_ACROSS, _DOWN, _MARGIN = 48, 18, 4
_TELLING = (
    *(TaskState.FAILED, TaskState.RUNNING, TaskState.HELD, TaskState.QUEUED, TaskState.WAITING),
    *(TaskState.CANCELLED, TaskState.SUCCEEDED, TaskState.SKIPPED),
)
"""A step is shown in the first of these that any of its tasks is in."""


class Node(NamedTuple):
    step: StepView
    state: TaskState
    x: float
    y: float


class Edge(NamedTuple):
    path: str
    conditional: bool
    """Whether it waits for something other than success."""


class Graph(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    width: float
    height: float


def draw(steps: Sequence[Step]) -> Graph:
    """The steps come in order of dependency. Links to any other step are left out."""
    layers = _layers(steps)
    tallest = max(map(len, layers), default=0)
    nodes: dict[Step, Node] = {}
    for column, layer in enumerate(layers):
        # Near what it follows, which keeps most edges from crossing.
        layer.sort(key=lambda step: fmean([nodes[s].y for s in _before(step) if s in nodes] or [0]))
        for row, step in enumerate(layer):
            view = step_view(step)
            x = _MARGIN + column * (WIDTH + _ACROSS)
            y = _MARGIN + (row + (tallest - len(layer)) / 2) * (HEIGHT + _DOWN)
            nodes[step] = Node(view, next(s for s in _TELLING if s in view.counts), x, y)
    bottom = _MARGIN + tallest * (HEIGHT + _DOWN) - _DOWN
    edges = [
        Edge(_path(nodes[link.upstream], nodes[step], nodes), link.when is not When.SUCCESS)
        for step in steps
        for link in step.links
        if link.upstream in nodes
    ]
    width = 2 * _MARGIN + len(layers) * (WIDTH + _ACROSS) - _ACROSS
    return Graph(list(nodes.values()), edges, max(width, 0), max(bottom + _DOWN, 0))


def _before(step: Step) -> list[Step]:
    return [link.upstream for link in step.links]


def _layers(steps: Sequence[Step]) -> list[list[Step]]:
    depths: dict[Step, int] = {}
    layers: dict[int, list[Step]] = defaultdict(list)
    for step in steps:
        depths[step] = 1 + max((depths.get(other, -1) for other in _before(step)), default=-1)
        layers[depths[step]].append(step)
    return list(layers.values())


def _path(source: Node, target: Node, nodes: dict[Step, Node]) -> str:
    """An edge that skips columns runs in the gap below whatever stands in its way."""
    x, y = source.x + WIDTH, source.y + HEIGHT / 2
    path = f"M{x:g} {y:g}"
    for column in range(int(x + _ACROSS), int(target.x), WIDTH + _ACROSS):
        hit = (n.y for n in nodes.values() if n.x == column and n.y - 2 <= y <= n.y + HEIGHT + 2)
        lane = next(hit, y - HEIGHT - _DOWN / 2) + HEIGHT + _DOWN / 2
        path += f"{_bend(x, y, column, lane)}h{WIDTH}"
        x, y = column + WIDTH, lane
    return path + _bend(x, y, target.x - 2, target.y + HEIGHT / 2)


def _bend(x: float, y: float, to_x: float, to_y: float) -> str:
    middle = (x + to_x) / 2
    return f"C{middle:g} {y:g} {middle - 4:g} {to_y:g} {to_x - 6:g} {to_y:g}H{to_x:g}"
