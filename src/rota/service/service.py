"""The one writer: apply what has happened, schedule, commit, and only then reply and act."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple, Protocol

from rota.core.core import Core
from rota.core.effects import Effect, Order, StartPilot, StopPilot
from rota.core.events import Event, MachineDown, Released
from rota.core.state import State
from rota.model.commit import Commit
from rota.model.config import Config
from rota.model.errors import UnavailableError
from rota.model.hooks import HookPoints
from rota.model.ids import provider_of
from rota.service.policies import load_policy
from rota.store.store import Store

log = logging.getLogger("rota")

Write = Callable[[Commit], None]
"""Adds to a commit something that the core does not know of, such as a journal's offset."""

_STOPPING = UnavailableError("the server is stopping.", "Try again.")
_RECOVERY_PAUSE_S = 1
_DEEP_LEAD = 16
_GATHER_S = 0.005


class Provider(Protocol):
    """Somewhere allocations run. It reports what it sees, and the core decides."""

    @property
    def runner_pid(self) -> int | None: ...

    async def run(self, service: "Service") -> None:
        """Deliver events until cancelled, starting from what the store says was committed."""

    def perform(self, effects: Sequence[Order]) -> None:
        """May drop them while out of touch, and must then ask the core for `orders_for` it."""

    async def close(self) -> None:
        """The server is leaving. Running work carries on."""


class Listener(Protocol):
    """Takes the effects that are not for a provider."""

    def resume(self, service: "Service") -> None:
        """Take up whatever the stored state says is still to do."""

    def perform(self, effect: Effect) -> None: ...


class _Entry(NamedTuple):
    events: Sequence[Event]
    write: Write | None
    reply: asyncio.Future[list[int]] | None


class Service:
    """A cycle never awaits, so whoever reads the state between cycles sees only what is stored."""

    def __init__(
        self,
        config: Config,
        store: Store,
        providers: Mapping[str, Provider],
        hooks: HookPoints,
        listener: Listener,
        clock: Callable[[], float],
    ) -> None:
        self.config = config
        self.store = store
        self.providers = providers
        self.clock = clock
        self.problem: str | None = None
        """Why the last commit failed, if it did."""
        self._hooks = hooks
        self._listener = listener
        self._policy = load_policy(config.sharing.policy)
        self.core = Core(config, hooks, store.snapshot(), self._policy)
        self._inbox: list[_Entry] = []
        self._mail = asyncio.Event()
        self._vacancy = asyncio.Event()
        self._fault: BaseException | None = None
        self.stopped = False
        self._waiters: dict[asyncio.Future[None], Callable[[], bool]] = {}
        self._background: set[asyncio.Task[None]] = set()

    @property
    def state(self) -> State:
        return self.core.state

    def post(self, events: Sequence[Event], write: Write | None = None) -> None:
        """For background work, which is started afresh if the commit fails."""
        self._inbox.append(_Entry(events, write, None))
        self._mail.set()
        if any(isinstance(event, Released) and event.heir is None for event in events):
            self._vacancy.set()

    async def request(self, events: Sequence[Event], write: Write | None = None) -> list[int]:
        """The core's answers, once they are stored. UnavailableError if nothing was."""
        if self.stopped:
            raise _STOPPING
        reply: asyncio.Future[list[int]] = asyncio.get_running_loop().create_future()
        self._inbox.append(_Entry(events, write, reply))
        self._mail.set()
        return await reply

    async def until(self, condition: Callable[[], bool], timeout_s: float | None) -> None:
        """Return when a commit has made the condition true, or when the time is up."""
        if condition():
            return
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters[waiter] = condition
        try:
            await asyncio.wait([waiter], timeout=timeout_s)
        finally:
            del self._waiters[waiter]

    def dismiss_waiters(self) -> None:
        for waiter in self._waiters:
            waiter.cancel()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background_ended)

    def _background_ended(self, task: asyncio.Task[None]) -> None:
        self._background.discard(task)
        if not task.cancelled() and task.exception():
            # What it was for would wait for ever, so start again from what is stored.
            self._fault = task.exception()
            self._mail.set()

    async def run(self) -> None:
        """Serve until cancelled."""
        try:
            while True:
                for provider in self.providers.values():
                    self.spawn(provider.run(self))
                self._listener.resume(self)
                try:
                    await self._cycle_for_ever()
                except Exception as error:
                    await self._recover(error)
        finally:
            self.stopped = True
            await self._cancel_background()
            self._refuse(self.store.session.damage or _STOPPING)

    async def _cycle_for_ever(self) -> None:
        while True:
            if self._fault is not None:
                fault, self._fault = self._fault, None
                raise fault
            self._mail.clear()
            self._vacancy.clear()
            self.cycle()
            # Runners have work in hand, so let events gather and share a commit, until one has not.
            if len(self.state.accounts.leads) >= _DEEP_LEAD:
                await _set_or_timed_out(self._vacancy, _GATHER_S)
            await _set_or_timed_out(self._mail, self.core.next_wake() - self.clock())

    def cycle(self) -> None:
        now = self.clock()
        answers = [[self.core.apply(event, now) for event in entry.events] for entry in self._inbox]
        self.core.schedule(now)
        commit, effects = self.core.take_changes()
        for entry in self._inbox:
            if entry.write:
                entry.write(commit)
        if commit:
            self.store.commit(commit)
            self.problem = None
        entries, self._inbox = self._inbox, []
        for entry, answer in zip(entries, answers, strict=True):
            if entry.reply and not entry.reply.done():
                entry.reply.set_result(answer)
        self._perform(effects)
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        for waiter, condition in self._waiters.items():
            if not waiter.done() and condition():
                waiter.set_result(None)

    def _perform(self, effects: Iterable[Effect]) -> None:
        orders: dict[str, list[Order]] = {}
        for effect in effects:
            if not isinstance(effect, Order):
                self._listener.perform(effect)
            elif isinstance(effect, StartPilot | StopPilot):
                orders.setdefault(provider_of(effect.machine.name), []).append(effect)
            elif effect.allocation.finished is None:
                orders.setdefault(provider_of(effect.allocation.machine), []).append(effect)
        for provider, batch in orders.items():
            self.providers[provider].perform(batch)

    async def _recover(self, error: Exception) -> None:
        """The core is ahead of the store. Drop it, and hear again all that was not committed."""
        if isinstance(error, UnavailableError):
            refusal = error
            if self.problem != error.cause:
                log.error("%s", error.cause)
        else:
            log.error("starting afresh after a bug", exc_info=error)
            refusal = UnavailableError(f"the server met a bug: {error!r}.", "See its log.")
        self.problem = refusal.cause
        self.core = Core(self.config, self._hooks, self.store.snapshot(), self._policy)
        for name in self.providers:
            self.core.apply(MachineDown(name, refusal.cause.rstrip(".")), self.clock())
        for task in self._background:
            task.cancel()
        self._refuse(refusal)
        self._wake_waiters()
        await self._cancel_background()
        self._fault = None
        await asyncio.sleep(_RECOVERY_PAUSE_S)

    def _refuse(self, error: UnavailableError) -> None:
        entries, self._inbox = self._inbox, []
        for entry in entries:
            if entry.reply and not entry.reply.done():
                entry.reply.set_exception(error)

    async def _cancel_background(self) -> None:
        tasks = list(self._background)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _set_or_timed_out(flag: asyncio.Event, at_most_s: float) -> None:
    alarm = asyncio.get_running_loop().call_later(at_most_s, flag.set) if at_most_s < inf else None
    try:
        await flag.wait()
    finally:
        if alarm:
            alarm.cancel()
