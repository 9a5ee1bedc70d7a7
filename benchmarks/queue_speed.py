"""How fast the queue is, through the installed command and with durability on.

Each figure is the median over rounds in which rota and its baseline run back to back.
Exits with 1 if a target is missed. Name benchmarks to run only those.
"""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROTA = str(Path(sysconfig.get_path("scripts")) / "rota")
ROUNDS = 7


class Figure(NamedTuple):
    name: str
    values: list[float]
    at_least: float = 0
    at_most: float = float("inf")


def seconds(*argv: str, stdin: str = "") -> float:
    began = time.perf_counter()
    subprocess.run(argv, input=stdin, text=True, capture_output=True, check=True)
    return time.perf_counter() - began


def xargs(tasks: int, slots: int) -> float:
    return seconds("xargs", f"-P{slots}", "-n1", "/bin/true", stdin="x\n" * tasks)


@contextmanager
def server() -> Iterator[Path]:
    """A warm server with two slots, in a new home on the disk that holds the temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROTA_HOME"] = folder
        Path(folder, "config.toml").write_text("[providers.local]\ncpus = 2\n")
        try:
            seconds(ROTA, "run", "--", "/bin/true")
            yield Path(folder)
        finally:
            seconds(ROTA, "server", "stop", "--cancel")


def independent() -> list[Figure]:
    command = (ROTA, "run", "--array", "1-5000", "--", "/bin/true")
    with server():
        ratios = [xargs(5000, 2) / seconds(*command) for _ in range(ROUNDS)]
    return [Figure("5,000 independent tasks, relative to xargs -P2", ratios, at_least=0.30)]


def chain() -> list[Figure]:
    steps = [f"  s{at}: {{run: [/bin/true], after: s{at - 1}}}" for at in range(1, 500)]
    with server() as folder:
        job = folder / "chain.yaml"
        job.write_text("\n".join(["steps:", "  s0: {run: [/bin/true]}", *steps]))
        ratios = [xargs(500, 1) / seconds(ROTA, "run", str(job)) for _ in range(ROUNDS)]
    return [Figure("A chain of 500, relative to xargs -P1", ratios, at_least=0.15)]


def status() -> list[Figure]:
    with server():
        ratios = [
            seconds(ROTA, "status", "--json") / seconds(sys.executable, "-c", "pass")
            for _ in range(5 * ROUNDS)
        ]
    return [Figure("rota status --json, in times python -c pass", ratios, at_most=12)]


def million() -> list[Figure]:
    times, sizes = [], []
    for _ in range(ROUNDS):
        with server():
            times.append(seconds(ROTA, "submit", "--array", "1-1000000", "--", "/bin/true"))
            sizes.append(peak_server_mib())
    return [
        Figure("Submit an array of 1,000,000, in seconds", times, at_most=1),
        Figure("The server's peak memory then, in MiB", sizes, at_most=150),
    ]


def peak_server_mib() -> float:
    pid = json.loads(subprocess.check_output([ROTA, "server", "status", "--json"]))["pid"]
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


BENCHMARKS: dict[str, Callable[[], list[Figure]]] = {
    run.__name__: run for run in (independent, chain, status, million)
}


def main() -> int:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.pop("ROTA_SERVER", None)
    # The targets are for two CPUs, which rota's own processes share with the tasks.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    missed = False
    for name in sys.argv[1:] or BENCHMARKS:
        for figure in BENCHMARKS[name]():
            median = statistics.median(figure.values)
            met = figure.at_least <= median <= figure.at_most
            target = f">= {figure.at_least:g}" if figure.at_least else f"<= {figure.at_most:g}"
            spread = f"{min(figure.values):.2f} to {max(figure.values):.2f}"
            print(
                f"{figure.name}: {median:.2f} ({spread}); {'meets' if met else 'MISSES'} {target}"
            )
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
