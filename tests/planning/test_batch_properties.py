"""Random graphs and rules, checked against edges that are worked out the slow, plain way."""

import random
from collections import Counter
from contextlib import chdir
from graphlib import TopologicalSorter

from hypothesis import given, settings
from hypothesis import strategies as st

from rota.model.config import ProviderConfig
from rota.model.draft import UNLIMITED
from tests.planning.planned import Planned, write

SHEET = "sample,lane\nx,1\ny,1\nx,2\nz,3\n"
PARAMS = {"units": {"csv": "units.csv"}, "n": {"range": "1-3"}}
_EACH = ([], [], ["sample"], ["sample"], ["units"], ["lane"], ["n"], ["n", "sample"])


def random_case(rng):
    def some(chance, key, *values):
        return {key: rng.choice(values)} if rng.random() < chance else {}

    def block():
        return (
            some(0.3, "time", "5m", "20m", "1h", "5m", "20m", "1h", "UNLIMITED")
            | some(0.3, rng.choice(["cpus", "task_cpus"]), 2, 8)
            | some(0.3, "mem", "1G", "64G")
            | some(0.1, "gres", "gpu:1", "gpu:a:2", "gpu:b:1")
            | some(0.1, "mem_per_cpu", "512M", "4G")
            | some(0.2, "disk", "1G", "9G")
            | some(0.2, "nodes", 1, 2, 10)
            | some(0.2, "licenses", "x", "x:3", "y:2,x:2")
            | some(0.2, "queue", "short", "long")
            | some(0.15, "pack", 2, 3, {"count": 4, "time": "1h"})
        )

    names = rng.sample("abcdefgh", rng.randint(2, 8))
    steps = {}
    for at, name in enumerate(names):
        after = [
            {"step": other} | some(0.1, "all", True) | some(0.1, "when", "failure", "always")
            for other in rng.sample(names[:at], min(at, rng.choice([1, 1, 2, 3])))
        ]
        steps[name] = {"each": rng.choice(_EACH), "after": after}
        steps[name] |= some(0.3, "resources", {"io": 1}, {"io": 3}, {"db": 2})
    rules = {
        "defaults": some(0.7, "time", "10m"),
        "W": {name: block() | some(0.3, "skip", True) for name in names},
        "chains": {
            f"c{at}": {"tasks": rng.sample(names, rng.randint(2, len(names)))} | block()
            for at in range(rng.randint(0, 3))
        },
    }
    limit = rng.choice([None, None, 3600, 7200])
    both = {"max_time_s": limit, "resources": {"io": 3, "db": 2}}
    providers = {
        "wide": ProviderConfig(cpus=8, mem_mib=rng.choice([None, 2048]), **both),
        "tall": ProviderConfig(cpus=2, **both),
    }
    return steps, rules, providers, limit


def shuffled(value, rng, key=None):
    if isinstance(value, dict):
        return {k: shuffled(value[k], rng, k) for k in rng.sample(list(value), len(value))}
    if isinstance(value, list) and key != "each":  # The order of `each` numbers the tasks.
        return [shuffled(item, rng) for item in rng.sample(value, len(value))]
    return value


def edges(steps, tasks):
    for task in tasks:
        for on in steps[task.step]["after"]:
            for other in tasks:
                agrees = all(other.params.get(name, v) == v for name, v in task.params.items())
                if other.step == on["step"] and (agrees or on.get("all")):
                    yield other.id, task.id, on.get("when")


@settings(max_examples=100)
@given(st.integers(0, 2**32))
def test_every_plan_is_sound_and_the_same_in_any_order(tmp_path_factory, seed):
    rng = random.Random(seed)
    steps, rules, providers, limit = random_case(rng)
    with chdir(tmp_path_factory.getbasetemp()):
        write("units.csv", SHEET)
        done = {name: [] for name in steps}
        for task in Planned(steps, job={"params": PARAMS}, done={}).tasks.values():
            done[task.step] += [task.index] * (seed % 2 and rng.random() < 0.25)
        given_too = {"job": {"params": PARAMS}, "done": done, "providers": providers}
        plan = Planned(steps, rules, **given_too)
        other = Planned(shuffled(steps, rng), shuffled(rules, rng), **given_too)
    tasks, batches = plan.tasks, plan.batches
    assert (other.tasks, other.batches) == (tasks, batches)

    pending = [task for task in tasks.values() if task.index not in done[task.step]]
    assert Counter(t for b in batches for t in b.tasks) == Counter(task.id for task in pending)
    assert sum(kind.count for kind in plan.preview.kinds()) == len(batches)

    batch_of = {task: batch for batch in batches for task in batch.tasks}
    after = {batch.id: set() for batch in batches}
    for earlier, later, when in edges(steps, pending):
        batch = batch_of[later]
        if batch_of[earlier] is batch:
            assert batch.tasks.index(earlier) < batch.tasks.index(later)
            assert when != "failure"
        else:
            after[batch.id].add(batch_of[earlier].id)
    assert {batch.id: set(batch.after) for batch in batches} == after
    TopologicalSorter(after).prepare()

    chain_times = any("time" in chain for chain in rules["chains"].values())
    for batch in batches:
        members = [tasks[task] for task in batch.tasks]
        for need in ("cpus", "mem_mib", "gpus"):
            assert (getattr(batch, need) or 0) == max(getattr(m, need) or 0 for m in members)
        for member in members:
            assert counts(member.options) <= counts(batch.options)
        if "gres" in batch.options:
            assert int(batch.options["gres"].rpartition(":")[2]) == batch.gpus
        times = [member.time_s or 0 for member in members]
        if any(plan.settings[member.step].get("time", [0])[0] == UNLIMITED for member in members):
            assert batch.time_s is None
        else:
            assert (max(times) if chain_times else sum(times)) <= (batch.time_s or 0) <= sum(times)
            assert limit is None or (batch.time_s or 0) <= limit
    for kind in plan.preview.kinds():
        for request in (plan.steps[step].request for step in kind.members):
            assert (request.disk_mib or 0) <= (kind.request.disk_mib or 0)
            assert Counter(dict(request.resources)) <= Counter(dict(kind.request.resources))


def counts(options):
    found = Counter(nodes=int(options.get("nodes", 0)))
    for entry in filter(None, options.get("licenses", "").split(",")):
        name, _, count = entry.partition(":")
        found[name] = int(count or 1)
    return found


@settings(max_examples=80)
@given(st.integers(0, 2**32))
def test_a_chain_is_split_only_if_it_must_be(tmp_path_factory, seed):
    rng = random.Random(seed)
    steps = random_case(rng)[0]
    for step in steps.values():
        step["after"] = [{"step": on["step"]} for on in step["after"]]
    listed = rng.sample(list(steps), rng.randint(2, len(steps)))
    with chdir(tmp_path_factory.getbasetemp()):
        write("units.csv", SHEET)
        plan = Planned(steps, {"chains": {"c": {"tasks": listed}}}, job={"params": PARAMS}, done={})
    tasks = plan.tasks
    pairs = [(earlier, later) for earlier, later, _ in edges(steps, list(tasks.values()))]
    group = {task: frozenset([task]) for task in tasks}
    for earlier, later in pairs:
        if tasks[earlier].step in listed and tasks[later].step in listed:
            joined = group[earlier] | group[later]
            group |= dict.fromkeys(joined, joined)
    sorter = TopologicalSorter()
    for earlier, later in pairs:
        sorter.add(group[later], *{group[earlier]} - {group[later]})
    try:
        sorter.prepare()
    except ValueError:
        assert any("cycle" in warning for warning in plan.warnings)
    else:
        assert {frozenset(batch.tasks) for batch in plan.batches} == set(group.values())
