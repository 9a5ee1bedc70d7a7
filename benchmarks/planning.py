"""Planning grows linearly: 100,000 tasks in chains against 10,000.

Run `python benchmarks/planning.py`. It prints medians of interleaved runs, and exits 1 on a miss.
"Planning" is all that a client does before it submits. "Command" is the whole of
`rota plan --json`, which starts Python and writes out every task and batch too. Both keep one CPU
busy and wait for nothing, so their CPU time is taken, which other work on the machine spoils less.
"Steps" is planning again, for a job that is written out with a step for each task.
"""

import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from rota.client.prepare import prepare

SMALL, LARGE = 10_000, 100_000
MOST_GROWTH = 12
MOST_SECONDS = 5
ROUNDS, SLOW_ROUNDS = 7, 3
TASKS_IN_A_BATCH = 5

JOB = """
name: Align
rules: rules.yaml
params: {sample: {range: 1-%d}, depth: [10, 30]}
steps:
  trim: {each: sample, run: [trim, $sample]}
  map: {each: [sample, depth], after: trim, run: [map, $sample, $depth]}
  merge: {each: sample, after: map, run: [merge, $sample]}
  index: {each: sample, after: merge, run: [index, $sample]}
  report: {after: index, run: [report]}
"""
RULES = """
defaults: {time: 10m, queue: normal}
chains:
  align: {workflow: Align, tasks: "trim, map, merge"}
Align:
  map: {task_cpus: 8, mem: 16G, config_keys: threads 8 aligner}
  index: {skip: true}
"""
STEP_RULES = "chains: {align: {tasks: 'trim, map, sort, mark, index'}}"


def written_out(tasks: int) -> str:
    lines = ["name: Align", "rules: step_rules.yaml", "steps:"]
    for sample in range(tasks // TASKS_IN_A_BATCH):
        after = ""
        for rule in ("trim", "map", "sort", "mark", "index"):
            lines.append(f"  {rule}{sample}: {{rule: {rule}, run: [{rule}, s{sample}]{after}}}")
            after = f", after: {rule}{sample}"
    return "\n".join(lines)


def planning(job: Path, tasks: int) -> None:
    batches = prepare([str(job)], {}).job.batches
    if len(batches) * TASKS_IN_A_BATCH != tasks:
        sys.exit(f"{tasks:,} tasks gave {len(batches):,} batches")


def steps(job: Path, tasks: int) -> None:
    planning(job.with_suffix(".steps.yaml"), tasks)


def command(job: Path, tasks: int) -> None:
    argv = [sys.executable, "-m", "rota", "plan", str(job), "--json"]
    subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def meets_targets(work: Callable[[Path, int], None], jobs: dict[int, Path], times: int) -> bool:
    def seconds(tasks: int) -> float:
        gc.collect()
        start = cpu_seconds()
        work(jobs[tasks], tasks)
        return cpu_seconds() - start

    seconds(SMALL)
    rounds = [(seconds(SMALL), seconds(LARGE)) for _ in range(times)]
    small, large = map(median, zip(*rounds, strict=True))
    growth = median(large / small for small, large in rounds)
    met = growth <= MOST_GROWTH and large <= MOST_SECONDS
    print(
        f"{work.__name__:9} {SMALL:,} tasks {small:.3f} s, {LARGE:,} tasks {large:.3f} s "
        f"(at most {MOST_SECONDS}), {growth:.1f} times (at most {MOST_GROWTH}): "
        + ("met" if met else "MISSED")
    )
    return met


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROTA_HOME"] = f"{folder}/home"
        Path(folder, "rules.yaml").write_text(RULES)
        Path(folder, "step_rules.yaml").write_text(STEP_RULES)
        jobs = {tasks: Path(folder, f"{tasks}.yaml") for tasks in (SMALL, LARGE)}
        for tasks, path in jobs.items():
            path.write_text(JOB % (tasks // TASKS_IN_A_BATCH))
            path.with_suffix(".steps.yaml").write_text(written_out(tasks))
        met = [meets_targets(work, jobs, ROUNDS) for work in (planning, command)]
        met.append(meets_targets(steps, jobs, SLOW_ROUNDS))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
