"""Giving an engine job to each allocation and pilot that lacks one."""

import re
import secrets
from collections import Counter
from collections.abc import Sequence

from msgspec import json
from msgspec.structs import replace

from rota.core import events
from rota.core.machine import Allocation
from rota.core.policy.pilots import Muster
from rota.engines.interface import MAX_COUNT, BusyError, RefusedError, Submission
from rota.engines.shell import UnreachableError
from rota.model.description import Cause
from rota.model.errors import InputError
from rota.model.mailbox import MailboxRecord
from rota.model.records import AllocationRecord
from rota.service.clusters.jobs import TROUBLES, Carried, Job, Jobs, trouble
from rota.service.clusters.layout import output_folder
from rota.service.clusters.shapes import Need, Shape, batch_shape, pilot_shape, time_advice
from rota.service.clusters.sites import REACH, Site, reach_of
from rota.service.remote.office import mailbox_folder

_ABOUT_LIMITS = re.compile(r"time|wall|mem", re.IGNORECASE)


class Submitter:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._largest = MAX_COUNT
        """The longest array that the site is thought to take."""

    def groups(self) -> list[tuple[str | None, Shape, list[Carried]]]:
        """What is to be submitted, by account and shape."""
        jobs, description = self._jobs, self._jobs.front.record.description
        groups: dict[bytes, tuple[str | None, Shape, list[Carried]]] = {}
        for carries in jobs.without_a_job():
            if not (jobs.retired or jobs.is_recalled(carries)):
                account = jobs.sites.account_for(jobs.owner_of(carries), description)
                shape = self.shape_of(carries)
                key = json.encode((account, shape), order="sorted")
                groups.setdefault(key, (account, shape, []))[2].append(carries)
        return [
            (account, shape, group[at : at + self._largest])
            for account, shape, group in groups.values()
            for at in range(0, len(group), self._largest)
        ]

    def shape_of(self, carries: Carried) -> Shape:
        if isinstance(carries, str):
            front, owner = self._jobs.front, self._jobs.owner_of(carries) or ""
            wanted_mib = Muster(self._jobs.service.state, front).memory_wanted(owner)
            return pilot_shape(front.settings, front.record.description, wanted_mib)
        shape = self._batch_shape(self._jobs.service.state.allocations[carries])
        return shape._replace(request=shape.bare) if carries in self._jobs.bare else shape

    def _batch_shape(self, allocation: Allocation) -> Shape:
        record, steps, batch = allocation.record, allocation.job.steps, allocation.batch
        kinds = Counter((member.step, member.profile) for member in record.members)
        needs = [
            Need.of(steps[at].spec, steps[at].lanes[profile].profile.request, count)
            for (at, profile), count in kinds.items()
        ]
        return batch_shape(
            self._jobs.config,
            self._jobs.front.record.description,
            record.request,
            needs,
            batch.spec.options if batch else allocation.steps[0].spec.options,
            batch.spec.time_s if batch else None,
        )

    def may_fit_bare(self, carries: Carried, words: str) -> bool:
        """Whether it may be only the room for the runner that a site objects to."""
        if self._jobs.wish(carries) is None or not _ABOUT_LIMITS.search(words):
            return False
        shape = self.shape_of(carries)
        return shape.request != shape.bare

    def advice(self, carries: Carried) -> str:
        """To follow the site's words for a refusal."""
        if not isinstance(wish := self._jobs.wish(carries), AllocationRecord):
            return ""
        shape, site = self.shape_of(carries), self._jobs.front.description
        return time_advice(site, shape.options, shape.bare.time_s or 0, len(wish.members))

    async def submit(self, account: str | None, shape: Shape, group: list[Carried]) -> None:
        """The caller has put the group in `sending`."""
        jobs, site = self._jobs, self._jobs.sites[account]
        tag = f"rota-{secrets.token_hex(6)}"
        try:
            submission = await self._open(site, tag, shape, group)
        except UnreachableError as error:
            jobs.report_reach(error.cause)
            await jobs.office.close([job.record.name for job in self._tagged(tag)], [])
            return
        except (OSError, InputError) as error:
            news = [jobs.dropped(one, Cause.FAILED_TO_START, trouble(error)) for one in group]
            await jobs.office.close([job.record.name for job in self._tagged(tag)], news)
            return
        if any(jobs.wish(carries) and not jobs.is_recalled(carries) for carries in group):
            await self._send(site, submission, self._tagged(tag))
        else:  # Inputs take time to send, and meanwhile it was all cancelled.
            await jobs.office.close([job.record.name for job in self._tagged(tag)], [])

    def _tagged(self, tag: str) -> list[Job]:
        found = (job for job in self._jobs if job.element.tag == tag)
        return sorted(found, key=lambda job: job.element)

    async def _open(self, site: Site, tag: str, shape: Shape, group: list[Carried]) -> Submission:
        jobs, root = self._jobs, await site.prepare()
        argv = await jobs.office.command(site.account, root, jobs.config.python, tag)
        records = [
            MailboxRecord(
                name=f"{tag}.{at}",
                provider=jobs.name,
                machine=carries if isinstance(carries, str) else jobs.name,
                allocation=None if isinstance(carries, str) else carries,
                account=site.account,
                folder=mailbox_folder(root, f"{tag}.{at}"),
                notes={"output": output_folder(root), REACH: reach_of(jobs.config)},
            )
            for at, carries in enumerate(group)
        ]
        await jobs.office.open(records, shape.terms, isinstance(group[0], str) and self._connects())
        return Submission(
            tag=tag,
            argv=argv,
            folder=output_folder(root),
            count=len(group),
            request=shape.request,
            options=shape.options,
        )

    def _connects(self) -> bool:
        config, listens = self._jobs.config, self._jobs.office.tokens.endpoint.url is not None
        if config.pilot.via == "connect" and not listens:
            raise InputError("its pilots are to connect back, but the server has no `listen`.")
        return config.pilot.via == "connect" if config.pilot.via else listens and not config.ssh

    async def _send(self, site: Site, submission: Submission, group: list[Job]) -> None:
        """A site that turns the whole away may take a part, which is then all that is tried."""
        jobs, count = self._jobs, len(group)
        refusal: BusyError | RefusedError | None = None
        native_ids: list[str] = []
        for job in group:
            job.sent = True
        while count and not native_ids:
            try:
                native_ids = await site.engine.submit(replace(submission, count=count))
            except BusyError as error:
                refusal, count = error, count // 2
            except RefusedError as error:
                refusal, count = error, min(count - 1, 1)
            except TROUBLES as error:
                jobs.report_reach(trouble(error))
                for job in group:
                    job.doubt = trouble(error)
                break  # They may have arrived, and polls will tell.
        for job, native_id in zip(group, native_ids, strict=False):
            job.native_id = native_id
        for job in group:
            job.since = jobs.service.clock()
        enqueued = [events.Enqueued(job.carries, job.native_id) for job in group if job.native_id]
        await jobs.service.request(enqueued)
        if refusal:
            await self._turned_away(group[count:], refusal, taken=count)

    async def _turned_away(
        self, group: Sequence[Job], refusal: BusyError | RefusedError, taken: int
    ) -> None:
        """What is forgotten with no news is submitted again."""
        jobs, news = self._jobs, []
        for job in group:
            if isinstance(refusal, BusyError):
                news.append(jobs.dropped(job.carries, Cause.QUEUE_FULL, refusal.cause))
            elif taken:
                self._largest = max(1, (len(group) + taken) // 2)
            elif self.may_fit_bare(job.carries, refusal.cause):
                jobs.bare.add(job.carries)
            else:
                words = refusal.cause + self.advice(job.carries)
                news.append(jobs.dropped(job.carries, Cause.REFUSED, words))
        await jobs.office.close([job.record.name for job in group], news)
