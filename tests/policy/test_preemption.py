import pytest

from rota.model.config import Gpu, ProviderConfig
from tests.policy.lab import Lab, who

PEERS = {"near": 1, "far": 2, "odd": None, "new": None}


def preempted(lab):
    return [task for task in dict.fromkeys(lab.starts) if "preempted" in lab.story(task)]


def test_a_victim_has_its_minimum_run_and_its_grace_and_both_sides_record_it():
    lab = Lab(2, grace_s=5, min_run_s=60)
    lab.work("ana", 2, preemptible=True)
    victim = lab.allocation("1/work:1").id
    lab.work("ben", 1, run_s=100)
    assert "may be preempted in 1m" in lab.why("2/work:0").lines[-1]
    lab.run(59)
    assert lab.why("2/work:0").reason == "resources"
    lab.run(3)
    lab.restart()
    assert lab.why("2/work:0").reason == "preemption"
    lab.work("cat", 1, run_s=1)
    lab.run(4)
    assert lab.running() == ["1/work:0", "2/work:0"], "the room was kept from cat"
    winner = lab.allocation("2/work:0")
    assert winner.preempted == (victim,)
    assert lab.view(victim).preempted_by == f"a{winner.id}"
    lab.run(200)
    assert lab.story("1/work:1") == ["preempted", None]
    assert lab.job(1).steps[0].tasks[1].failures == []


def test_work_that_is_not_preemptible_is_left_alone():
    lab = Lab(2, users={"ben": who(100, may_jump=True)})
    lab.work("ana")
    lab.work("ben", priority=9)
    lab.run(1000)
    assert lab.holding() == {"ana": 2}


def test_the_lowest_class_goes_first_and_owners_do_not_wait_for_a_minimum_run():
    lab = Lab(5, peers=PEERS, min_run_s=600)
    lab.work("ana", 2, preemptible=True)
    for peer in ("near", "odd", "far"):
        lab.work(f"peer:{peer}", 1)
    gone = []
    for _ in range(3):
        lab.work("ben", 1)
        gone += [lab.owner(task) for task in preempted(lab) if lab.owner(task) not in gone]
    assert gone == ["peer:odd", "peer:far", "peer:near"]


def test_then_whoever_is_furthest_over_its_share_and_then_the_least_work_lost():
    lab = Lab(7, users={"ana": who(4)})
    lab.work("ben", 1, preemptible=True)
    lab.run(100)
    lab.work("ben", 1, preemptible=True)
    lab.work("ben", 1)
    lab.run(100)
    lab.work("ana", 4, preemptible=True)
    lab.run(100)
    lab.work("cat", 1)
    assert preempted(lab) == ["2/work:0"]


def test_nobody_is_evicted_unless_the_task_can_then_start():
    lab = Lab(4, peers=PEERS)
    lab.work("peer:odd", 2)
    lab.work("ana", 2)
    lab.work("ben", 1, cpus=3)
    lab.run(1000)
    assert preempted(lab) == []


def test_only_those_in_the_way_are_evicted():
    lab = Lab(machines={"local": ProviderConfig(cpus=4, gpus=[Gpu("0")])}, peers=PEERS)
    lab.work("peer:near", 1, gpus=1)
    lab.work("peer:odd", 3)
    lab.work("ana", 1, gpus=1)
    assert preempted(lab) == ["1/work:0"]


def test_a_machine_of_guests_is_cleared_before_one_with_our_own_work():
    machines = {"a": ProviderConfig(cpus=2), "b": ProviderConfig(cpus=2)}
    lab = Lab(machines=machines, peers=PEERS, users={"ben": who(9)})
    lab.work("peer:odd", 1), lab.work("ana", 1, preemptible=True), lab.work("peer:near", 2)
    lab.run(100)
    lab.work("ben", 1, cpus=2)
    assert lab.holding("b") == {"ben": 1}


@pytest.mark.parametrize(("weight", "held"), [(1, 4), (3, 6)])
def test_preemption_stops_at_fair_shares(weight, held):
    lab = Lab(8, grace_s=3, users={"ben": who(weight)})
    lab.work("ana", preemptible=True)
    lab.run(100)
    lab.work("ben", preemptible=True)
    lab.run(10 * 86400)
    assert lab.holding() == {"ana": 8 - held, "ben": held}
    assert len(lab.starts) == 8 + held


def test_an_odd_slot_is_not_fought_over():
    lab = Lab(3)
    lab.work("ana", preemptible=True), lab.work("ben", preemptible=True)
    lab.run(10 * 86400)
    assert len(lab.starts) == 4


def test_a_task_that_keeps_being_preempted_finishes_in_the_end():
    lab = Lab(2)
    wide = lab.work("ana", 1, run_s=500, cpus=2, preemptible=True)
    lab.work("ben", run_s=100)
    lab.run(5000)
    assert lab.story("1/work:0")[0] == "preempted"
    assert lab.state(wide) == "succeeded"


def test_priority_preempts_ones_own_work_and_others_only_by_a_grant():
    lab = Lab(1, users={"cat": who(may_jump=True)})
    lab.work("ana", 1, preemptible=True)
    lab.work("ben", 1, priority=9, run_s=1000)
    lab.run(100)
    assert lab.running() == ["1/work:0"]
    lab.work("ana", 1, priority=1, preemptible=True)
    assert lab.running() == ["3/work:0"]
    lab.run(100)
    lab.work("cat", 1, priority=1)
    assert lab.running() == ["4/work:0"]


def test_no_more_is_preempted_than_a_limit_lets_start():
    lab = Lab(4, grace_s=5, peers=PEERS, users={"ana": who(cpus=2)})
    lab.work("peer:odd")
    lab.work("ana", 1), lab.work("ana", max_parallel=3)
    lab.run(100)
    assert len(preempted(lab)) == 2


def test_a_guests_lead_does_not_inherit_what_was_taken_back():
    lab = Lab(2, peers=PEERS)
    lab.work("peer:odd", run_s=0.01)
    lab.run(0.105)
    assert lab.lead()
    lab.work("ana", 1, cpus=2)
    assert lab.holding() == {"ana": 1}


def test_a_peer_that_has_lent_is_served_first_until_it_is_repaid():
    lab = Lab(1, peers=PEERS)
    lab.work("ana", 1, run_s=1)
    lab.work("peer:new", run_s=10), lab.work("peer:odd", run_s=10)
    lab.lend("odd", 45)
    lab.run(55)
    assert list(map(lab.owner, lab.starts[1:])) == [*["peer:odd"] * 5, "peer:new"]
    assert lab.shares()["peer:odd"].balance_s == lab.shares()["peer:new"].balance_s == 0


def test_trust_comes_before_favours_and_favours_fade():
    lab = Lab(1, peers=PEERS, favour_half_life_s=100)
    lab.work("ana", 1, run_s=100)
    lab.lend("far", 1000)
    lab.work("peer:far"), lab.work("peer:near")
    lab.run(100)
    lab.restart()
    assert lab.holding() == {"peer:near": 1}
    assert lab.shares()["peer:far"].balance_s == pytest.approx(500)


def test_a_peer_earns_favour_by_work_that_succeeds():
    lab = Lab(machines={"odd": ProviderConfig(engine="peer")}, peers=PEERS)
    lab.work("ana", 2, cpus=2, overflow=True)
    lab.start_sent(), lab.start_sent()
    lab.finish("1/work:0", after_s=30)
    lab.fail("1/work:1")
    assert lab.shares()["peer:odd"].balance_s == pytest.approx(60, rel=1e-3)


def test_preempting_is_no_way_past_a_reservation():
    lab = Lab(3, peers=PEERS)
    lab.work("ana", 1, time_s=100)
    lab.work("ben", 1, cpus=3)
    lab.work("peer:odd", 1, time_s=50)
    lab.work("ana", 1, time_s=500)
    assert lab.holding() == {"ana": 1, "peer:odd": 1}
