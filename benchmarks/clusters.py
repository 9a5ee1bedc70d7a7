"""Trivial tasks through pilots, against one `sbatch` each, on a real Slurm.

Run it where `sbatch` works, with a folder that the nodes see: `clusters.py /scratch/me`.
Each round times both, from the first submission to the last end, so the pilots' own start counts.
Exits with 1 if a target is missed.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import ROTA, output, seconds

ROUNDS = 3
TASKS, JOBS = 1000, 100
"""`sbatch` gets fewer, and its time is divided by that."""
TARGET = 20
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
        return len({one["native_id"] for one in json.loads(output(ROTA, "allocs", "--json", "1"))})
    finally:
        output(ROTA, "server", "stop", "--cancel")


def main() -> int:
    os.environ.pop("ROTA_SERVER", None)
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as made:
        folder = os.path.abspath(made)
        os.chdir(folder)
        rounds = [(sbatch_s_per_task(), pilots_s_per_task(folder)) for _ in range(ROUNDS)]
        submissions = submissions_of_a_chain(folder)
    ratios = [theirs / ours for theirs, ours in rounds]
    ratio = statistics.median(ratios)
    theirs_ms, ours_ms = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"A task takes {theirs_ms:.0f} ms by sbatch, and {ours_ms:.1f} ms through pilots")
    print(
        f"{TASKS:,} tasks through pilots, in times faster: {ratio:.0f} "
        f"({min(ratios):.0f} to {max(ratios):.0f}); {_verdict(ratio >= TARGET)} >= {TARGET}"
    )
    print(f"Submissions for a chain of 10: {submissions}; {_verdict(submissions == 1)} 1")
    return int(ratio < TARGET or submissions != 1)


def _verdict(met: bool) -> str:
    return "meets" if met else "MISSES"


if __name__ == "__main__":
    sys.exit(main())
