"""One step's dependency on another: counters per shared parameter value, never edges."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from rota.model.join import Join
from rota.model.ranges import NOTHING, RangeSet
from rota.model.records import WENT_WRONG, Phase
from rota.model.states import When

if TYPE_CHECKING:
    from rota.core.job import Step


class Link:
    """Every task waits for the whole upstream step. It holds no state, so is made when needed."""

    __slots__ = ("downstream", "upstream", "when")

    def __init__(self, upstream: Step, downstream: Step, when: When) -> None:
        self.upstream = upstream
        self.downstream = downstream
        self.when = when

    @property
    def unmet(self) -> RangeSet:
        """Downstream tasks that wait for an unfinished upstream one."""
        return NOTHING if self.upstream.finished else self.downstream.everything()

    def needed_by(self, downstream: RangeSet) -> RangeSet:
        return self.upstream.everything() if downstream else NOTHING

    def needing(self, upstream: RangeSet) -> RangeSet:
        return self.downstream.everything() if upstream else NOTHING

    def recount(self) -> None:
        """Call when upstream tasks that had ended no longer have."""
        self.downstream.links_met = 0

    def note_ended(self, upstream: RangeSet) -> RangeSet:
        """Call as soon as these have ended. Gives the downstream tasks that no longer wait."""
        return self.downstream.everything() if self.upstream.finished else NOTHING

    def broken(self, downstream: RangeSet) -> RangeSet:
        """Those that wait for a success that cannot come."""
        return self._after(downstream, WENT_WRONG) if self.when is When.SUCCESS else NOTHING

    def needless(self, downstream: RangeSet) -> RangeSet:
        """Those that were for a failure that has not come, or follow such a task."""
        if self.when is When.FAILURE:
            decided = downstream - self.unmet
            return decided - self._after(decided, WENT_WRONG)
        if self.when is When.SUCCESS:
            return self._after(downstream, (Phase.UNNEEDED,))
        return NOTHING

    def _after(self, downstream: RangeSet, phases: Iterable[Phase]) -> RangeSet:
        """Those that depend on a task in one of the phases."""
        if self.upstream.phases.keys().isdisjoint(phases):
            return NOTHING
        return downstream & self.needing(self.upstream.among(self.needed_by(downstream), phases))


class JoinedLink(Link):
    """Each task waits for those that share its values. All that it knows follows from phases."""

    __slots__ = ("_down", "_remaining", "_unmet", "_up")

    def __init__(self, upstream: Step, downstream: Step, when: When, down: Join, up: Join) -> None:
        super().__init__(upstream, downstream, when)
        self._down = down
        self._up = up
        self._remaining: dict[Hashable, int] = {}
        """Unfinished upstream tasks per shared value, from the first that ends to the last."""
        self._unmet = downstream.space.everything()

    @property
    def unmet(self) -> RangeSet:
        return self._unmet

    def needed_by(self, downstream: RangeSet) -> RangeSet:
        return self._up.image(downstream)

    def needing(self, upstream: RangeSet) -> RangeSet:
        return self._down.image(upstream)

    def recount(self) -> None:
        self._remaining.clear()
        self._unmet = self.needing(self.upstream.everything() - self.upstream.ended)

    def note_ended(self, upstream: RangeSet) -> RangeSet:
        if self._down.one_to_one:
            freed = upstream
        elif len(upstream) == 1:
            freed = self.needing(upstream) if self._count_down(upstream) == 0 else RangeSet()
        else:
            self._remaining.clear()
            touched = self.needing(upstream)
            freed = touched - self.needing(self.needed_by(touched) - self.upstream.ended)
        self._unmet -= freed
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
