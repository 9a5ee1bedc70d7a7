"""What rbbt or scout get wrong, one test for each fault."""

from itertools import permutations

import pytest

from rota.model.errors import InputError
from tests.planning.planned import Planned, graph, write

pytestmark = pytest.mark.usefixtures("folder")


def chain(tasks, **block):
    return {"chains": {"c": {"workflow": "W", "tasks": tasks, **block}}}


def time_of(written):
    plan = Planned({"a": {}}, f"defaults:\n  time: {written}\n")
    return plan.tasks["a:0"].time_s, plan.warnings


def test_first_wins_resources():
    fit = {"task_cpus": 16, "mem": "64G", "gres": "gpu:2", "queue": "gpu", "account": "lab"}
    report = {"task_cpus": 1, "mem": "900M", "gres": "gpu:1", "queue": "short", "account": "lab"}
    rules = {"W": {"fit": fit, "report": report}, **chain("fit, report")}
    plan = Planned(graph(fit="", report="fit"), rules)
    (batch,) = plan.batches
    assert (batch.cpus, batch.mem_mib, batch.gpus) == (16, 65536, 2)
    assert batch.options == {"queue": "short", "account": "lab", "gres": "gpu:2"}
    (warning,) = plan.warnings
    assert '"fit" asks for the queue "gpu"' in warning


@pytest.mark.parametrize(
    ("skipped", "members"),
    [
        (["alias"], ["fetch", "fit alias"]),
        (["fit"], ["fetch", "fit alias"]),
        (["fit", "alias"], ["fetch fit alias"]),
    ],
)
def test_skip_leak(skipped, members):
    rules = {"W": {task: {"skip": True} for task in skipped}, **chain("fit, alias")}
    assert Planned(graph(fetch="", fit="fetch", alias="fit"), rules).members == members


def test_batch_cycle():
    around = Planned(graph(a="", b="a", c="a b"), chain("a, c"))
    assert around.members == ["a", "b", "c"]
    (reason,) = around.warnings
    assert reason.startswith('rules.yaml:3: chain "c" is split between "a" and "c"')
    assert 'cycle with "b"' in reason
    interrupted = Planned(graph(a="", b="a", x="b", c="x", d="c"), chain("a, b, c, d"))
    assert interrupted.members == ["a b", "x", "c d"]


def test_member_twice():
    rules = {"defaults": {"time": "1h"}, **chain("a, b, c, d")}
    plan = Planned(graph(a="", b="a", c="a", d="b c"), rules)
    assert (plan.members, plan.batches[0].time_s) == (["a b c d"], 4 * 3600)


def test_fan_in_split():
    assert Planned(graph(a="", b="", c="a b"), chain("a, b, c")).members == ["a b c"]


def test_shared_root():
    for steps in permutations(graph(root="", x="root", y="root", end="x y").items()):
        assert Planned(dict(steps), chain("y, root, x")).members == ["root x y", "end"]


def test_config_order():
    rules = {
        "defaults": {"config_keys": "threads 1 x"},
        "W": {"a": {"config_keys": "threads 16 x"}},
        **chain("a, b"),
    }
    plan = Planned(graph(a="", b="a"), rules)
    assert plan.config_keys("a") == ["threads 1 x", "threads 16 x"]
    assert plan.config_keys("b") == ["threads 1 x"]


def test_lone_member():
    plan = Planned(graph(a="", b="a"), chain("a, b", queue="long", time="9h"), done={"a": [0]})
    (batch,) = plan.batches
    assert (batch.tasks, batch.chain) == (["b:0"], "c")
    assert (batch.options, batch.time_s) == ({"queue": "long"}, 9 * 3600)


def test_workflow_chain():
    steps = graph(a="", b="a")
    assert Planned(steps, {"W": {"chains": {"c": {"tasks": "a, b"}}}}).members == ["a b"]
    assert Planned(steps, {"Other": {"chains": {"c": {"tasks": "a, b"}}}}).members == ["a", "b"]


def test_time_days():
    rules = {"W": {"a": {"time": "2-12:00:00"}, "b": {"time": "1-12"}}, **chain("a, b")}
    assert Planned(graph(a="", b="a"), rules).batches[0].time_s == (60 + 36) * 3600


@pytest.mark.parametrize(
    ("written", "seconds"), [("1h30m", 5400), ("10min30s", 630), ("2hours", 7200), ("2H", 7200)]
)
def test_time_compound(written, seconds):
    assert time_of(written) == (seconds, [])


def test_time_misread():
    plain = {"1.5h": 5400, "2 h": 7200, "30 min": 1800, "5'": 300, "UNLIMITED": None}
    assert {written: time_of(written)[0] for written in plain} == plain
    for written in ("soon", "1h30", "-1h", "2 fortnights", "1:2:3:4"):
        with pytest.raises(InputError, match=r"^rules.yaml:2: expected a time"):
            time_of(written)


def test_time_integer():
    assert time_of("48:00:00") == (48 * 3600, [])
    assert time_of("10:30") == (630, [])
    seconds, (warning,) = time_of("90")
    assert seconds == 90
    assert warning.startswith("rules.yaml:2: in a rules file a bare number is seconds")


def test_config_keys_list():
    rules = {"defaults": {"config_keys": ["a 1", "b 2, c 3"]}, **chain(["a", "W#b"])}
    plan = Planned(graph(a="", b="a"), rules)
    assert (plan.members, plan.config_keys("a")) == (["a b"], ["a 1", "b 2", "c 3"])


def test_import():
    with pytest.raises(InputError, match=r'^rules.yaml:2: "absent.yaml" does not exist'):
        Planned({"a": {}}, "defaults: {}\nimport: absent.yaml")
    write("one.yaml", "import: [two]")
    write("two.yaml", "# Shared\n\nimport: ./one.yaml")
    with pytest.raises(InputError, match=r"^two.yaml:3: .* loop: one.yaml -> two.yaml -> ./one"):
        Planned({"a": {}}, "import: one")


def test_dropped_options():
    rules = """
        skip:
          W: b
        defaults: {constraint: avx2, exclusive: true, highmem: true}
        W:
          defaults: {exclusive: false}
    """
    plan = Planned(graph(a="", b="a"), rules)
    assert plan.members == ["a b"]
    assert plan.batches[0].options == {"constraint": "avx2", "highmem": True}
