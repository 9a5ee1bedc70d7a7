"""Links, drains, restarts, ports, versions and replicas."""

import pytest

from rota.core import events
from rota.model.config import ProviderConfig
from rota.model.description import Cause
from rota.model.job import Checkpoint, Retries
from rota.model.states import Outcome
from tests.support.simulation import DETECTED, step


@pytest.fixture
def two(simulate):
    return simulate(one=ProviderConfig(cpus=3), two=ProviderConfig(cpus=3))


def test_a_replacement_links_to_the_allocation_before_it(sim):
    sim.submit(step(retries=Retries(attempts=2, delay_s=5, backoff="exponential")))
    sim.fail("1/work:0")
    assert (sim.view(1).next, sim.view(1).next_try) == (None, sim.now + 5)
    sim.advance(5)
    sim.fail("1/work:0")
    sim.restart()
    sim.advance(10)
    assert (sim.view(2).previous, sim.view(2).next, sim.view(2).next_try) == ("a1", "a3", None)
    said = [(event.previous, event.delay_s) for event in sim.view(3).reschedule_events]
    assert said == [("a1", 5), ("a2", 10)]


def test_a_retry_by_hand_links_too(sim):
    job = sim.submit(step())
    sim.fail("1/work:0")
    sim.retry(job)
    assert (sim.view(1).next, sim.view(2).previous) == ("a2", "a1")


def test_a_drain_lets_short_work_finish_and_migrates_the_rest(two):
    two.sweep(2)
    two.submit(step(time_s=9000, checkpoint=Checkpoint()))
    assert len(two.running("one")) == 3
    two.apply(events.DrainMachine("one", two.now + 60))
    assert two.running("two") == ["2/work:0"]
    two.finish("1/work:0")
    two.restart()
    assert two.core.next_wake() == two.now + 59
    two.advance(59)
    assert two.running("one") == []
    assert two.story("1/work:0") == ["succeeded"]
    assert two.story("1/work:1") == ["preempted", None]
    assert (two.view(2).migrating, two.view(2).message) == (
        True,
        two.attempts("1/work:1")[0].message,
    )
    assert "one is drained" in two.view(2).message

    two.sweep(2)
    assert two.running("one") == []
    two.apply(events.ResumeMachine("one"))
    assert two.running("one") == ["3/work:1"]


def test_a_service_is_restarted_until_it_is_cancelled(sim):
    job = sim.submit(step(restart="always"))
    delays = []
    for outcome, ran_s in [
        ("succeeded", 1),
        ("exit", 1),
        ("signal", 1),
        ("exit", 999),
        ("exit", 1),
    ]:
        sim.finish("1/work:0", Outcome(outcome), after_s=ran_s)
        delays.append(0 if sim.running() else sim.core.next_wake() - sim.now)
        sim.advance(delays[-1])
    assert delays == [1, 2, 4, 0, 1]
    sim.cancel(job)
    assert sim.state(job) == "cancelled"


def test_a_static_port_is_held_once_on_a_machine(two):
    two.sweep(3, ports=(("http", 8888),))
    assert (len(two.running("one")), len(two.running("two"))) == (1, 1)
    assert "port 8888" in two.why("1/work:2").lines[0]


def test_each_edit_makes_a_version_and_an_allocation_keeps_its_own(sim):
    job = sim.sweep(3)
    sim.edit(job, mem_mib=1024, max_parallel=5)
    sim.edit(job, mem_mib=1024)
    sim.finish_all()
    [version] = sim.store.versions(job)
    assert [(d.subject, d.field, d.old, d.new) for d in version.differences] == [
        ("1/work:2", "mem", "none", "1G"),
        ("1", "max_parallel", "none", "5"),
    ]
    assert [sim.view(number).job_version for number in (1, 2, 3)] == [0, 0, 1]


def test_a_machine_joins_and_is_lost_at_no_cost(sim):
    job = sim.submit(step(providers=("runners",)))
    assert "No machine has joined runners" in sim.why("1/work:0").lines[1]
    for _ in range(2):
        sim.end_pilot("runners/spare", None)
        sim.apply(events.MachineUp("runners/spare", DETECTED))
    sim.finish_all()
    assert (sim.state(job), sim.story("1/work:0")) == ("succeeded", ["lost", "succeeded"])


def finish_copy(sim, number, outcome):
    sim._end(sim.held[number], outcome)
    sim.apply()


def test_a_straggler_gets_a_copy_elsewhere_and_the_first_to_finish_wins(two):
    job = two.sweep(2, replicas=2)
    two.finish("1/work:0", after_s=0.5)
    assert two.running() == ["1/work:1"]
    two.advance(1)
    assert (two.running("one"), two.running("two")) == (["1/work:1"], ["1/work:1"])
    two.restart()
    finish_copy(two, 3, Outcome.SUCCEEDED)
    assert (two.state(job), two.story("1/work:1")) == ("succeeded", ["cancelled", "succeeded"])


def test_a_task_fails_only_when_its_last_copy_does(sim):
    job = sim.submit(step(replicas=2))
    sim.advance(1)
    finish_copy(sim, 1, Outcome.EXIT)
    assert sim.state(job) == "running"
    finish_copy(sim, 2, Outcome.EXIT)
    assert (sim.state(job), sim.story("1/work:0")) == ("failed", ["exit", "exit"])


def test_a_copy_makes_way_for_work_that_waits(sim):
    sim.submit(step(replicas=2))
    sim.advance(1)
    sim.submit(step())
    assert sim.running() == ["1/work:0", "2/work:0"]
    assert sim.story("1/work:0") == [None, "preempted"]


def test_a_machine_that_falls_silent_may_have_begun_what_it_was_given(sim):
    sim.apply(events.MachineUp("runners/spare", DETECTED), events.MachineDown("local", "off"))
    sim._go_on = lambda held: None  # Its word never arrives.
    sim.submit(step())
    assert sim.story("1/work:0") == []
    sim.end_pilot("runners/spare", Cause.VANISHED)
    assert sim.story("1/work:0") == ["lost"]
