"""One simulation, from a seed: a storm of faults, then calm, in which all must be put right."""

import asyncio
import glob
import logging
import os
import tempfile
import traceback
from collections import Counter
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

import pytest

from rota.core.restore import restore_job
from rota.engines.interface import Phase
from rota.model.config import JOINED, JOINING, Config, PilotConfig, ProviderConfig
from rota.model.errors import UnavailableError
from rota.model.home import Home
from rota.model.hooks import HookPoints
from rota.model.sharing import POLICIES, SharingConfig
from rota.runner.archive import Archive
from rota.store.store import Store
from tests.faults.clock import TURN_S
from tests.faults.cluster import Cluster
from tests.faults.joined import JoiningMachine
from tests.faults.local import OwnMachine
from tests.faults.runner import Host
from tests.faults.server import ENDPOINT, Hooks, Server
from tests.faults.truth import Truth
from tests.faults.users import Users
from tests.faults.world import LOST_AFTER_S, POLL_S, Fault, World

STORM_S = 20
CALM_S = 600
_SITES = [
    *[["local"]] * 2,
    *(["direct"], ["pilots"], [JOINED]) * 2,
    *(["local", other] for other in ("direct", "pilots", JOINED)),
    ["local", "direct", "pilots", JOINED],
]
_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Result(NamedTuple):
    arguments: str
    """With which `scripts/faults` runs it again."""
    breach: str | None
    story: list[str]
    fired: Counter
    reached: Counter
    commits: int

    def __str__(self):
        verdict = f"Broken: {self.breach}" if self.breach else "Every promise was kept."
        rerun = f"To run it again: scripts/faults {self.arguments}"
        return "\n".join([*self.story, "", verdict, rerun])


def simulate(seed, faults=None, strike=None):
    """`faults` are those left to chance. `strike` is a commit's number, and a fault for it."""
    with tempfile.TemporaryDirectory(dir=_MEMORY) as folder:
        world = World(seed, folder, faults)
        scenario = _Scenario(world, _config(seed, world.chance), strike)
        with scenario.in_place(), _errors_as_breaches(world):
            world.spawn(scenario.play())
            world.spawn(_watch_for_spinning(world))
            breach = world.loop.run_until_complete(world.breach)
            scenario.dismantle()
    arguments = f"{seed} --sweep --at {strike[0]}" if strike else str(seed)
    return Result(
        arguments, breach, world.story, world.fired, scenario.truth.reached, scenario.server.commits
    )


def sweep(seed, only=None):
    """The seed's work with one fault and no other: each of three kinds, at each of its commits."""
    for number in [only] if only else range(1, simulate(seed, faults=()).commits + 1):
        for fault in (Fault.CRASH_BEFORE_COMMIT, Fault.CRASH_AFTER_COMMIT, Fault.FAILED_COMMIT):
            yield simulate(seed, (), (number, fault))


async def _watch_for_spinning(world):
    while True:
        before = world.loop.turns
        await asyncio.sleep(2)
        world.require(world.loop.turns < before + 1 / TURN_S, "the server spins")


def seeds_with(provider):
    """Those that have no other."""
    return (seed for seed in count() if _SITES[seed % len(_SITES)] == [provider])


def _config(seed, chance):
    cluster = {"engine": "paper", "poll_s": POLL_S, "stage": "never"}
    via = chance.choice(["directory", "connect"])
    pilot = PilotConfig(cpus=2, max=2, idle_s=3, time_s=chance.choice([40, 3600]), via=via)
    providers = {
        "local": ProviderConfig(),
        "direct": ProviderConfig(max_jobs=4, **cluster),
        "pilots": ProviderConfig(mode="pilot", pilot=pilot, **cluster),
        JOINED: ProviderConfig(engine=JOINING, stage="never"),
    }
    return Config(
        providers={name: providers[name] for name in _SITES[seed % len(_SITES)]},
        lost_after_s=LOST_AFTER_S,
        bench_s=20,
        sharing=SharingConfig(policy=chance.choice([POLICIES[0], *POLICIES]), min_run_s=1),
    )


@cache
def _empty_database():
    with tempfile.TemporaryDirectory(dir=_MEMORY) as folder:
        Store(f"{folder}/rota.db").close()
        return Path(folder, "rota.db").read_bytes()


class _Scenario:
    def __init__(self, world, config, strike):
        self._world, self._config = world, config
        self._home = home = Home(f"{world.folder}/home", "")
        os.makedirs(home.runners)
        os.makedirs(home.logs)
        Path(home.database).write_bytes(_empty_database())
        self.truth = truth = Truth(world)
        self.server = server = Server(world, truth, home, self._config, strike)
        self._own = OwnMachine(world, truth, server, Host("local", cpus=3, gpus=1))
        self._cluster = Cluster(world, truth, server)
        self._users = Users(world, truth, server, list(self._config.providers))

    @contextmanager
    def in_place(self):
        """These are all that is replaced. Everything else is the server's own."""
        world = self._world
        hooks = Hooks(
            world,
            HookPoints(before_attempt=world.sometimes(0.15), after_attempt=world.sometimes(0.15)),
        )
        with pytest.MonkeyPatch.context() as patch:
            for name, stand_in in {
                "time.time": world.time_of_day,
                "time.monotonic": world.loop.time,
                "secrets.token_hex": world.token_hex,
                "os.geteuid": lambda: 0,
                "rota.runner.archive.build": lambda: Archive("runner.pyz", b"paper"),
                "rota.service.assembly.Store": self.server.open_store,
                "rota.service.assembly.Endpoint": lambda *_: ENDPOINT,
                "rota.service.assembly.HookHost": lambda *_: hooks,
                "rota.service.local.Spool": self._own.spool,
                "rota.service.clusters.sites.open_shell": self._cluster.shell,
                "rota.service.clusters.sites.adapter": lambda _: lambda *_: self._cluster,
            }.items():
                patch.setattr(name, stand_in)
            yield

    async def play(self):
        world, providers = self._world, self._config.providers
        world.tell(f"{', '.join(providers)}; policy {self._config.sharing.policy}")
        self.server.start()
        joining = [JoiningMachine(world, self.truth, self.server)] if JOINED in providers else []
        whims = [Random(world.chance.random()) for _ in range(world.chance.randint(1, 3))]
        people = [world.spawn(self._users.work(chance, STORM_S)) for chance in whims]
        world.victims += [self.server, *joining]
        world.victims += [self._own] * ("local" in providers)
        world.victims += [self._cluster] * any(one.queues for one in providers.values())
        while world.now < STORM_S:
            await asyncio.sleep(2 * world.chance.random())
            world.harm()
        world.heal()
        await asyncio.wait(people, timeout=CALM_S)
        await self._until_none(self._unfinished_work)
        for machine in joining:
            machine.leave()
        await self._until_none(self._leftovers)
        store = self.server.desk.service.store
        for job in self._users.owners:
            stored = restore_job(store.whole_job(store.job(job)))
            self.truth.check_results(stored, job in self._users.cancelled)
        if not world.breach.done():
            world.breach.set_result(None)

    async def _until_none(self, find):
        world, began = self._world, self._world.now
        while found := await find(self.server.desk.service) if self.server.desk else ["no server"]:
            world.require(world.now < began + CALM_S, f"with all healed, there is still {found}")
            await asyncio.sleep(1 + (world.now - began) / 10)

    async def _unfinished_work(self, service):
        jobs = service.state.jobs.values()
        found = [f"{step.id} {step.phases}" for job in jobs for step in job.steps]
        held = [job.id for job in jobs if job.record.counts.get("held")]
        if held or any(machine.record.drain for machine in service.state.everywhere()):
            await self._users.put_right(held)
        return found

    async def _leftovers(self, service):
        state, store, jobs = service.state, service.store, self._cluster.jobs.values()
        return [
            *(f"allocation {number}" for number in state.allocations),
            *(f"pilot {name}" for front in state.fronts.values() for name in front.pilots),
            *(f"machine {name}" for name in state.machines if name != "local"),
            *(f"a mailbox of {name}" for name in store.providers_with_mailboxes()),
            *(f"a token for {token.name}" for token in store.tokens()),
            *(f"a task on {runner.host.name}" for runner in self.truth.runners if runner.held),
            *(f"the engine's job {job.name}" for job in jobs if job.phase is not Phase.ENDED),
            *(job.output for job in jobs if not job.misled and os.path.exists(job.output)),
            *glob.glob(f"{self._cluster.root}/*/mail/*"),
            *os.listdir(self._home.runners)[1:],
        ]

    def dismantle(self):
        loop = self._world.loop
        self.server.kill()
        while tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.sleep(0))
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()


@contextmanager
def _errors_as_breaches(world):
    """The server outlives its own bugs, and only logs them."""

    def report(error, words):
        world.require(False, "".join([f"{words}\n", *traceback.format_exception(error)]))

    def log(record):
        world.tell(f"log: {record.getMessage().replace(world.folder, '')}")
        if record.exc_info:
            report(record.exc_info[1], record.getMessage())
        return False

    def on_exception(loop, said):
        if not isinstance(error := said.get("exception"), UnavailableError):
            report(error, said["message"])

    logger = logging.getLogger("rota")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(log)
    world.loop.set_exception_handler(on_exception)
    try:
        yield
    finally:
        logger.removeFilter(log)
        logger.setLevel(level)
