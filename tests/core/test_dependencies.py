from rota.model.job import Dependency, JobDependency
from rota.model.records import Phase
from rota.model.states import Outcome, When
from tests.support.simulation import numbers, step


def pipeline(sim):
    return sim.submit(
        step("trim", each=["i"]),
        step("map", each=["i", "depth"], after=["trim"]),
        step("report", after=["map"]),
        tasks=2,
        tables=[numbers("depth", 2)],
    )


def test_a_task_waits_only_for_those_that_agree_with_it(sim):
    pipeline(sim)
    sim.finish("1/trim:1")
    assert sim.phases(1, "map") == ["waiting", "waiting", "running", "queued"]
    sim.finish_all()
    assert sim.starts[-1] == "1/report:0"
    assert sim.state(1) == "succeeded"


def test_a_failure_skips_what_needs_it_and_retry_brings_back_only_that(sim):
    pipeline(sim)
    sim.fail("1/trim:0")
    sim.finish_all()
    assert sim.phases(1, "map") == ["blocked", "blocked", "succeeded", "succeeded"]
    assert (sim.phase("1/report:0"), sim.state(1)) == ("blocked", "failed")

    sim.starts.clear()
    assert sim.retry(1) == 4
    sim.finish_all()
    assert sim.starts == ["1/trim:0", "1/map:0", "1/map:1", "1/report:0"]
    assert sim.story("1/trim:0") == ["exit", "succeeded"]
    assert sim.state(1) == "succeeded"


def test_retrying_one_of_two_failures_leaves_the_fan_in_skipped(sim):
    pipeline(sim)
    sim.finish_all(lambda _: Outcome.EXIT)
    sim.retry("1/trim:0")
    sim.finish_all()
    assert sim.phases(1, "map") == ["succeeded", "succeeded", "blocked", "blocked"]
    assert sim.phase("1/report:0") == "blocked"


def handlers(sim):
    sim.submit(
        step("work", each=["i"]),
        step("mend", each=["i"], after=[Dependency(step="work", when=When.FAILURE)]),
        step("check", each=["i"], after=["mend"]),
        step("tidy", each=["i"], after=[Dependency(step="work", when=When.ALWAYS, all=True)]),
        tasks=2,
    )


def test_handlers_run_for_failures_only_and_always_runs_for_all(sim):
    handlers(sim)
    sim.fail("1/work:1")
    assert sim.phases(1, "tidy") == ["waiting", "waiting"]
    sim.finish_all()
    assert sim.phases(1, "mend") == sim.phases(1, "check") == ["unneeded", "succeeded"]
    assert sim.phases(1, "tidy") == ["succeeded", "succeeded"]


def test_a_job_whose_handlers_were_not_needed_succeeds(sim):
    handlers(sim)
    sim.finish_all()
    assert sim.state(1) == "succeeded"


def test_up_to_date_tasks_count_as_done(sim):
    sim.submit(
        step("a", each=["i"], up_to_date=[(0, 1)]), step("b", each=["i"], after=["a"]), tasks=2
    )
    assert sorted(sim.running()) == ["1/a:1", "1/b:0"]


def after(job, when):
    return [JobDependency(job=str(job), when=when)]


def test_jobs_wait_for_other_jobs_endings(sim):
    first = sim.submit(step())
    ok, not_ok, any_end = (sim.submit(step(), after=after(first, when)) for when in When)
    assert sim.running() == ["1/work:0"]
    sim.restart()
    sim.fail("1/work:0")
    sim.finish_all()
    assert [sim.state(job) for job in (ok, not_ok, any_end)] == [
        "cancelled",
        "succeeded",
        "succeeded",
    ]
    assert sim.phase(f"{ok}/work:0") == "blocked"


def test_a_dependency_on_a_job_that_has_already_ended_is_settled_at_once(sim):
    sim.submit(step())
    sim.finish_all()
    assert sim.state(sim.submit(step(), after=after(1, When.SUCCESS))) == "running"
    assert sim.state(sim.submit(step(), after=after(1, When.FAILURE))) == "cancelled"


def test_a_skipped_job_waits_again_once_its_cause_is_retried(sim):
    sim.submit(step())
    sim.submit(step(), after=after(1, When.SUCCESS))
    sim.fail("1/work:0")
    assert sim.retry(2) == 0
    sim.retry(1)
    assert sim.retry(2) == 1
    sim.finish_all()
    assert sim.starts == ["1/work:0", "1/work:0", "2/work:0"]


def test_a_failure_runs_down_a_chain_longer_than_the_stack(sim):
    sim.submit(*(step(f"s{at}", after=[f"s{at - 1}"] if at else []) for at in range(3000)))
    sim.fail("1/s0:0")
    assert sim.phase("1/s2999:0") == "blocked"


def test_ten_million_tasks_with_per_item_dependencies_are_a_few_ranges(sim):
    sim.submit(step("a", each=["i"]), step("b", each=["i"], after=["a"]), tasks=5_000_000)
    sim.finish("1/a:1")
    assert list(sim.job(1).steps[1].phases[Phase.QUEUED].spans()) == [(1, 2)]
    assert sim.cancel(1) == 9_999_999
    assert sim.store.job(1).counts == {"succeeded": 1, "cancelled": 9_999_999}
