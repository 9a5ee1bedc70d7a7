"""Large jobs, through the real command: submitting graphs and sweeps, running them, and planning.

Run `python benchmarks/planning.py [NAME...]`. It exits 1 on a miss. A submission is timed from the
command's start to its end, on a fresh server that has run one task. Each graph is written out with
a step for each task, and each step has arguments of its own. Until a job has been measured, a task
that holds both slots keeps it from starting.
"""

import gc
import os
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import harness
from harness import ROTA, SLOTS, Figure, output, seconds, server_mib

from rota.client.prepare import prepare

GRAPH, SWEEP, RUN = 100_000, 1_000_000, 20_000
ROUNDS = 3
CHAIN = 500
TASKS_IN_A_BATCH = 5

Edges = list[list[int]]
"""For each step, those that it waits for."""


def irregular(steps: int) -> Edges:
    """Up to four of the 5,000 before."""
    rng = random.Random(1)
    return [
        sorted({rng.randrange(max(0, at - 5000), at) for _ in range(rng.randrange(5) if at else 0)})
        for at in range(steps)
    ]


def chain(steps: int) -> Edges:
    return [[at - 1] if at else [] for at in range(steps)]


def fan(steps: int) -> Edges:
    """All but two wait for the first, and the last waits for those."""
    return [[], *[[0]] * (steps - 2), list(range(1, steps - 1))]


def apart(steps: int) -> Edges:
    return [[]] * steps


def in_braces(edges: Edges, extra: Callable[[int], str] = lambda _: "") -> str:
    lines = ["steps:"]
    for at, earlier in enumerate(edges):
        after = f", after: [{', '.join(f's{one}' for one in earlier)}]" if earlier else ""
        lines.append(f"  s{at}: {{run: [/bin/true, --in, x{at}.dat]{after}{extra(at)}}}")
    return "\n".join(lines)


def in_blocks(edges: Edges) -> str:
    """As `yaml.dump` writes it, in the order of the names. With shell text, and eight requests."""
    steps = []
    for at, earlier in enumerate(edges):
        after = "    after:\n" + "".join(f"    - s{one}\n" for one in earlier) if earlier else ""
        steps.append(f"  s{at}:\n{after}    mem: {at % 8 + 1}00M\n    run: true --in x{at}.dat\n")
    return "defaults: {time: 10m}\nsteps:\n" + "".join(sorted(steps))


def as_dag(edges: Edges) -> str:
    lines = ["SUBMIT-DESCRIPTION one {", "executable = /bin/true", "arguments = --in $(x)", "}"]
    for at, earlier in enumerate(edges):
        lines += [f"JOB s{at} one", f'VARS s{at} x="x{at}.dat"']
        if earlier:
            lines.append(f"PARENT {' '.join(f's{one}' for one in earlier)} CHILD s{at}")
    return "\n".join(lines)


@contextmanager
def written(text: str, name: str = "job.yaml") -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_text(text)
        yield path


@contextmanager
def busy_server() -> Iterator[Path]:
    with harness.server() as home:
        output(ROTA, "submit", "--cpus", SLOTS, "--", "sleep", "1h")
        yield home


def stored_kib(home: Path) -> float:
    """The database, once its log has been written back."""
    with closing(sqlite3.connect(f"file:{home / 'rota.db'}?mode=ro", uri=True)) as database:
        [(size,)] = database.execute("SELECT * FROM pragma_page_count")
        [(page,)] = database.execute("SELECT * FROM pragma_page_size")
    return float(size * page / 1024)


def submitted(name: str, job: Path, rounds: int = ROUNDS) -> Iterator[Figure]:
    times, kept, peaks, stored = [], [], [], []
    for _ in range(rounds):
        with busy_server() as home:
            before, database = server_mib("VmRSS"), stored_kib(home)
            times.append(seconds(ROTA, "submit", job))
            kept.append((server_mib("VmRSS") - before) * 1024 / GRAPH)
            peaks.append((server_mib() - before) * 1024 / GRAPH)
            stored.append((stored_kib(home) - database) / GRAPH)
    yield Figure(f"Submit {name}, s", times, at_most=5)
    yield Figure("  server's growth, KiB a task", kept, at_most=1)
    yield Figure("  at its peak", peaks, at_most=1)
    yield Figure("  database's growth, KiB a task", stored, at_most=1)


def graphs() -> Iterator[Figure]:
    for name, text in {
        "an irregular graph": in_braces(irregular(GRAPH)),
        "the same in blocks, out of order": in_blocks(irregular(GRAPH)),
        "a chain": in_braces(chain(GRAPH)),
        "a fan out and in": in_braces(fan(GRAPH)),
        "independent steps": in_braces(apart(GRAPH)),
    }.items():
        with written(text) as job:
            yield from submitted(f"{name} ({GRAPH:,} steps)", job)


def other_graphs() -> Iterator[Figure]:
    """What takes more work for each step."""
    with written(as_dag(irregular(GRAPH)), "job.dag") as job:
        yield from submitted("the irregular graph as a DAGMan file", job, rounds=1)
    with written(in_braces(irregular(GRAPH), lambda at: f", outputs: out/{at}")) as job:
        yield from submitted("the irregular graph with outputs", job, rounds=1)


def questions() -> Iterator[Figure]:
    with written(in_braces(irregular(GRAPH))) as path, busy_server():
        job, last = output(ROTA, "submit", path).strip(), f"s{GRAPH - 1}"
        for words in (
            ("status",),
            ("status", job),
            ("tasks", job),
            ("why", job),
            ("why", f"{job}/{last}"),
            ("server", "restart"),
        ):
            times = [seconds(ROTA, *words) for _ in range(ROUNDS)]
            yield Figure(f"rota {' '.join(words)} with the irregular graph queued, s", times)


def running() -> Iterator[Figure]:
    """A cost for each task that grew with the number of steps would show in the ratios."""
    sweep = f"params: {{i: {{range: 1-{RUN}}}}}\nsteps: {{s: {{each: i, run: [/bin/true, $i]}}}}"

    def rate(text: str, tasks: int) -> float:
        with written(text) as job, harness.server():
            return tasks / seconds(ROTA, "run", job)

    yield Figure(f"Run a sweep of {RUN:,}, tasks a second", [rate(sweep, RUN)])
    for name, shape in (("an irregular graph", irregular), ("a fan", fan)):
        small, large = (rate(in_braces(shape(steps)), steps) for steps in (GRAPH // 10, GRAPH))
        yield Figure(f"Run {name} of {GRAPH:,}, tasks a second", [large])
        yield Figure(f"  relative to one of {GRAPH // 10:,}", [large / small], at_least=0.8)


def sweeps() -> Iterator[Figure]:
    steps = "steps: {a: {each: item, run: [a, $x]}, b: {each: item, after: a, run: [b, $x]}}"
    values = [f"sample{at:07}" for at in random.Random(1).sample(range(SWEEP), SWEEP)]
    for source, data in {
        f"range: 1-{SWEEP}": "",
        "lines: data": "\n".join(values),
        "csv: data": "\n".join(["x", *values]),
    }.items():
        name = "item" if source.startswith("csv") else "x"
        text = f"params: {{{name}: {{{source}}}}}\n{steps.replace('item', name)}"
        times, peaks = [], []
        with written(text) as job:
            job.with_name("data").write_text(data)
            for _ in range(ROUNDS):
                with busy_server():
                    times.append(seconds(ROTA, "submit", job))
                    peaks.append(server_mib())
        kind = source.partition(":")[0]
        yield Figure(f"Submit a two-step sweep of {SWEEP:,} from {kind}, s", times, at_most=2)
        yield Figure("  server's peak, MiB", peaks, at_most=150)


def small_jobs() -> Iterator[Figure]:
    for steps in (1, CHAIN):
        with written(in_braces(chain(steps))) as job, busy_server():
            times = [seconds(ROTA, "submit", job) * 1000 for _ in range(7)]
        yield Figure(f"Submit a chain of {steps}, ms", times)


SWEPT_CHAINS = """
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
SWEPT_RULES = """
defaults: {time: 10m, queue: normal}
chains:
  align: {workflow: Align, tasks: "trim, map, merge"}
Align:
  map: {task_cpus: 8, mem: 16G, config_keys: threads 8 aligner}
  index: {skip: true}
"""
WRITTEN_RULES = "chains: {align: {tasks: 'trim, map, sort, mark, index'}}"


def written_chains(samples: int) -> str:
    lines = ["name: Align", "rules: rules.yaml", "steps:"]
    for sample in range(samples):
        after = ""
        for rule in ("trim", "map", "sort", "mark", "index"):
            lines.append(f"  {rule}{sample}: {{rule: {rule}, run: [{rule}, s{sample}]{after}}}")
            after = f", after: {rule}{sample}"
    return "\n".join(lines)


def batches() -> Iterator[Figure]:
    """All that a client does before it submits, for tasks that rules put in batches."""

    def cpu_s(text: str, rules: str, tasks: int) -> float:
        with written(text) as job:
            job.with_name("rules.yaml").write_text(rules)
            os.environ["ROTA_HOME"] = str(job.with_name("home"))
            gc.collect()
            began = time.process_time()
            planned = prepare([str(job)], {})
            taken = time.process_time() - began
        if len(planned.job.batches) * TASKS_IN_A_BATCH != tasks:
            sys.exit(f"{tasks:,} tasks gave {len(planned.job.batches):,} batches")
        return taken

    forms: dict[str, tuple[Callable[[int], str], str]] = {
        "with each": (SWEPT_CHAINS.__mod__, SWEPT_RULES),
        "written out": (written_chains, WRITTEN_RULES),
    }
    for name, (write, rules) in forms.items():
        rounds = [
            [cpu_s(write(n // TASKS_IN_A_BATCH), rules, n) for n in (GRAPH // 10, GRAPH)]
            for _ in range(ROUNDS)
        ]
        yield Figure(
            f"Plan {GRAPH:,} tasks in chains, {name}, s", [r[1] for r in rounds], at_most=5
        )
        yield Figure(f"  relative to {GRAPH // 10:,}", [b / a for a, b in rounds], at_most=12)


if __name__ == "__main__":
    every = [graphs, other_graphs, questions, running, sweeps, small_jobs, batches]
    sys.exit(harness.run(every, sys.argv[1:]))
