"""Direct allocations, and the broker that places them."""

import pytest

from rota.core import events
from rota.model.config import ProviderConfig
from rota.model.description import Cause, QueueDescription
from rota.model.job import Retries
from tests.support.simulation import cluster, step

LOCAL = ProviderConfig(cpus=1)


def slurm(**settings):
    return ProviderConfig(engine="slurm", poll_s=10, **settings)


def sent_to(sim):
    return [held.machine for held in sim.sent.values()]


def test_beyond_max_jobs_work_waits_in_rota(simulate):
    sim = simulate(hpc=slurm(max_jobs=3))
    sim.sweep(5)
    assert len(sim.sent) == 3
    assert "max_jobs" in sim.why("1/work:4").lines[0]
    sim.start_sent()
    sim.finish("1/work:0")
    assert [held.tasks for held in sim.sent.values()][-1] == ["1/work:3"]


@pytest.mark.parametrize(
    ("cause", "outcome"),
    [(Cause.REMOVED, "lost"), (Cause.PREEMPTED, "preempted"), (Cause.NODE_FAILED, "lost")],
)
def test_what_an_engine_takes_away_runs_again_for_free(simulate, cause, outcome):
    sim = simulate(hpc=slurm())
    sim.submit(step())
    sim.start_sent()
    sim.drop(1, cause, "Somebody else needed it.")
    sim.restart()
    sim.start_sent()
    sim.finish_all()
    assert sim.story("1/work:0") == [outcome, "succeeded"]
    assert sim.attempts("1/work:0")[0].message == "Somebody else needed it."
    first, second = sim.view(1), sim.view(2)
    assert (first.native_id, first.cause, first.next, second.previous) == (
        "job1",
        cause,
        "a2",
        "a1",
    )


def test_a_job_removed_while_it_waits_is_no_attempt_but_is_remembered(simulate):
    sim = simulate(hpc=slurm())
    sim.submit(step())
    sim.drop(1, Cause.REMOVED, "An admin removed it.")
    assert sim.story("1/work:0") == []
    assert "a1 on hpc never started: An admin removed it." in sim.history("1/work:0")
    assert (sim.view(1).state, sim.view(1).next) == ("lost", "a2")


def test_an_engines_memory_verdict_grows_the_request(simulate):
    sim = simulate(hpc=slurm())
    sim.submit(step(mem_mib=100, retries=Retries(attempts=1)))
    sim.start_sent()
    sim.drop(1, Cause.OUT_OF_MEMORY)
    assert sim.request("1/work:0").mem_mib == 200


def test_one_refusal_holds_all_that_ask_alike_until_they_are_released(simulate):
    sim = simulate(hpc=slurm(max_jobs=1))
    job = sim.sweep(1000)
    sim.drop(1, Cause.REFUSED, "Invalid partition")
    assert (set(sim.phases(job)), sim.sent) == ({"held"}, {})
    assert "hpc refused it: Invalid partition" in sim.history("1/work:0")
    sim.release(job)
    assert len(sim.sent) == 1


def test_what_one_provider_refuses_goes_to_another(simulate):
    sim = simulate(a=slurm(), b=slurm())
    sim.submit(step())
    sim.drop(1, Cause.REFUSED)
    assert sent_to(sim) == ["b"]


def test_jobs_that_do_not_start_are_sent_ever_more_slowly(simulate):
    sim = simulate(hpc=slurm())
    sim.sweep(2)
    pauses = []
    for _ in range(3):
        for number in list(sim.sent):
            sim.drop(number, Cause.FAILED_TO_START, "python3: not found")
        assert "  python3: not found" in sim.why("1/work:0").lines
        pauses.append(sim.core.next_wake() - sim.now)
        sim.advance(pauses[-1])
    assert pauses == [20, 40, 80]


@pytest.mark.parametrize("cause", [Cause.FAILED_TO_START, Cause.QUEUE_FULL])
def test_one_accounts_trouble_holds_up_no_other(simulate, cause):
    sim = simulate(hpc=slurm())
    sim.submit(step())
    sim.drop(1, cause)
    sim.submit(step(), owner="ben")
    sim.start_sent()
    assert (sim.running(), sim.sent) == (["2/work:0"], {})


def test_a_full_queue_is_back_pressure_and_leaves_no_trace(simulate):
    sim = simulate(hpc=slurm())
    sim.submit(step())
    sim.sent.clear()
    sim.core.state.allocations[1].record.native_id = None
    sim.apply(events.Dropped(1, Cause.QUEUE_FULL, "QOSMaxSubmitJobPerUserLimit"))
    assert (sim.sent, sim.store.allocation(1)) == ({}, None)
    sim.advance(10)
    assert list(sim.sent) == [2]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"cpus": 5}, "It needs 5 CPUs, and a job on hpc can have 4 CPUs."),
        ({"gpus": 1}, "It needs 1 GPU, and a job on hpc can have none."),
        ({"time_s": 7200}, "It needs 2h, and a job on hpc can give it 1h at most."),
    ],
)
def test_what_no_node_or_queue_could_take_is_explained_and_never_sent(simulate, asked, words):
    sim = simulate(hpc=slurm())
    sim.apply(
        events.Described("hpc", cluster(queues=[QueueDescription(name="q", max_time_s=3600)]))
    )
    sim.submit(step(**asked))
    assert sim.why("1/work:0").lines == ["No provider can ever run it:", f"  {words}"]
    assert not sim.sent


def test_a_burst_is_spread_by_counting_its_own_placements(simulate):
    sim = simulate(a=slurm(), b=slurm())
    sim.apply(events.Described("a", cluster(free=2)))
    sim.sweep(14)
    assert (sent_to(sim).count("a"), sent_to(sim).count("b")) == (4, 10)


def test_a_free_machine_comes_first_and_the_rest_overflows(simulate):
    sim = simulate(local=LOCAL, hpc=slurm())
    sim.sweep(3)
    assert (sim.running("local"), sent_to(sim)) == (["1/work:0"], ["hpc", "hpc"])


def test_short_tasks_are_not_sent_to_a_long_queue(simulate):
    sim = simulate(local=LOCAL, hpc=slurm())
    sim.apply(
        events.Described("hpc", cluster(free=0, queues=[QueueDescription(name="q", waiting=900)]))
    )
    sim.sweep(3, time_s=60)
    assert not sim.sent
    assert "sooner elsewhere than on hpc" in "".join(sim.why("1/work:2").lines)


def test_stuck_work_is_withdrawn_only_for_as_much_room_as_is_free(simulate):
    sim = simulate(local=LOCAL, hpc=slurm())
    sim.sweep(3)
    sim.finish("1/work:0")
    assert (sim.running(), len(sim.sent)) == ([], 2)
    sim.advance(30)
    assert (sim.running("local"), len(sim.sent)) == (["1/work:1"], 1)
    assert sim.story("1/work:1") == [None]
    assert sim.view(2).next == "a4"


def test_stuck_work_moves_to_a_free_queue_and_stays_there(simulate):
    sim = simulate(a=slurm(), b=slurm())
    sim.submit(step())
    sim.advance(30)
    assert sent_to(sim) == ["b"]
    sim.advance(30)
    assert sent_to(sim) == ["b"]


def test_work_keeps_its_place_if_it_would_be_sent_back_or_may_be_running(simulate):
    sim = simulate(a=slurm(attributes={"Speed": 2}), b=slurm(attributes={"Speed": 1}))
    sim.submit(step(rank="Speed"))
    sim.advance(300)
    assert list(sim.sent) == [1]

    sim.cancel(1)
    sim.submit(step())
    (held,) = sim.sent.values()
    sim.apply(events.MachineDown(held.machine, "the laptop is closed"))
    sim.advance(3000)
    assert list(sim.sent) == [held.id]


def test_one_long_wait_does_not_keep_work_away_for_ever(simulate):
    sim = simulate(local=LOCAL, hpc=slurm())
    sim.submit(step(providers=("hpc",)))
    sim.advance(36000)
    sim.start_sent()
    sim.sweep(3)
    assert not sim.sent
    for _ in range(20):
        sim.apply(events.Described("hpc", cluster()))
    assert sim.sent


def test_a_provider_that_leaves_the_config_finishes_what_it_holds(simulate):
    sim = simulate(local=LOCAL, hpc=slurm())
    job = sim.submit(step(providers=("hpc",)))
    sim.start_sent()
    del sim.config.providers["hpc"]
    sim.restart()
    sim.finish_all()
    assert sim.state(job) == "succeeded"


def test_an_edit_of_the_engines_options_mends_a_refusal(simulate):
    sim = simulate(hpc=slurm())
    job = sim.submit(step(options={"partition": "shrot", "qos": "low"}))
    sim.drop(1, Cause.REFUSED, "Invalid partition")
    sim.edit(job, options={"partition": "short"})
    sim.release(job)
    sim.restart()
    assert sim.job(job).steps[0].spec.options == {"partition": "short", "qos": "low"}
    assert (len(sim.sent), sim.view(2).job_version) == (1, 1)
