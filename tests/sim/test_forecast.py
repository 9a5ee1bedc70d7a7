"""Forecasts and reports from a real database, whose history was made under a virtual clock."""

import asyncio
from types import SimpleNamespace

import msgspec
import pytest

from rota.core import events
from rota.model.analyses import AskForecasts, AskReplay, AskReport
from rota.model.commit import Commit, Counters
from rota.model.config import PilotConfig, ProviderConfig
from rota.model.home import Home
from rota.model.job import JobDependency, Retries, Table
from rota.model.states import Outcome
from rota.service.analyses import Analyses
from rota.sim import child
from rota.sim.forecast import forecasts
from rota.sim.history import reported
from rota.sim.replay import replay
from rota.sim.simulation import simulate
from rota.store.store import Store
from tests.support.simulation import Simulation, step


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path / "rota.db")


def forecast(sim, job, budget_s=60, problems=None):
    ask = AskForecasts((job,), problems or {}, {}, budget_s)
    (found,) = forecasts(sim.store, sim.config, sim.now, ask)
    for moment in filter(None, (found.start, found.finish)):
        assert moment.earliest <= moment.expected <= moment.latest
    return found


def after_s(sim, moment):
    return round(moment.expected - sim.now)


def test_a_sweep_is_forecast_from_its_own_tasks_and_so_is_what_waits_for_it(sim):
    sweep = sim.sweep(10)
    for _ in range(2):
        first, second = sim.running()
        sim.finish(first, after_s=100)
        sim.finish(second, after_s=0)
    follower = sim.submit(step("next", time_s=50), after=[JobDependency(job=str(sweep))])
    sim.advance(40)
    before = msgspec.json.encode(sim.store.snapshot())
    own, behind = forecast(sim, sweep), forecast(sim, follower)
    assert (own.basis, after_s(sim, own.start), after_s(sim, own.finish)) == ("history", -240, 260)
    assert own.finish.earliest < own.finish.expected < own.finish.latest < sim.now + 300
    assert (after_s(sim, behind.start), after_s(sim, behind.finish)) == (260, 310)
    assert behind.basis == "limits"
    assert msgspec.json.encode(sim.store.snapshot()) == before


def test_the_same_job_again_is_forecast_task_by_task(sim):
    sim.sweep(2)
    sim.finish("1/work:0", after_s=10)
    sim.finish("1/work:1", after_s=990)
    again = sim.sweep(2)
    sim.finish("2/work:0", after_s=10)
    assert after_s(sim, forecast(sim, again).finish) == 990
    sim.advance(2000)
    assert after_s(sim, forecast(sim, again).finish) > 0


def test_it_says_when_it_has_nothing_to_go_on(sim):
    unknown = sim.submit(step("mystery", cpus=2))
    behind = sim.submit(step(time_s=60))
    held = sim.submit(step(time_s=60), held=True)
    too_big = sim.submit(step(time_s=60, cpus=3))
    messages = {
        unknown: "nothing to go on for 1/mystery",
        behind: "room that 1/mystery holds",
        held: "rota release 3",
        too_big: "wait for ever",
    }
    for job, words in messages.items():
        found = forecast(sim, job)
        assert (found.finish, found.basis) == (None, "none")
        assert words in found.message


def test_a_machine_that_is_down_stays_down(sim):
    sim.sweep(3, time_s=10)
    assert after_s(sim, forecast(sim, 1).finish) == 20
    assert forecast(sim, 1, problems={"local": "its runner died"}).finish is None


@pytest.mark.parametrize(
    "change",
    [
        lambda sim: sim.finish("1/work:0"),
        lambda sim: sim.hold("1/work:4"),
        lambda sim: sim.apply(events.DrainMachine("local", sim.now + 1000)),
    ],
)
def test_an_outlook_is_dropped_once_events_overtake_it(sim, tmp_path, monkeypatch, change):
    async def in_this_process(_self, question, _within_s):
        return msgspec.json.encode(forecasts(sim.store, sim.config, sim.now, question))

    monkeypatch.setattr(Analyses, "_ask", in_this_process)
    job = sim.job(sim.sweep(5, time_s=300))
    service = SimpleNamespace(state=sim.core.state, clock=lambda: sim.now)
    analyses = Analyses(service, Home(str(tmp_path), "config.toml"))
    made = asyncio.run(analyses.forecast(job.id))
    sim.advance(2)
    assert analyses.outlook(job) is made
    change(sim)
    assert analyses.outlook(job) is None


def test_a_drained_queuing_system_gives_no_finish(tmp_path):
    sim = Simulation(tmp_path / "rota.db", hpc=ProviderConfig(engine="slurm"))
    sim.apply(events.DrainMachine("hpc", sim.now))
    assert forecast(sim, sim.submit(step(time_s=10))).finish is None


def test_out_of_time_it_carries_on_the_rate_or_says_so(sim, monkeypatch):
    sweep, behind = sim.sweep(10**6, time_s=10), sim.submit(step(time_s=1, cpus=2), priority=-1)
    ticks = iter(range(10**9))
    monkeypatch.setattr("time.monotonic", lambda: next(ticks))
    found = forecast(sim, sweep, budget_s=200)
    assert found.basis == "extrapolation"
    assert after_s(sim, found.finish) == pytest.approx(5 * 10**6, rel=0.02)
    assert "in the time allowed" in forecast(sim, behind, budget_s=200).message


@pytest.mark.parametrize("mode", ["direct", "pilot"])
def test_work_in_a_queuing_system_waits_as_long_as_earlier_work_did(tmp_path, mode):
    pilot = PilotConfig(max=2)
    sim = Simulation(
        tmp_path / "rota.db", hpc=ProviderConfig(engine="slurm", mode=mode, pilot=pilot)
    )
    running = sim.submit(step(time_s=1000))
    sim.advance(300)
    sim.start_sent() if mode == "direct" else sim.start_pilot()
    waiting = sim.submit(step(time_s=10))
    sim.advance(100)
    assert after_s(sim, forecast(sim, running).finish) == 900
    assert after_s(sim, forecast(sim, waiting).start) == 200


@pytest.fixture
def past(sim):
    samples = Table(names=["sample"], columns=[["patient-x", "patient-y"]])
    secrets = {"env": {"KEY": "hunter2"}, "attributes": {"Project": "apollo"}}
    first = step("first", each=["sample"], mem_mib=4096, retries=Retries(attempts=1), **secrets)
    sim.submit(first, step("second", ["first"], each=["sample"], cpus=2), tables=[samples])
    sim.fail("1/first:0", after_s=10)
    sim.finish("1/first:1", after_s=10, max_mem_mib=100, cpu_s=20)
    sim.finish("1/first:0", after_s=30, max_mem_mib=300, cpu_s=40)
    sim.finish("1/second:0", after_s=50, cpu_s=25)
    sim.finish("1/second:1", Outcome.EXIT, after_s=5)
    return sim


def test_a_report_follows_dependencies_and_retries_and_suggests_requests(past):
    report = reported(past.store, past.config, AskReport(1)).report
    assert (report.tasks, report.attempts, report.failed_tasks) == (4, 5, 1)
    assert (report.makespan_s, report.max_wait_s) == (105, 80)
    assert [(task.id, task.run_s) for task in report.critical_path] == [
        ("1/first:0", 40),
        ("1/second:0", 50),
    ]
    second, first = report.steps
    assert (first.mem_mib, first.used_mem_mib, first.suggested_mem_mib) == (4096, 300, 448)
    assert (second.cpus, second.used_cpus, second.suggested_cpus) == (2, 0.5, 1)
    assert reported(past.store, past.config, AskReport(since=past.now)).report.tasks == 0


def test_history_runs_again_on_more_cpus_and_carries_no_secret(past):
    workload, config = msgspec.structs.astuple(replay(past.store, past.config, AskReplay()))
    config.providers["local"] = ProviderConfig(cpus=8)
    assert simulate(workload, config).end - workload.arrivals[0].time == 90
    told = msgspec.json.encode(replay(past.store, past.config, AskReplay(viewer="ben")))
    assert not [word for word in (b"hunter2", b"apollo", b"patient") if word in told]


def test_a_database_on_a_network_filesystem_is_read_from_a_copy(tmp_path):
    store = Store(path := str(tmp_path / "rota.db"), on_network=True)
    store.commit(Commit(counters=Counters(job=7)))
    with child.snapshot(path, on_network=True) as copy:
        store.commit(Commit(counters=Counters(job=8)))
        assert copy.snapshot().counters.job == 7


def test_a_queuing_system_is_reported_and_replayed_as_it_described_itself(tmp_path):
    sim = Simulation(tmp_path / "rota.db", hpc=ProviderConfig(engine="slurm", ssh="login"))
    sim.submit(step(cpus=3))
    sim.advance(300)
    sim.start_sent()
    sim.finish("1/work:0", after_s=100)
    there = reported(sim.store, sim.config, AskReport()).report.providers["hpc"]
    assert (there.times["local_wait_s"].max, there.utilisation) == (300, 0.25)
    site = replay(sim.store, sim.config, AskReplay()).config.providers["hpc"]
    assert (site.platform.nodes, site.cpus, site.ssh) == (2, 4, None)
