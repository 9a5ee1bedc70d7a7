"""The ordeal at full size. `scripts/chaos` runs it."""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.chaos.ordeal import Ordeal, Size, judge, scratch_rota

_BLOWS = {
    "kill_server": 90,
    "kill_runner": 90,
    "kill_both": 20,
    "kill_slot": 20,
    "tear_journal": 10,
    "cut_power": 10,
    "full_disk": 10,
    "crowd": 10,
}


@click.command()
@click.option("--seed", type=int, help="By default, a new one.")
@click.option("--scale", type=click.FloatRange(0.1, 10), default=1, help="Of tasks and blows.")
def main(seed, scale):
    """Kill, fill and tear during a graph of 10,000 tasks, and check every promise."""
    seed = random.randrange(10**6) if seed is None else seed
    blows = {name: round(count * scale) for name, count in _BLOWS.items()}
    size = Size(round(2500 * scale), disk_mib=round(32 + 160 * scale), clients=50, blows=blows)
    print(f"seed {seed}", flush=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, scratch_rota(Path(folder), size) as rota:
        ordeal = Ordeal(rota, size, seed)
        evidence = ordeal.run()
        found = judge(rota, evidence)
    counts = {**ordeal.counts, **_counts(evidence), "seconds": round(time.monotonic() - began)}
    for name, count in {**counts, "faults": len(found)}.items():
        print(f"{count:>7,} {name.replace('_', ' ')}")
    sys.exit("\n".join(found[:50]) or 0)


def _counts(evidence):
    outcomes = Counter(one["outcome"] for task in evidence.tasks for one in task["attempts"])
    ends = Counter(note.task for note in evidence.trail if note.event == "ended")
    return {
        "submissions acknowledged": sum(visit.job is not None for visit in evidence.visits) + 1,
        "submissions not acknowledged": sum(visit.job is None for visit in evidence.visits),
        "jobs": len(evidence.jobs),
        "tasks": len(evidence.tasks),
        "runs in the trail": sum(note.event == "began" for note in evidence.trail),
        **{f"attempts {outcome}": count for outcome, count in outcomes.items()},
        "lost attempts that had reached their end": ends.total() - len(ends),
    }


main(prog_name="scripts/chaos")
