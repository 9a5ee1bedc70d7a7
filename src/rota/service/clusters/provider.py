"""The provider for a queuing system: a few loops, so that a slow call holds up only its kind."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from math import inf

from rota.core import events
from rota.core.effects import Assign, Order, Recall
from rota.core.job import Job
from rota.model.commit import Commit
from rota.model.config import ProviderConfig
from rota.model.errors import UnavailableError
from rota.model.home import Home
from rota.model.provider_views import FailureView
from rota.runner.errands import Remove
from rota.service.clusters.clearing import Clearer
from rota.service.clusters.jobs import TROUBLES, Carried, Jobs, by_account, trouble
from rota.service.clusters.shapes import Shape
from rota.service.clusters.sites import Sites
from rota.service.clusters.submitting import Submitter
from rota.service.clusters.watching import Watcher
from rota.service.remote.office import PostOffice
from rota.service.service import Service
from rota.service.staging.stager import Stager

_POLLS_PER_DESCRIPTION = 10
_LEAST_DESCRIPTION_S = 30
_FRESH_S = 2
_GATHER_S = 0.05
_BETWEEN_SUBMISSIONS_S = 0.5
_HOOKS_WITHIN_S = 1
_FIRST_POLL_S = 2
_LEAVING_S = 10
_FAILURES_KEPT = 5


class ClusterProvider:
    runner_pid = None

    def __init__(self, name: str, config: ProviderConfig, home: Home) -> None:
        self.name = name
        self.config = config
        self.sites = Sites(config)
        self.failures: deque[FailureView] = deque(maxlen=_FAILURES_KEPT)
        self.jobs: Jobs | None = None
        self._service: Service
        self._stager = Stager(home, name, lambda: self._service.state, self.sites.shell)
        self.office = PostOffice(
            name, home.logs, self.sites.shell, lambda _: self._nudge(), staging=self._stager
        )
        self._described_at = -inf
        self._describer: str | None = None
        self._describing = asyncio.Lock()

    async def run(self, service: Service) -> None:
        self._service = service
        self.office.resume(service)
        jobs = self.jobs = Jobs(
            self.name, self.config, service, self.office, self.sites, self.failures
        )
        submitter, clearer = Submitter(jobs), Clearer(jobs)
        if jobs.front.record.setbacks and not jobs.front.record.drain:
            service.post([events.ResumeMachine(self.name)])  # A restart is how a mend arrives.
        for work in (
            self.office.run(),
            self._stager.run(),
            self._keep_described(jobs),
            self._keep_submitting(jobs, submitter),
            self._keep_polling(jobs, Watcher(jobs, submitter)),
            _at_each_ring(jobs.bell(), clearer.withdraw),
            _at_each_ring(jobs.bell(), clearer.sweep),
        ):
            service.spawn(work)

    def perform(self, effects: Sequence[Order]) -> None:
        orders = [effect for effect in effects if isinstance(effect, Assign | Recall)]
        self.office.perform(orders)
        if len(orders) < len(effects) or any(o.allocation.machine == self.name for o in orders):
            self._nudge()

    def _nudge(self) -> None:
        if self.jobs:
            self.jobs.nudge()

    def ask_again(self) -> asyncio.Future[None]:
        """Done once the core has a new description. It goes on if nobody waits for it."""
        answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        async def ask() -> None:
            try:
                await self._describe(_FRESH_S)
            finally:
                answered.set_result(None)

        self._service.spawn(ask())
        return answered

    async def _describe(self, fresh_s: float) -> None:
        """Ask the engine what it has, unless it was asked just now."""
        service = self._service
        async with self._describing:
            if service.clock() - self._described_at < fresh_s or (self.jobs and self.jobs.retired):
                return
            news = await self._ask_engine()
            self._described_at = service.clock()
            await service.request([news])
        self._nudge()

    async def _ask_engine(self) -> events.Event:
        """A root server may have no login there, and then asks as one who has work to send."""
        accounts, problems = [self._describer, None], []
        if self.config.ssh:
            jobs = (job for job in self._service.state.jobs.values() if self._may_get(job))
            accounts += (self.sites.account_for(job.record.owner, None) for job in jobs)
        for account in dict.fromkeys(accounts):
            try:
                description = await self.sites[account].engine.describe()
            except TROUBLES as error:
                problems.append(trouble(error).rstrip("."))
            else:
                self._describer = account
                return events.Described(self.name, description)
        return events.MachineDown(self.name, problems[0])

    def _may_get(self, job: Job) -> bool:
        named = (step.kind.request.providers for step in job.steps)
        return any(self.name in names if names else self.config.default for names in named)

    async def _keep_described(self, jobs: Jobs) -> None:
        """An idle server asks nothing."""
        service, poll_s = self._service, self.config.poll_s
        stale_s = max(_POLLS_PER_DESCRIPTION * poll_s, _LEAST_DESCRIPTION_S)
        await self._describe(0)
        while True:
            await asyncio.sleep(poll_s)
            await service.until(lambda: bool(service.state.jobs), None)
            # Where there are jobs, it is polls that find an engine to be back.
            unseen = jobs.front.record.description is None or not self.office.conversations
            await self._describe(0 if jobs.front.problem and unseen else stale_s)

    async def _keep_submitting(self, jobs: Jobs, submitter: Submitter) -> None:
        service, bell = self._service, jobs.bell()

        async def send(account: str | None, shape: Shape, group: list[Carried]) -> None:
            try:
                await submitter.submit(account, shape, group)
            finally:
                jobs.sending.difference_update(group)
                jobs.nudge()

        def prepared() -> bool:
            return not any(held.record.unprepared for held in jobs.front.holders.values())

        while True:
            await bell.wait()
            await asyncio.sleep(_GATHER_S)
            await service.until(prepared, _HOOKS_WITHIN_S)
            await service.until(lambda: jobs.front.problem is None, None)
            bell.clear()
            if groups := submitter.groups():
                for account, shape, group in groups:
                    jobs.sending.update(group)
                    service.spawn(send(account, shape, group))
                await asyncio.sleep(_BETWEEN_SUBMISSIONS_S)

    async def _keep_polling(self, jobs: Jobs, watcher: Watcher) -> None:
        bell, poll_s = jobs.bell(), self.config.poll_s
        while True:
            if not jobs.at_rest():
                while not jobs.at_rest():
                    bell.clear()
                    await bell.wait()
                await asyncio.sleep(min(poll_s, _FIRST_POLL_S))
            await watcher.poll()
            jobs.nudge()
            await asyncio.sleep(poll_s)

    async def close(self) -> None:
        if self.jobs and not self._service.state.jobs:
            with suppress(*TROUBLES, TimeoutError, UnavailableError):
                async with asyncio.timeout(_LEAVING_S):
                    await self._leave(self.jobs)
        await self.sites.close()

    async def _leave(self, jobs: Jobs) -> None:
        """With no work left, nothing of a stopped server's stays in the engine."""
        for account, group in by_account(jobs).items():
            site = self.sites[account]
            await site.engine.cancel([job.element for job in group])
            await site.engine.purge([job.element for job in group])
            await site.shell.batch([Remove(j.record.folder) for j in group if j.record.folder])
            await site.remove_output([(job.folder, job.element) for job in group])
            self._service.store.commit(
                Commit(
                    gone_mailboxes=[job.record.name for job in group],
                    revoked_tokens=[job.record.token for job in group if job.record.token],
                    gone_machines=[job.carries for job in group if isinstance(job.carries, str)],
                )
            )


async def _at_each_ring(bell: asyncio.Event, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await bell.wait()
        await asyncio.sleep(_GATHER_S)
        bell.clear()
        await work()
