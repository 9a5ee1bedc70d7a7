import pytest

from rota.engines.interface import RefusedError
from rota.model.description import Cause
from tests.engines.driving import caused, ended
from tests.support.clusters import only
from tests.support.waiting import until

pytestmark = pytest.mark.parametrize("cluster", only("slurm"), indirect=True)


def test_requests_and_options_reach_slurm_from_inside_another_job(cluster, engine, monkeypatch):
    inherited = {"SLURM_MEM_PER_CPU": "9", "SLURM_JOB_ID": "1", "SBATCH_TIMELIMIT": "1"}
    for name, value in (inherited | {"SQUEUE_PARTITION": "short"}).items():
        monkeypatch.setenv(name, value)
    comment = """a "b" 'c' \\ #d $e"""
    elements = engine.submit(
        ["srun", "sh", "-c", "echo $SLURMD_NODENAME $SLURM_CPUS_PER_TASK"],
        options={"nodes": "2", "partition": "long", "comment": comment, "log": "0"},
        cpus=2,
        mem_mib=100,
        time_s=3601,
        resources=(("matlab", 1),),
    )
    (seen,) = engine.until(elements, ended)
    assert sorted(engine.stdout(elements[0]).splitlines()) == ["n1 2", "n2 2"]
    shown = cluster.run("scontrol", "show", "job", seen.native_id)
    for fact in "TimeLimit=01:01:00", "MinMemoryNode=100M", "Licenses=matlab:1", "Requeue=0":
        assert fact in shown
    assert f"Comment={comment}" in shown


def test_what_slurm_will_never_run_is_told_in_its_words(engine):
    with pytest.raises(RefusedError, match="invalid partition specified: nope"):
        engine.submit(options={"partition": "nope"})
    with pytest.raises(RefusedError, match="Memory specification can not be satisfied"):
        engine.submit(mem_mib=10**6)
    with pytest.raises(RefusedError, match="unrecognized option '--spank'"):
        engine.submit(options={"slurm.spank": True})
    (seen,) = engine.until(engine.submit(time_s=3600), caused)
    assert seen.cause is Cause.REFUSED
    assert seen.reason.startswith(("PartitionTimeLimit: ", "PartitionConfig: "))
    short, long = sorted(engine.call("describe").queues, key=lambda queue: queue.max_time_s)
    assert (short.name, short.default, short.max_time_s, short.waiting) == ("short", True, 600, 1)
    assert (long.name, long.max_time_s, long.waiting) == ("long", 86400, 0)

    engine.folder += "/missing"
    assert engine.until(engine.submit(), ended)[0].cause is Cause.FAILED_TO_START


def test_preemption_a_hold_and_a_failed_node_are_named_and_nothing_is_requeued(cluster, engine):
    low, _ = engine.started(cpus=4, options={"partition": "long", "nodelist": "n1"})
    high, _ = engine.started(cpus=4, options={"nodelist": "n1"})
    assert engine.until(low, ended)[0].cause is Cause.PREEMPTED

    behind = engine.submit(cpus=4, options={"nodelist": "n1"})
    cluster.run("scontrol", "hold", engine.call("observe", behind)[behind[0]].native_id)
    assert engine.until(behind, caused)[0].cause is Cause.HELD

    try:
        cluster.run("scontrol", "update", "nodename=n2", "state=drain", "reason=test")
        assert engine.call("describe").units["cpus"].free == 0
        cluster.run("scontrol", "update", "nodename=n1", "state=down", "reason=test")
        assert engine.until(high, ended)[0].cause is Cause.NODE_FAILED
    finally:
        for node in "n1", "n2":  # One that is down may have come back by itself.
            cluster.run("scontrol", "update", f"nodename={node}", "state=resume", check=False)
    engine.call("cancel", behind)
    until(lambda: not cluster.jobs(), "an empty queue")
    until(lambda: engine.call("describe").units["cpus"].free == 8, "the node to return")
