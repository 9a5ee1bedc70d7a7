"""A table of steps and a packed column behave as the lists that they stand for."""

import random
from types import SimpleNamespace

import pytest
from msgspec import json
from msgspec.structs import replace

from rota.client.api import Client
from rota.core import events
from rota.model import steps as step_tables
from rota.model.errors import InputError
from rota.model.job import Dependency, JobSpec, StepTable, Table
from rota.model.records import CHUNK
from rota.model.space import Parameters
from rota.model.states import Outcome, When
from rota.model.validate import validate_job
from tests.support.simulation import Simulation, numbers, step


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(step_tables, "MAX_LISTED", 0)
    monkeypatch.setattr(step_tables, "_MOST_SHARED_VALUES", 2)


def graph(rng, count=14):
    steps = []
    for at in range(count):
        after = [
            Dependency(step=f"s{on}", when=rng.choice([When.SUCCESS] * 4 + [*When]))
            for on in rng.sample(range(at), min(at, rng.randrange(3)))
        ]
        made = step(f"s{at}", after, cpus=rng.choice([1, 2]), each=["i"] * (rng.random() < 0.3))
        done = [(0, 1)] * (rng.random() < 0.15)
        steps.append(replace(made, argv=["echo", str(at)], up_to_date=done))
    rng.shuffle(steps)
    return JobSpec(name="job", dir="/work", steps=steps, tables=[numbers("i", 2)])


def sent(spec):
    compacted = replace(spec, steps=step_tables.compact(spec.steps))
    return json.decode(json.encode(compacted), type=JobSpec)


def story(path, spec, seed):
    sim, rng, told = Simulation(path), random.Random(seed), []
    validate_job(spec)
    sim.apply(events.Submit(spec=spec, owner="ana", token="t"))
    sim.edit("1/s9:0", priority=1, options={"partition": "long"})
    for outcomes in ([Outcome.SUCCEEDED] * 3 + [Outcome.EXIT], [Outcome.SUCCEEDED]):
        while running := sim.running():
            sim.finish(min(running), rng.choice(outcomes))
            if rng.random() < 0.2:
                sim.restart()
            told.append([(one.spec, one.counts()) for one in sim.job(1).steps])
        sim.retry(1)
    return told, sim.starts, sim.state(1)


@pytest.mark.parametrize("seed", range(2))
def test_a_table_runs_as_its_list_does(tmp_path, seed):
    spec = graph(random.Random(seed))
    table = sent(spec)
    assert isinstance(table.steps, StepTable)
    assert list(table.steps) == spec.steps
    assert story(tmp_path / "table", table, seed) == story(tmp_path / "list", spec, seed)


def test_any_step_of_a_table_can_be_replaced():
    steps = [replace(step(f"s{at}"), argv=["long", "command", str(at)]) for at in range(4)]
    table = step_tables.compact(steps)
    assert table.rows[0] == '0"]]'
    table[1] = steps[1] = replace(steps[1], argv=["other"])
    table[2] = steps[2] = replace(steps[2], grace_s=1)
    assert list(table) == steps


def test_values_that_are_only_equal_stay_apart():
    steps = [step(f"s{at}", attributes={"Fast": value}) for at, value in enumerate([1, True])]
    assert step_tables.compact(steps)[1].attributes["Fast"] is True


def test_only_what_has_changed_is_stored(sim):
    sim.sweep(3 * CHUNK, job={"held": True})
    assert sim.store.whole_job(sim.store.job(1)).chunks == []
    sim.release(f"1/work:{CHUNK}")
    sim.restart()
    assert sim.job(1).steps[0].counts() == {"held": 3 * CHUNK - 1, "running": 1}


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("rows", '[["echo", "$nope"]]', "is not a parameter"),
        ("rows", '[["echo", "\\u0024nope"]]', "is not a parameter"),
        ("rows", '[["\\u0000"]]', "NUL"),
        ("rows", "[[ ]]", "no command"),
        ("rows", '[["echo"], [[0, 9]]]', "does not have"),
        ("rows", '["echo"]', "malformed"),
        ("names", "s 1", "cannot be a step's name"),
        ("names", "s0", "2 steps called"),
        ("kind", 9, "malformed"),
        ("waits", 2, "malformed"),
        ("after", 9, "malformed"),
        ("after", 3, "wait for each other: s3 -> s3"),
    ],
)
def test_a_server_checks_every_row(column, value, cause):
    steps = [step(f"s{at}", ["s0"] * (at == 3)) for at in range(4)]
    steps = [replace(one, argv=[one.name]) for one in steps]
    table = step_tables.compact(steps)
    table = replace(table, rows=list(table.whole_rows()), heads={})
    if "[[0" in str(value):
        rows = [f"{row[:-1]},[]]" for row in table.rows]
        table = replace(table, fields=["argv", "up_to_date"], rows=rows)
    getattr(table, column)[-1] = value
    with pytest.raises(InputError, match=cause):
        validate_job(JobSpec(name="job", dir="/work", steps=table))


def test_a_table_that_stands_for_too_much_is_too_large_and_not_malformed(monkeypatch):
    monkeypatch.setattr("rota.model.limits.MAX_SUBMISSION_BYTES", 1000)
    steps = [replace(step(f"s{at}"), argv=["x" * 400, str(at)]) for at in range(4)]
    with pytest.raises(InputError, match="more than the limit"):
        validate_job(sent(JobSpec(name="job", dir="/work", steps=steps)))


def test_a_server_that_knows_only_lists_is_sent_them():
    bodies = []

    def send(path, body):
        bodies.append(job := json.decode(body)["job"])
        if isinstance(job["steps"], dict) or isinstance(job["tables"][0]["columns"][0], dict):
            raise InputError("job.steps: Expected `array`, got `object`")
        return b'{"id": 7, "tasks": 1, "warnings": []}'

    table = Table(names=["x"], columns=[[f"v{at}" for at in range(10_100)]])
    spec = JobSpec(name="job", dir="/work", steps=[step("a"), step("b", ["a"])], tables=[table])
    client = Client(SimpleNamespace(send=send, route=None))
    assert client.submit(replace(spec, tables=[table.compact()])).id == 7
    assert bodies[1:] == [json.decode(json.encode(spec))]


@pytest.mark.parametrize("odd", ["", "a|b", "a|b\nc", "v7"])
def test_a_packed_column_gives_its_values(odd):
    values = [odd, *(f"v{at}" for at in range(10_100))]
    table = Table(names=["x", "y"], columns=[values, ["same"] * len(values)])
    packed = json.decode(json.encode(table.compact()), type=Table)
    steps = [step(each=["x"])]
    space = validate_job(JobSpec(name="job", dir="/work", steps=steps, tables=[packed])).of(*steps)
    plain = Parameters([table]).of(*steps)
    assert space.size == plain.size == len(set(values))
    assert all(space.params(at) == plain.params(at) for at in (0, 255, 256, space.size - 1))
    packed.columns[0].pages[0] += f"{packed.columns[0].separator}extra"
    with pytest.raises(InputError, match="malformed"):
        validate_job(JobSpec(name="job", dir="/work", steps=steps, tables=[packed]))
