"""What follows from a task's end: which tasks may now run, and which never will."""

from collections import deque
from collections.abc import Iterable
from operator import itemgetter

from rota.core.events import Tasks
from rota.core.job import Job, Step
from rota.core.link import Link
from rota.core.state import State
from rota.model.ranges import RangeSet
from rota.model.records import WENT_WRONG, Phase
from rota.model.states import When

# A held task is judged only once it is released, so that no retry can undo its hold.
_UNDECIDED = (Phase.WAITING,)
_MISHAPS = itemgetter(*WENT_WRONG, Phase.UNNEEDED)
_WAITING, _QUEUED, _UNNEEDED = Phase.WAITING, Phase.QUEUED, Phase.UNNEEDED
_SUCCESS, _FAILURE = When.SUCCESS, When.FAILURE
_REOPENED = (Phase.BLOCKED, Phase.UNNEEDED, Phase.QUEUED, Phase.DELAYED)


def admit(state: State, step: Step, positions: RangeSet) -> None:
    """Queue or skip waiting tasks, or leave them waiting, as their dependencies stand."""
    _Ripple(state).admit(step, positions).spread()


def end(
    state: State, step: Step, positions: RangeSet, sources: Iterable[Phase], phase: Phase
) -> RangeSet:
    """End those of the tasks that are in one of `sources`, and give them."""
    if not step.awaited:
        return state.gather(step, positions, sources, phase)
    ripple = _Ripple(state)
    ended = ripple.end(step, positions, sources, phase)
    ripple.spread()
    return ended


def end_one(state: State, step: Step, position: int, source: Phase, phase: Phase) -> None:
    """End a task that is in `source`."""
    state.advance(step, position, source, phase)
    if step.awaited:
        _Ripple(state).announce(step, RangeSet.of(position), phase).spread()


def end_together(
    state: State, job: Job, tasks: Tasks, sources: Iterable[Phase], phase: Phase
) -> int:
    """End tasks of several steps at once, so that none is skipped for another's sake."""
    ripple = _Ripple(state)
    count = sum(len(ripple.end(job.steps[at], part, sources, phase)) for at, part in tasks.items())
    ripple.spread()
    return count


def reopen(state: State, job: Job, tasks: Tasks) -> int:
    """These ended tasks are waiting again. Bring back all that was skipped for them."""
    reopened = {job.steps[at]: positions.copy() for at, positions in tasks.items() if positions}
    count = 0
    for step in job.order:
        for link in step.links:
            if link.upstream in reopened:
                link.recount()
                affected = link.needing(reopened[link.upstream])
                count += len(step.among(affected, (Phase.BLOCKED, Phase.UNNEEDED)))
                if moved := state.gather(step, affected, _REOPENED, Phase.WAITING):
                    reopened[step] = reopened.get(step, RangeSet()) | moved
    for step in job.order:
        if step in reopened:
            admit(state, step, step.among(reopened[step], (Phase.WAITING,)))
    return count


class _Ripple:
    """Carries endings down the graph, without recursion, since a chain can be very long."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._news: deque[tuple[Link, RangeSet, Phase, RangeSet]] = deque()

    def end(
        self, step: Step, positions: RangeSet, sources: Iterable[Phase], phase: Phase
    ) -> RangeSet:
        ended = self._state.gather(step, positions, sources, phase) if positions else positions
        if ended:
            self.announce(step, ended, phase)
        return ended

    def announce(self, step: Step, ended: RangeSet, phase: Phase) -> "_Ripple":
        for link in step.dependants:
            self._news.append((link, ended, phase, link.note_ended(ended)))
        return self

    def admit(self, step: Step, positions: RangeSet) -> "_Ripple":
        if step.record.hook_error:
            self._state.gather(step, positions, (Phase.WAITING,), Phase.HELD)
            return self
        if step.job.record.awaiting:
            if step.job.record.blocked_by is not None:
                self.end(step, positions, _UNDECIDED, Phase.BLOCKED)
            return self
        if step.job.graph.conditions or any(_MISHAPS(step.job.counts)):
            links = step.links
            for link in links:
                self.end(step, link.broken(positions), _UNDECIDED, Phase.BLOCKED)
            for link in links:
                self.end(step, link.needless(positions), _UNDECIDED, Phase.UNNEEDED)
        self._state.gather(step, step.met(positions), _UNDECIDED, _QUEUED)
        return self

    def spread(self) -> None:
        while self._news:
            link, ended, phase, freed = self._news.popleft()
            step = link.downstream
            if _WAITING not in step.phases:
                continue
            if link.when is _SUCCESS and phase in WENT_WRONG:
                self.end(step, link.needing(ended), _UNDECIDED, Phase.BLOCKED)
            elif link.when is _SUCCESS and phase is _UNNEEDED:
                self.end(step, link.needing(ended), _UNDECIDED, Phase.UNNEEDED)
            elif freed:
                if link.when is _FAILURE:
                    self.end(step, link.needless(freed), _UNDECIDED, Phase.UNNEEDED)
                if ready := step.met(freed):
                    self.admit(step, ready)
