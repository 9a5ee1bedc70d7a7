"""Pilots on each real engine, through the real command."""

import json

import pytest

from tests.clusters.lab import Lab, asking
from tests.support.clusters import on, only, started

LISTEN = 'listen = "127.0.0.1:0"'


def pilots(cpus=2, most=2, idle="1s", more=""):
    shape = f'cpus = {cpus}, mem = "1G", time = "10m", max = {most}, idle = "{idle}"{more}'
    return f"pilot = {{{shape}}}"


def test_pilots_carry_many_tasks_survive_a_removal_and_leave_when_idle(lab):
    lab.use(pilots(), mode="pilot")
    assert "8m" in lab("run", "--time", "1h", "--", "true", expect=2).stderr
    assert lab.tap.count("submit") == 0

    gated = lab.submit("--wrap", lab.gated("task"))
    lab.await_start("task")
    (pilot,) = lab.provider()["machines"]  # One task needs no second.
    assert (pilot["state"], pilot["units"]["cpus"]["total"]) == ("ready", 2)
    assert [holder["job"] for holder in pilot["holders"]] == [gated]

    many = lab.submit("--array", "1-60", "--wrap", "echo $ROTA_INDEX")
    lab("wait", many)
    assert len({attempt["machine"] for attempt in lab.attempts(many)}) <= 2
    assert lab("logs", f"{many}:60").stdout == "60\n"

    lab.cluster.remove(pilot["pilot"]["native_id"])
    lab.await_start("task", 2)
    lab.open("task")
    lab("wait", gated)
    lost, _ = lab.attempts(gated)
    assert (lost["outcome"], "was removed" in lost["message"]) == ("lost", True)

    lab.await_nothing_left()
    assert lab.provider()["machines"] == []


@pytest.mark.parametrize("cluster", only("slurm"), indirect=True)
def test_a_pilot_connects_back_with_a_token_of_its_own_that_the_engine_never_sees(lab):
    lab.use(pilots(most=1, idle="10m"), server=LISTEN, mode="pilot")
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
    lab("wait", job)
    assert (lab.starts("task"), lab("logs", job).stdout) == (["1"], "over\n")
    assert all(path.stat().st_size == 0 for path in terms.parent.glob("notices*"))

    lab("server", "stop")  # With no work left, the idle pilot goes too.
    asking(lambda: not lab.cluster.jobs(), "the pilot to end")
    assert lab.json("token", "list") == []


def test_pilots_that_cannot_start_are_sent_ever_less_often_and_show_their_stderr(lab):
    lab.use(pilots(most=1), mode="pilot", python="/no/such/python")
    job = lab.submit("--", "true")
    failures = asking(lambda: (found := lab.provider()["failures"])[1:] and found, "two failures")
    assert failures[1]["time"] - failures[0]["time"] >= 2
    for shown in lab("providers"), lab("why", job):
        assert "/no/such/python" in shown.stdout.partition("stderr ends")[2]
    assert lab.attempts(job) == []
    lab("cancel", job)
    lab.await_nothing_left()


@on("htcondor")
def test_an_idle_htcondor_slot_fetches_a_pilot(tmp_path):
    with started("htcondor") as cluster:
        lab = Lab(tmp_path / "home", cluster)
        try:
            fetch(lab)
        finally:
            lab.close()


def fetch(lab):
    lab.use(pilots(cpus=1), mode="fetch")
    job = lab.submit("--array", "1-2", "--wrap", lab.gated("task"))
    settings = lab("providers", "hpc", "--hooks", lab.cluster.root / "hooks").stdout
    with (lab.cluster.root / "extra.conf").open("a") as config:
        config.write(f"{settings}FetchWorkDelay = 1\n")
    lab.cluster.run("condor_reconfig", "-startd")
    lab.await_start("task", 2)
    assert (lab.tap.count("submit"), lab.cluster.jobs()) == (0, [])

    lab.cluster.run("condor_vacate", "-fast")
    lab.await_start("task", 4)
    lab.open("task")
    lab("wait", job)
    assert {tuple(a["outcome"] for a in task["attempts"]) for task in lab.json("tasks", job)} == {
        ("preempted", "succeeded")
    }
    lab.await_nothing_left()
