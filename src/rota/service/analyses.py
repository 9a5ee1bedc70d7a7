"""Reports and forecasts. A child makes them from the database, and the server carries on."""

import asyncio
import logging
import pickle
import sys
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import msgspec

from rota.core.job import Job
from rota.core.state import State
from rota.model.analyses import AskForecasts, AskReplay, AskReport, Inquiry
from rota.model.errors import InputError, RotaError, UnavailableError
from rota.model.home import Home
from rota.model.records import JobRecord, Phase
from rota.model.statistics import Forecast, Moment
from rota.model.views import ErrorView
from rota.service.service import Service
from rota.store.filesystem import on_network

log = logging.getLogger("rota")

_REPORT_WITHIN_S = 280
_FORECAST_WITHIN_S = 30
_BUDGET_S = 3
_FRESH_S = 1
_KEPT_S = 15
"""How long an outlook serves, unless its job changes. A job as young as this gets none unasked."""
_REST_PER_WORK = 20
"""Forecasts that nobody asked for take at most one part in this many of a CPU."""
_LOOKED_AT = 20


class _Stamp(NamedTuple):
    """What makes a forecast out of date when it changes."""

    course: object
    progress: object
    """This matters only to one that had no run times to go on, since now there may be some."""


class Analyses:
    def __init__(self, service: Service, home: Home) -> None:
        self.service = service
        self._database = home.database
        self._on_network = on_network(home.dir)
        self._reporting = asyncio.Semaphore(2)
        self._forecasts: dict[int, tuple[_Stamp, Forecast]] = {}
        """Each with what its job was like when it was made."""
        self._wanted: set[int] = set()
        self._forecasting: asyncio.Task[None] | None = None
        self._rest_until = self._next_look = 0.0

    async def report(self, question: AskReport | AskReplay) -> bytes:
        """JSON: a `Reported` or a `Replay`."""
        async with self._reporting:
            try:
                return await self._ask(question, _REPORT_WITHIN_S)
            except TimeoutError:
                raise InputError(
                    "that history takes too long to read.", "Take less of it, as with --since 7d."
                ) from None

    async def forecast(self, job: int) -> Forecast:
        """As of now. Those who ask at the same time share one child."""
        asked = self.service.clock()
        while live := self.service.state.jobs.get(job):
            _, found = self._forecasts.get(job, (None, None))
            if found and (found.made >= asked or self._cached(live, _FRESH_S)):
                return found
            await asyncio.shield(self._begin(job))
        record = self.service.store.job(job)
        if record is None:
            raise InputError(f"job {job} {self.service.store.pruning.fate(job)}.")
        return _fact(record, asked)

    def outlook(self, job: Job) -> Forecast | None:
        """The last forecast if it still holds, at once. A new one is begun if it is time to."""
        now = self.service.clock()
        due = not self._cached(job, _KEPT_S) and now - job.record.submitted >= _KEPT_S
        if due and (job.id not in self._wanted or now >= self._next_look):
            self._next_look = now + _FRESH_S
            if self._may_begin(job):
                self._begin(job.id)
        return self._cached(job, max(self._rest_until - now, 0) + 40 * _KEPT_S)

    async def outlook_soon(self, job: Job, within_s: float = 2) -> Forecast | None:
        """Like `outlook`, for somebody who can wait a moment for the first one."""
        if not self._cached(job, _KEPT_S) and self._may_begin(job):
            await asyncio.wait([self._begin(job.id)], timeout=within_s)
        return self.outlook(job)

    def _cached(self, job: Job, age_s: float) -> Forecast | None:
        if job.id not in self._forecasts:
            return None
        (then, found), stamp = self._forecasts[job.id], _stamp(self.service.state, job)
        now = self.service.clock()
        if then.course != stamp.course or now - found.made > age_s:
            return None
        if found.basis in ("limits", "none") and then.progress != stamp.progress:
            return None
        awaited = found.finish if job.record.started is not None else found.start
        return None if awaited and awaited.latest < now - _FRESH_S else found

    def _may_begin(self, job: Job) -> bool:
        state = self.service.state
        if job.id not in state.jobs:
            return False
        self._wanted.add(job.id)
        if self.service.clock() < self._rest_until:
            return False
        # With no time limit and no finished task anywhere near, a child would find nothing.
        held = islice(state.allocations.values(), _LOOKED_AT)
        near = {job, *(allocation.job for allocation in held)}
        return any(map(self._has_grounds, near))

    def _has_grounds(self, job: Job) -> bool:
        steps = [step.record for step in job.steps[:_LOOKED_AT]]
        if any(step.usage.runs or step.profiles[-1].request.time_s for step in steps):
            return True
        if len(job.steps) > _LOOKED_AT:
            return True  # Reading its namesakes would cost the server more than asking the child.
        earlier = self.service.store.steps_of_latest_namesakes(job.record.owner, job.record.name, 3)
        return any(step.usage.runs for step in earlier)

    def _begin(self, job: int) -> asyncio.Task[None]:
        self._wanted.add(job)
        if self._forecasting is None or self._forecasting.done():
            self._forecasting = asyncio.create_task(self._refresh())
        return self._forecasting

    async def _refresh(self) -> None:
        state, began = self.service.state, self.service.clock()
        jobs = [state.jobs[job] for job in sorted(self._wanted) if job in state.jobs]
        stamps, self._wanted = {job.id: _stamp(state, job) for job in jobs}, set()
        places = {**state.machines, **state.fronts}
        question = AskForecasts(
            tuple(stamps),
            {name: place.problem for name, place in places.items() if place.problem},
            {name: place.foreign_gpus for name, place in places.items() if place.foreign_gpus},
            _BUDGET_S,
        )
        made, excuse = {}, "It has just ended."
        try:
            answer = await self._ask(question, _FORECAST_WITHIN_S)
            made = {int(one.id): one for one in msgspec.json.decode(answer, type=list[Forecast])}
        except TimeoutError:
            excuse = "The queue is too large to simulate in the time allowed."
        except RotaError as error:
            excuse = f"No forecast could be made: {error.cause}"
        self._forecasts = {job: kept for job, kept in self._forecasts.items() if job in state.jobs}
        for job in jobs:
            blank = Forecast(id=str(job.id), state=job.record.state, made=began, message=excuse)
            self._forecasts[job.id] = stamps[job.id], made.get(job.id, blank)
        now = self.service.clock()
        self._rest_until = now + _REST_PER_WORK * (now - began)

    async def _ask(self, question: AskReport | AskReplay | AskForecasts, within_s: float) -> bytes:
        pipe = asyncio.subprocess.PIPE
        inquiry = Inquiry(self._database, self._on_network, self.service.config, question)
        try:
            child = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", "rota.sim.child", stdin=pipe, stdout=pipe, stderr=pipe
            )
        except OSError as error:
            raise UnavailableError(f"cannot start a process: {error.strerror}.") from None
        try:
            async with asyncio.timeout(within_s):
                out, err = await child.communicate(pickle.dumps(inquiry))
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        if child.returncode == 0:
            return out
        for kind in (InputError, UnavailableError):
            if child.returncode == kind.exit_status and out:
                view = msgspec.json.decode(out, type=ErrorView)
                raise kind(view.cause, view.mend)
        log.error("reading the history failed:\n%s", err.decode(errors="replace")[-4000:])
        raise RotaError("the process that reads the history died.", "The server's log says why.")


def _stamp(state: State, job: Job) -> _Stamp:
    record, counts = job.record, job.counts
    lasting = (place for place in state.everywhere() if not place.record.pilot)
    closed = {place.name for place in lasting if place.problem or place.record.drain}
    stopped = counts[Phase.HELD], counts[Phase.CANCELLED]
    # By doublings, so that a large job's forecast outlasts the end of one task.
    progress = counts[Phase.SUCCEEDED].bit_length(), job.unfinished.bit_length()
    return _Stamp((record.version, record.state, record.started, stopped, closed), progress)


def _fact(record: JobRecord, now: float) -> Forecast:
    start, finish = (
        None if time is None else Moment(expected=time, earliest=time, latest=time)
        for time in (record.started, record.finished)
    )
    return Forecast(
        id=str(record.id),
        state=record.state,
        made=now,
        start=start,
        finish=finish,
        basis="fact",
        message="It has ended.",
    )
