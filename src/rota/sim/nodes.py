"""Simulated hardware: nodes with a speed, that sleep when idle and sometimes fail."""

from collections.abc import Callable
from math import inf
from random import Random

from rota.model.config import ProviderConfig
from rota.model.limits import MAX_NUMBER
from rota.model.machine_records import Detected
from rota.model.schedule import MachineLog
from rota.sim.world import World

_ATTRIBUTES = {"OpSys": "LINUX", "Arch": "X86_64"}


class Node:
    def __init__(self, world: World, name: str, config: ProviderConfig) -> None:
        self.name = name
        self.speed = config.platform.speed
        self.detected = Detected(
            cpus=config.cpus or 1,
            mem_mib=config.mem_mib or MAX_NUMBER,
            disk_mib=config.disk_mib or MAX_NUMBER,
            gpus=config.gpus or [],
            attributes={**_ATTRIBUTES, **config.attributes},
        )
        self.log = MachineLog(
            name=name,
            provider=name.partition("/")[0],
            cpus=self.detected.cpus,
            watts=config.platform.watts,
        )
        self._world = world
        self._platform = config.platform
        self._users = 0
        self._idle_since = self._awake_from = world.now
        self._broken_since: float | None = None

    def occupy(self) -> float:
        """Keep it on until `vacate`. Gives the time from which it can run things."""
        now = self._world.now
        self._users += 1
        if self._platform.power_down and self._users == 1 and self._log_sleep(now):
            self._awake_from = now + self._platform.power_down.wake_s
            self.log.waking.append((now, self._awake_from))
        return now if now >= self._awake_from else self._awake_from

    def vacate(self) -> None:
        self._users -= 1
        if self._platform.power_down:
            self._idle_since = max(self._world.now, self._awake_from)

    def _log_sleep(self, until: float) -> bool:
        """A node sleeps unnoticed: only when it is next needed does it turn out to have slept."""
        power_down = self._platform.power_down
        asleep = self._idle_since + power_down.after_s if power_down else inf
        if asleep < until:
            self.log.off.append((asleep, until))
        return asleep < until

    def fail_at_times(self, broken: Callable[[], None], mended: Callable[[], None]) -> None:
        """A node has its own dice, so that it fails at the same times under every policy."""
        failures, world = self._platform.failures, self._world
        if failures is None:
            return
        dice = Random(f"{world.seed} {self.name}")

        def fail() -> None:
            if not self._users:
                self._log_sleep(world.now)
            elif self._awake_from > world.now:
                self._awake_from = world.now
                self.log.waking[-1] = (self.log.waking[-1][0], world.now)
            self._broken_since = world.now
            broken()
            world.at(world.now + failures.repair_s, mend)

        def mend() -> None:
            self.log.off.append((self._broken_since or 0, world.now))
            self._broken_since, self._idle_since = None, world.now
            mended()
            world.at(world.now + dice.expovariate(1 / failures.every_s), fail)

        world.at(world.now + dice.expovariate(1 / failures.every_s), fail)

    def close(self) -> MachineLog:
        if self._broken_since is not None:
            self.log.off.append((self._broken_since, self._world.now))
        elif not self._users:
            self._log_sleep(self._world.now)
        return self.log


def nodes_of(world: World, provider: str, config: ProviderConfig) -> list[Node]:
    count = config.platform.nodes
    names = [f"{provider}/{number}" for number in range(1, count + 1)] if count > 1 else [provider]
    return [Node(world, name, config) for name in names]
