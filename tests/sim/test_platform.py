"""Simulated machines, queuing systems, pilots and peers, and the figures that come of them."""

import pytest

from rota.core.invariants import check_invariants
from rota.sim.statistics import spread, summarise
from rota.sim.world import Server

WATTS = "watts = {idle = 10, busy = 50, off = 1, waking = 20}\n"
SLURM = '[providers.hpc]\nengine = "slurm"\n'
GRID = f"""
[providers.rack]
nodes = 2
cpus = 4
power_down = {{after = "5m", wake = "1m"}}
failures = {{every = "8h", repair = "20m"}}
{WATTS}{SLURM}nodes = 2
cpus = 8
load = 0.5
poll = "10m"
failures = {{every = "12h"}}
[providers.pool]
engine = "htcondor"
mode = "pilot"
poll = "10m"
pilot = {{cpus = 4, time = "3h", max = 2}}
failures = {{every = "12h"}}
[peers.bio]
cpus = 4
"""


@pytest.fixture(autouse=True)
def stop_checking(monkeypatch):
    """Until this is called, every invariant must hold after every cycle."""
    cycle = Server.cycle

    def checked(server):
        cycle(server)
        check_invariants(server.core.state)

    monkeypatch.setattr(Server, "cycle", checked)
    return lambda: monkeypatch.setattr(Server, "cycle", cycle)


def test_three_tasks_on_two_cpus(lab):
    report = lab.run(lab.trace(*[(0, 10, 1)] * 3), f"[providers.site]\ncpus = 2\n{WATTS}")
    assert lab.seen("started") == [0, 0, 10]
    assert (report.makespan_s, report.utilisation, report.max_wait_s) == (20, 0.75, 10)
    assert report.mean_flow_s == pytest.approx(40 / 3)
    assert (report.energy_wh * 3600, report.mean_watts) == pytest.approx((1600, 80))
    assert report.users["u1"].energy_wh * 3600 == pytest.approx(1500)
    assert report.mean_bounded_slowdown == pytest.approx(4 / 3)
    assert report.mean_queue_length == 0.5
    late = summarise(lab.schedule, deadline_s=15)
    assert (late.delayed_tasks, late.times["lateness_s"].min) == (1, -5)
    assert late.times["tardiness_s"].sum == 5


def test_a_spread_has_the_populations_variance_and_nearest_ranks():
    found = spread([9, 2, 4, 4, 4, 5, 5, 7])
    assert (found.mean, found.p50, found.p90, found.min, found.sum) == (5, 4, 9, 2, 40)
    assert (found.variance, found.stddev) == pytest.approx((4, 2))


def test_figures_are_given_for_each_user_with_their_fairness(lab):
    report = lab.run(lab.trace((100, 20, 1, 20, 1), (100, 10, 1, 10, 2), cpus=1), policy="fcfs")
    assert [user.mean_bounded_slowdown for user in report.users.values()] == [1, 3]
    assert (report.fairness, report.makespan_s, report.energy_wh) == (0.8, 30, None)


def test_nodes_have_a_speed_and_do_not_add_up_to_a_larger_one(lab):
    trace = lab.trace((0, 100, 3), (0, 100, 3), (0, 100, 2), (0, 100, 5))
    report = lab.run(trace, "[providers.rack]\nnodes = 2\ncpus = 4\nspeed = 2\n", "fcfs")
    assert lab.seen("machine", "finished") == [("rack/1", 50), ("rack/2", 50), ("rack/1", 100)]
    assert (report.tasks, report.failed_requests) == (3, 1)


def test_an_idle_node_sleeps_and_waking_costs_time_and_power(lab):
    config = f'[providers.a]\ncpus = 1\npower_down = {{after = "30s", wake = "20s"}}\n{WATTS}'
    report = lab.run(lab.trace((0, 10, 1), (30, 10, 1), (1000, 10, 1)), config)
    assert lab.seen("started") == [0, 30, 1020]
    assert report.energy_wh * 3600 == pytest.approx(30 * 50 + 50 * 10 + 930 * 1 + 20 * 20)
    assert (report.machines["a"].off_s, report.machines["a"].wakes) == (930, 1)
    assert report.times["local_wait_s"].max == 20


def test_a_failure_loses_the_attempt_and_the_task_runs_again_after_the_repair(lab):
    config = '[providers.a]\ncpus = 1\nfailures = {every = "20m", repair = "100s"}\n'
    report = lab.run(lab.trace(*[(0, 600, 1)] * 10), config)
    ran = lab.schedule.attempts
    lost = [at for at, one in enumerate(ran) if one.outcome == "lost"]
    assert lost and report.tasks == 10 == report.attempts - len(lost)
    assert all(ran[at + 1].started == pytest.approx(ran[at].finished + 100) for at in lost)
    assert report.wasted_cpu_hours == pytest.approx(report.cpu_hours - 6000 / 3600)


@pytest.mark.parametrize(("policy", "third_starts"), [("fcfs", 200), ("easy", 2)])
def test_a_queuing_system_has_a_policy_of_its_own(lab, policy, third_starts):
    trace = lab.trace((0, 100, 1), (1, 100, 2), (2, 50, 1))
    report = lab.run(trace, f'{SLURM}cpus = 2\npolicy = "{policy}"\n')
    assert lab.seen("started") == [0, 100, third_starts]
    assert (report.times["global_wait_s"].max, report.times["local_wait_s"].max > 0) == (0, True)


def test_a_job_goes_to_the_first_queue_that_takes_it_and_has_its_priority(lab):
    queues = 'queues.short = {max_time = "1m", priority = 5}\nqueues.long = {max_time = "1h"}\n'
    trace = lab.trace((0, 100, 1), (1, 100, 1), (2, 50, 1), (3, 7200, 1))
    report = lab.run(trace, f"{SLURM}cpus = 1\n{queues}")
    assert (lab.seen("started"), report.failed_requests) == ([0, 150, 100], 1)


def test_brokers_differ_when_one_site_is_small(lab):
    sites = f'{SLURM}cpus = 1\n[providers.big]\nengine = "slurm"\ncpus = 8\n'
    trace = lab.trace(*[(at * 100, 500, 1) for at in range(12)])
    turns, load, soonest = (
        lab.run(trace, f'{sites}[scheduling]\nbroker = "{broker}"\n')
        for broker in ("round_robin", "least_load", "soonest_start")
    )
    assert [one.tasks for one in turns.providers.values()] == [6, 6]
    assert soonest.mean_wait_s <= load.mean_wait_s < turns.mean_wait_s


def test_other_users_delay_work_and_draw_power(lab):
    trace = lab.trace(*[(at * 3000, 600, 8) for at in range(1, 12)])
    site = f'{SLURM}cpus = 8\npoll = "1h"\n{WATTS}'
    quiet, busy = lab.run(trace, site), lab.run(trace, f"{site}load = 0.7\n")
    assert quiet.mean_wait_s == 0 < busy.mean_wait_s
    assert busy.mean_watts > quiet.mean_watts


def test_pilots_pack_tasks_and_take_none_that_would_outlast_them(lab):
    pilot = 'mode = "pilot"\npilot = {cpus = 2, time = "1000s", max = 1}\n'
    report = lab.run(lab.trace(*[(0, 400, 1)] * 6), SLURM + pilot)
    assert lab.seen("machine") == ["hpc/p1"] * 4 + ["hpc/p2"] * 2
    assert report.attempts == 6


def test_a_job_file_runs_for_its_times_with_its_graph_batches_and_limits(lab):
    job = """
params: {sample: [a, b, c]}
steps:
  trim: {each: sample, run: x, time: 10s, pack: 3}
  map: {each: sample, after: trim, run: x, time: 1m, max_parallel: 2}
  mend: {after: {step: map, when: failure}, run: x, time: 1h}
  report: {after: map, run: x, time: 5s}
"""
    report = lab.run(lab.write("job.yaml", job), cpus=8)
    starts = {(one.step, one.index): one.started for one in lab.schedule.attempts}
    assert [starts["trim", at] for at in range(3)] == [0, 10, 20]
    assert [starts["map", at] for at in range(3)] == [10, 20, 70]
    assert (report.makespan_s, report.tasks, report.failed_requests) == (135, 7, 0)
    assert (report.critical_path_s, report.max_wait_s) == (75, 40)


def test_work_that_nothing_matches_ends_the_run_unfinished(lab):
    job = "steps: {a: {run: x, time: 1s}, b: {run: x, time: 1s, gpus: 1}}"
    report = lab.run(
        lab.write("job.yaml", job), '[providers.a]\ncpus = 1\nfailures = {every = "1d"}'
    )
    assert (report.tasks, report.failed_requests) == (1, 1)


def test_a_custom_policy_orders_the_simulated_queue(lab):
    policy = lab.write("widest.py", "def rank(task):\n    return -task.cpus\n")
    lab.run(lab.trace((0, 10, 2), (1, 10, 1), (2, 10, 2), cpus=2), policy=policy)
    assert lab.seen("started") == [0, 20, 10]


def test_the_same_seed_gives_the_same_result_on_every_kind_of_provider(lab, stop_checking):
    first = lab.run("synthetic", GRID, jobs=60, seed=1)
    stop_checking()
    assert first == lab.run("synthetic", GRID, jobs=60, seed=1)
    assert lab.run("synthetic", jobs=5, seed=1) != lab.run("synthetic", jobs=5, seed=2)
    assert first.tasks == 60 < first.attempts
    assert all(provider.tasks for provider in first.providers.values())
    assert all(machine.utilisation <= 1 for machine in first.machines.values())
