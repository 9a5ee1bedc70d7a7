"""Every kind of blow on a small graph. `scripts/chaos` is the same at full size."""

from copy import deepcopy

import pytest

from tests.chaos.ordeal import Ordeal, Size, judge, scratch_rota
from tests.chaos.verdict import faults

_ONCE = ("kill_both", "kill_slot", "tear_journal", "cut_power", "full_disk", "crowd")
SMALL = Size(
    items=100,
    disk_mib=32,
    clients=50,
    blows={"kill_server": 4, "kill_runner": 4, **dict.fromkeys(_ONCE, 1)},
)


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    with scratch_rota(tmp_path_factory.mktemp("chaos"), SMALL) as rota:
        evidence = Ordeal(rota, SMALL, seed=1).run()
        return evidence, judge(rota, evidence)


def test_every_promise_is_kept(outcome):
    evidence, found = outcome
    assert found == []
    assert any(len(task["attempts"]) > 1 for task in evidence.tasks)
    assert {visit.job is None for visit in evidence.visits} == {True, False}


def lose_a_job(evidence):
    job = next(visit.job for visit in evidence.visits if visit.job)
    evidence.jobs = [one for one in evidence.jobs if one["id"] != job]


def submit_twice(evidence):
    evidence.jobs.append(evidence.jobs[-1] | {"id": 0})


def succeed_twice(evidence):
    evidence.tasks[0]["attempts"].append(evidence.tasks[0]["attempts"][-1])


def run_unrecorded(evidence):
    evidence.trail.append(evidence.trail[0]._replace(attempt=99))


def run_an_attempt_again(evidence):
    evidence.trail.insert(0, evidence.trail[0])


def succeed_unfinished(evidence):
    evidence.trail[:] = [note for note in evidence.trail if note.step != "last"]


def lose_unprovoked(evidence):
    evidence.struck.clear()
    evidence.tasks[0]["attempts"][-1]["outcome"] = "lost"


def start_early(evidence):
    evidence.trail.sort(key=lambda note: (note.step, note.item) != ("merge", "7"))


@pytest.mark.parametrize(
    ("plant", "said"),
    [
        (lose_a_job, "was acknowledged"),
        (submit_twice, "became 2 jobs"),
        (succeed_twice, "'succeeded', 'succeeded'"),
        (run_unrecorded, "is not recorded"),
        (run_an_attempt_again, "ran twice"),
        (succeed_unfinished, "never reached its end"),
        (lose_unprovoked, "were left alone"),
        (start_early, "before work had ended"),
    ],
)
def test_the_verdict_finds_a_planted_fault(outcome, plant, said):
    evidence = deepcopy(outcome[0])
    plant(evidence)
    assert any(said in fault for fault in faults(evidence))
