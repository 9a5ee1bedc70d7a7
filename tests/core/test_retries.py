import pytest

from rota.core import events
from rota.core.core import Core
from rota.core.policy.retry import MAX_LOSSES
from rota.model.config import ProviderConfig
from rota.model.job import Checkpoint, Dependency, Retries
from rota.model.records import Usage
from rota.model.states import Outcome, When
from tests.support.simulation import step

TASK = "1/work:0"


def test_a_count_allows_that_many_more_attempts_and_retry_restores_it(sim):
    sim.submit(step(retries=Retries(attempts=2)))
    sim.finish_all(lambda _: Outcome.EXIT)
    assert (len(sim.story(TASK)), sim.state(1)) == (3, "failed")
    sim.retry(1)
    sim.finish_all(lambda _: Outcome.EXIT)
    assert [attempt.number for attempt in sim.attempts(TASK)] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("backoff", "delays"),
    [
        ("constant", [10, 10, 10, 10, 10, 10]),
        ("exponential", [10, 20, 40, 60, 60, 60]),
        ("fibonacci", [10, 10, 20, 30, 50, 60]),
    ],
)
def test_delays_grow_to_their_cap_and_survive_restarts(sim, backoff, delays):
    sim.submit(step(retries=Retries(attempts=6, delay_s=10, backoff=backoff, max_delay_s=60)))
    for delay in delays:
        sim.fail(TASK)
        sim.restart()
        assert sim.core.next_wake() == sim.now + delay
        sim.advance(delay - 0.5)
        assert sim.running() == []
        sim.advance(0.5)


def test_only_failures_within_the_window_count(sim):
    sim.submit(step(retries=Retries(attempts=1, window_s=100)))
    for _ in range(5):
        sim.fail(TASK, after_s=101)
    sim.fail(TASK, after_s=99)
    assert (len(sim.story(TASK)), sim.phase(TASK)) == (6, "failed")


def test_a_final_exit_code_is_not_retried(sim):
    sim.submit(step(retries=Retries(attempts=5, final_exit_codes=(2,))))
    sim.fail(TASK, exit_code=1)
    sim.fail(TASK, exit_code=2)
    assert sim.phase(TASK) == "failed"
    assert "exit code 2 is final" in sim.history(TASK)


def test_memory_doubles_up_to_what_a_machine_has(sim):
    sim.sweep(2, mem_mib=3000, retries=Retries(attempts=3))
    sim.finish("1/work:1")
    asked = []
    for _ in range(3):
        sim.finish(TASK, Outcome.OUT_OF_MEMORY)
        asked.append(sim.allocation(TASK).request.mem_mib)
    assert asked == [6000, 8192, 8192]
    assert sim.request("1/work:1").mem_mib == 3000
    assert "retry 1 of 3; mem 2.9G -> 5.9G" in sim.history(TASK)


def test_memory_grows_even_if_the_failure_is_heard_of_before_any_runner_is_up(sim):
    sim.submit(step(mem_mib=1000, retries=Retries(attempts=1)))
    core = Core(sim.config, sim.hooks, sim.store.snapshot())
    core.apply(events.Ended(1, 0, sim.now, Outcome.OUT_OF_MEMORY), sim.now)
    assert core.state.jobs[1].steps[0].lane_of(0).profile.request.mem_mib == 2000


def test_memory_grows_no_further_than_a_start_expression_allows(simulate):
    sim = simulate(local=ProviderConfig(cpus=1, start="RequestMemory <= 150"))
    sim.submit(step(mem_mib=100, retries=Retries(attempts=2)))
    sim.finish(TASK, Outcome.OUT_OF_MEMORY)
    assert sim.allocation(TASK).request.mem_mib == 150
    sim.finish(TASK, Outcome.OUT_OF_MEMORY)
    assert "no provider can give more" in sim.history(TASK)[-1]


def test_retries_end_once_their_delay_outgrows_their_window(sim):
    sim.submit(step(retries=Retries(attempts=2, window_s=25, delay_s=20, backoff="exponential")))
    sim.fail(TASK)
    sim.advance(20)
    sim.fail(TASK, after_s=30)
    assert sim.phase(TASK) == "failed"


def test_a_sweep_with_no_success_waits_for_its_retries_before_it_starts_more(sim):
    sim.sweep(300, retries=Retries(attempts=2, delay_s=100), job={"max_fails": 3})
    while sim.core.state.jobs:
        sim.finish_all(lambda _: Outcome.EXIT)
        sim.advance(100)
    assert len(set(sim.starts)) <= 8


def test_time_grows_by_the_stated_factor_up_to_the_providers_limit(simulate):
    sim = simulate(local=ProviderConfig(cpus=1, max_time_s=60))
    sim.submit(step(time_s=10, retries=Retries(attempts=2, grow=3)))
    sim.finish(TASK, Outcome.TIMEOUT)
    assert sim.request(TASK).time_s == 30
    sim.finish(TASK, Outcome.TIMEOUT)
    assert sim.allocation(TASK).request.time_s == 60


def test_checkpoints_cost_no_retries_and_have_their_own_cap(sim):
    sim.submit(step(checkpoint=Checkpoint(max=3)))
    sim.finish_all(lambda _: Outcome.CHECKPOINTED)
    assert (sim.story(TASK), sim.phase(TASK)) == (["checkpointed"] * 4, "failed")


def test_losses_cost_no_retries_and_have_their_own_cap(sim):
    sim.submit(step())
    for _ in range(MAX_LOSSES):
        sim.kill_runner()
    assert sim.running() == [TASK]
    sim.kill_runner()
    assert (set(sim.story(TASK)), sim.phase(TASK)) == ({"lost"}, "failed")


@pytest.mark.parametrize(("rebooted", "story"), [(False, []), (True, ["lost"])])
def test_a_lead_is_lost_only_if_it_may_have_run_unrecorded(sim, rebooted, story):
    sim.sweep(1000)
    sim.finish(TASK, after_s=0.001)
    last = sim.lead()[-1]
    sim.kill_runner(rebooted=rebooted)
    assert sim.story(last) == story


def test_a_stale_report_is_ignored(sim):
    sim.submit(step())
    old = sim.holder(TASK).id
    sim.kill_runner()
    sim.apply(events.Ended(old, 0, sim.now, Outcome.SUCCEEDED), events.Released(old, sim.now))
    assert sim.story(TASK) == ["lost", None]


def test_auto_sizes_come_from_earlier_runs_and_grow_for_free(sim):
    sim.submit(step(auto=["mem", "time"]), past_usage={0: Usage(peak_mib=1000, longest_s=100)})
    assert (sim.request(TASK).mem_mib, sim.request(TASK).time_s) == (1344, 155)
    sim.finish(TASK, Outcome.OUT_OF_MEMORY)
    sim.finish(TASK, Outcome.TIMEOUT)
    assert (sim.request(TASK).mem_mib, sim.request(TASK).time_s) == (2688, 310)
    assert sim.running() == [TASK]


def test_with_no_past_the_first_tasks_size_the_rest(sim):
    sim.sweep(10, auto=["mem"])
    assert sim.request("1/work:9").mem_mib is None
    for at in range(3):
        sim.finish(f"1/work:{at}", max_mem_mib=500 + 100 * at)
    assert sim.request("1/work:9").mem_mib == 960


def test_max_fails_stops_a_sweep_but_not_its_cleanup(sim):
    tidy = step("tidy", after=[Dependency(step="work", when=When.ALWAYS)])
    sim.submit(step(each=["i"]), tidy, step("mail", after=["tidy"]), tasks=1000, max_fails=3)
    sim.finish_all(lambda task: Outcome.EXIT if "work" in task else Outcome.SUCCEEDED)
    assert sim.store.job(1).counts == {"succeeded": 2, "failed": 4, "cancelled": 996}


@pytest.fixture
def pair(simulate):
    return simulate(bad=ProviderConfig(cpus=1), good=ProviderConfig(cpus=1))


@pytest.mark.parametrize(("elsewhere", "machine"), [(True, "good"), (False, "bad")])
def test_a_retry_prefers_another_machine_unless_told_not_to(pair, elsewhere, machine):
    pair.submit(step(retries=Retries(attempts=1, elsewhere=elsewhere)))
    pair.fail(TASK)
    assert pair.running(machine) == [TASK]


def test_a_machine_is_benched_when_sweeps_without_retries_fail_only_there(pair):
    for _ in range(3):
        pair.sweep(6)
        while pair.running("bad"):
            pair.fail(pair.running("bad")[0])
        pair.finish_all()
    assert pair.core.state.machines["bad"].benched(pair.now)


def test_a_machine_that_keeps_failing_a_job_becomes_unwanted_for_it_alone(pair):
    pair.sweep(20)
    for _ in range(3):
        pair.fail(pair.running("bad")[0])
    pair.restart()
    assert pair.running("bad") == []
    pair.submit(step())
    assert pair.running("bad") == ["2/work:0"]


def test_an_unwanted_machine_is_still_used_when_no_other_matches(pair):
    pair.sweep(20, providers=("bad",))
    pair.finish_all(lambda _: Outcome.EXIT)
    assert len(pair.starts) == 20


def test_a_machine_that_fails_what_succeeds_elsewhere_is_benched_and_tried_again(pair):
    for job in (1, 2, 3):
        pair.submit(step(retries=Retries(attempts=1, elsewhere=True)))
        assert pair.running("bad") == [f"{job}/work:0"]
        pair.fail(f"{job}/work:0")
        pair.finish(f"{job}/work:0")
    pair.restart()
    pair.sweep(5)
    assert pair.running("bad") == []
    pair.advance(pair.core.next_wake() - pair.now)
    assert pair.running("bad") == ["4/work:1"]


def test_tasks_that_fail_everywhere_bench_nothing(pair):
    for _ in range(5):
        pair.submit(step(retries=Retries(attempts=1, elsewhere=True)))
        pair.finish_all(lambda _: Outcome.EXIT)
    pair.sweep(2)
    assert len(pair.running()) == 2


def test_a_task_that_is_preempted_again_and_again_waits_ever_longer(sim):
    sim.submit(step())
    pauses = []
    for _ in range(4):
        sim.finish("1/work:0", Outcome.PREEMPTED)
        pauses.append(0 if sim.running() else sim.core.next_wake() - sim.now)
        sim.advance(pauses[-1])
    assert pauses == [0, 0, 4, 8]
