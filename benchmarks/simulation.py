"""How true and how fast simulation is, through the installed command.

    python benchmarks/simulation.py DATA [BENCHMARK...]

DATA is a folder with `swf/` (the traces and `reference.json`). Times are CPU seconds of whole
commands. `accasim` needs ACCASIM_PYTHON, a Python 3.9 with `pip install accasim`, and takes
minutes. Exits with 1 if a target is missed.
"""

import gzip
import json
import os
import resource
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial, update_wrapper
from pathlib import Path

import harness
from harness import ROTA, Figure, output, rota_json, server

TRACES = ("KTH-SP2", "CTC-SP2", "SDSC-SP2")
ROUNDS = 3

ACCASIM = """
import sys
from accasim.base.allocator_class import FirstFit
from accasim.base.scheduler_class import FirstInFirstOut
from accasim.base.simulator_class import Simulator

trace, system, results = sys.argv[1:]
Simulator(
    trace, system, FirstInFirstOut(FirstFit()), RESULTS_FOLDER_PATH=results
).start_simulation()
"""
PIPELINE = """
params: {sample: {range: 1-6}}
steps:
  trim: {each: sample, run: [sleep, "1"], time: 1s}
  map: {each: sample, after: trim, run: [sleep, "2"], time: 2s}
  merge: {after: map, run: [sleep, "3"], time: 3s, cpus: 2}
"""


def cpu_seconds(*argv: object) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    output(*argv)
    return spent() - before


def simulating(*arguments: object) -> float:
    return cpu_seconds(ROTA, "simulate", *arguments, "--json")


def quality(data: Path) -> Iterator[Figure]:
    """The three traces against their published figures, and `fair` against `easy`."""
    reference = json.loads((data / "swf/reference.json").read_text())["traces"]
    slowdown, ratios = "mean_bounded_slowdown", []
    for name in TRACES:
        trace, known = data / f"swf/{name}.swf.gz", reference[name]["easy_reference"]
        fcfs, easy, fair = rota_json("simulate", trace, "--policy", "fcfs,easy,fair")
        exact = rota_json("simulate", trace, "--policy", "easy", "--exact-estimates")
        for title, ours, key, slack in (
            ("fcfs", fcfs, "fcfs", 0),
            ("easy with exact estimates", exact, "easy_clairvoyant", 0),
            ("easy", easy, "easy", 0.02),
        ):
            theirs = known[key]["order_pyss"][slowdown]
            margin = slack * theirs or 0.005
            yield Figure(f"{name}, {title}", [ours[slowdown]], theirs - margin, theirs + margin)
        ratios.append(fair[slowdown] / easy[slowdown])
        yield Figure(f"{name}, fair's slowdown relative to easy's", ratios[-1:], at_most=1)
        longest = fair["max_wait_s"] / easy["max_wait_s"]
        yield Figure(f"{name}, fair's longest wait relative to easy's", [longest], at_most=2)
    mean = statistics.geometric_mean(ratios)
    yield Figure("fair's slowdown relative to easy's, geometric mean", [mean], at_most=0.7)


def agreement(_: Path) -> Iterator[Figure]:
    with server() as folder:
        job = folder / "pipeline.yaml"
        job.write_text(PIPELINE)
        simulated = rota_json("simulate", job)["makespan_s"]
        # The simulation takes each task's time for its length, and the real run for its limit.
        limits = [f"--set={step}.time=1m" for step in ("trim", "map", "merge")]
        output(ROTA, "run", *limits, job)
        real = rota_json("report", "last")["makespan_s"]
    yield Figure(
        "A real pipeline's makespan, relative to its simulation", [real / simulated], 0.9, 1.1
    )


def speed(data: Path) -> Iterator[Figure]:
    trace = data / "swf/KTH-SP2.swf.gz"
    ratios = [
        simulating(trace, "--policy", "easy") / simulating(trace, "--policy", "fcfs")
        for _ in range(ROUNDS)
    ]
    yield Figure("KTH-SP2, the cost of easy relative to fcfs", ratios, at_most=2)
    for policy in ("fcfs", "easy", "fair"):
        few, many = (
            simulating("synthetic", "--policy", policy, "--jobs", n) for n in (10**4, 10**5)
        )
        yield Figure(f"100,000 jobs relative to 10,000, under {policy}", [many / few], at_most=12)


def accasim(data: Path) -> Iterator[Figure]:
    trace = data / "swf/KTH-SP2.swf.gz"
    system = {
        "equivalence": {"processor": {"core": 1}},
        "groups": {"node": {"core": 1, "mem": 10**6}},
        "resources": {"node": 100},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "trace.swf").write_text("".join(cleaned(trace)))
        (folder / "system.json").write_text(json.dumps(system))
        (folder / "run.py").write_text(ACCASIM)
        files = (folder / one for one in ("run.py", "trace.swf", "system.json", "results"))
        ours = [simulating(trace, "--policy", "fcfs") for _ in range(2)]
        theirs = cpu_seconds(os.environ["ACCASIM_PYTHON"], *files)
        ours += [simulating(trace, "--policy", "fcfs") for _ in range(2)]
    print(f"AccaSim took {theirs:.1f} s, and rota {statistics.median(ours):.2f} s")
    yield Figure("KTH-SP2 under fcfs, times faster than AccaSim", [theirs / s for s in ours], 15)


def cleaned(trace: Path) -> Iterator[str]:
    """The jobs that rota keeps, as it reads them."""
    from rota.formats.swf import read_swf

    for job in read_swf(gzip.decompress(trace.read_bytes()).decode(), trace.name).arrivals:
        asked, (run_s,) = job.spec.steps[0].request, job.run_s
        yield (
            f"{job.number} {job.time:.0f} -1 {run_s:.0f} {asked.cpus} -1 1 {asked.cpus} "
            f"{asked.time_s} 1 1 {job.owner[1:]} 1 1 1 1 -1 -1\n"
        )


def main() -> int:
    if not sys.argv[1:]:
        sys.exit(__doc__)
    possible = [quality, agreement, speed] + ([accasim] if "ACCASIM_PYTHON" in os.environ else [])
    on_data = (update_wrapper(partial(one, Path(sys.argv[1])), one) for one in possible)
    return harness.run(on_data, sys.argv[2:])


if __name__ == "__main__":
    sys.exit(main())
