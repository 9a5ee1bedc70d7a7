"""What a long past and a long queue cost: `rota status` and a restart, against an empty server.

The past is made by the real core and store, told of tasks that no runner ran. That takes minutes.
With ROTA_BENCHMARK_HOMES set to a folder, the homes are kept there and used again.
Exits with 1 if a target is missed. Name benchmarks to run only those.
"""

import getpass
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import harness
from harness import ROTA, Figure, output, seconds

from rota.core import events
from rota.core.core import Core
from rota.core.effects import Assign
from rota.model.config import Config, ProviderConfig
from rota.model.hooks import HookPoints
from rota.model.job import JobSpec, Request, StepSpec, Table
from rota.model.machine_records import Detected
from rota.model.states import Outcome
from rota.store.store import Store

TASKS = int(os.environ.get("ROTA_BENCHMARK_TASKS", "1000000"))
ROUNDS = 5
SLOTS = 200
# The queue must stand still, and stay queued, while it is measured.
CONFIG = '[providers.local]\ncpus = 2\n[users."*"]\nmax_running = 0\n'


class Past:
    def __init__(self, home: Path) -> None:
        self.store = Store(str(home / "rota.db"))
        config = Config(providers={"local": ProviderConfig(cpus=SLOTS)})
        self.core = Core(config, HookPoints(), self.store.snapshot())
        self.now = time.time() - 30 * 86400
        self.core.apply(events.MachineUp("local", Detected(cpus=SLOTS, mem_mib=2**20)), self.now)

    def submit(self, tasks: int) -> None:
        step = StepSpec(name="work", argv=["/bin/true"], each=["i"], request=Request())
        table = Table(names=["i"], numbers=[(1, tasks, 1)])
        spec = JobSpec(name="sweep", dir="/", steps=[step], tables=[table])
        event = events.Submit(spec=spec, owner=getpass.getuser(), token=os.urandom(16).hex())
        self.core.apply(event, self.now)

    def run(self, tasks: int) -> None:
        """Each takes a minute, which is too long for a lead. One in a hundred fails."""
        while tasks > 0:
            self.core.schedule(self.now)
            commit, effects = self.core.take_changes()
            self.store.commit(commit)
            began, self.now = self.now, self.now + 60
            for number in (one.allocation.id for one in effects if isinstance(one, Assign)):
                code = int(number % 100 == 0)
                outcome = Outcome.EXIT if code else Outcome.SUCCEEDED
                self.core.apply(events.Started(number, 0, began), self.now)
                self.core.apply(events.Ended(number, 0, self.now, outcome, code), self.now)
                self.core.apply(events.Released(number, self.now), self.now)
                tasks -= 1

    def close(self) -> None:
        self.core.apply(events.MachineDown("local", "the past is over"), self.now)
        self.core.schedule(self.now)
        self.store.commit(self.core.take_changes()[0])
        self.store.close()


def _few_huge_jobs(past: Past) -> None:
    for tasks in (TASKS // 4, TASKS // 4):
        past.submit(tasks)
        past.run(tasks)
    past.submit(TASKS)
    past.run(TASKS // 2)
    past.submit(TASKS // 2)


def _many_small_jobs(past: Past) -> None:
    for _ in range(TASKS // SLOTS):
        for _ in range(SLOTS // 10):
            past.submit(10)
        past.run(SLOTS)
    for _ in range(10):
        past.submit(TASKS // 10)


def _made(folder: Path, tell: Callable[[Past], None]) -> Path:
    home = folder / f"{tell.__name__.strip('_')}-{TASKS}"
    if not (home / "config.toml").exists():
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        past = Past(home)
        tell(past)
        past.close()
        (home / "config.toml").write_text(CONFIG)
    return home


@contextmanager
def _serving(home: Path) -> Iterator[None]:
    try:
        _timed(home, "server", "start")
        yield
    finally:
        _timed(home, "server", "stop")


def _timed(home: Path, *arguments: str) -> float:
    return seconds("env", f"ROTA_HOME={home}", ROTA, *arguments)


def _figures(name: str, tell: Callable[[Past], None]) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder)
        (empty / "config.toml").write_text(CONFIG)
        full = _made(Path(os.environ.get("ROTA_BENCHMARK_HOMES", folder)), tell)
        with _serving(empty), _serving(full):
            statuses = [_timed(full, "status") / _timed(empty, "status") for _ in range(4 * ROUNDS)]
            restarts = [
                (_timed(full, "server", "restart"), _timed(empty, "server", "restart"))
                for _ in range(ROUNDS)
            ]
            os.environ["ROTA_HOME"] = str(full)
            output(ROTA, "status")
            memory = harness.server_mib()
        size = (full / "rota.db").stat().st_size
    allowed = 2 * statistics.median(idle for _, idle in restarts) + 1
    return [
        Figure(f"{name}: rota status, in times that of an empty server", statuses, at_most=2),
        Figure(
            f"{name}: a restart, in seconds", [s for s, _ in restarts], at_most=round(allowed, 2)
        ),
        Figure(f"{name}: an empty server's restart, in seconds", [s for _, s in restarts]),
        Figure(f"{name}: the server's peak memory, in MiB", [memory]),
        Figure(f"{name}: bytes of database for each finished task", [size / TASKS]),
    ]


def huge() -> list[Figure]:
    """Two finished jobs, one that is half done, and one that has not begun."""
    return _figures("Four huge jobs", _few_huge_jobs)


def small() -> list[Figure]:
    return _figures("Finished jobs of 10 tasks", _many_small_jobs)


if __name__ == "__main__":
    sys.exit(harness.run([huge, small], sys.argv[1:]))
