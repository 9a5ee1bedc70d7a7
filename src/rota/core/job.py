"""A job in memory: its steps, the links between them, and its batches."""

from __future__ import annotations

from functools import cache
from operator import itemgetter

from rota.core.lane import Batch
from rota.core.link import JoinedLink, Link
from rota.core.step import Category, Step, shown_counts
from rota.core.tabled import Shared, TabledStep
from rota.model.graph import USUAL, Graph
from rota.model.job import JobSpec, StepTable
from rota.model.join import Join
from rota.model.ranges import FIRST, RangeSet
from rota.model.records import JobRecord, Phase
from rota.model.space import Parameters
from rota.model.states import JobState
from rota.model.steps import graph_of, kinds_of, names_of

__all__ = ["Job", "Step", "shown_counts"]

_RUNNING, _FAILED = Phase.RUNNING, Phase.FAILED
_CANCELLED, _BLOCKED = Phase.CANCELLED, Phase.BLOCKED
_IS_RUNNING, _HAS_SUCCEEDED = JobState.RUNNING, JobState.SUCCEEDED
_NO_PARAMETERS = Parameters(())
_NO_COUNTS = dict.fromkeys(Phase, 0)
_NO_EDGES = Graph([0], [], {})


class Job:
    __slots__ = (
        "_named",
        "active",
        "allocations",
        "batches",
        "categories",
        "counts",
        "graph",
        "id",
        "joins",
        "order",
        "parameters",
        "record",
        "spec",
        "steps",
        "table",
        "unfinished",
    )

    def __init__(self, record: JobRecord, spec: JobSpec) -> None:
        """The tasks have no phase yet."""
        self.id = record.id
        self.record = record
        self.spec = spec
        self.parameters = Parameters(spec.tables) if spec.tables else _NO_PARAMETERS
        self.categories: dict[str, Category] = {}
        self.graph = graph_of(spec.steps) if len(spec.steps) > 1 else _NO_EDGES
        make = Step
        if isinstance(spec.steps, StepTable):
            make, self.table = TabledStep, Shared(spec.steps)
        self.steps: list[Step] = []
        self.unfinished = 0
        for kind in kinds_of(spec.steps):
            self.steps.append(step := make(self, len(self.steps), kind))
            self.unfinished += step.space.size
        self._named: dict[str, Step] = {}
        self.order = self.steps
        """Each step after those that it waits for."""
        self.joins: dict[int, JoinedLink] = {}
        """By edge."""
        self.counts = _NO_COUNTS.copy()
        self.allocations: set[int] = set()
        self.active = 0
        """Allocations that hold resources for it."""
        self.batches: list[Batch] = []
        if self.graph.sources:
            self._link_steps()
        if spec.batches:
            self._index_batches()

    @property
    def step_named(self) -> dict[str, Step]:
        if not self._named:
            self._named = dict(zip(names_of(self.spec.steps), self.steps, strict=False))
        return self._named

    def link(self, edge: int) -> Link:
        if edge in self.joins:
            return self.joins[edge]
        graph, steps = self.graph, self.steps
        when, _ = graph.conditions.get(edge, USUAL)
        return Link(steps[graph.sources[edge]], steps[graph.targets[edge]], when)

    def _link_steps(self) -> None:
        graph, steps = self.graph, self.steps
        if not (isinstance(self.spec.steps, StepTable) and graph.is_in_order):
            self.order = [steps[at] for at in graph.by_depth()]
        if not self.spec.tables:
            return
        join = cache(Join)  # In a large graph, most steps have the same space.
        for step in (step for step in steps if step.space.axes):
            joins = {}
            for edge in graph.into(step.index):
                upstream = steps[graph.sources[edge]]
                when, everything = graph.conditions.get(edge, USUAL)
                if not everything and not set(upstream.kind.each).isdisjoint(step.kind.each):
                    down, up = join(upstream.space, step.space), join(step.space, upstream.space)
                    joins[edge] = JoinedLink(upstream, step, when, down, up)
            step.joins = tuple(joins.values())
            self.joins |= joins

    def _index_batches(self) -> None:
        self.batches = [Batch(self, at, batch) for at, batch in enumerate(self.spec.batches)]
        spans: dict[Step, list[tuple[int, int, Batch]]] = {}
        for batch in self.batches:
            for step, span in batch.segments:
                spans.setdefault(step, []).append((*span, batch))
        for step, its in spans.items():
            step.batch_spans = sorted(its, key=itemgetter(0))
            step.batched = RangeSet((start, stop) for start, stop, _ in its)

    def everything(self) -> dict[int, RangeSet]:
        if self.parameters is _NO_PARAMETERS:
            return dict.fromkeys(range(len(self.steps)), FIRST)
        return {step.index: step.everything() for step in self.steps}

    def by_step(self, tasks: dict[int, RangeSet]) -> list[tuple[Step, RangeSet]]:
        return [(self.steps[at], tasks[at]) for at in sorted(tasks) if tasks[at]]

    @property
    def over(self) -> bool:
        return not self.unfinished and not self.allocations

    @property
    def halted(self) -> bool:
        """Whether it has had as many failures as it allows, or an exit code that ends it."""
        if self.record.aborted_by:
            return True
        return self.spec.max_fails is not None and self.record.fails >= self.spec.max_fails

    @property
    def state(self) -> JobState:
        counts = self.counts
        if not (self.unfinished or self.allocations):
            if counts[_FAILED]:
                return JobState.FAILED
            return JobState.CANCELLED if counts[_CANCELLED] or counts[_BLOCKED] else _HAS_SUCCEEDED
        busy = counts[_RUNNING] or counts[Phase.IN_REVIEW]
        # The instant between two of its tasks does not make a running job queued.
        if busy or (self.allocations and self.record.started is not None):
            return _IS_RUNNING
        ready = counts[Phase.QUEUED] or counts[Phase.ASSIGNED] or counts[Phase.DELAYED]
        return JobState.HELD if counts[Phase.HELD] and not ready else JobState.QUEUED
