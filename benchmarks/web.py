"""How soon pages answer about very large things, and what open pages cost the queue.

The job that waits, the graph and the small jobs are submitted. The finished million is written
through the store, as its run would have left it, and the log is written in place.
Exits with 1 if a target is missed. It needs 2 GB in the temporary folder.
"""

import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import harness
from harness import ROTA, Figure, rota_json, seconds, server
from msgspec.structs import replace

from rota.model import records
from rota.model.commit import Commit
from rota.model.job import Request
from rota.model.ranges import RangeSet
from rota.model.records import CHUNK, Phase
from rota.model.states import JobState, Outcome, TaskState
from rota.store.store import Store

TASKS, STEPS, LOG_BYTES = 1_000_000, 2000, 2**30
FAILING = 100
"""One task in this many of the finished job has failed."""
WITHIN_MS = 300
ROUNDS = 5


def rota(*args: str) -> str:
    return harness.output(ROTA, *args).strip()


class Browser:
    def __init__(self) -> None:
        url = rota_json("ui")["url"]
        self._base = url.partition("/login")[0]
        direct, cookies = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        self._opener = urllib.request.build_opener(direct, cookies)
        began = time.perf_counter()
        self._opener.open(url).close()
        self.login_s = time.perf_counter() - began
        """It ends at the overview, which is the first to read the finished job."""

    def get(self, path: str, refreshing: bool = False) -> tuple[float, float]:
        """How long it took, and how long an open page would now rest."""
        began = time.perf_counter()
        headers = {"Rota-Refresh": "1"} if refreshing else {}
        with self._opener.open(urllib.request.Request(self._base + path, None, headers)) as reply:
            reply.read()
            return time.perf_counter() - began, float(reply.headers.get("rota-refresh", 1))


def finish(home: Path, job: int) -> None:
    with closing(Store(str(home / "rota.db"))) as store:
        counters, record = store.snapshot().counters, store.job(job)
        assert record is not None
        for chunk in range(-(-TASKS // CHUNK)):
            store.commit(_ran(job, chunk, counters.allocation + 1, record.submitted))
        failed = len(range(0, TASKS, FAILING))
        counts = {TaskState.SUCCEEDED: TASKS - failed, TaskState.FAILED: failed}
        ended = replace(record, state=JobState.FAILED, counts=counts, finished=time.time())
        ended.started, ended.chunk = record.submitted, CHUNK
        counters = counters._replace(allocation=counters.allocation + TASKS)
        store.commit(Commit(jobs=[ended], counters=counters))


def _ran(job: int, chunk: int, first_allocation: int, began: float) -> Commit:
    commit, positions = Commit(), range(chunk * CHUNK, min((chunk + 1) * CHUNK, TASKS))
    for at in positions:
        task, number = {"step": 0, "position": at}, first_allocation + at
        start, failed = began + at / 10**5, at % FAILING == 0
        outcome, common = (
            Outcome.EXIT if failed else Outcome.SUCCEEDED,
            {"job": job, "machine": "local", "finished": start + 0.001},
        )
        member = records.Member(**task, attempt=1, started=start, outcome=outcome)
        commit.attempts.append(
            records.AttemptRecord(
                **task,
                **common,
                number=1,
                allocation=number,
                started=start,
                outcome=outcome,
                exit_code=int(failed),
            )
        )
        commit.allocations.append(
            records.AllocationRecord(
                **common, id=number, request=Request(), members=[member], shape=0, created=start
            )
        )
        if failed:
            commit.tasks.append(records.TaskRecord(job=job, **task, attempts=1, allocation=number))
            commit.history.append(records.HistoryRecord(job, 0, at, start, "failed", "no retries"))
    bad = RangeSet.each(at for at in positions if at % FAILING == 0)
    good = RangeSet.span(positions.start, positions.stop) - bad
    phases = {Phase.FAILED: list(bad.spans()), Phase.SUCCEEDED: list(good.spans())}
    commit.chunks.append(records.ChunkRecord(job=job, step=0, chunk=chunk, phases=phases))
    return commit


def fill(home: Path) -> list[str]:
    """The pages to time. Job 1 is the server's warm-up."""
    million = ("submit", "--hold", "--array", f"1-{TASKS}", "--", "/bin/true")
    waiting, finished = rota(*million), rota(*million)
    steps = [f"  s{at}: {{run: [/bin/true], after: s{(at - 1) // 2}}}" for at in range(1, STEPS)]
    (home / "graph.yaml").write_text("\n".join(["steps:", "  s0: {run: [/bin/true]}", *steps]))
    graph, old_graph = (rota("submit", "--hold", str(home / "graph.yaml")) for _ in range(2))
    rota("cancel", old_graph)
    rota("wait", noisy := rota("submit", "--", "echo", "hello"))
    [log] = (home / "logs" / noisy).rglob("*.out")
    with log.open("wb") as file:
        file.writelines([b"0123456789abcde\n" * 2**16] * (LOG_BYTES // 2**20))
    rota("server", "stop")
    finish(home, int(finished))
    rota("server", "start")
    last, output = f"page={TASKS}", f"/tasks/{noisy}/echo:0"
    return [
        *(f"/jobs/{finished}{tab}" for tab in ("", "/allocations", "/versions")),
        *(f"/jobs/{finished}/tasks?{query}" for query in ("", last, f"state=failed&{last}")),
        *(f"/tasks/{finished}/true:{TASKS}", f"/allocations/a{TASKS // 2}"),
        *(f"/jobs/{waiting}", f"/jobs/{waiting}/tasks?{last}"),
        *(f"/jobs/{graph}", f"/jobs/{graph}/tasks?{last}", f"/jobs/{old_graph}?{last}"),
        *(output, f"{output}?offset={LOG_BYTES // 2}"),
        *("/", "/jobs?q=true", "/providers", "/shares", "/metrics"),
    ]


@contextmanager
def watched(browser: Browser, paths: list[str]) -> Iterator[None]:
    """Each page asks for itself as often as the script in it would."""
    closed = threading.Event()

    def watch(path: str) -> None:
        while not closed.wait(browser.get(path, refreshing=True)[1]):
            pass

    threads = [threading.Thread(target=watch, args=(path,)) for path in paths]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        closed.set()
        for thread in threads:
            thread.join()


def pages() -> Iterator[Figure]:
    with server() as home:
        paths = fill(home)
        browser = Browser()
        login = [1000 * browser.login_s]
        yield Figure("Logging in to a new server, in ms", login, at_most=WITHIN_MS)
        for path in paths:
            slowest = max(1000 * browser.get(path)[0] for _ in range(ROUNDS))
            yield Figure(f"{path}, the slowest view in ms", [slowest], at_most=WITHIN_MS)
        work, ratios = (ROTA, "run", "--array", "1-5000", "--", "/bin/true"), []
        for _ in range(ROUNDS):
            alone_s = seconds(*work)
            with watched(browser, ["/", "/jobs", "/providers", paths[0], paths[0] + "/tasks"]):
                ratios.append(alone_s / seconds(*work))
    yield Figure("5,000 tasks with five pages open, relative to none", ratios, at_least=0.9)


if __name__ == "__main__":
    sys.exit(harness.run([pages], []))
