"""Polling an engine, and telling the core of jobs that are over without their runner's say."""

from collections.abc import Mapping
from math import inf

from rota.core import events
from rota.engines.interface import Element, Phase, Sighting
from rota.model.description import Cause
from rota.model.machine_records import PilotRecord
from rota.service.clusters import verdicts
from rota.service.clusters.jobs import TROUBLES, Job, Jobs, by_account, trouble
from rota.service.clusters.submitting import Submitter
from rota.service.clusters.verdicts import Evidence, Patience, Verdict, under_way

_POLLS_BETWEEN_EXPLANATIONS = 5
_POLLS_BEFORE_ASKING_AGAIN = 20


class Watcher:
    def __init__(self, jobs: Jobs, submitter: Submitter) -> None:
        self._jobs = jobs
        self._submitter = submitter
        self._patience = Patience.of(jobs.config.poll_s, jobs.service.config.lost_after_s)
        self._explain_at: dict[str | None, float] = {}

    async def poll(self) -> None:
        """One query for each account that has jobs."""
        problems = [await self._poll(*group) for group in by_account(self._jobs.at_rest()).items()]
        if problems:
            self._jobs.report_reach(problems[0] if all(problems) else None)

    async def _poll(self, account: str | None, group: list[Job]) -> str | None:
        jobs = self._jobs
        try:
            listed = await jobs.sites[account].engine.observe([job.element for job in group])
            explained = await self._explain(account, group, listed)
        except TROUBLES as error:
            for job in group:
                job.misses = 0
            return trouble(error)
        self._note(group, {**listed, **explained})
        for job in group:
            disowned = job.misses > 1 or _is_over(job.sighting)
            if disowned and job.record.arrived and jobs.wish(job.carries):
                job.conversation.hail()
        if suspects := [job for job in group if not job.busy and self._is_suspect(job)]:
            for job in suspects:
                job.busy = True
            # Their outputs may take long to come home, and other jobs must not wait for that.
            jobs.service.spawn(self._settle(account, suspects))
        return None

    async def _explain(
        self, account: str | None, group: list[Job], listed: Mapping[Element, Sighting]
    ) -> Mapping[Element, Sighting]:
        """Ask the dearer question, of those for which it is worth it."""
        jobs, now, poll_s = self._jobs, self._jobs.service.clock(), self._jobs.config.poll_s
        wanted = [job for job in group if jobs.wish(job.carries)]
        puzzles = [job for job in wanted if job.element not in listed and _is_missed(job)]
        waiting = [job for job in wanted if _waits(listed.get(job.element))]
        due = (max(job.explain_at, job.since + self._patience.pending_s) for job in waiting)
        if now >= max(min(due, default=inf), self._explain_at.get(account, 0)):
            self._explain_at[account] = now + _POLLS_BETWEEN_EXPLANATIONS * poll_s
            puzzles += waiting
        if not puzzles:
            return {}
        explained = await jobs.sites[account].engine.explain([job.element for job in puzzles])
        for job in puzzles:
            if (plain := listed.get(job.element)) and (full := explained.get(job.element)):
                job.explain_at = now + _POLLS_BEFORE_ASKING_AGAIN * poll_s
                job.meanings = {plain.reason: full.reason}
        return explained

    def _note(self, group: list[Job], listed: Mapping[Element, Sighting]) -> None:
        jobs, news = self._jobs, []
        for job in group:
            sighting = listed.get(job.element)
            job.misses = 0 if sighting else job.misses + 1
            # An engine may forget an end, or show a requeued job as merely waiting.
            wish, last = jobs.wish(job.carries), job.sighting
            ended = last and (last.cause or (_is_over(last) and not sighting))
            if wish and ended and not _is_back(job, sighting):
                continue
            if _gist(sighting) != _gist(job.sighting):
                job.since = jobs.service.clock()
            job.sighting = sighting
            if sighting is None:
                continue
            job.native_id = sighting.native_id
            if wish is None:
                continue
            pending = _holdup(job, sighting)
            detailed = isinstance(wish, PilotRecord) or sighting.detail in (None, wish.detail)
            if (wish.native_id, wish.pending) != (job.native_id, pending) or not detailed:
                news.append(events.Enqueued(job.carries, job.native_id, pending, sighting.detail))
        if news:
            jobs.service.post(news)

    def _is_suspect(self, job: Job) -> bool:
        if self._jobs.wish(job.carries) is None or job.conversation.busy:
            return False
        return _is_over(job.sighting) or self._judge(job, "") is not None

    def _judge(self, job: Job, stderr: str | None) -> Verdict | None:
        evidence = Evidence(
            job.sighting,
            self._jobs.service.clock() - job.since,
            job.misses,
            job.record.arrived,
            job.record.farewell,
            job.conversation.silent_s,
            stderr,
        )
        return verdicts.judge(evidence, self._patience, job.folder)

    async def _settle(self, account: str | None, suspects: list[Job]) -> None:
        """The runner's record decides. The engine only explains one that is missing."""
        jobs, site = self._jobs, self._jobs.sites[account]
        try:
            await jobs.office.collect([job.record.name for job in suspects])
            for job in suspects:
                if jobs.wish(job.carries) is None:
                    continue
                verdict = self._judge(job, await site.stderr(job.folder, job.element))
                if verdict is None:
                    continue
                # A runner that came up just now may have started a task.
                fenced = await jobs.office.fence(job.record.name)
                if fenced or self._is_mute(job):
                    await self._conclude(job, verdict, fenced)
                else:
                    job.conversation.hail()
        except TROUBLES:
            pass  # The next poll finds them again.
        finally:
            for job in suspects:
                job.busy = False
            jobs.nudge()

    def _is_mute(self, job: Job) -> bool:
        """Whether a runner that claimed its mailbox has no more to say. Engines can be wrong."""
        unanswered_s = job.conversation.unanswered_s or 0
        said_all = job.record.farewell is not None or unanswered_s >= self._patience.answer_s
        return said_all and not under_way(job.sighting)

    async def _conclude(self, job: Job, verdict: Verdict, fenced: bool) -> None:
        jobs, wish = self._jobs, self._jobs.wish(job.carries)
        if wish is None:
            return
        native_id = job.native_id or wish.native_id
        unsent = fenced and not native_id and verdict.cause is Cause.VANISHED
        refused = verdict.cause is Cause.REFUSED
        if isinstance(wish, PilotRecord) and wish.stopping and not job.record.arrived:
            ending = jobs.withdrawn(job.carries)
        elif unsent and job.doubt and job.carries in jobs.unsent:
            message = f"Two submissions have come to nothing: {job.doubt}"
            ending = jobs.dropped(job.carries, Cause.FAILED_TO_START, message)
        elif unsent or (refused and self._submitter.may_fit_bare(job.carries, verdict.words)):
            await jobs.sites[job.record.account].engine.cancel([job.element])
            (jobs.unsent if unsent else jobs.bare).add(job.carries)
            await jobs.forget([job])  # With no job, it is submitted again.
            return
        else:
            name = f"{jobs.config.engine} job {native_id or job.record.name}"
            advice = self._submitter.advice(job.carries) if refused else ""
            ending = jobs.dropped(job.carries, verdict.cause, f"{name} {verdict.words}{advice}")
        await jobs.service.request([ending])


def _holdup(job: Job, sighting: Sighting) -> str | None:
    """Why the engine is not running it."""
    if sighting.phase is Phase.PENDING and not job.record.arrived:
        return job.meanings.get(sighting.reason, sighting.reason) or None
    return "suspended" if sighting.suspended else None


def _waits(sighting: Sighting | None) -> bool:
    return sighting is not None and sighting.phase is Phase.PENDING and not sighting.cause


def _is_missed(job: Job) -> bool:
    """A runner that was at work has most likely finished, and is about to be heard saying so."""
    at_work = job.record.arrived and not job.record.farewell
    return job.misses in (int(at_work), verdicts.MISSES - 1) and not _is_over(job.sighting)


def _is_back(job: Job, sighting: Sighting | None) -> bool:
    """The engine has thought better of an end, and the runner has answered meanwhile."""
    running = sighting is not None and sighting.phase is Phase.RUNNING and not sighting.cause
    heard = job.record.arrived and not job.record.farewell and job.conversation.unanswered_s is None
    return running and heard


def _is_over(sighting: Sighting | None) -> bool:
    return sighting is not None and not under_way(sighting)


def _gist(sighting: Sighting | None) -> object:
    return sighting and (sighting.phase, sighting.cause)
