"""Pilots on each real engine, through the real command."""

import json

import pytest

from tests.clusters.lab import LISTEN, pilots
from tests.support.clusters import only
from tests.support.looking import asking


def test_pilots_carry_many_tasks_survive_a_removal_and_leave_when_idle(usual):
    lab, there = usual, ("--provider", "pilots")
    gated = lab.submit(*there, "--wrap", lab.gated("task"))
    asking(lambda: lab.attempts(gated), "the task to start")
    (pilot,) = lab.provider("pilots").machines  # One task needs no second.
    assert [holder.job for holder in pilot.holders] == [gated]
    # The pilot states no memory, so only the engine can have told it what it was granted.
    assert (pilot.units["cpus"].total, pilot.units["mem_mib"].total) == (2, 512)

    many = lab.submit(*there, "--array", "1-30", "--wrap", "echo $ROTA_INDEX")
    assert lab.finish(many) == {"succeeded"}
    assert len({attempt.machine for attempt in lab.attempts(many)}) <= 2
    assert lab.client.log_data(lab.tasks(many)[-1].id, "stdout", 1, 0) == b"30\n"

    lab.cluster.remove(pilot.pilot.native_id)
    lab.await_start("task", 2)
    lab.open("task")
    assert lab.finish(gated) == {"succeeded"}
    lost, _ = lab.attempts(gated)
    assert (lost.outcome, "was removed" in lost.message) == ("lost", True)

    lab.await_nothing_left()
    assert lab.provider("pilots").machines == []


@pytest.mark.parametrize("cluster", only("slurm"), indirect=True)
def test_a_pilot_connects_back_with_a_token_of_its_own_that_the_engine_never_sees(lab):
    lab.use(lab.table("hpc", pilots(most=1, idle="10m"), mode="pilot"), server=LISTEN)
    job = lab.submit("--wrap", lab.gated("task") + "; echo over")
    lab.await_start("task")
    (terms,) = lab.dir.rglob("terms*")
    token = json.loads(terms.read_text())["callback"]["token"]
    assert terms.stat().st_mode & 0o077 == 0
    (native_id,) = lab.cluster.jobs()
    listed = lab.cluster.run("scontrol", "show", "job", native_id)
    listed += lab.cluster.run("scontrol", "write", "batch_script", native_id, "-")
    assert ".pyz" in listed
    assert token.split("_")[2] not in listed
    assert [one["kind"] for one in lab.json("token", "list")] == ["runner"]

    lab("server", "restart")
    lab.open("task")
    assert lab.finish(job) == {"succeeded"}
    assert (lab.starts("task"), lab("logs", job).stdout) == (["1"], "over\n")
    assert all(path.stat().st_size == 0 for path in terms.parent.glob("notices*"))

    lab("server", "stop")  # With no work left, the idle pilot goes too.
    asking(lambda: not lab.cluster.jobs(), "the pilot to end")
    assert lab.json("token", "list") == []


@pytest.mark.parametrize("cluster", only("nomad"), indirect=True)
def test_pilots_that_cannot_start_are_sent_ever_less_often_and_show_their_stderr(lab):
    lab.use(lab.table("hpc", pilots(most=1), mode="pilot", python="/no/such/python"))
    job = lab.submit("--", "true")
    failures = asking(lambda: (found := lab.provider().failures)[1:] and found, "two failures")
    assert failures[1].time - failures[0].time >= 2
    assert "/no/such/python" in lab("providers").stdout.partition("stderr ends")[2]
    asking(lambda: "/no/such/python" in lab.why(job), "the pause to be explained")
    assert "Set `python`" in lab("doctor", expect=1).stdout
    assert lab.attempts(job) == []


@pytest.fixture
def pool_config(cluster):
    """A function that adds to it, for one test."""
    path = cluster.root / "extra.conf"
    before = path.read_text()

    def add(settings):
        path.write_text(before + settings)
        cluster.run("condor_reconfig", "-startd")

    yield add
    try:  # A slot gives up its claim at its next empty fetch, so the hooks must stay until then.
        claims = ("condor_status", "-constraint", "DynamicSlot", "-af", "Name")
        asking(lambda: not cluster.run(*claims), "the slots to be given back")
    finally:
        add("")


@pytest.mark.parametrize("cluster", only("htcondor"), indirect=True)
def test_an_idle_htcondor_slot_fetches_a_pilot(lab, pool_config):
    lab.use(lab.table("hpc", pilots(cpus=1), mode="fetch"))
    job = lab.submit("--array", "1-2", "--wrap", lab.gated("task"))
    settings = lab("providers", "hpc", "--hooks", lab.cluster.root / "hooks").stdout
    pool_config(f"{settings}FetchWorkDelay = 1\n")
    asking(lambda: len(lab.attempts(job)) == 2, "both tasks to start")
    assert (lab.tap.count("submit"), lab.cluster.jobs()) == (0, [])

    lab.cluster.run("condor_vacate", "-fast")
    asking(lambda: len(lab.attempts(job)) == 4, "both tasks to start again")
    lab.open("task")
    assert lab.finish(job) == {"succeeded"}
    assert [one.outcome for one in lab.attempts(job)] == ["preempted", "succeeded"] * 2
    lab.await_nothing_left()
