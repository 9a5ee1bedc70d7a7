from rota.core import events
from rota.model.hooks import Answer, HookPoints
from rota.model.job import JobDependency, Retries
from rota.model.records import Amendment
from rota.model.requests import Changes
from rota.model.states import Outcome
from tests.support.simulation import step

TASK = "1/work:0"


def test_cancelling_a_job_cancels_every_step_and_skips_none(sim):
    sim.submit(step("a", each=["i"]), step("b", after=["a"]), tasks=5)
    assert sim.cancel(1) == 6
    assert (sim.store.job(1).counts, sim.state(1)) == ({"cancelled": 6}, "cancelled")
    assert sim.story("1/a:0") == ["cancelled"]


def test_a_task_that_finishes_as_it_is_cancelled_keeps_its_result(sim):
    sim.submit(step())
    held = sim.held.pop(sim.holder(TASK).id)
    sim.apply(
        events.Cancel(1, sim.job(1).everything()),
        events.Ended(held.id, 0, sim.now, Outcome.SUCCEEDED),
    )
    assert sim.state(1) == "succeeded"


def test_resources_are_freed_only_once_the_processes_are_gone(sim):
    sim.submit(step(cpus=2))
    sim.submit(step(cpus=2))
    sim.core.apply(events.Cancel(1, sim.job(1).everything()), sim.now)
    sim.core.schedule(sim.now)
    assert (sim.phase(TASK), sim.phase("2/work:0")) == ("running", "queued")


def test_a_held_job_finishes_what_runs_and_starts_nothing_not_even_a_retry(sim):
    sim.sweep(4, retries=Retries(attempts=1))
    assert sim.hold(1) == 2
    sim.fail(TASK)
    sim.finish("1/work:1")
    assert (sim.running(), sim.state(1)) == ([], "held")
    assert sim.release(1) == 3
    sim.finish_all()
    assert sim.state(1) == "succeeded"


def test_a_released_task_still_waits_for_its_dependencies(sim):
    sim.submit(step("a"), step("b", after=["a"]))
    sim.hold("1/b:0")
    sim.release("1/b:0")
    assert sim.phase("1/b:0") == "waiting"


def test_an_edit_changes_waiting_work_only_and_makes_a_version(sim):
    sim.sweep(4, mem_mib=100)
    assert sim.edit(1, mem_mib=200, priority=3) == 2
    sim.restart()
    assert [sim.request(f"1/work:{at}").mem_mib for at in range(4)] == [100, 100, 200, 200]
    sim.finish(TASK)
    assert (sim.allocation("1/work:1").job_version, sim.allocation("1/work:2").job_version) == (
        0,
        1,
    )
    assert "2 tasks; mem 100M -> 200M, priority 0 -> 3" in sim.history(TASK)


def test_retry_can_change_the_request(sim):
    sim.submit(step(mem_mib=100))
    sim.finish(TASK, Outcome.OUT_OF_MEMORY)
    sim.retry(TASK, mem_mib=4000)
    assert sim.allocation(TASK).request.mem_mib == 4000


def test_finished_jobs_leave_memory(sim):
    sim.sweep(3)
    sim.finish_all()
    state = sim.core.state
    assert (state.jobs, state.allocations, state.queue.classes) == ({}, {}, {})


def answer(sim, **said):
    question = sim.questions.pop()
    if hasattr(question, "allocation"):
        sim.apply(events.Prepared(question.allocation.id, [Answer(**said)]))
    else:
        a = question.attempt
        sim.apply(events.Reviewed(a.job, a.step, a.position, a.number, Answer(**said)))


def test_nothing_starts_until_the_before_hook_answers_even_across_a_crash(simulate):
    sim = simulate(hooks=HookPoints(before_attempt=True))
    sim.submit(step())
    sim.restart()
    assert sim.running() == []
    answer(sim, amendment=Amendment(env={"A": "1"}))
    assert sim.allocation(TASK).members[0].amendment.env == {"A": "1"}


def test_a_broken_before_hook_holds_the_task_and_frees_its_room(simulate):
    sim = simulate(hooks=HookPoints(before_attempt=True))
    sim.submit(step())
    answer(sim, error="it raised")
    assert (sim.phase(TASK), sim.core.state.allocations) == ("held", {})
    sim.release(1)
    answer(sim)
    assert sim.attempts(TASK)[0].number == 1


def test_an_after_hook_can_grant_change_and_deny_retries(simulate):
    sim = simulate(hooks=HookPoints(after_attempt=True))
    sim.submit(step())
    sim.fail(TASK)
    sim.restart()
    answer(sim, retry=True, changes=Changes(cpus=2, retries=9))
    assert sim.allocation(TASK).request.cpus == 2
    sim.fail(TASK)
    answer(sim, retry=False)
    assert sim.state(1) == "failed"


def test_a_broken_after_hook_never_makes_finished_work_run_again(simulate):
    sim = simulate(hooks=HookPoints(after_attempt=True))
    sim.submit(step())
    sim.finish(TASK)
    answer(sim, error="it hung")
    assert sim.phase(TASK) == "held"
    sim.release(1)
    answer(sim, retry=True)
    assert (sim.story(TASK), sim.state(1)) == (["succeeded"], "succeeded")


def test_a_step_that_a_submit_hook_broke_on_cannot_be_released_past_it(sim):
    sim.submit(step(), hook_errors={0: "it raised"})
    assert sim.release(1) == 0
    sim.cancel(1)
    sim.retry(1)
    assert sim.phase(TASK) == "held"
    sim.apply(events.StepVetted(1, 0, step(cpus=2), None))
    sim.release(1)
    assert sim.allocation(TASK).request.cpus == 2


def test_zero_lifts_a_limit(sim):
    sim.sweep(3, mem_mib=100, time_s=5)
    sim.edit(1, mem_mib=0)
    assert (sim.request("1/work:2").mem_mib, sim.request("1/work:2").time_s) == (None, 5)


def test_a_hold_outlasts_the_failure_and_retry_of_what_comes_before(sim):
    sim.submit(step("test"), step("deploy", after=["test"]))
    sim.hold("1/deploy:0")
    sim.fail("1/test:0")
    sim.retry(1)
    sim.finish_all()
    assert sim.phase("1/deploy:0") == "held"


def test_a_held_task_whose_dependency_failed_is_skipped_once_released(sim):
    sim.submit(step())
    sim.submit(step(), held=True, after=[JobDependency(job="1")])
    sim.fail(TASK)
    assert sim.state(2) == "held"
    sim.release(2)
    assert (sim.phase("2/work:0"), sim.state(2)) == ("blocked", "cancelled")


def test_max_fails_keeps_a_success_that_a_hook_had_held(simulate):
    sim = simulate(hooks=HookPoints(after_attempt=True))
    sim.sweep(3, job={"max_fails": 1})
    sim.finish(TASK)
    answer(sim, error="it raised")
    sim.fail("1/work:1")
    answer(sim)
    assert sim.phase(TASK) == "succeeded"
