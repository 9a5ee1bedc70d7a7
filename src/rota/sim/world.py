"""Virtual time, and servers in it: each is the real core, with no store behind it."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Protocol

from rota.core.core import Core
from rota.core.effects import Assign, JobEnded, Order, Recall, StartPilot, StopPilot
from rota.core.events import Event
from rota.core.ledger import Ledger
from rota.model.commit import Counters, Snapshot
from rota.model.config import Config
from rota.model.hooks import HookPoints
from rota.model.ids import provider_of
from rota.service.policies import load_policy

RunTimes = Callable[[int, int, int], float]
"""From a job, step and position to how long the task runs at speed 1. Infinite for no end."""
_ABOUT_ALLOCATIONS, _ABOUT_PILOTS = (Assign, Recall), (StartPilot, StopPilot)


class Provider(Protocol):
    def perform(self, order: Order) -> None: ...


class World:
    """All that happens at one instant is applied before anything is scheduled."""

    def __init__(self, now: float, seed: int) -> None:
        self.now = now
        self.seed = seed
        self.servers: list[Server] = []
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()

    def at(self, time: float, happening: Callable[[], None]) -> None:
        if time < inf:
            heappush(self._agenda, (time, next(self._order), happening))

    def advance(self) -> bool:
        """Live through the next instant at which anything happens. False if there is none."""
        agenda, servers = self._agenda, self.servers
        due = agenda[0][0] if agenda else inf
        for server in servers:
            if server.wake < due:
                due = server.wake
        if due > self.now:
            if due == inf:
                return False
            self.now = due
        now = self.now
        while agenda and agenda[0][0] <= now:
            heappop(agenda)[2]()
        for server in servers:
            if server.wake <= now:
                server.cycle()
        return True


class Server:
    def __init__(self, world: World, config: Config, snapshot: Snapshot | None = None) -> None:
        self.world = world
        snapshot = snapshot or Snapshot(Counters(), [], [], [], [])
        self.core = Core(config, HookPoints(), snapshot, load_policy(config.sharing.policy))
        self.providers: dict[str, Provider] = {}
        self.wake = world.now
        """When it next schedules."""
        self.on_changes: Callable[[Ledger], None] | None = None
        self._spare = Ledger()
        world.servers.append(self)

    def tell(self, event: Event) -> int:
        self.wake = self.world.now
        return self.core.apply(event, self.world.now)

    def mention(self, event: Event) -> None:
        """Tell it something that makes no room, so that it need not schedule again."""
        self.core.apply(event, self.world.now)

    def cycle(self) -> None:
        core, now = self.core, self.world.now
        core.schedule(now)
        ledger, core.state.ledger = core.state.ledger, self._spare  # Nothing is stored.
        self._spare = ledger
        wake = core.next_wake()
        self.wake = wake if wake > now else now + 1
        if self.on_changes:
            self.on_changes(ledger)
        for effect in ledger.effects:
            if type(effect) is JobEnded:
                continue
            if isinstance(effect, _ABOUT_ALLOCATIONS):
                if effect.allocation.finished is None:
                    self.providers[provider_of(effect.allocation.machine)].perform(effect)
            elif isinstance(effect, _ABOUT_PILOTS):
                self.providers[provider_of(effect.machine.name)].perform(effect)
        ledger.clear()
