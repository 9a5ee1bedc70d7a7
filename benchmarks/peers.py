"""Other tools' time for trivial tasks on two slots: `peers.py PEER independent|chain COUNT`.

`queue_speed.py` runs this in a network namespace that has only loopback, since some of them
listen on every address. Each is started and warmed before its clock starts, writes no log or
output files, and keeps no journal. It prints the seconds.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness import SLOTS

TRUE = ["/bin/true"]

Run = Callable[[int, bool], None]
"""Runs so many tasks, each after the one before if told to, and raises if any fails."""


def call_true(*_after: object) -> None:
    import subprocess  # Parsl sends a function without its module.

    subprocess.run(["/bin/true"], check=True)


@contextmanager
def parallel() -> Iterator[Run]:
    def run(count: int, chained: bool) -> None:
        argv = ["parallel", f"-j{1 if chained else SLOTS}", *TRUE]
        subprocess.run(argv, input=b"x\n" * count, check=True)

    yield run


@contextmanager
def hyperqueue() -> Iterator[Run]:
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    def run(count: int, chained: bool) -> None:
        job, last = Job(), []
        for _ in range(count):
            task = job.program(TRUE, stdout=None, stderr=None, deps=last)
            last = [task] * chained
        client.wait_for_jobs([client.submit(job)])

    with LocalCluster(worker_config=WorkerConfig(cores=SLOTS)) as cluster:
        client = cluster.client()
        yield run


@contextmanager
def dask() -> Iterator[Run]:
    from distributed import Client

    def run(count: int, chained: bool) -> None:
        stem = f"true{time.monotonic_ns()}"
        graph = {
            (stem, at): (call_true, (stem, at - 1)) if chained and at else (call_true,)
            for at in range(count)
        }
        client.get(graph, list(graph))

    with Client(
        n_workers=SLOTS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        yield run


@contextmanager
def parsl() -> Iterator[Run]:
    import parsl
    from parsl.executors import HighThroughputExecutor

    app = parsl.python_app(call_true)

    def run(count: int, chained: bool) -> None:
        futures = []
        for _ in range(count):
            futures.append(app(*futures[-1:] * chained))
        for future in futures:
            future.result()

    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=SLOTS)
    with parsl.load(parsl.Config([executor], initialize_logging=False)):
        yield run


PEERS = {peer.__name__: peer for peer in (parallel, hyperqueue, dask, parsl)}

if __name__ == "__main__":
    name, shape, count = sys.argv[1:]
    with PEERS[name]() as run_tasks:
        run_tasks(10, False)
        began = time.perf_counter()
        run_tasks(int(count), shape == "chain")
        print(time.perf_counter() - began)
