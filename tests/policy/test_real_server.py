"""Two people, as real accounts, on one real server with two CPUs."""

import pytest

from tests.support.accounts import Lab, account
from tests.support.rota import DEFAULT_CONFIG
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("two-people")

TRAIN = """
steps:
  train:
    each: i
    preemptible: true
    checkpoint: {signal: USR1}
    grace: 5m
    run: |
      if [ -e "saved.$i" ]; then echo resumed; exit; fi
      trap 'touch "stopping.$i"; until [ -e go ]; do sleep 0.02; done
            touch "saved.$i"; exit 85' USR1
      touch "began.$i"
      sleep 600 & wait
params: {i: [0, 1]}
"""


@pytest.fixture(scope="module")
def lab():
    ana, ben = account("ana").name, account("ben").name
    tables = f"[scheduling]\nmin_run = 0\n[users.{ana}]\nweight = 3\n[users.{ben}]\nmax_cpus = 2\n"
    with Lab(f'allow = ["{ana}", "{ben}"]', DEFAULT_CONFIG + tables) as started:
        yield started


def shares(lab):
    views = {view["name"]: view for view in lab.admin.json("shares")}
    return views[account("ana").name], views[account("ben").name]


def test_a_preempted_task_checkpoints_and_carries_on(lab):
    ana, ben = lab.user("ana"), lab.user("ben")
    (ben.work / "train.yaml").write_text(TRAIN)
    training = ben.submit("train.yaml")
    until(lambda: len(list(ben.work.glob("began.*"))) == 2)
    urgent = ana.submit("--", "true")
    [stopping] = until(lambda: list(ben.work.glob("stopping.*")))
    victim = f"{training}:{stopping.suffix[1:]}"
    assert ana.json("why", urgent)["reason"] == "preemption"
    assert [(one["deserved"], one["used"]) for one in shares(lab)] == [(0.5, 0), (0.5, 1)]

    (ben.work / "go").touch()
    ben("wait", victim)
    [task] = ben.json("tasks", victim)
    assert [attempt["outcome"] for attempt in task["attempts"]] == ["preempted", "succeeded"]
    assert ben("logs", victim).stdout == "resumed\n"
    [winner] = ana.json("allocs", urgent)
    [loser] = [one for one in ben.json("allocs", training) if one["preempted_by"]]
    assert (winner["preempted"], loser["preempted_by"]) == ([loser["id"]], winner["id"])
    ben("cancel", training)
    ben("wait", training, expect=1)


def test_two_endless_sweeps_share_by_weight(lab):
    users = lab.user("ana"), lab.user("ben")
    jobs = [user.submit("--array", "1-100000", "--", "sleep", "0.1") for user in users]
    assert [one["deserved"] for one in shares(lab)] == [0.75, 0.25]
    assert "2 CPUs" in lab.admin("shares").stdout
    lab.admin("wait", f"{jobs[1]}:30")
    lab.admin("cancel", *jobs)
    runs = [
        [task["attempts"][0] for task in lab.admin.json("tasks", job, "--state", "succeeded")]
        for job in jobs
    ]
    since = runs[1][8]["started"]  # By then the test before this one is forgotten.
    ours, theirs = (
        sum(run["finished"] - run["started"] for run in own if run["started"] >= since)
        for own in runs
    )
    assert ours / (ours + theirs) == pytest.approx(0.75, abs=0.1)
