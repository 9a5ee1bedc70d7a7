"""What the default policy costs with many users and many machines.

`crowd` drives a real service and runner, with durability on. `machines` drives the core alone,
and counts its CPU time. Exits with 1 if a target is missed. Name benchmarks to run only those.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections import deque
from uuid import uuid4

import queue_speed
from queue_speed import Figure

from rota.core import events
from rota.core.core import Core
from rota.core.effects import Assign
from rota.model.commit import Counters, Snapshot
from rota.model.config import Config, ProviderConfig
from rota.model.home import Home
from rota.model.hooks import HookPoints
from rota.model.job import JobSpec, Request, StepSpec, Table
from rota.model.machine_records import Detected
from rota.model.records import Phase
from rota.model.states import Outcome
from rota.service.assembly import lock_home, running_service

USERS = 100
ROUNDS = 3
WINDOW_S = 5


def submission(owner: str, tasks: int, request: Request, preemptible: bool) -> events.Submit:
    step = StepSpec(
        name="s", argv=["/bin/true"], each=["i"], request=request, preemptible=preemptible
    )
    table = Table(names=["i"], numbers=[(1, tasks, 1)])
    spec = JobSpec(name="job", dir="/", steps=[step], tables=[table])
    return events.Submit(spec=spec, owner=owner, token=str(uuid4()))


async def tasks_per_s(users: int, each: int) -> float:
    """Trivial tasks on two slots, once every user has had some."""
    with tempfile.TemporaryDirectory() as folder:
        home, config = Home(folder, ""), Config(providers={"local": ProviderConfig(cpus=2)})
        lock = lock_home(home)
        async with running_service(home, config) as desk:
            service = desk.service
            await service.request(
                [submission(f"u{at}", each, Request(), False) for at in range(users)]
            )
            jobs = list(service.state.jobs.values())
            await service.until(lambda: all(job.counts[Phase.SUCCEEDED] for job in jobs), 60)
            before = sum(job.counts[Phase.SUCCEEDED] for job in jobs)
            await asyncio.sleep(WINDOW_S)
            done = sum(job.counts[Phase.SUCCEEDED] for job in jobs) - before
            await service.request([events.Cancel(job.id, job.everything()) for job in jobs])
            await service.until(lambda: not service.state.jobs, None)
        lock.release()
        return done / WINDOW_S


def crowd() -> list[Figure]:
    if os.geteuid() == 0:
        sys.exit("Run crowd as an ordinary user: root would need an account for each owner.")
    ratios = [
        asyncio.run(tasks_per_s(USERS, 10_000)) / asyncio.run(tasks_per_s(1, 30_000))
        for _ in range(ROUNDS)
    ]
    return [Figure("Throughput with 1,000,000 queued by 100 users, relative", ratios, at_least=0.8)]


def placements_per_s(machines: int, cpus: int, users: int, preemptible: bool = False) -> float:
    """With every CPU busy, ten tasks end before each pass. All that the core does is counted."""
    config = Config(providers={f"m{at}": ProviderConfig() for at in range(machines)})
    core, now = Core(config, HookPoints(), Snapshot(Counters(), [], [], [], [])), 1000.0
    running: deque[int] = deque()

    def cycle() -> None:
        core.schedule(now)
        for effect in core.take_changes()[1]:
            if isinstance(effect, Assign):
                running.append(effect.allocation.id)
                core.apply(events.Started(effect.allocation.id, 0, now), now)

    for name in config.providers:
        core.apply(events.MachineUp(name, Detected(cpus=cpus, mem_mib=1 << 20)), now)
    for at in range(users):
        core.apply(submission(f"u{at}", 1_000_000 // users, Request(), preemptible), now)
    cycle()
    now += 60
    began, before = time.process_time(), core.state.counters.allocation
    for _ in range(2000):
        now += 0.001  # The pace of the target.
        for _ in range(min(10, len(running))):
            number = running.popleft()
            core.apply(events.Ended(number, 0, now, Outcome.SUCCEEDED), now)
            core.apply(events.Released(number, now), now)
        cycle()
    return (core.state.counters.allocation - before) / (time.process_time() - began)


def machines() -> list[Figure]:
    name = "Placements a second, with 1,000 machines and 100,000 running"
    return [
        Figure(name, [placements_per_s(1000, 100, USERS)], at_least=10_000),
        Figure("The same, all preemptible", [placements_per_s(1000, 100, USERS, True)], 10_000),
    ]


if __name__ == "__main__":
    queue_speed.BENCHMARKS = {run.__name__: run for run in (crowd, machines)}
    sys.exit(queue_speed.main())
