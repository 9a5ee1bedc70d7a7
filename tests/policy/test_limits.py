import pytest

from rota.core.limits import check_queued, may_start
from rota.model.config import Gpu, ProviderConfig
from rota.model.errors import InputError
from rota.model.sharing import Limits
from tests.policy.lab import Lab, who

BIG = {"local": ProviderConfig(cpus=16, mem_mib=1600, gpus=[Gpu("0"), Gpu("1")])}


@pytest.mark.parametrize("kind", ["user", "group", "namespace"])
@pytest.mark.parametrize(
    ("limit", "key"),
    [
        ({"cpus": 7}, "max_cpus"),
        ({"mem_mib": 300}, "max_mem"),
        ({"gpus": 0.3}, "max_gpus"),
        ({"running": 3}, "max_running"),
    ],
)
def test_each_limit_holds_its_own_and_nobody_else(kind, limit, key):
    settings = {
        "user": {"users": {"ana": who(**limit)}},
        "group": {"users": {"ana": who(group="g")}, "groups": {"g": who(**limit)}},
        "namespace": {"namespaces": {"n": Limits(**limit)}},
    }
    lab = Lab(machines=BIG, **settings[kind])
    for tasks in (2, 10):
        lab.work("ana", tasks, namespace="n", cpus=2, mem_mib=100, gpus=0.1)
    lab.work("ben")
    assert lab.holding() == {"ana": 3, "ben": 10}
    why = lab.why("2/work:5")
    assert why.reason == "limit"
    assert f"The {kind} " in why.lines[0]
    assert key in why.lines[0]


def test_a_groups_limit_is_for_its_users_together():
    lab = Lab(8, other_users=who(group="lab"), groups={"lab": who(cpus=4)})
    lab.work("ana", run_s=10), lab.work("ben", run_s=10)
    lab.run(100)
    assert sum(lab.holding().values()) == 4
    assert lab.run(500)["ana"] == pytest.approx(0.5, abs=0.05)


def test_a_task_larger_than_its_limit_is_told_so_and_holds_up_nothing():
    lab = Lab(4, users={"ana": who(cpus=2)})
    lab.work("ana", 1, cpus=3), lab.work("ana", 1)
    assert lab.running() == ["2/work:0"]
    assert "until an admin raises" in lab.why("1/work:0").lines[1]


def test_an_heir_in_the_lead_never_breaks_a_limit():
    lab = Lab(3, users={"ana": who(running=1)})
    lab.work("ana", run_s=0.01), lab.work("ben", run_s=0.007)
    for _ in range(40):
        lab.run(0.005)
        assert lab.holding().get("ana", 0) <= 1
    assert "ana" in map(lab.owner, lab.lead())


def test_nor_does_the_last_task_of_a_step():
    lab = Lab(2, users={"ana": who(running=1)})
    lab.work("ana", 3), lab.work("ben", 1)
    lab.finish("1/work:0", after_s=0.01)
    assert lab.lead() == ["1/work:2"]
    lab.finish("2/work:0", after_s=0.001)
    assert lab.running() == ["1/work:1"]


def test_how_many_more_may_start_is_the_least_that_any_limit_allows():
    lab = Lab(2, users={"ana": who(cpus=9)})
    lanes = [lab.job(lab.work("ana", cpus=2, max_parallel=n)).steps[0].lanes[0] for n in (2, 9)]
    assert [may_start(lab.core.state, lane) for lane in lanes] == [1, 3]


def test_too_many_queued_tasks_are_refused():
    lab = Lab(2, other_users=who(group="lab"), groups={"lab": who(queued=10)})
    lab.work("ana", 8)
    check_queued(lab.core.state, "ben", "default", 4)
    with pytest.raises(InputError, match=r"group lab may have 10 tasks queued .* It has 6"):
        check_queued(lab.core.state, "ben", "default", 5)


@pytest.mark.parametrize("small_owner", ["ana", "ben"])
def test_a_large_task_does_not_starve_under_a_limit(small_owner):
    lab = Lab(16, other_users=who(group="lab"), groups={"lab": who(cpus=3)})
    for run_s in (2, 9, 20):
        lab.work(small_owner, 1, run_s=run_s)
    lab.work("ana", 1, cpus=3, time_s=9999)
    lab.work(small_owner, run_s=7, time_s=10)
    lab.run(19)
    assert len(lab.running()) == 3, "while it must wait anyway, they pass"
    lab.run(2)
    assert "is kept for 4/work" in lab.why("5/work:99").lines[0]
    lab.run(9)
    assert lab.running() == ["4/work:0"]


def test_a_lead_keeps_no_limit_from_another_user():
    lab = Lab(4, other_users=who(group="lab"), groups={"lab": who(running=1)})
    lab.work("ana", run_s=0.01)
    lab.work("ben", 5, run_s=0.06, mem_mib=1)
    lab.run(1.5)
    assert lab.state(2) == "succeeded"
