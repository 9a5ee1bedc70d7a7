"""Runs a graph with real processes, and strikes at seeded points of its progress.

The seed fixes the blows, their order and their points. What each interrupts is left to chance.
"""

import random
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from rota.runner.procs import read
from rota.runner.scratch import temp_dir
from tests.chaos import workload
from tests.chaos.blows import Blows
from tests.chaos.verdict import Evidence, Note, faults
from tests.support import disks
from tests.support.rota import Rota
from tests.support.waiting import until

_PATIENCE_S = 600
# It soon uses up the room that is left inside the database's own files.
_BALLAST = f"BALLAST={'x' * 100_000}"


@dataclass(frozen=True)
class Size:
    items: int
    disk_mib: int
    clients: int
    blows: dict
    """How often to call each method of `Blows`, and `crowd` and `full_disk` of `Ordeal`."""


@contextmanager
def scratch_rota(folder, size):
    config = "[providers.local]\ncpus = 4\ngpus = []\n"
    with disks.small_disk(folder / "home", size.disk_mib), Rota.inside(folder, config) as rota:
        yield rota


class Ordeal:
    def __init__(self, rota, size, seed):
        self._rota = rota
        self._size = size
        self._chance = random.Random(seed)
        self._blows = Blows(rota, random.Random(seed))
        self._clients = ThreadPoolExecutor(size.clients * sum(size.blows.values()) + 1)
        self._visits = []
        self._trail = rota.write(workload.TRAIL, "")
        self._read = self._runs = 0
        self.counts = Counter()

    def run(self):
        """Give the evidence, once all work has ended."""
        rota, size = self._rota, self._size
        graph = rota.submit(rota.write("graph.json", workload.graph(size.items)))
        # It is this command that starts a server again, as a user's would.
        waiting = self._clients.submit(workload.insist, rota, "wait", graph)
        names = list(Counter(size.blows).elements())
        self._chance.shuffle(names)
        points = sorted(self._chance.choices(range(int(3.6 * size.items)), k=len(names)))
        for name, point in zip(names, points, strict=True):
            until(lambda point=point: self._progress() >= point, "progress", _PATIENCE_S)
            (getattr(self, name, None) or getattr(self._blows, name))()
            self.counts[name] += 1
        self.counts["graph's runs begun by the last blow"] = self._progress()
        rota.write("go", "")
        waiting.result(_PATIENCE_S)
        visits = [visit.result(_PATIENCE_S) for visit in self._visits]
        self._clients.shutdown()
        jobs = rota.json("status", "--all")
        tasks = rota.json("tasks", *(job["id"] for job in jobs))
        trail = list(map(Note.parse, self._trail.read_text().splitlines()))
        return Evidence(graph, size.items, visits, self._blows.struck, trail, jobs, tasks)

    def crowd(self):
        """All clients submit at once, and the server dies when some have had their answer."""
        visits = [self._new_visit(at) for at in range(self._size.clients)]
        self._visits += [self._clients.submit(self._visit, visit) for visit in visits]
        some, futures = self._chance.randrange(len(visits)), self._visits[-len(visits) :]
        until(
            lambda: (
                sum(bool(v.job) or f.done() for v, f in zip(visits, futures, strict=True)) > some
            ),
            "some answers",
            _PATIENCE_S,
        )
        self._blows.kill_server()

    def full_disk(self):
        """Until a submission has been refused. Then somebody may be killed, with no room yet."""
        filler = self._rota.home / "filler"
        until(self._rota.server_pid, "a server")
        refused = False
        while not refused:
            disks.fill(filler)
            visit = workload.submit(self._rota, self._new_visit(0), "--env", _BALLAST)
            self._visits.append(self._clients.submit(workload.see_through, self._rota, visit))
            refused = visit.job is None
        self._blows.kill_any(self._chance.choice(["nobody", "server", "runner"]))
        time.sleep(self._chance.uniform(0, 1))
        filler.unlink()

    def _new_visit(self, offset):
        return workload.Visit(f"client-{len(self._visits) + offset}", self._chance.random() < 0.2)

    def _visit(self, visit):
        return workload.see_through(self._rota, workload.submit(self._rota, visit))

    def _progress(self):
        with self._trail.open("rb") as trail:
            trail.seek(self._read)
            news = trail.read()
        self._read += len(news)
        self._runs += news.count(b"began 1/")
        return self._runs


def judge(rota, evidence):
    """Every fault, those too that show only as the server leaves."""
    found = list(faults(evidence))
    tasks = [pid for pid in rota.processes() if b"ROTA_TASK=" in read(f"/proc/{pid}/environ")]
    found += [f"process {pid} of a task is left" for pid in tasks]
    rota("server", "stop")
    try:
        until(lambda: not rota.processes())
    except AssertionError:
        found.append(f"the processes {rota.processes()} outlive the server")
    for runner in {note.runner for note in evidence.trail}:
        found += [f"{path} is left" for path in Path(temp_dir()).glob(f"rota-{runner}-*")]
    if len(spools := list((rota.home / "runners").iterdir())) > 1:
        found.append(f"{len(spools)} spools are left")
    if "Traceback" in (log := rota.server_log()):
        found.append(f"the server logged a bug: {log[log.index('Traceback') :][:3000]}")
    with closing(sqlite3.connect(rota.home / "rota.db")) as database:
        found += [row for (row,) in database.execute("PRAGMA integrity_check") if row != "ok"]
    return found
