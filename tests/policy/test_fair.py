from itertools import groupby

import pytest

from rota.model.config import Gpu, ProviderConfig
from rota.model.sharing import DAY_S
from tests.policy.lab import Lab, who

HOUR_S = 3600


def about(share):
    return pytest.approx(share, abs=0.05)


@pytest.mark.parametrize("cpus", [1, 2, 3])
@pytest.mark.parametrize(("weight", "share"), [(1, 0.5), (3, 0.75)])
def test_shares_follow_weights_however_few_the_slots(cpus, weight, share):
    lab = Lab(cpus, users={"ana": who(weight)})
    lab.work("ana", run_s=61)
    for _ in range(5):
        lab.work("ben", run_s=23)
    assert lab.run(5000 / cpus)["ana"] == about(share)


def test_what_a_peer_claims_to_have_changes_no_share_of_ours():
    lab = Lab(machines={"local": ProviderConfig(cpus=2), "bio": ProviderConfig(engine="peer")})
    lab.work("ana", 1)
    assert lab.shares()["ana"].used == 0.5


def test_shares_hold_over_many_half_lives():
    lab = Lab(4, users={"ana": who(3)}, half_life_s=HOUR_S)
    lab.work("ana", run_s=700)
    lab.work("ben", run_s=900)
    lab.run(4 * HOUR_S)
    assert lab.run(8 * HOUR_S)["ana"] == about(0.75)


def test_long_tasks_win_no_more_than_short_ones():
    lab = Lab(1)
    lab.work("ana", run_s=100)
    lab.work("ben", run_s=7)
    lab.run(200)
    assert lab.run(2000)["ana"] == about(0.5)


@pytest.mark.parametrize("times", [(None, None), (100, 100)])
def test_wide_tasks_win_no_more_and_no_less_than_narrow_ones(times):
    lab = Lab(4)
    lab.work("ana", run_s=50, cpus=4, time_s=times[0])
    lab.work("ben", run_s=37, time_s=times[1])
    assert lab.run(3000)["ana"] == about(0.5)


@pytest.mark.parametrize("request_", [{}, {"mem_mib": 10}])
@pytest.mark.parametrize(("weight", "share"), [(1, 0.5), (3, 0.75)])
def test_very_short_tasks_keep_their_lead_and_their_shares(request_, weight, share):
    lab = Lab(2, users={"ana": who(weight)})
    lab.work("ana", run_s=0.024)
    lab.work("ben", run_s=0.019, **request_)
    assert lab.run(3)["ana"] == about(share)
    assert lab.lead()


def test_short_tasks_of_many_shapes_take_turns_a_lead_at_a_time():
    lab = Lab(1)
    for at, user in enumerate(("ana", "ben", "cat")):
        lab.work(user, run_s=0.01, mem_mib=at + 1)
    assert lab.run(1.2) == dict.fromkeys(("ana", "ben", "cat"), about(1 / 3))
    assert len(list(groupby(lab.starts, lab.owner))) < len(lab.starts) / 4


@pytest.mark.parametrize("run_s", [0.005, 100])
def test_a_newcomer_gets_the_first_slot_freed(run_s):
    lab = Lab(2)
    lab.work("ana", 10_000, run_s=run_s)
    lab.run(5.5 * run_s)
    before = len(lab.starts)
    lab.work("ben", 1)
    lab.run(run_s)
    assert lab.starts[before] == "2/work:0"


def test_the_dominant_resource_is_what_is_shared():
    lab = Lab(machines={"local": ProviderConfig(cpus=9, mem_mib=18_000)})
    blocker = lab.work("cat", 1, cpus=9)
    lab.work("ana", cpus=1, mem_mib=4000)
    lab.work("ben", cpus=3, mem_mib=1000)
    lab.cancel(blocker)
    assert lab.holding() == {"ana": 3, "ben": 2}


def test_groups_share_first_and_then_their_users():
    users = {"ana": who(group="vision"), "ben": who(2, "vision"), "cat": who(group="bio")}
    lab = Lab(16, users=users, groups={"vision": who(3)})
    blocker = lab.work("dan", 1, cpus=16)
    for user in users:
        lab.work(user)
    lab.cancel(blocker)
    assert lab.holding() == {"ana": 4, "ben": 8, "cat": 4}
    shares = {name: view.deserved for name, view in lab.shares().items()}
    assert shares == {"ana": 0.25, "ben": 0.5, "cat": 0.25, "dan": 0, "vision": 0.75, "bio": 0.25}


def test_what_one_cannot_use_goes_to_the_others():
    lab = Lab(9, users={"ana": who(100)})
    blocker = lab.work("dan", 1, cpus=9)
    lab.work("ana", 1), lab.work("ben"), lab.work("cat")
    lab.cancel(blocker)
    assert lab.holding() == {"ana": 1, "ben": 4, "cat": 4}
    assert lab.shares()["ben"].deserved == pytest.approx(4 / 9, abs=1e-5)


def test_a_queue_for_the_gpu_does_not_idle_the_cpus():
    lab = Lab(machines={"local": ProviderConfig(cpus=6, gpus=[Gpu("0")])})
    lab.work("ana", gpus=1)
    lab.work("ben")
    assert lab.holding() == {"ana": 1, "ben": 5}


def test_past_use_survives_a_restart_and_fades():
    lab = Lab(3, half_life_s=HOUR_S)
    alone = lab.work("ana", run_s=1800)
    lab.run(4 * HOUR_S)
    lab.cancel(alone)
    lab.restart()
    assert lab.shares()["ana"].past_use == pytest.approx(1 - 0.5**4)
    lab.advance(HOUR_S)
    assert lab.shares()["ana"].past_use == pytest.approx((1 - 0.5**4) / 2)


def test_after_long_sole_use_a_newcomer_gets_more_but_not_all():
    lab = Lab(3, half_life_s=10 * HOUR_S)
    alone = lab.work("ana", 1, cpus=3)
    lab.advance(100 * HOUR_S)
    lab.cancel(alone)
    lab.advance(10 * HOUR_S)
    lab.work("ana", run_s=300), lab.work("ben", run_s=310)
    assert 0.55 < lab.run(HOUR_S)["ben"] < 0.9


def test_priority_orders_ones_own_work_and_jumps_others_only_by_a_grant():
    lab = Lab(1, users={"cat": who(may_jump=True)})
    lab.work("cat", 1, run_s=10)
    lab.work("ben", 1, run_s=10)
    lab.work("ana", 1, run_s=10)
    lab.work("ana", 1, run_s=10, priority=99)
    lab.work("cat", 1, run_s=10)
    lab.work("cat", 1, run_s=10, priority=1)
    assert "an admin lets jump" in " ".join(lab.why("2/work:0").lines)
    lab.run(100)
    assert [task[0] for task in lab.starts] == ["1", "6", "2", "4", "3", "5"]


def test_small_area_goes_first_until_a_large_task_has_aged():
    lab = Lab(1)
    lab.work("ana", 1, run_s=10_000)
    for time_s in (60, 1):
        lab.work("ana", 1, run_s=1, time_s=time_s)
    lab.run(9000)
    lab.work("ana", 1, run_s=1, time_s=2)
    lab.run(2000)
    assert [task[0] for task in lab.starts] == ["1", "3", "2", "4"]


def test_run_times_are_learned_for_each_user():
    lab = Lab(1)
    lab.work("ana", 2, run_s=10, time_s=1000)
    lab.run(100)
    for owner, expected_s in (("ana", 5), ("ben", 500)):
        step = lab.job(lab.work(owner, 1, time_s=500)).steps[0]
        learned = lab.core.state.accounts.of(owner).expected_s(step, step.spec.request)
        assert learned == pytest.approx(expected_s)


@pytest.mark.parametrize("small_owner", ["ana", "ben"])
@pytest.mark.parametrize("times", [(None, None), (DAY_S, 20), (None, 20), (60, None)])
def test_a_wide_task_does_not_starve_behind_small_ones(small_owner, times):
    lab = Lab(4)
    for run_s in (3, 5, 8, 11):
        lab.work(small_owner, 1, run_s=run_s, time_s=times[1])
    lab.work("ana", 1, cpus=4, time_s=times[0])
    lab.work(small_owner, run_s=7, time_s=times[1])
    lab.run(30)
    assert lab.running() == ["5/work:0"]


def test_a_reservation_moves_to_the_machine_that_is_emptying():
    lab = Lab(machines={"a": ProviderConfig(cpus=3), "b": ProviderConfig(cpus=3)})
    lab.work("ben", 2, providers=("a",))
    lab.work("ben", 3, run_s=5, providers=("b",))
    lab.work("ana", 1, cpus=3)
    lab.work("ben", run_s=7)
    lab.run(30)
    assert lab.holding("b") == {"ana": 1}


@pytest.mark.parametrize(("tasks", "next_up"), [(5, "ana"), (10_000, "ben")])
def test_a_few_overdue_tasks_go_first_and_a_backlog_never_does(tasks, next_up):
    lab = Lab(1, overdue_s=100)
    lab.work("ana", tasks, run_s=200)
    lab.run(150)
    lab.work("ben", 1)
    lab.run(60)
    assert lab.holding() == {next_up: 1}


def test_why_says_who_is_ahead_and_what_room_is_kept_for():
    lab = Lab(3)
    lab.work("ana", 2, time_s=100)
    lab.work("ben", 1, cpus=3)
    lab.work("ana", 5, time_s=200)
    kept = lab.why("3/work:0")
    assert kept.reason == "reservation"
    assert "for 2/work:0 of ben" in kept.lines[0]
    lab.work("cat", 1, time_s=50)
    behind = lab.why("3/work:2")
    assert behind.reason == "fair_share"
    assert behind.lines[1:] == [
        "Others have their turn before ana, who holds 67%, deserves 33% and has had 0% in the "
        "past:",
        "  ben holds 0%, deserves 33% and has had 0% in the past.",
        "2 queued tasks of ana's own are ahead of it.",
    ]
    assert lab.why("2/work:0").reason == "resources"
