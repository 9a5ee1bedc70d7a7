"""Seeded stories under every policy. The simulation checks after each cycle that no machine is
over-committed."""

from collections import Counter
from random import Random

import pytest

from rota.core.limits import may_start
from rota.core.room import Shortfall
from rota.model.config import Gpu, ProviderConfig
from rota.model.sharing import POLICIES, Limits
from tests.policy.lab import Lab, who

MACHINES = {
    "small": ProviderConfig(cpus=2, mem_mib=400),
    "big": ProviderConfig(cpus=5, mem_mib=1000, gpus=[Gpu("0"), Gpu("1")]),
}
OWNERS = ("ana", "ben", "cat", "dan", "peer:near", "peer:odd")
MOST_CPUS = {"ben": 5, "lab": 6}


def submit(lab, rng):
    run_s = rng.choice([0.01, 3, 20, 90])
    return lab.work(
        rng.choice(OWNERS),
        rng.choice([1, 1, 3, 6]),
        run_s=run_s,
        priority=rng.choice([0, 0, 0, 1, -1]),
        namespace=rng.choice(["default", "default", "few"]),
        cpus=rng.choice([1, 1, 1, 2, 3, 5]),
        mem_mib=rng.choice([None, None, 300, 700]),
        gpus=rng.choice([0, 0, 0, 0.5, 1, 2]),
        time_s=rng.choice([None, 100, int(run_s) + 1]),
        max_parallel=rng.choice([None, None, None, 1]),
        preemptible=rng.random() < 0.6,
    )


def check(lab):
    state = lab.core.state
    cpus, running = Counter(), Counter()
    for machine in state.machines.values():
        for held in machine.holders.values():
            job, taken = held.job.record, held.record.request.cpus
            cpus.update({job.owner: taken, "lab": taken * (job.owner in ("ana", "ben"))})
            running[job.namespace] += 1
    assert all(cpus[name] <= most for name, most in MOST_CPUS.items())
    assert running["few"] <= 2
    assert all(state.accounts.of(owner).held.cpus == cpus[owner] for owner in OWNERS)
    if state.config.sharing.policy != "fcfs":
        check_nothing_idles(state)


def check_nothing_idles(state):
    """But for room that is kept for another task."""
    scheduler = state.scheduler
    for machine in state.machines.values():
        if machine not in scheduler.reservations and machine not in scheduler.claims.on:
            for task_class in state.queue.classes.values():
                allowed = any(may_start(state, lane) for lane in task_class.lanes)
                if allowed and not scheduler.allowances.in_the_way(task_class):
                    assert isinstance(machine.room.fit(task_class.request), Shortfall)


def story(policy, seed):
    rng = Random(seed)
    lab = Lab(
        machines=MACHINES,
        policy=policy,
        peers={"near": 1, "odd": None},
        grace_s=rng.choice([0, 4]),
        overdue_s=rng.choice([100, 100_000]),
        users={"ana": who(3, "lab"), "ben": who(1, "lab", cpus=5), "cat": who(may_jump=True)},
        groups={"lab": who(2, cpus=6)},
        namespaces={"few": Limits(running=2)},
    )
    jobs = []
    for _ in range(16):
        jobs.append(submit(lab, rng))
        check(lab)
        lab.run(rng.choice([0.02, 1, 15, 40]))
        check(lab)
        act = rng.choice(["restart", "lend", "edit", "hold", *["nothing"] * 4])
        job = rng.choice(jobs)
        if act == "restart":
            lab.restart()
        elif act == "lend":
            lab.lend("odd", 100)
        elif act == "edit":
            lab.edit(job, priority=2)
        elif act == "hold":
            lab.hold(job), lab.release(job)
    for _ in range(200):
        if lab.core.state.jobs:
            lab.run(60)
            check(lab)
    return lab, jobs


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("policy", POLICIES)
def test_limits_hold_nothing_idles_nothing_thrashes_and_all_finishes(policy, seed):
    lab, jobs = story(policy, seed)
    assert {lab.state(job) for job in jobs} == {"succeeded"}
    assert max(Counter(lab.starts).values()) <= 8
    state = lab.core.state
    assert not (state.queue.needs or state.scheduler.claims.on or state.accounts.evictable)
    assert list(state.scheduler.policy.order()) == []
