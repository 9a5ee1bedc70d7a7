"""Keeping finished jobs and their logs to the configured age and size, oldest first."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from math import inf

from rota.model.commit import Commit
from rota.model.config import RetentionConfig
from rota.model.errors import UnavailableError
from rota.service.logs import Logs
from rota.service.service import Service
from rota.store.pruning import JOBS_PER_SLICE, Finished, LogExpiry

log = logging.getLogger("rota")

FRESH_S = 60
"""A size limit spares a job for this long, so that whoever waits for it can read its result."""
WAITER_RETURNS_S = 120
"""Whoever still waits for a job has asked after it again by then."""
_BETWEEN_ROUNDS_S = 5
_LOOK_AGAIN_S = 60
_LONGEST_WAIT_S = 3600
"""Timers stand still while a machine is suspended."""


class Retention:
    def __init__(self, service: Service, logs: Logs, lent: Callable[[], set[int]]) -> None:
        """`lent` gives the guest jobs that their peers may still ask after."""
        self._service = service
        self._limits = service.config.retention
        self._pruning = service.store.pruning
        self._logs = logs
        self._lent = lent
        self._awaited: dict[int, float] = {}
        self.turn = asyncio.Lock()
        """Held by whoever removes a finished job or its logs, or brings one back to retry it."""

    async def run(self) -> None:
        """Until cancelled. It sleeps until work has come or gone, or something is old enough."""
        service, said = self._service, ""
        if service.state.jobs:  # Let those who were waiting at the last server ask again.
            await asyncio.sleep(_BETWEEN_ROUNDS_S)
        while True:
            before = self._activity()
            try:
                due = await self.enforce()
            except Exception as error:
                if said != (said := str(error)):
                    bug = not isinstance(error, UnavailableError)
                    log.error("old jobs and logs cannot be removed: %s", error, exc_info=bug)
                due = service.clock() + _LOOK_AGAIN_S
            if self._limits == RetentionConfig() and due == inf:
                return
            await asyncio.sleep(_BETWEEN_ROUNDS_S)
            wait_s = min(due - service.clock(), _LONGEST_WAIT_S)
            await service.until(partial(self._has_stirred, before), wait_s)

    def spare(self, jobs: Iterable[int]) -> None:
        """Somebody waits for these together, and the first may end days before the last."""
        if self._limits != RetentionConfig():
            self._awaited |= dict.fromkeys(jobs, self._service.clock() + WAITER_RETURNS_S)

    def _activity(self) -> object:
        state = self._service.state
        return state.counters.job, state.counters.allocation, len(state.jobs)

    def _has_stirred(self, before: object) -> bool:
        return self._activity() != before

    async def enforce(self) -> float:
        """Gives the time at which more will be due, if nothing else happens."""
        limits, due = self._limits, [inf]
        await self.sweep()
        if limits.log_age_s or limits.log_mib:
            await self._weigh_logs()
        if limits.log_age_s:
            due.append(await self._expire_logs("log_age", limits.log_age_s))
        if limits.job_age_s:
            due.append(await self._expire_jobs("job_age", limits.job_age_s))
        if limits.database_mib:
            due.append(await self._expire_jobs("database_size", FRESH_S, limits.database_mib << 20))
        if limits.log_mib:
            due.append(await self._expire_logs("log_size", FRESH_S, limits.log_mib << 20))
        if limits != RetentionConfig() and self._about_to_be_free():
            due.append(self._service.clock() + _LOOK_AGAIN_S)
        return min(due)

    async def purge(self, jobs: Sequence[int]) -> None:
        """The caller holds `turn`, and afterwards lets `sweep` finish the work."""
        for at in range(0, len(jobs), JOBS_PER_SLICE):
            some = jobs[at : at + JOBS_PER_SLICE]
            # Logs go first, so that a full disk can be cleared this way.
            await asyncio.to_thread(self._logs.remove, some)
            await self._service.request([], partial(_add_purged, some))

    async def sweep(self) -> None:
        """Remove all that purged and expired jobs have left, and give back the room."""
        swept = False
        while jobs := self._pruning.remains():
            await asyncio.to_thread(self._logs.remove, jobs)
            async with _then_resting():
                self._pruning.sweep(jobs)
            swept = True
        while swept:
            async with _then_resting():
                swept = self._pruning.shrink()

    async def _weigh_logs(self) -> None:
        since = -inf
        while True:
            async with _then_resting(), self.turn:
                if not (jobs := self._pruning.unweighed(since)):
                    return
                self._pruning.set_log_bytes(await asyncio.to_thread(self._logs.weigh, jobs))
            since = max(jobs.values())

    async def _expire_logs(self, setting: str, age_s: float, limit_bytes: int = 0) -> float:
        excess = self._pruning.log_bytes() - limit_bytes if limit_bytes else inf
        while excess > 0:
            async with _then_resting(), self.turn:
                ripe, due = self._oldest(age_s, with_logs=True)
                if not ripe:
                    return due
                jobs = []
                for one in ripe:
                    if excess > 0:
                        jobs.append(one.job)
                        excess -= one.log_bytes
                await asyncio.to_thread(self._logs.remove, jobs)
                self._pruning.note_expired_logs(jobs, LogExpiry(self._service.clock(), setting))
        return inf

    async def _expire_jobs(self, setting: str, age_s: float, limit_bytes: int = 0) -> float:
        while self._pruning.used_bytes() > limit_bytes:
            async with _then_resting(), self.turn:
                ripe, due = self._oldest(age_s, with_logs=False)
                if not ripe:
                    return due
                self._pruning.expire((one.job for one in ripe), setting, limit_bytes)
            await self.sweep()
        return inf

    def _oldest(self, age_s: float, *, with_logs: bool) -> tuple[list[Finished], float]:
        """Some that may go and are of this age. If there are none, when the first will be."""
        jobs = self._service.state.jobs.values()
        needed = {int(on.job) for job in jobs for on in job.spec.after}
        found = self._pruning.oldest(needed | self._about_to_be_free(), with_logs=with_logs)
        ripe = [one for one in found if one.time + age_s <= self._service.clock()]
        return ripe, found[0].time + age_s if found else inf

    def _about_to_be_free(self) -> set[int]:
        """Jobs of whose end a peer, a waiter or a hook has yet to hear."""
        service, now = self._service, self._service.clock()
        self._awaited = {job: until for job, until in self._awaited.items() if until > now}
        return self._lent().union(
            self._awaited, service.store.hooks_due() if service.state.hooks.on_job_end else ()
        )


def _add_purged(jobs: Sequence[int], commit: Commit) -> None:
    commit.purged_jobs += jobs


@asynccontextmanager
async def _then_resting() -> AsyncIterator[None]:
    """Leave the loop to others for as long as a slice has had it, within reason."""
    began = time.perf_counter()
    yield
    await asyncio.sleep(min(time.perf_counter() - began, 0.1))
