"""What the default policy costs with many users and many machines.

`crowd` drives a real shared server, with durability on. `machines` drives the core alone, and
counts its CPU time. Exits with 1 if a target is missed. Name benchmarks to run only those.
"""

import os
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from unittest.mock import patch

import harness
from harness import ROTA, SLOTS, Figure, output

from rota.client.api import Client
from rota.core import events
from rota.core.core import Core
from rota.core.effects import Assign
from rota.model.access import IssuedToken, TokenRequest
from rota.model.commit import Counters, Snapshot
from rota.model.config import Config, ProviderConfig
from rota.model.hooks import HookPoints
from rota.model.job import JobSpec, Request, StepSpec, Table
from rota.model.machine_records import Detected
from rota.model.states import Outcome, TaskState

USERS = [f"u{at}" for at in range(100)]
QUEUED = 1_000_000
ROUNDS = 3
WINDOW_S = 5
MACHINES, CPUS = 1000, 100
PLACEMENTS, PER_PASS = 20_000, 10
SHARED = """
[server]
shared = true
socket = "{folder}/rota.sock"
listen = "127.0.0.1:0"
allow = {users}

[providers.local]
cpus = {slots}
"""
AS_NOBODY = ("unshare", "--user", "--map-user=65534", "--map-group=65534")


def sweep(tasks: int, request: Request, preemptible: bool = False) -> JobSpec:
    step = StepSpec(
        name="s", argv=["/bin/true"], each=["i"], request=request, preemptible=preemptible
    )
    table = Table(names=["i"], numbers=[(1, tasks, 1)])
    return JobSpec(name="job", dir="/", steps=[step], tables=[table])


@contextmanager
def shared_server() -> Iterator[Client]:
    """Gives its admin. Root would need an account for each user, so it starts one that is not."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, ROTA_HOME=folder):
        config = SHARED.format(folder=folder, users=USERS, slots=SLOTS)
        Path(folder, "config.toml").write_text(config)
        output(*(AS_NOBODY if os.geteuid() == 0 else ()), ROTA, "server", "start")
        try:
            yield Client()
        finally:
            output(ROTA, "server", "stop", "--cancel")


def submit_as(user: str, admin: Client, job: JobSpec) -> None:
    issued = admin.post(IssuedToken, "/v1/tokens", TokenRequest(name=user))
    with patch.dict(os.environ, ROTA_SERVER=issued.url or "", ROTA_TOKEN=issued.token):
        Client().submit(job)


def tasks_per_s(jobs: list[JobSpec], left: int) -> float:
    """With a job for each user, once all have had a turn, and with `left` queued throughout."""
    with shared_server() as admin:

        def counts(state: TaskState) -> list[int]:
            return [job.counts.get(state, 0) for job in admin.jobs(limit=len(jobs))]

        for user, job in zip(USERS, jobs, strict=False):
            submit_as(user, admin, job)
        while min(counts(TaskState.SUCCEEDED)) < 10:
            if any(counts(TaskState.FAILED)):
                sys.exit("Tasks fail here.")
            time.sleep(0.5)
        before, began = sum(counts(TaskState.SUCCEEDED)), time.perf_counter()
        time.sleep(WINDOW_S)
        rate = (sum(counts(TaskState.SUCCEEDED)) - before) / (time.perf_counter() - began)
        if sum(counts(TaskState.QUEUED)) < left:
            sys.exit("The queue grew too short for this to be a fair measure.")
        return rate


def crowd() -> Iterator[Figure]:
    """Trivial tasks on two slots, against those of one user who has just enough to last."""
    each = QUEUED // len(USERS) + 1000
    alike = [sweep(each, Request())] * len(USERS)
    unlike = [sweep(each, Request(mem_mib=100 + at)) for at in range(len(USERS))]
    name = "Throughput with 1,000,000 queued by 100 users, relative"
    for title, jobs in ((name, alike), ("The same, each asking for its own memory", unlike)):
        alone = [sweep(40_000, jobs[0].steps[0].request)]
        ratios = [tasks_per_s(jobs, QUEUED) / tasks_per_s(alone, 1) for _ in range(ROUNDS)]
        yield Figure(title, ratios, at_least=0.8)


def placements_per_s(*, preemptible: bool = False, shuffled: bool = False) -> Iterator[float]:
    """Every CPU is busy, and 100 users have the rest of 1,000,000 tasks queued. Ten tasks end
    before each pass, oldest first unless shuffled. All that the core does is counted: the start,
    end and release of each task, the passes, and the making of each commit. Storing it is not."""
    config = Config(providers={f"m{at}": ProviderConfig() for at in range(MACHINES)})
    core, now = Core(config, HookPoints(), Snapshot(Counters(), [], [], [], [])), 1000.0
    running: deque[int] = deque()

    def cycle() -> None:
        core.schedule(now)
        for effect in core.take_changes()[1]:
            if isinstance(effect, Assign):
                running.append(effect.allocation.id)
                core.apply(events.Started(effect.allocation.id, 0, now), now)
        core.next_wake()

    for name in config.providers:
        core.apply(events.MachineUp(name, Detected(cpus=CPUS, mem_mib=1 << 20)), now)
    for user in USERS:
        job = sweep(QUEUED // len(USERS), Request(), preemptible)
        core.apply(events.Submit(spec=job, owner=user, token=user), now)
    cycle()
    if shuffled:
        running = deque(Random(0).sample(list(running), len(running)))
    now, outcome = now + 60, Outcome.SUCCEEDED
    for _ in range(ROUNDS):
        began = time.process_time()
        for _ in range(PLACEMENTS // PER_PASS):
            now += PER_PASS / 10_000  # The pace of the target.
            for _ in range(PER_PASS):
                number = running.popleft()
                core.apply(events.Ended(number, 0, now, outcome), now)
                core.apply(events.Released(number, now), now)
            cycle()
        spent_s = time.process_time() - began
        if not len(running) == len(core.state.allocations) == MACHINES * CPUS:
            sys.exit("Not every task that ended was replaced.")
        yield PLACEMENTS / spent_s


def machines() -> Iterator[Figure]:
    for title, how in (
        ("Placements a second, with 1,000 machines and 100,000 running", {}),
        ("The same, all preemptible", {"preemptible": True}),
        ("The same, ending in a random order", {"shuffled": True}),
    ):
        yield Figure(title, list(placements_per_s(**how)), at_least=10_000)


if __name__ == "__main__":
    sys.exit(harness.run([crowd, machines], sys.argv[1:]))
