"""Against published schedules and figures. The benchmark has every trace at its full length."""

import json
from heapq import heappop, heappush

import pytest

from rota.client.scenarios import Choice, scenario, with_policy
from rota.sim.simulation import simulate, with_exact_estimates
from rota.sim.statistics import summarise
from tests.support import needs


def trace(name, policy):
    workload, config = scenario(Choice(str(needs.shared(f"data/swf/{name}.swf.gz"))))
    return workload, with_policy(config, policy)


def test_easy_with_exact_estimates_gives_the_published_figures():
    known = json.loads(needs.shared("data/swf/reference.json").read_text())["traces"]["KTH-SP2"]
    workload, config = trace("KTH-SP2", "easy")
    report = summarise(simulate(with_exact_estimates(workload), config))
    for key, value in known["easy_reference"]["easy_clairvoyant"]["order_pyss"].items():
        if key not in ("jobs", "cpu_s"):
            assert getattr(report, key) == pytest.approx(value, abs=1e-4), key


def test_fcfs_starts_each_job_as_soon_as_those_before_it_leave_room():
    workload, config = trace("SDSC-SP2", "fcfs")
    del workload.arrivals[1200:]
    expected, running, free, now = {}, [], workload.cpus, 0
    for job in workload.arrivals:
        cpus, now = job.spec.steps[0].request.cpus, max(now, job.time)
        while free < cpus:
            end, freed = heappop(running)
            now, free = max(now, end), free + freed
        expected[job.number], free = now, free - cpus
        heappush(running, (now + job.run_s[0], cpus))
    assert {one.job: one.started for one in simulate(workload, config).attempts} == expected


@pytest.mark.parametrize(
    "name",
    [
        "montage-chameleon-2mass-005d-001",
        "epigenomics-chameleon-hep-3seq-100k-001",
        "1000genome-chameleon-22ch-250k-001",
        "blast-chameleon-large-001",
        "rnaseq-dirt02-001",
    ],
)
def test_a_workflow_takes_its_critical_path_at_best(lab, name):
    known = json.loads(needs.shared("data/wfformat/summary.json").read_text())[f"{name}.json.gz"]
    path, shortest = needs.shared(f"data/wfformat/{name}.json.gz"), known["critical_path_s"]
    roomy, tight = lab.run(path, cpus=10**6), lab.run(path, cpus=4)
    assert roomy.tasks == tight.tasks == known["tasks"]
    assert roomy.makespan_s == pytest.approx(shortest, abs=1e-3)
    assert roomy.max_wait_s == 0
    assert tight.critical_path_s == pytest.approx(shortest, abs=1e-3)
    assert tight.makespan_s >= max(shortest, known["total_runtime_s"] / 4)
