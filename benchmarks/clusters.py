"""Trivial tasks through pilots, against one `sbatch` each, on a real Slurm.

Run it where `sbatch` works, with a folder that the nodes see: `clusters.py /scratch/me`.
Each round times both, from the first submission to the last end, so the pilots' own start counts.
Exits with 1 if a target is missed.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import harness
from harness import ROTA, Figure, output, rota_json, seconds

ROUNDS = 3
TASKS, JOBS = 1000, 100
"""`sbatch` gets fewer, and its time is divided by that."""
PILOTS = 'mode = "pilot"\npilot = {cpus = 4, time = "10m", max = 2, idle = "1m"}'


def await_none_queued(*filters: str) -> None:
    while output("squeue", "--noheader", "--me", *filters):
        time.sleep(0.1)


def sbatch_s_per_task() -> float:
    began, name = time.perf_counter(), f"baseline-{os.getpid()}"
    for _ in range(JOBS):
        output("sbatch", "--job-name", name, "--output", "/dev/null", "--wrap", "/bin/true")
    await_none_queued("--name", name)
    return (time.perf_counter() - began) / JOBS


def start(folder: str, settings: str) -> None:
    os.environ["ROTA_HOME"] = home = tempfile.mkdtemp(dir=folder)
    provider = f'engine = "slurm"\ndir = {json.dumps(home + "/dir")}\n{settings}'
    Path(home, "config.toml").write_text(
        f"[providers.local]\nenabled = false\n[providers.hpc]\n{provider}\n"
    )
    output(ROTA, "server", "start")


def pilots_s_per_task(folder: str) -> float:
    start(folder, PILOTS)
    try:
        return seconds(ROTA, "run", "--array", f"1-{TASKS}", "--", "/bin/true") / TASKS
    finally:
        output(ROTA, "server", "stop", "--cancel")
        await_none_queued()


def submissions_of_a_chain(folder: str) -> int:
    steps = [f"  s{at}: {{run: [/bin/true], after: s{at - 1}}}" for at in range(1, 10)]
    tasks = ", ".join(f"s{at}" for at in range(10))
    Path("chain.yaml").write_text("\n".join(["name: w\nsteps:\n  s0: {run: [/bin/true]}", *steps]))
    Path("rules.yaml").write_text(f'chains: {{all: {{workflow: w, tasks: "{tasks}"}}}}')
    start(folder, "")
    try:
        output(ROTA, "run", "--rules", "rules.yaml", "chain.yaml")
        return len({one["native_id"] for one in rota_json("allocs", 1)})
    finally:
        output(ROTA, "server", "stop", "--cancel")


def slurm() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as made:
        folder = os.path.abspath(made)
        os.chdir(folder)
        rounds = [(sbatch_s_per_task(), pilots_s_per_task(folder)) for _ in range(ROUNDS)]
        submissions = submissions_of_a_chain(folder)
    yield Figure("A task by sbatch, in ms", [1000 * theirs for theirs, _ in rounds])
    yield Figure("A task through pilots, in ms", [1000 * ours for _, ours in rounds])
    ratios = [theirs / ours for theirs, ours in rounds]
    yield Figure(f"{TASKS:,} tasks through pilots, in times faster", ratios, at_least=20)
    yield Figure("Submissions for a chain of 10", [submissions], at_most=1)


if __name__ == "__main__":
    sys.exit(harness.run([slurm], []))
