"""OurGrid's worked scenarios, and what `fair` makes of each of its weaknesses."""

import pytest

from rota.model.config import ProviderConfig
from tests.policy.lab import ENDLESS, Lab, who

TRUST = {"X": 2, "Y": 2, "Z": 1, **dict.fromkeys("RSPQF")}
BALANCES = {"P": 1e8, "Q": 3e8}


def play(policy, workers, requests, balances=None, **settings):
    """A request is a letter and a count. Gives the lab, once each has been served in turn."""
    lab = Lab(workers, policy=policy, peers=TRUST, **settings)
    for peer, balance in (balances or {}).items():
        lab.lend(peer, balance)
    for name, *count in requests.split():
        owner = f"peer:{name}" if name in TRUST else name
        lab.work(owner, int("".join(count)), preemptible=True)
        if policy == "fair":
            lab.run(60)
    return lab


def held(lab):
    return " ".join(sorted(f"{owner[-1]}{count}" for owner, count in lab.holding().items()))


@pytest.mark.parametrize(
    ("workers", "requests", "balances", "outcome"),
    [
        (3, "A3 B2 C1 D1", None, "A1 B1 C1"),
        (4, "X3 Y3 Z2", None, "X1 Y1 Z2"),
        (6, "L1 R2 S2 Z2 X1 Y1 M4 L2", None, "L3 M3"),
        (5, "A5 B5", None, "A3 B2"),
        (12, "A1 B12 C12", None, "A1 B7 C4"),
        (4, "P4 Q4 F4", BALANCES, "P1 Q3"),
        (4, "P4 Q4 F4 A2", BALANCES, "A2 Q2"),
        (4, "F4 P4", {"P": 1}, "P4"),
    ],
)
def test_the_worked_scenarios(workers, requests, balances, outcome):
    assert held(play("ourgrid", workers, requests, balances)) == outcome


def test_the_victim_loses_its_newest_worker():
    assert play("ourgrid", 3, "A3 B2 C1").running()[0] == "1/work:0"


def test_classes_are_walked_upwards():
    assert held(play("ourgrid", 6, "L1 R2 S2 Z2 X1 Y1")) == "L1 R1 X1 Y1 Z2"
    assert held(play("ourgrid", 6, "L1 R2 S2 Z2 X1 Y1 M4")) == "L1 M4 Z1"


def over_time(policy, workers, owners, **settings):
    lab = Lab(workers, policy=policy, **settings)
    for at, owner in enumerate(owners):
        lab.work(owner, ENDLESS, run_s=100 + at, preemptible=True)
    return lab.run(2000)


def test_fair_starves_no_newcomer():
    assert over_time("ourgrid", 3, "ABCD")["D"] == 0
    assert over_time("fair", 3, "ABCD")["D"] == pytest.approx(0.25, abs=0.05)


def test_fair_lets_no_incumbent_keep_the_remainder():
    assert over_time("ourgrid", 3, "AB")["A"] > 0.65
    assert over_time("fair", 3, "AB")["A"] == pytest.approx(0.5, abs=0.05)


def test_fair_caps_shares_at_demand():
    assert held(play("fair", 12, "A1 B12 C12")) == "A1 B6 C5"


@pytest.mark.parametrize(("policy", "outcome"), [("ourgrid", {"A": 2}), ("fair", {"A": 1, "B": 1})])
def test_fair_is_not_misled_by_workers_that_the_requester_cannot_use(policy, outcome):
    machines = {"common": ProviderConfig(cpus=2), "own": ProviderConfig(cpus=10, default=False)}
    lab = Lab(machines=machines, policy=policy)
    lab.work("C", providers=("own",), preemptible=True)
    lab.work("A", preemptible=True), lab.work("B", preemptible=True)
    lab.run(60)
    assert lab.holding("common") == outcome


@pytest.mark.parametrize(("policy", "outcome"), [("ourgrid", "A2 B2"), ("fair", "A1 B3")])
def test_fair_has_weights(policy, outcome):
    assert held(play(policy, 4, "A4 B4", users={"B": who(3)})) == outcome


@pytest.mark.parametrize(("policy", "first"), [("ourgrid", "A"), ("fair", "B")])
def test_fair_has_history(policy, first):
    lab = Lab(1, policy=policy)
    lab.work("A", 1, run_s=1000)
    lab.work("A", 1), lab.work("B", 1)
    lab.run(1000)
    assert lab.holding() == {first: 1}


def test_under_fair_a_little_credit_buys_a_little():
    assert held(play("fair", 4, "F4 P4", {"P": 1})) == "F2 P2"
    assert held(play("fair", 4, "P4 Q4 F4", BALANCES)) == "P1 Q3"


@pytest.mark.parametrize(("policy", "outcome"), [("ourgrid", "A2 B2"), ("fair", "A1 B5")])
def test_fair_weighs_a_task_by_its_size(policy, outcome):
    lab = Lab(8, policy=policy)
    blocker = lab.work("C", 1, cpus=8)
    lab.work("A", cpus=3), lab.work("B")
    lab.cancel(blocker)
    lab.run(1)
    assert held(lab) == outcome


@pytest.mark.parametrize(("policy", "outcome"), [("ourgrid", "A1 B1"), ("fair", "A2")])
def test_fair_gives_a_victim_a_minimum_run(policy, outcome):
    lab = Lab(2, policy=policy)
    lab.work("A", preemptible=True), lab.work("B")
    assert held(lab) == outcome


def test_fair_preempts_nobody_for_a_machine_that_the_job_does_not_want():
    machines = {"bad": ProviderConfig(cpus=1), "good": ProviderConfig(cpus=1)}
    lab = Lab(machines=machines, peers=TRUST)
    lab.work("B", 1, providers=("good",))
    job = lab.work("A", 10)
    for at in range(3):
        lab.fail(f"{job}/work:{at}")
    lab.work("peer:F")
    lab.run(100)
    assert lab.holding("bad") == {"peer:F": 1}


def test_fair_counts_what_a_peer_already_holds():
    assert held(play("fair", 4, "F4 R4 R4 R4")) == "F2 R2"
