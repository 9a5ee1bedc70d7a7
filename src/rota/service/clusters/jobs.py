"""The engine jobs of one provider, and what the core wants of them.

A job's mailbox is stored before the job is submitted, and its name holds the job's tag. That
record is all that a restarted server needs: the rest of a `Job` is learnt again by polling.
"""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator

from rota.core import events
from rota.core.front import Front
from rota.engines.interface import Element, Sighting
from rota.model.config import ProviderConfig
from rota.model.description import Cause
from rota.model.errors import RotaError
from rota.model.ids import allocation_id
from rota.model.machine_records import MachineRecord, PilotRecord
from rota.model.mailbox import MailboxRecord
from rota.model.provider_views import FailureView
from rota.model.records import AllocationRecord
from rota.service.clusters.sites import Sites
from rota.service.remote.conversation import Conversation
from rota.service.remote.office import PostOffice
from rota.service.service import Service

Carried = int | str
"""An allocation's number, or a pilot's name."""

TROUBLES = (RotaError, OSError)
"""What a site may raise that tells nothing of its jobs."""
_NO_START = (Cause.FAILED_TO_START, Cause.REFUSED)


class Job:
    def __init__(self, conversation: Conversation, now: float) -> None:
        self.conversation = conversation
        tag, _, number = self.record.name.rpartition(".")
        self.element = Element(tag, int(number))
        self.native_id: str | None = None
        self.sighting: Sighting | None = None
        self.since = now
        """When the engine began to say what it says now."""
        self.misses = 0
        self.explain_at = now
        self.meanings: dict[str, str] = {}
        """What a poll's reason for its wait was last found to mean."""
        self.cancelled = False
        self.busy = False
        """Whether it is being judged, and so is to be left alone."""
        self.doubt: str | None = None
        """Why the outcome of its submission is not known."""
        self.sent = False
        """Whether this server has begun to submit it."""

    @property
    def record(self) -> MailboxRecord:
        return self.conversation.record

    @property
    def carries(self) -> Carried:
        return self.record.machine if self.record.allocation is None else self.record.allocation

    @property
    def folder(self) -> str:
        """Of its own stdout and stderr."""
        return self.record.notes["output"]


class Jobs:
    def __init__(
        self,
        name: str,
        config: ProviderConfig,
        service: Service,
        office: PostOffice,
        sites: Sites,
        failures: deque[FailureView],
    ) -> None:
        self.name = name
        self.config = config
        self.service = service
        self.office = office
        self.sites = sites
        self._failures = failures
        self.sending: set[Carried] = set()
        self.bare: set[Carried] = set()
        """What the site would not take with room for the runner."""
        self.unsent: set[Carried] = set()
        """What has been submitted once in vain, with no refusal to say why."""
        self._known: dict[str, Job] = {}
        self._bells: list[asyncio.Event] = []

    def bell(self) -> asyncio.Event:
        """An event that is set now, and whenever there may be something to do."""
        self._bells.append(asyncio.Event())
        self.nudge()
        return self._bells[-1]

    def nudge(self) -> None:
        for bell in self._bells:
            bell.set()

    def __iter__(self) -> Iterator[Job]:
        now = self.service.clock()
        self._known = {
            name: self._known.get(name) or Job(conversation, now)
            for name, conversation in self.office.conversations.items()
        }
        return iter(self._known.values())

    def at_rest(self) -> list[Job]:
        return [job for job in self if not job.busy and job.carries not in self.sending]

    @property
    def front(self) -> Front:
        """A provider that has left the config has none, once only its leavings remain."""
        return self.service.state.fronts.get(self.name) or Front(
            MachineRecord(name=self.name), None
        )

    @property
    def retired(self) -> bool:
        return self.front.config is None

    def wish(self, carries: Carried) -> AllocationRecord | PilotRecord | None:
        """The core's record of it. With none, its job is only left to be cleared away."""
        state = self.service.state
        if isinstance(carries, str):
            return pilot.record.pilot if (pilot := self.front.pilots.get(carries)) else None
        return allocation.record if (allocation := state.allocations.get(carries)) else None

    def is_recalled(self, carries: Carried) -> bool:
        wish = self.wish(carries)
        return wish.recalled if isinstance(wish, AllocationRecord) else bool(wish and wish.stopping)

    def without_a_job(self) -> list[Carried]:
        served = self.sending | {job.carries for job in self}
        direct = (n for n, held in self.front.holders.items() if not held.record.unprepared)
        wished: list[Carried] = [*direct, *self.front.pilots]
        return [carries for carries in wished if carries not in served]

    def withdrawn(self, carries: Carried) -> events.Event:
        if isinstance(carries, str):
            return events.MachineGone(carries)
        return events.Released(carries, self.service.clock())

    def dropped(self, carries: Carried, cause: Cause, message: str) -> events.Event:
        if cause in _NO_START:
            held = self.service.state.allocations.get(carries) if isinstance(carries, int) else None
            self._failures.append(
                FailureView(
                    time=self.service.clock(),
                    subject=carries if isinstance(carries, str) else allocation_id(carries),
                    job=held.job.id if held else None,
                    owner=self.owner_of(carries),
                    cause=cause,
                    message=message,
                )
            )
        if isinstance(carries, str):
            return events.MachineGone(carries, cause, message)
        return events.Dropped(carries, cause, message)

    def owner_of(self, carries: Carried) -> str | None:
        state = self.service.state
        if isinstance(carries, str):
            return pilot.record.account if (pilot := self.front.pilots.get(carries)) else None
        return held.job.record.owner if (held := state.allocations.get(carries)) else None

    def report_reach(self, problem: str | None) -> None:
        if problem is None and self.front.problem is not None:
            self.service.post([events.Reachable(self.name)])
        elif problem is not None and problem.rstrip(".") != self.front.problem:
            self.service.post([events.MachineDown(self.name, problem.rstrip("."))])

    async def forget(self, jobs: list[Job]) -> None:
        """Remove all trace of one account's jobs, none of which is alive."""
        if jobs:
            site = self.sites[jobs[0].record.account]
            await site.engine.purge([job.element for job in jobs])
            await site.remove_output([(job.folder, job.element) for job in jobs])
            await self.office.close([job.record.name for job in jobs], [])


def by_account(jobs: Iterable[Job]) -> dict[str | None, list[Job]]:
    grouped: dict[str | None, list[Job]] = {}
    for job in jobs:
        grouped.setdefault(job.record.account, []).append(job)
    return grouped


def trouble(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"cannot use {error.filename or 'its folder'}: {error.strerror or error}"
    return str(getattr(error, "cause", error))
