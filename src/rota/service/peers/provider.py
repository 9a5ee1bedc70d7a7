"""The provider for a peer. One poll says what is wanted of every loan, and hears how each goes."""

import asyncio
import os
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress

from rota.classad import is_name
from rota.core import events
from rota.core.effects import Order
from rota.core.front import Front
from rota.engines.shell import UnreachableError
from rota.model.config import PEER, ProviderConfig
from rota.model.description import Cause, Description, NodeShape, QueueDescription, Unit
from rota.model.errors import RotaError
from rota.model.home import Home
from rota.model.ids import allocation_id
from rota.model.peers import LONGEST_POLL_S, UNKNOWN, Poll, Terms, Wish
from rota.model.provider_views import FailureView
from rota.model.units import format_duration
from rota.service.peers.line import Blobs, DeclinedError, Line
from rota.service.peers.loan import Loan, Means, Porter
from rota.service.remote.logs import RemoteLogs
from rota.service.service import Service
from rota.service.staging.tickets import Tickets

_LONGEST_CALL_S = 60
_BETWEEN_POLLS_S = 0.02
_RETRY_S = 1
_FAILURES_KEPT = 5
_OUR_ATTRIBUTES = ("mytype", "name", "provider", "start", "requirements")


def _folder(home: Home, name: str) -> str:
    return f"{home.dir}/loans/{name}"


def has_lent(home: Home, name: str) -> bool:
    """Whether a provider that has left the config was a peer."""
    return os.path.isdir(_folder(home, name))


class PeerProvider:
    runner_pid = None

    def __init__(self, name: str, config: ProviderConfig | None, home: Home) -> None:
        """With no config, it only gives up what the peer still holds."""
        self.name = name
        self.config = config
        self.failures: deque[FailureView] = deque(maxlen=_FAILURES_KEPT)
        self.terms: Terms | None = None
        self.trouble: RotaError | None = None
        """Why the last poll got no news."""
        self._home = home
        self._means: Means | None = None
        self._loans: dict[int, tuple[Loan, asyncio.Task[events.Released | events.Dropped]]] = {}
        self._bell = asyncio.Event()
        self._asking: list[asyncio.Future[None]] = []
        self._told: set[int] = set()
        """The loans that the lender last heard to be wanted."""

    async def run(self, service: Service) -> None:
        await self.close()
        config = self.config or ProviderConfig(engine=PEER)
        timeout_s = min(_LONGEST_CALL_S, service.config.lost_after_s) + LONGEST_POLL_S
        line, folder = Line(self.name, config, timeout_s), _folder(self._home, self.name)
        with suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
        logs = RemoteLogs(self._home.logs, service.config.output_limit_mib)
        means = Means(self.name, config, service, line, Porter(Blobs(line)), Tickets(folder), logs)
        self._means, self._loans = means, {}
        if self.config is None:
            await self._give_up(means, "is no longer in the config")
            return
        try:
            self.perform([])
            await self._keep_polling(means)
        finally:
            for _, task in self._loans.values():
                task.cancel()
            self._means, self._loans = None, {}
            await _close(means)

    def perform(self, effects: Sequence[Order]) -> None:
        if (means := self._means) is None or self.config is None:
            return
        for number, allocation in self._front(means).holders.items():
            if number not in self._loans and not allocation.record.unprepared:
                loan = Loan(means, allocation)
                self._loans[number] = loan, asyncio.create_task(loan.run())
                means.service.spawn(self._see_through(means, *self._loans[number]))
        self._drop_unwanted()
        self._bell.set()

    def _drop_unwanted(self) -> None:
        for loan, task in self._loans.values():
            if loan.is_given_up():
                task.cancel()

    def _front(self, means: Means) -> Front:
        return means.service.state.fronts[self.name]

    async def _see_through(
        self, means: Means, loan: Loan, task: asyncio.Task[events.Released | events.Dropped]
    ) -> None:
        service, record = means.service, loan.record
        await asyncio.wait([task])
        if self._means is not means:
            return
        end = events.Released(record.id, service.clock()) if task.cancelled() else task.result()
        if isinstance(end, events.Dropped) and end.cause is Cause.REFUSED:
            failure = FailureView(
                time=service.clock(),
                subject=allocation_id(record.id),
                job=record.job,
                owner=loan.owner,
                cause=end.cause,
                message=end.message,
            )
            self.failures.append(failure)
        await service.request([end])
        del self._loans[record.id]

    def ask_again(self) -> asyncio.Future[None]:
        """Done once a poll has been answered, or has failed."""
        answered = asyncio.get_running_loop().create_future()
        self._asking.append(answered)
        self._bell.set()
        return answered

    async def _keep_polling(self, means: Means) -> None:
        service, heard_at = means.service, time.monotonic()
        while True:
            self._bell.clear()
            self._drop_unwanted()
            asking, self._asking = self._asking, []
            if not self._front(means).holders:
                heard_at = time.monotonic()
            try:
                await self._poll(means, wait=not asking)
                self.trouble, heard_at = None, time.monotonic()
            except (UnreachableError, DeclinedError, OSError) as error:
                self.trouble = error if isinstance(error, RotaError) else RotaError(str(error))
                await self._note_problem(means, " ".join(str(self.trouble).split()).rstrip("."))
                if time.monotonic() - heard_at >= (limit_s := service.config.lost_after_s):
                    await self._give_up(means, f"was silent for {format_duration(limit_s)}")
            if self.trouble or not (self._told or self._loans):
                means.line.hang_up()
            for answered in asking:
                answered.set_result(None)
            if self._front(means).holders or (self._told and not self.trouble):
                await asyncio.sleep(_RETRY_S if self.trouble else _BETWEEN_POLLS_S)
            else:
                await self._rest(means)
                heard_at = time.monotonic()

    async def _rest(self, means: Means) -> None:
        """Until there is a reason to ask. An idle server asks nothing."""

        async def due() -> None:
            await asyncio.sleep(means.config.poll_s)
            await means.service.until(lambda: bool(means.service.state.jobs), None)

        waits = [asyncio.ensure_future(one) for one in (self._bell.wait(), due())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    async def _poll(self, means: Means, wait: bool) -> None:
        service, front = means.service, self._front(means)
        loans = {n: loan for n, (loan, _) in self._loans.items() if n in front.holders}
        # What is said of a loan that was still on its way may be out of date by the time it comes.
        taken = {number for number, loan in loans.items() if loan.record.native_id}
        poll = Poll(
            identity=service.store.identity(),
            last=service.state.counters.allocation,
            wishes={
                n: loans[n].wish() if n in loans else Wish(stamp=UNKNOWN) for n in front.holders
            },
            wait=wait and bool(loans),
        )
        news = await means.line.poll(poll)
        self._told = set(poll.wishes)
        for number in means.tickets.keys() - front.holders.keys():
            means.tickets.discard(number)
        for number in news.reports.keys() & taken:
            loans[number].hear(news.reports[number], service.clock() - news.now)
        self.terms = means.porter.terms = news.terms
        description = _description(news.terms, front)
        if news.terms.refusal:
            await self._note_problem(means, f"it takes no guests: {news.terms.refusal}")
        elif front.problem or description != front.description:
            await service.request([events.Described(self.name, description)])

    async def _note_problem(self, means: Means, problem: str) -> None:
        if self._front(means).problem != problem:
            await means.service.request([events.MachineDown(self.name, problem)])

    async def _give_up(self, means: Means, why: str) -> None:
        """Should the lender come back, the next poll ends whatever it still runs."""
        holders = self._front(means).holders if self.name in means.service.state.fronts else {}
        lost = [events.Dropped(n, Cause.NODE_FAILED, f"{self.name} {why}.") for n in holders]
        if lost:
            for _, task in self._loans.values():
                task.cancel()
            await means.service.request(lost)

    async def close(self) -> None:
        if means := self._means:
            self._means = None
            await _close(means)


async def _close(means: Means) -> None:
    means.line.close()
    await asyncio.gather(*(owner.shell.close() for owner in means.owners.values()))


def _description(terms: Terms, front: Front) -> Description:
    """The only queue that a borrower knows of is that of its own loans."""
    machines = terms.machines
    amounts: dict[str, list[tuple[float, float]]] = {
        "cpus": [(one.cpus, one.free_cpus) for one in machines],
        "mem_mib": [(one.mem_mib, one.free_mem_mib) for one in machines],
        "gpus": [(one.gpus, one.free_gpus) for one in machines],
    }
    units = {}
    for name, each in amounts.items():
        total, free = sum(total for total, _ in each), sum(min(pair) for pair in each)
        units[name] = Unit(total=total, used=total - free, free=free)
    shapes = Counter((one.cpus, one.mem_mib, one.gpus) for one in machines)
    waiting, running = len(front.pending), len(front.holders) - len(front.pending)
    return Description(
        units=units,
        queues=[QueueDescription(name="guests", default=True, waiting=waiting, running=running)],
        nodes=[NodeShape(count=n, cpus=c, mem_mib=m, gpus=g) for (c, m, g), n in shapes.items()],
        attributes={
            name: value
            for name, value in terms.attributes.items()
            if is_name(name) and name.lower() not in _OUR_ATTRIBUTES
        },
    )
