from itertools import chain
from math import inf

import pytest

from rota.core import events, placing
from rota.core.policy.matching import STEPS_PER_TURN
from rota.core.policy.placement import Placement
from rota.core.room import Room
from rota.model.config import Gpu, ProviderConfig
from rota.model.machine_records import Detected
from tests.support.simulation import step

GPUS = [Gpu("0", "NVIDIA A100-SXM4-40GB", 40960), Gpu("1", "Tesla T4", 15360)]


@pytest.fixture
def lab(simulate):
    return simulate(
        local=ProviderConfig(cpus=8, mem_mib=1000, disk_mib=100, gpus=GPUS, resources={"matlab": 3})
    )


@pytest.mark.parametrize(
    ("request_", "at_once"),
    [
        ({}, 8),
        ({"cpus": 3}, 2),
        ({"mem_mib": 300}, 3),
        ({"disk_mib": 51}, 1),
        ({"gpus": 1}, 2),
        ({"gpus": 2}, 1),
        ({"gpus": 0.5}, 4),
        ({"gpus": 1 / 3}, 6),
        ({"gpus": 0.25, "gpu_mem_mib": 16000}, 2),
        ({"gpus": 1, "gpu_type": "t4"}, 1),
        ({"gpus": 1, "gpu_type": "A10"}, 0),
        ({"resources": (("matlab", 1),)}, 3),
        ({"resources": (("stata", 1),)}, 0),
    ],
)
def test_no_more_is_handed_out_than_there_is(lab, request_, at_once):
    lab.sweep(10, **request_)
    assert len(lab.running()) == at_once


def test_shares_fill_one_gpu_first_and_large_gpus_are_spared(lab):
    lab.sweep(2, gpus=0.5)
    lab.submit(step(gpus=1))
    assert [lab.allocation(task).gpus for task in lab.running()] == [("1",), ("1",), ("0",)]


def test_a_gpu_that_a_stranger_uses_is_not_offered_until_it_is_free(simulate):
    sim = simulate()
    detected = Detected(cpus=2, mem_mib=8192, gpus=GPUS[:1])
    sim.apply(events.MachineUp("local", detected, foreign_gpus=frozenset("0")))
    sim.submit(step(gpus=1))
    assert sim.running() == []
    sim.apply(events.MachineUp("local", detected))
    assert sim.running() == ["1/work:0"]


def test_priority_goes_first_and_then_arrival(sim):
    sim.submit(step(cpus=2))
    for priority in (0, 5, 0, -1, 5):
        sim.submit(step(cpus=2), priority=priority)
    sim.finish_all()
    assert [task[0] for task in sim.starts] == ["1", "3", "6", "2", "4", "5"]


def test_small_tasks_use_the_room_while_a_wide_one_must_wait_anyway(sim):
    sim.submit(step("long"))
    sim.submit(step("wide", cpus=2))
    sim.sweep(100)
    for at in range(3):
        sim.finish(f"3/work:{at}")
    sim.finish("1/long:0")
    assert sim.running() == ["3/work:3"], "once the long task is gone, nothing more may pass"
    sim.finish("3/work:3")
    assert sim.running() == ["2/wide:0"]


def test_work_that_can_never_run_holds_up_nothing(sim):
    sim.submit(step(cpus=64), priority=9)
    sim.sweep(2)
    assert len(sim.running()) == 2


def test_limits_on_a_job_and_on_a_step(lab):
    lab.sweep(10, job={"max_parallel": 3})
    lab.sweep(10, max_parallel=2)
    assert [task[0] for task in lab.running()] == ["1"] * 3 + ["2"] * 2
    lab.edit(1, max_parallel=0)
    assert len(lab.running()) == 8


def test_the_applier_refuses_a_proposal_that_does_not_fit(sim):
    sim.sweep(3)
    state = sim.core.state
    with pytest.raises(placing.OverCommitError):
        placing.place(state, Placement(sim.job(1).steps[0].lanes[0], state.machines["local"]))


def two_machines(simulate, **second):
    return simulate(
        small=ProviderConfig(cpus=2, mem_mib=1024),
        big=ProviderConfig(cpus=2, mem_mib=65536, **second),
    )


@pytest.mark.parametrize(
    "wish",
    [
        {"requires": "Memory >= 16384"},
        {"requires": "Site == MY.Wanted", "attributes": {"Wanted": "lab"}},
        {"rank": "Memory"},
        {"providers": ("big",)},
    ],
)
def test_a_task_goes_where_it_asks(simulate, wish):
    sim = two_machines(simulate, attributes={"Site": "lab"})
    sim.submit(step(**wish))
    assert sim.running("big") == ["1/work:0"]


def test_equal_requests_with_different_attributes_match_apart(simulate):
    sim = simulate(local=ProviderConfig(cpus=2, start='Project == "x"'))
    sim.submit(step(attributes={"Project": "y"}))
    sim.submit(step(attributes={"Project": "x"}))
    assert sim.running() == ["2/work:0"]


def test_a_job_cannot_overrule_what_rota_says_of_it(simulate):
    sim = simulate(local=ProviderConfig(cpus=2, start="RequestCpus == 1"))
    sim.submit(step(cpus=2, attributes={"requestcpus": 1}))
    assert sim.running() == []


def test_a_provider_that_is_not_a_default_takes_only_work_that_names_it(simulate):
    sim = two_machines(simulate, default=False)
    sim.sweep(4)
    assert sim.running("big") == []


def test_an_expression_that_reads_the_clock_is_looked_at_again(simulate):
    sim = simulate(local=ProviderConfig(cpus=2, start="time() >= 1012"))
    sim.submit(step())
    while not sim.running():
        assert sim.now < 1012
        sim.advance(sim.core.next_wake() - sim.now)
    assert 1012 <= sim.now <= 1017
    assert sim.core.next_wake() > sim.now


def short_sweep(sim, **settings):
    sim.sweep(1000, **settings)
    sim.finish("1/work:0", after_s=0.005)


def test_short_tasks_get_a_lead_of_about_fifty_milliseconds_a_slot(sim):
    short_sweep(sim)
    assert 18 <= len(sim.lead()) <= 20
    assert sim.attempts(sim.lead()[0]) == []


def test_long_tasks_get_no_lead(sim):
    sim.sweep(1000)
    sim.finish("1/work:0", after_s=0.2)
    assert sim.lead() == []


@pytest.mark.parametrize("action", ["hold", "cancel"])
def test_hold_and_cancel_recall_the_lead(sim, action):
    short_sweep(sim)
    first = sim.lead()[0]
    getattr(sim, action)(1)
    sim.finish_all()
    assert len(sim.starts) == 3
    assert sim.phase(first) == {"hold": "held", "cancel": "cancelled"}[action]


def test_more_urgent_work_gets_the_very_next_slot_despite_a_lead(sim):
    short_sweep(sim)
    sim.submit(step(), priority=1)
    sim.finish(sim.running()[0], after_s=0.001)
    assert sim.starts[-1] == "2/work:0"


def test_an_edit_reaches_the_tasks_in_the_lead(sim):
    short_sweep(sim)
    first = sim.lead()[0]
    sim.edit(1, mem_mib=100)
    sim.finish(sim.running()[0], after_s=0.001)
    assert sim.allocation(first).request.mem_mib == 100


def test_a_lead_keeps_to_max_parallel(sim):
    short_sweep(sim, job={"max_parallel": 1})
    sim.sweep(5)
    for _ in range(20):
        assert sum(task.startswith("1/") for task in sim.running()) == 1
        sim.finish(sim.running()[0], after_s=0.001)


RUNAWAY = 'regexp("(a|aa)+$", "' + "a" * 60 + 'b")'


def test_runaway_expressions_take_turns_and_are_never_tried_again(simulate):
    sim = two_machines(simulate)
    matcher = sim.core.state.matcher
    sim.submit(*(step(f"s{n}", requires=f"time() > {n} && {RUNAWAY}") for n in range(4)))
    assert matcher.spent < 3 * STEPS_PER_TURN, "one machine's try at one of them"
    sim.submit(step())
    assert sim.running() == ["2/work:0"]
    while sim.core.next_wake() < inf:
        sim.advance(1)
    assert 4 * STEPS_PER_TURN < matcher.spent < 9 * STEPS_PER_TURN


@pytest.mark.parametrize(
    ("requires", "hopeless"), [("time() > 0 && Nope", True), ("time() < 0 && Cpus > 0", False)]
)
def test_the_clock_gives_hope_only_to_clauses_that_read_it(sim, requires, hopeless):
    work = sim.job(sim.submit(step(requires=requires))).steps[0]
    assert sim.core.state.could_run(work)(work.lanes[0].profile) is not hopeless


@pytest.mark.parametrize("scarce", [{"mem_mib": 600}, {"gpus": 2}])
def test_a_pass_does_not_try_each_class_that_lacks_memory_or_gpus(lab, monkeypatch, scarce):
    for time_s in range(100, 150):
        lab.submit(step(time_s=time_s, **scarce))
    tried, fit = [], Room.fit
    monkeypatch.setattr(Room, "fit", lambda *given: tried.append(given) or fit(*given))
    small = lab.submit(step(mem_mib=400, time_s=10))
    assert lab.running() == ["1/work:0", f"{small}/work:0"]
    assert len(tried) < 10


def test_an_end_rewrites_only_its_neighbours_and_a_restart_finds_every_task(sim, monkeypatch):
    job = sim.sweep(5000)
    sim.cancel("1/work:4000")
    commits, commit = [], sim.store.commit
    monkeypatch.setattr(sim.store, "commit", lambda one: commits.append(one) or commit(one))
    sim.finish("1/work:1")
    spans = [span for one in commits for c in one.chunks for span in chain(*c.phases.values())]
    assert max(stop for _, stop in spans) < 100
    before = sim.job(job).steps[0].phases
    assert sim.stored_job(job).steps[0].phases == before
