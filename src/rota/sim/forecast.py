"""When jobs will start and finish: the middle and the extremes of several simulated futures."""

import pickle
import time
from collections.abc import Sequence
from math import inf
from statistics import median_low

from rota.core.job import Job, Step
from rota.core.restore import restore_job
from rota.model.analyses import AskForecasts
from rota.model.config import Config
from rota.model.records import ENDED, Phase
from rota.model.statistics import Forecast, Moment
from rota.model.units import plural
from rota.sim.future import Future
from rota.sim.learning import Knowledge, Learner, Source
from rota.store.store import Store

_LUCKS = (0, -1.28, 1.28, -0.52, 0.52, 0, -1.28, 1.28, 0)
"""Quantiles of the normal distribution, in an order that is of use wherever it is cut off."""
_FOR_A_RANGE = 3
_LEAST_FOR_A_RATE = 50
_ROUGH = 1.5
"""The factor either way on a time that too few futures stand behind."""


def forecasts(store: Store, config: Config, now: float, ask: AskForecasts) -> list[Forecast]:
    """A job that has ended in the meantime gets none."""
    deadline = time.monotonic() + ask.budget_s
    snapshot, learner = store.snapshot(), Learner(store)
    frozen = pickle.dumps(snapshot)
    futures: list[Future] = []
    for seed, luck in enumerate(_LUCKS):
        future = Future(config, pickle.loads(frozen), now, ask, learner, luck, seed)
        future.run(deadline)
        if not futures or not future.out_of_time:
            futures.append(future)
        if time.monotonic() > deadline:
            break
    jobs = (restore_job(stored) for stored in snapshot.jobs if stored.record.id in ask.jobs)
    return [_forecast(job, now, futures, learner) for job in jobs]


def _forecast(job: Job, now: float, futures: Sequence[Future], learner: Learner) -> Forecast:
    records = [future.jobs[job.id].record for future in futures]
    forecast = Forecast(id=str(job.id), state=job.record.state, made=now, runs=len(futures))
    if (started := job.record.started) is not None:
        forecast.start = Moment(expected=started, earliest=started, latest=started)
    else:
        forecast.start = _moment([record.started for record in records], now)
    forecast.finish = _moment([record.finished for record in records], now)
    known = {step: learner.of(step) for step in job.steps if len(step.ended) < step.space.size}
    if forecast.finish:
        by_limit = [step for step, one in known.items() if one.source is Source.LIMIT]
        forecast.basis = "limits" if by_limit else "history"
        forecast.message = _grounds(known, by_limit)
    elif obstacle := _own_obstacle(job, known):
        forecast.message = obstacle
    elif not futures[0].out_of_time:
        forecast.message = _other_obstacle(job, futures[0], learner)
    elif finish := _extrapolated(job, futures[0], known, now):
        forecast.finish, forecast.basis = _moment([finish], now), "extrapolation"
        forecast.message = (
            "It is too large to simulate in time, so this carries on the rate so far."
        )
    else:
        forecast.message = "There is too much work ahead of it to simulate in the time allowed."
    return forecast


def _moment(times: Sequence[float | None], now: float) -> Moment | None:
    known = [time for time in times if time is not None]
    if len(known) < len(times):
        return None
    expected = median_low(known)
    if len(known) < _FOR_A_RANGE:
        known += (now + (expected - now) / _ROUGH, now + (expected - now) * _ROUGH)
    return Moment(expected=expected, earliest=min(known), latest=max(known))


def _grounds(known: dict[Step, Knowledge], by_limit: list[Step]) -> str:
    runs = sum(len(one.times_s) for one in known.values())
    grounds = [f"the run times of {plural(runs, 'earlier task')}"] if runs else []
    if by_limit:
        grounds.append(f"the time limit of {_named(by_limit)}, of which no task has finished yet")
    return f"From {', and '.join(grounds)}." if grounds else "Its last tasks are ending."


def _named(steps: list[Step]) -> str:
    return steps[0].id + (f" and {plural(len(steps) - 1, 'other step')}" if steps[1:] else "")


def _own_obstacle(job: Job, known: dict[Step, Knowledge]) -> str | None:
    if job.counts[Phase.HELD]:
        return f"It has held tasks, which wait for `rota release {job.id}`."
    if endless := [step for step in known if step.spec.restart == "always"]:
        return f"{endless[0].id} is restarted until it is cancelled."
    if unknown := [step for step, one in known.items() if one.source is Source.NOTHING]:
        return (
            f"There is nothing to go on for {_named(unknown)}: no time limit, and no task like "
            "it has finished."
        )
    return None


def _other_obstacle(job: Job, future: Future, learner: Learner) -> str:
    """What the future had come to when it stood still."""
    state, later = future.state, future.jobs[job.id]
    if later.record.awaiting:
        return f"It waits for job {later.record.awaiting[0]}, whose end cannot be foreseen."
    lanes = [(step, lane) for step in later.steps for lane in step.lanes if lane.queued]
    if all(state.could_run(step)(lane.profile) for step, lane in lanes):
        for allocation in state.allocations.values():
            step = allocation.steps[0]
            if learner.of(step).source is Source.NOTHING:
                return f"It waits for room that {step.id} holds, whose run time nobody knows."
    return f"As things stand it would wait for ever. `rota why {job.id}` has the reason."


def _extrapolated(
    job: Job, future: Future, known: dict[Step, Knowledge], now: float
) -> float | None:
    later = future.jobs[job.id]
    done = left = 0.0
    for step, knowledge in known.items():
        request = step.lanes[0].profile.request
        work = knowledge.mean_s(request.time_s) * request.cpus
        ended = len(later.steps[step.index].ended)
        done += (ended - len(step.ended)) * work
        left += (step.space.size - ended) * work
    tasks = sum(later.counts[phase] - job.counts[phase] for phase in ENDED)
    if tasks < _LEAST_FOR_A_RATE or not 0 < done < inf:
        return None
    since = max(now, later.record.started or now)
    return future.world.now + (future.world.now - since) * left / done
