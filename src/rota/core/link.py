"""One step's dependency on another: counters per shared parameter value, never edges."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING

from rota.model.job import Dependency
from rota.model.join import Join
from rota.model.ranges import RangeSet
from rota.model.records import WENT_WRONG, Phase
from rota.model.space import Space
from rota.model.states import When

if TYPE_CHECKING:
    from rota.core.job import Step


class Link:
    """All that it knows follows from the upstream step's phases, so none of it is stored."""

    __slots__ = ("_down", "_remaining", "_up", "downstream", "unmet", "upstream", "when")

    def __init__(
        self,
        upstream: Step,
        downstream: Step,
        dependency: Dependency,
        join: Callable[[Space, Space, bool], Join],
    ) -> None:
        self.upstream = upstream
        self.downstream = downstream
        self.when = dependency.when
        self._down = join(upstream.space, downstream.space, dependency.all)
        self._up = join(downstream.space, upstream.space, dependency.all)
        self._remaining: dict[Hashable, int] = {}
        """Unfinished upstream tasks per shared value, from the first that ends to the last."""
        self.unmet = downstream.space.everything()
        """Downstream tasks that wait for an unfinished upstream one."""

    def needed_by(self, downstream: RangeSet) -> RangeSet:
        return self._up.image(downstream)

    def needing(self, upstream: RangeSet) -> RangeSet:
        return self._down.image(upstream)

    def recount(self) -> None:
        self._remaining.clear()
        self.unmet = self.needing(self.upstream.space.everything() - self.upstream.ended)

    def note_ended(self, upstream: RangeSet) -> RangeSet:
        """Call as soon as these have ended. Gives the downstream tasks that no longer wait."""
        if self._down.one_to_one:
            freed = upstream
        elif len(upstream) == 1:
            freed = self.needing(upstream) if self._count_down(upstream) == 0 else RangeSet()
        else:
            self._remaining.clear()
            touched = self.needing(upstream)
            freed = touched - self.needing(self.needed_by(touched) - self.upstream.ended)
        self.unmet -= freed
        return freed

    def _count_down(self, task: RangeSet) -> int:
        key = self._down.key(task.first)
        if key in self._remaining:
            left = self._remaining.pop(key) - 1
        else:
            left = len(self.needed_by(self.needing(task)) - self.upstream.ended)
        if left:
            self._remaining[key] = left
        return left

    def broken(self, downstream: RangeSet) -> RangeSet:
        """Those that wait for a success that cannot come."""
        return self._after(downstream, WENT_WRONG) if self.when is When.SUCCESS else RangeSet()

    def needless(self, downstream: RangeSet) -> RangeSet:
        """Those that were for a failure that has not come, or follow such a task."""
        if self.when is When.FAILURE:
            decided = downstream - self.unmet
            return decided - self._after(decided, WENT_WRONG)
        if self.when is When.SUCCESS:
            return self._after(downstream, (Phase.UNNEEDED,))
        return RangeSet()

    def _after(self, downstream: RangeSet, phases: Iterable[Phase]) -> RangeSet:
        """Those that depend on a task in one of the phases."""
        if self.upstream.phases.keys().isdisjoint(phases):
            return RangeSet()
        return downstream & self.needing(self.upstream.among(self.needed_by(downstream), phases))
