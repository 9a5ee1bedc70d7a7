import pytest

from rota.core import events
from rota.core.policy.pilots import Muster
from rota.model.config import PilotConfig, ProviderConfig
from rota.model.description import Cause, QueueDescription
from rota.model.states import Outcome
from rota.runner.relay.relay import margin_s
from rota.service.clusters.shapes import pilot_shape
from tests.support.simulation import cluster, step

PILOT = PilotConfig(cpus=4, time_s=600, max=3, idle_s=60)


@pytest.fixture
def sim(simulate):
    return simulate(hpc=ProviderConfig(engine="slurm", mode="pilot", poll_s=10, pilot=PILOT))


@pytest.mark.parametrize(
    ("tasks", "settings", "pilots"),
    [
        (1, {}, 1),
        (5, {}, 2),
        (1000, {}, 3),
        (2, {"cpus": 3}, 2),
        (1000, {"max_parallel": 4}, 1),
        (9, {"cpus": 5}, 0),
        (9, {"time_s": 3600}, 0),
    ],
)
def test_pilots_are_asked_for_as_ready_work_would_fill_them(sim, tasks, settings, pilots):
    sim.sweep(tasks, **settings)
    sim.restart()
    sim.advance(1000)
    assert len(sim.asked) == pilots


def test_work_that_waits_for_another_step_gets_no_pilot(sim):
    sim.submit(step("first"), step(each=["i"], after=["first"]), tasks=50)
    assert len(sim.asked) == 1


def test_a_pilot_is_cut_to_its_queue_and_its_relay_offers_all_that_was_promised(simulate):
    sim = simulate(hpc=ProviderConfig(engine="slurm", mode="pilot"))
    for limit_s, time_s in (600, 600), (None, 3600):
        queue = QueueDescription(name="q", default=True, max_time_s=limit_s)
        sim.apply(events.Described("hpc", cluster(queues=[queue])))
        front = sim.core.state.fronts["hpc"]
        shape = pilot_shape(front.settings)
        assert shape.request.time_s == time_s
        life_s = shape.terms["time_s"]
        assert life_s - margin_s(life_s) > front.max_time_s + 10


@pytest.mark.parametrize(
    ("mem_mib", "asked"), [(None, None), (10, 4096), (3000, 6000), (5000, 8192)]
)
def test_a_pilot_with_no_memory_of_its_own_asks_for_what_waits(simulate, mem_mib, asked):
    sim = simulate(hpc=ProviderConfig(engine="slurm", mode="pilot", pilot=PilotConfig(cpus=2)))
    sim.sweep(2, mem_mib=mem_mib)
    front = sim.core.state.fronts["hpc"]
    wanted_mib = Muster(sim.core.state, front).memory_wanted("ana")
    assert pilot_shape(front.settings, front.description, wanted_mib).request.mem_mib == asked


def test_a_pilot_takes_many_tasks_and_is_released_once_idle(sim):
    job = sim.sweep(4)
    name = sim.start_pilot()
    sim.finish_all()
    sim.sweep(4)
    assert (len(sim.running(name)), sim.asked) == (4, [])
    sim.finish_all()
    assert (sim.state(job), sim.core.next_wake()) == ("succeeded", sim.now + 60)
    sim.advance(60)
    assert not sim.core.state.machines
    assert [machine.name for machine in sim.store.snapshot().machines] == ["hpc"]


def test_a_waiting_pilot_is_withdrawn_when_its_work_is_gone(sim):
    sim.cancel(sim.sweep(4))
    sim.advance(60)
    assert not sim.asked


def test_a_pilot_is_given_nothing_that_cannot_finish_in_its_time(sim):
    sim.submit(step())
    old = sim.start_pilot()
    sim.advance(300)
    sim.submit(step(time_s=300))
    assert "too little for it" in sim.why("2/work:0").lines[0]
    sim.submit(step(time_s=200))
    assert sim.running(old) == ["1/work:0", "3/work:0"]
    assert sim.running(sim.start_pilot()) == ["2/work:0"]


def test_a_task_with_no_time_that_outlasts_a_whole_pilot_is_explained(sim):
    sim.submit(step())
    name = sim.start_pilot()
    sim.finish("1/work:0", Outcome.PREEMPTED, after_s=540)
    sim.end_pilot(name, None)
    assert not sim.asked
    assert "A pilot's end cut it off after 9m" in sim.why("1/work:0").lines[1]


@pytest.mark.parametrize("cause", [Cause.TIMEOUT, Cause.OUT_OF_MEMORY, Cause.REMOVED])
def test_a_pilots_end_spends_no_retries(sim, cause):
    job = sim.submit(step())
    sim.end_pilot(sim.start_pilot(), cause)
    sim.start_pilot()
    sim.finish_all()
    assert sim.state(job) == "succeeded"


def test_pilots_that_fail_to_start_are_asked_for_ever_more_slowly(sim):
    sim.submit(step())
    for pause_s in (20, 40):
        sim.end_pilot(sim.asked[0], Cause.FAILED_TO_START, "SyntaxError: invalid syntax")
        assert (sim.asked, sim.core.next_wake()) == ([], sim.now + pause_s)
        assert "  SyntaxError: invalid syntax" in sim.why("1/work:0").lines
        sim.advance(pause_s)
    sim.start_pilot()
    assert sim.core.state.fronts["hpc"].record.setbacks == 0


def test_pilots_that_come_too_small_are_not_asked_for_without_end(sim):
    sim.submit(step(cpus=4))
    for _ in range(3):
        sim.start_pilot(cpus=2)
    assert not sim.asked
    assert "came with 2 CPUs" in sim.why("1/work:0").lines[1]


def test_a_pilot_serves_one_account(sim):
    sim.submit(step())
    sim.submit(step(), owner="ben")
    assert sim.running(sim.start_pilot()) == ["1/work:0"]
    assert sim.running(sim.start_pilot()) == ["2/work:0"]


def test_whoever_holds_every_pilot_gives_one_up_once_its_tasks_have_ended(sim):
    sim.sweep(100)
    first, *_ = [sim.start_pilot() for _ in range(3)]
    sim.sweep(100, job={"owner": "ben"})
    assert first not in sim.core.state.machines
    assert sim.running(sim.start_pilot())[0] == "2/work:0"
    assert (sim.asked, len(sim.core.state.machines)) == ([], 3)


def test_pilots_that_wait_or_are_drained_keep_no_work_from_a_free_queue(simulate):
    pilots = ProviderConfig(engine="slurm", mode="pilot", pilot=PILOT)
    sim = simulate(hpc=pilots, other=ProviderConfig(engine="slurm"))
    sim.submit(step())
    assert (len(sim.asked), sim.sent) == (1, {})
    sim.advance(30)
    assert len(sim.sent) == 1

    sim.apply(events.DrainMachine("hpc", sim.now))
    sim.submit(step())
    assert len(sim.sent) == 2


def test_a_drain_withdraws_waiting_pilots_and_asks_for_no_more(sim):
    sim.sweep(100)
    sim.start_pilot()
    sim.apply(events.DrainMachine("hpc", sim.now + 100))
    sim.finish_all()
    assert (sim.asked, sim.core.state.fronts["hpc"].pilots) == ([], {})
