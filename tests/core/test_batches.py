from rota.core.policy import placement
from rota.model.config import ProviderConfig
from rota.model.job import BatchSpec, Retries
from rota.model.states import Outcome
from tests.support.simulation import step


def together(*steps, **settings):
    return [BatchSpec(members=[(at, 0, 1) for at in steps], **settings)]


def diamond(sim, **settings):
    sim.submit(
        step("a", time_s=10, mem_mib=100),
        step("b", after=["a"], time_s=20, cpus=2, retries=Retries(attempts=1)),
        step("c", after=["a"], time_s=40, mem_mib=900),
        step("d", after=["b", "c"], time_s=80),
        batches=together(0, 1, 2, 3, **settings),
    )


def sizes(sim, task):
    record = sim.allocation(task)
    return len(record.members), record.request.cpus, record.request.mem_mib, record.request.time_s


def test_a_batch_is_one_allocation_with_the_sum_of_times_and_the_most_of_the_rest(sim):
    diamond(sim)
    assert sizes(sim, "1/a:0") == (4, 2, 900, 150)
    sim.finish("1/a:0")
    sim.restart()
    sim.finish_all()
    assert {sim.attempts(f"1/{name}:0")[0].allocation for name in "abcd"} == {1}


def test_a_chains_time_replaces_the_sum(sim):
    diamond(sim, time_s=100)
    assert sim.allocation("1/a:0").request.time_s == 100


def test_after_a_failure_others_carry_on_and_the_rest_is_sized_afresh(sim):
    diamond(sim)
    sim.finish("1/a:0")
    sim.fail("1/b:0")
    assert sim.running() == ["1/c:0"]
    sim.finish("1/c:0")
    assert sizes(sim, "1/b:0") == (2, 2, None, 100)
    sim.finish_all()
    assert sim.starts == ["1/a:0", "1/b:0", "1/c:0", "1/b:0", "1/d:0"]


def test_a_batch_waits_for_the_outside_dependencies_of_every_member(sim):
    sim.submit(step("out"), step("a"), step("b", after=["a", "out"]), batches=together(1, 2))
    assert sim.running() == ["1/out:0"]
    sim.finish("1/out:0")
    assert sizes(sim, "1/a:0")[0] == 2


def test_holding_a_member_splits_it_and_what_follows_it_off(sim):
    diamond(sim)
    sim.hold("1/b:0")
    assert sim.phase("1/b:0") == "held"
    sim.finish_all()
    assert sim.starts == ["1/a:0", "1/c:0"]
    sim.release(1)
    assert sizes(sim, "1/b:0")[0] == 2


def test_an_edit_resizes_what_has_not_started(sim):
    diamond(sim)
    sim.edit("1/d:0", mem_mib=5000)
    sim.finish("1/a:0")
    assert sizes(sim, "1/b:0") == (3, 2, 5000, 140)


def test_a_lost_batch_never_reruns_finished_members(sim):
    diamond(sim)
    sim.finish("1/a:0")
    sim.kill_runner()
    sim.finish_all()
    assert [sim.story(f"1/{name}:0") for name in "abc"] == [
        ["succeeded"],
        ["lost", "succeeded"],
        ["succeeded"],
    ]


def test_members_that_fit_apart_but_not_together_run_apart(simulate):
    sim = simulate(wide=ProviderConfig(cpus=8, mem_mib=100), deep=ProviderConfig(cpus=1))
    sim.submit(step("a", cpus=8), step("b", after=["a"], mem_mib=4000), batches=together(0, 1))
    sim.finish_all()
    assert [sim.attempts(task)[0].machine for task in sim.starts] == ["wide", "deep"]


def test_packed_tasks_keep_their_own_outcomes(sim):
    packs = [BatchSpec(members=[(0, start, start + 3)]) for start in (0, 3)]
    sim.sweep(6, job={"batches": packs})
    sim.finish_all(lambda task: Outcome.EXIT if task.endswith(":1") else Outcome.SUCCEEDED)
    assert sim.store.job(1).counts == {"succeeded": 5, "failed": 1}
    assert sim.core.state.counters.allocation == 2


def test_a_pack_that_outgrows_the_providers_time_goes_in_parts(simulate):
    sim = simulate(local=ProviderConfig(cpus=1, max_time_s=60))
    sim.sweep(4, time_s=10, job={"batches": [BatchSpec(members=[(0, 0, 4)])], "held": True})
    sim.edit(1, time_s=20)
    sim.release(1)
    assert sizes(sim, "1/work:0") == (3, 1, None, 60)
    sim.finish_all()
    assert sim.state(1) == "succeeded"


def test_a_batch_carries_no_step_past_a_start_expression(simulate):
    sim = simulate(picky=ProviderConfig(cpus=1, start='Step != "b"'), other=ProviderConfig(cpus=1))
    sim.submit(step("a"), step("b", after=["a"]), batches=together(0, 1))
    sim.finish_all()
    assert [sim.attempts(task)[0].machine for task in sim.starts] == ["picky", "other"]


def test_a_job_at_its_limit_is_passed_over_in_one_look(sim, monkeypatch):
    packs = [BatchSpec(members=[(0, start, start + 2)]) for start in range(0, 400, 2)]
    sim.sweep(400, job={"batches": packs, "max_parallel": 1})
    looks, real = [], placement.limits_reached
    monkeypatch.setattr(placement, "limits_reached", lambda *a: looks.append(a) or real(*a))
    sim.submit(step())
    assert "2/work:0" in sim.running()
    assert 0 < len(looks) < 10
