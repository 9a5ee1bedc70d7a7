"""Taking back what the core no longer wants, and leaving nothing of it behind."""

from contextlib import suppress

from rota.core import events
from rota.engines.interface import Phase
from rota.model.description import Cause
from rota.model.machine_records import PilotRecord
from rota.model.records import AllocationRecord
from rota.service.clusters.jobs import TROUBLES, Job, Jobs, by_account
from rota.service.clusters.verdicts import MISSES, UNLISTED_S

_POLLS_TO_EXIT = 2


class Clearer:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._told: set[str] = set()
        """Recalled jobs whose runners are up, and answer for themselves."""
        self._spent_at: dict[str, float] = {}

    async def withdraw(self) -> None:
        """Needs only the mailboxes, so that a cancel works while the engine does not."""
        jobs = self._jobs
        unsent = jobs.without_a_job()
        news = [jobs.withdrawn(one) for one in unsent if jobs.retired or jobs.is_recalled(one)]
        for job in list(jobs):
            opening = job.carries in jobs.sending and not job.sent
            if jobs.wish(job.carries) is not None and not opening:
                with suppress(*TROUBLES):
                    news += filter(None, [self._after_farewell(job) or await self._recall(job)])
        if news:
            await jobs.service.request(news)
            jobs.nudge()

    def _after_farewell(self, job: Job) -> events.Event | None:
        """After a signal, it is for the engine to say why."""
        jobs, farewell = self._jobs, job.record.farewell
        if farewell is None or farewell.reason == "signal":
            return None
        if farewell.reason == "broken":
            cause = Cause.VANISHED if job.record.arrived else Cause.FAILED_TO_START
            return jobs.dropped(job.carries, cause, farewell.message)
        if farewell.reason == "deadline":
            return jobs.dropped(job.carries, Cause.TIMEOUT, farewell.message)
        return jobs.withdrawn(job.carries)

    async def _recall(self, job: Job) -> events.Event | None:
        jobs, name = self._jobs, job.record.name
        if not jobs.is_recalled(job.carries) or name in self._told:
            return None
        if not job.record.arrived and await jobs.office.fence(name):
            return jobs.withdrawn(job.carries)
        self._told.add(name)
        if isinstance(job.carries, str):
            jobs.office.dismiss(name)
        return None

    async def sweep(self) -> None:
        """Cancel the jobs that carry nothing, and forget them once a poll has seen them go."""
        jobs, now = self._jobs, self._jobs.service.clock()
        spent = [job for job in jobs.at_rest() if jobs.wish(job.carries) is None]
        self._spent_at = {j.record.name: self._spent_at.get(j.record.name, now) for j in spent}
        self._told &= jobs.office.conversations.keys()
        jobs.bare = {carries for carries in jobs.bare if jobs.wish(carries)}
        jobs.unsent = {carries for carries in jobs.unsent if jobs.wish(carries)}
        await self._end_the_frozen()
        for account, group in by_account(spent).items():
            gone = [job for job in group if self._is_gone(job, now)]
            doomed = [job for job in group if job not in gone and self._is_doomed(job, now)]
            with suppress(*TROUBLES):
                if doomed:
                    await jobs.sites[account].engine.cancel([job.element for job in doomed])
                for job in doomed:
                    job.cancelled, job.misses = True, 0
                    self._spent_at[job.record.name] = now
                await jobs.forget(gone)

    async def _end_the_frozen(self) -> None:
        """Their runners cannot stop their tasks, so the engine must. Polls tell the rest."""
        frozen = filter(self._is_frozen, self._jobs.at_rest())
        doomed = [job for job in frozen if not job.cancelled and self._is_all_to_stop(job)]
        for account, group in by_account(doomed).items():
            with suppress(*TROUBLES):
                await self._jobs.sites[account].engine.cancel([job.element for job in group])
                for job in group:
                    job.cancelled = True

    def _is_frozen(self, job: Job) -> bool:
        silent = job.conversation.silent_s > self._jobs.service.config.lost_after_s
        return bool(job.sighting and (job.sighting.suspended or (silent and job.record.arrived)))

    def _is_all_to_stop(self, job: Job) -> bool:
        wish = self._jobs.wish(job.carries)
        if not isinstance(wish, PilotRecord):
            return wish is not None and _is_to_stop(wish)
        holders = self._jobs.front.pilots[job.record.machine].holders.values()
        return all(_is_to_stop(held.record) for held in holders) if holders else wish.stopping

    def _is_gone(self, job: Job, now: float) -> bool:
        if job.sighting and job.sighting.cause is Cause.PREEMPTED:
            # The engine may be starting it again, which would make its files anew.
            settled = job.cancelled and self._is_overdue(job, now)
            return settled and job.sighting.phase is Phase.ENDED
        if job.sighting:
            return job.sighting.phase is Phase.ENDED
        if not (job.cancelled or job.record.farewell):
            return False
        if job.native_id or job.record.arrived:
            return job.misses > 0
        return job.misses >= MISSES and now - job.since > UNLISTED_S  # It may be on its way.

    def _is_overdue(self, job: Job, now: float) -> bool:
        return now - self._spent_at[job.record.name] > _POLLS_TO_EXIT * self._jobs.config.poll_s

    def _is_doomed(self, job: Job, now: float) -> bool:
        """A job that is leaving by itself may do so, or the site's books would say cancelled."""
        overdue = self._is_overdue(job, now)
        if job.cancelled:
            return overdue and job.sighting is not None
        return overdue or not job.record.arrived or bool(job.sighting and job.sighting.cause)


def _is_to_stop(record: AllocationRecord) -> bool:
    """A mere recall leaves a running member to finish."""
    running = (m for m in record.members if m.started is not None and m.outcome is None)
    return record.recalled and all(member.cancelled or record.eviction for member in running)
