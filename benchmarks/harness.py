"""What the benchmarks share: a scratch server, timing, and figures held to their targets."""

import json
import os
import statistics
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

ROTA = str(Path(sysconfig.get_path("scripts")) / "rota")
SLOTS = 2
_UNBOUNDED = float("inf")


class Figure(NamedTuple):
    """Judged by the median of its values. Without a bound it is only shown."""

    name: str
    values: list[float]
    at_least: float = 0
    at_most: float = _UNBOUNDED

    @property
    def met(self) -> bool:
        return self.at_least <= statistics.median(self.values) <= self.at_most

    def __str__(self) -> str:
        text = f"{self.name}: {statistics.median(self.values):,.2f}"
        if len(self.values) > 1:
            text += f" ({min(self.values):,.2f} to {max(self.values):,.2f})"
        if not self.at_least and self.at_most == _UNBOUNDED:
            return text
        target = f">= {self.at_least:g}" if self.at_least else f"<= {self.at_most:g}"
        return f"{text}; {'meets' if self.met else 'MISSES'} {target}"


def run(benchmarks: Iterable[Callable[[], Iterable[Figure]]], names: Sequence[str]) -> int:
    """Run those named, or all. The exit status is 1 if a target is missed."""
    known = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if unknown := set(names) - set(known):
        raise SystemExit(f"No benchmark is called {min(unknown)}. There are: {', '.join(known)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.pop("ROTA_SERVER", None)
    # The targets are for two CPUs, which rota's own processes share with the tasks.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:SLOTS])
    missed = False
    for name in names or known:
        for figure in known[name]():
            print(figure, flush=True)
            missed |= not figure.met
    return int(missed)


def output(*argv: object, stdin: str = "") -> str:
    words = list(map(str, argv))
    done = subprocess.run(words, input=stdin, text=True, capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def seconds(*argv: object, stdin: str = "") -> float:
    began = time.perf_counter()
    output(*argv, stdin=stdin)
    return time.perf_counter() - began


def rota_json(*arguments: object) -> Any:
    return json.loads(output(ROTA, *arguments, "--json"))


@contextmanager
def server() -> Iterator[Path]:
    """A warm server with two slots, in a new home on the disk that holds the temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROTA_HOME"] = folder
        Path(folder, "config.toml").write_text(f"[providers.local]\ncpus = {SLOTS}\n")
        try:
            output(ROTA, "run", "--", "/bin/true")
            yield Path(folder)
        finally:
            output(ROTA, "server", "stop", "--cancel")


def server_mib(field: str = "VmHWM") -> float:
    """Its peak, or with `VmRSS` its present size."""
    status = Path(f"/proc/{rota_json('server', 'status')['pid']}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024
