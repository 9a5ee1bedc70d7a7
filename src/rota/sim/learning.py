"""How long unfinished tasks will run, from how long tasks like them have."""

from enum import IntEnum
from math import exp, inf, sqrt
from random import Random
from statistics import fmean, pstdev
from typing import NamedTuple

from rota.core.job import Job, Step
from rota.core.restore import restore_job
from rota.model.records import Phase
from rota.model.states import Outcome, TaskState
from rota.store.store import Store

_SAMPLE = 2000
_NAMESAKES = 10
_ENOUGH = 3
_LEAST_DOUBT, _DOUBT_OF_FEW, _DOUBT_OF_OTHER_COMMAND = 0.04, 0.25, 0.7


class Source(IntEnum):
    """The better the lower."""

    RUNS = 0
    LIMIT = 1
    NOTHING = 2


class Knowledge(NamedTuple):
    source: Source
    times_s: list[float] = []
    by_position: dict[int, float] = {}
    """From an earlier job that had the very same tasks."""
    doubt: float = 0
    """The standard deviation of the logarithm of their true mean."""

    def mean_s(self, limit_s: int | None) -> float:
        return fmean(self.times_s) if self.times_s else limit_s or inf

    def draw(
        self, position: int, limit_s: int | None, ran_s: float, luck: float, dice: Random
    ) -> float:
        """A task's whole run time. Luck is in standard deviations, and more is slower."""
        if self.source is Source.NOTHING:
            return limit_s or inf
        if self.source is Source.LIMIT:
            # A limit bounds a run time, and most tasks need a fraction of theirs.
            return ran_s + max((limit_s or inf) - ran_s, 0) * exp(min(luck, 0) * 1.5)
        scale = exp(luck * self.doubt)
        times_s = [self.by_position[position]] if position in self.by_position else self.times_s
        if ran_s:
            times_s = [time_s for time_s in times_s if time_s * scale > ran_s]
        # One that has outlasted all that is known is likely to go on for a good part as long again.
        time_s = dice.choice(times_s) * scale if times_s else ran_s * (1 + exp(luck * 1.5) / 3)
        return min(time_s, limit_s or inf)


class Learner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[tuple[int, int], Knowledge] = {}
        self._namesakes: dict[tuple[str, str], list[Job]] = {}
        self._times: dict[tuple[int, int], dict[int, float]] = {}

    def of(self, step: Step) -> Knowledge:
        """Only what is stored counts, so the step may be one that a simulation has moved on."""
        key = step.job.id, step.index
        if key not in self._known:
            self._known[key] = self._learn(step)
        return self._known[key]

    def _learn(self, step: Step) -> Knowledge:
        if step.spec.restart == "always":
            return Knowledge(Source.NOTHING)
        earlier = [
            other
            for job in self._earlier(step.job)
            if job.id != step.job.id
            and (other := job.step_named.get(step.spec.name))
            and self._times_of(other)
        ]
        alike = [other for other in earlier if other.spec.argv == step.spec.argv]
        times_s = list(self._times_of(step).values())
        for other in alike if len(times_s) < _ENOUGH else ():
            times_s += self._times_of(other).values()
        if times_s:
            twins = [other for other in alike if other.job.spec.tables == step.job.spec.tables]
            by_position = self._times_of(twins[0]) if twins and step.space.size > 1 else {}
            return Knowledge(Source.RUNS, times_s, by_position, _doubt(times_s))
        if step.lanes[0].profile.request.time_s:
            return Knowledge(Source.LIMIT)
        if times_s := [time_s for other in earlier for time_s in self._times_of(other).values()]:
            return Knowledge(Source.RUNS, times_s, doubt=_DOUBT_OF_OTHER_COMMAND)
        return Knowledge(Source.LIMIT if step.lanes[-1].profile.request.time_s else Source.NOTHING)

    def _earlier(self, job: Job) -> list[Job]:
        """The owner's latest jobs of the same name in which anything succeeded, latest first."""
        key = job.record.owner, job.record.name
        if key not in self._namesakes:
            records = [r for r in self._store.jobs_named(*key) if r.counts.get(TaskState.SUCCEEDED)]
            latest = records[: -_NAMESAKES - 1 : -1]
            self._namesakes[key] = [restore_job(self._store.whole_job(one)) for one in latest]
        return self._namesakes[key]

    def _times_of(self, step: Step) -> dict[int, float]:
        key = step.job.id, step.index
        if key not in self._times:
            done = step.phases.get(Phase.SUCCEEDED)
            sample = done.slice(max(len(done) - _SAMPLE, 0), _SAMPLE).spans() if done else ()
            self._times[key] = {
                attempt.position: max(attempt.finished - attempt.started, 0)
                for span in sample
                for attempt in self._store.attempts(*key, span)
                if attempt.outcome is Outcome.SUCCEEDED and attempt.finished
            }
        return self._times[key]


def _doubt(times_s: list[float]) -> float:
    mean_s = fmean(times_s)
    variation = pstdev(times_s) / mean_s if mean_s else 0
    if len(times_s) < _ENOUGH:
        variation = max(variation, _DOUBT_OF_FEW)
    return _LEAST_DOUBT + variation / sqrt(len(times_s))
