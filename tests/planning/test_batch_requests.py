"""A batch never asks for less than one of its members needs."""

import pytest

from rota.model.batch import merged
from rota.model.config import Gpu, ProviderConfig
from rota.model.job import Request
from rota.model.limits import MAX_EXPRESSION_LENGTH
from tests.planning.planned import Planned, graph

pytestmark = pytest.mark.usefixtures("folder")


def chained(a, b, **options):
    rules = {"W": {"a": a, "b": b}, "chains": {"c": {"tasks": "a, b"}}}
    return Planned(graph(a="", b="a"), rules, **options)


@pytest.mark.parametrize(
    ("one", "two", "key", "expected"),
    [
        ({"nodes": 10}, {"nodes": "2-4"}, "nodes", "10"),
        ({"licenses": "m:4"}, {"licenses": ["x", "m:2"]}, "licenses", "m:4,x"),
        ({"gres": "tmp:100G"}, {"gres": "tmp:900M,gpu:1"}, "gres", "gpu:1,tmp:100G"),
        ({"gpus": 4}, {"gres": "gpu:1"}, "gres", "gpu:4"),
        ({"gres": "gpu:a100:1"}, {"gres": "gpu:2"}, "gres", "gpu:a100:2"),
        ({"gres": "gpu:a100:1"}, {"gpu_type": "A100"}, "gres", "gpu:a100:1"),
        ({"gres": "gpu:a:1,gpu:b:1"}, {"gres": "gpu:3"}, "gres", "gpu:1,gpu:a:1,gpu:b:1"),
        ({"gres": "gpu:1,tmp:1G"}, {"gpu_type": "A100 80GB"}, "gres", "tmp:1G"),
    ],
)
def test_counted_options_are_the_most_that_any_member_asks(one, two, key, expected):
    for plan in (chained(one, two), chained(two, one)):
        (batch,) = plan.batches
        assert ",".join(sorted(batch.options[key].split(","))) == expected


def test_clashing_constraints_are_warned_of():
    (warning,) = chained({"constraint": "avx512"}, {"constraint": "amd"}).warnings
    assert '"a" asks for the constraint "avx512"' in warning


def test_memory_for_each_cpu_counts_towards_the_batch():
    (batch,) = chained({"mem_per_cpu": "16G", "cpus": 4}, {"mem": "1G"}).batches
    assert (batch.mem_mib, batch.options) == (65536, {})


@pytest.mark.parametrize(
    ("stronger", "weaker", "mib", "options"),
    [
        ({"mem": "4G"}, {"mem_per_cpu": "1G"}, 4096, {}),
        ({"mem_per_cpu": "1G"}, {"mem": "4G"}, 2048, {}),
        ({"mem": None, "mem_per_cpu": "1G"}, {"mem": "4G"}, 2048, {}),
        ({"mem_per_cpu": None}, {"mem_per_cpu": "1G"}, None, {}),
        ({"mem": "4G"}, {"mem": 0}, 4096, {}),
        ({"mem": None}, {"mem": 0}, None, {}),
        ({"mem": 0}, {"mem_per_cpu": "1G"}, None, {"mem": "0"}),
    ],
)
def test_only_the_strongest_way_to_ask_for_memory_holds(stronger, weaker, mib, options):
    task = Planned({"a": {"cpus": 2}}, {"defaults": weaker, "W": {"a": stronger}}).tasks["a:0"]
    assert (task.mem_mib, task.options) == (mib, options)


def test_a_member_with_no_limit_lifts_its_batchs_for_as_long_as_it_is_in_it():
    rider = {"skip": True, "time": "5min"}
    for plan in (
        Planned(graph(a="", b="a"), {"W": {"a": {"time": "UNLIMITED"}, "b": rider}}),
        Planned({"a": {"time": "unlimited"}, "b": {"after": "a"}}, {"W": {"b": rider}}),
    ):
        assert ([batch.time_s for batch in plan.batches], plan.remarks) == ([None], [])
        assert merged({plan.steps["b"].request: 1}, plan.job.batches[0].time_s).time_s == 300


def test_the_plan_says_when_a_member_states_no_time_or_memory():
    plan = chained({}, {"time": "5min", "mem": "100M"})
    assert (plan.batches[0].time_s, plan.batches[0].mem_mib) == (300, 100)
    time, mem = plan.remarks
    assert '"a" states no time' in time
    assert '"a" states no mem' in mem


def test_disk_and_named_resources_are_the_maximum():
    large = Request(disk_mib=900, resources=(("db", 1), ("io", 4)))
    small = Request(disk_mib=1, resources=(("io", 2),))
    assert merged({large: 1, small: 1}) == merged({small: 1, large: 1}) == large


def test_requirements_too_long_to_join_keep_tasks_apart():
    a, b = ({"requires": f'Name != "{c * (MAX_EXPRESSION_LENGTH // 2)}"'} for c in "ab")
    plan = chained(a, b)
    assert plan.members == ["a", "b"]
    assert '"requires" are longer' in plan.warnings[0]


@pytest.mark.parametrize(
    ("one", "two", "kind"),
    [("a100", "A100", "a100"), ("A100", "a100-80gb", "a100-80gb"), ("A10", "A100", None)],
)
def test_gpu_types_agree_by_whole_words_in_any_case(one, two, kind):
    whole = merged({Request(gpus=1, gpu_type=name): 1 for name in (one, two)})
    assert (whole and whole.gpu_type) == kind


def test_a_providers_gpus_are_matched_by_whole_words():
    providers = {
        "big": ProviderConfig(cpus=64, gpus=[Gpu("0", type="NVIDIA A100")]),
        "small": ProviderConfig(cpus=2, gpus=[Gpu("0", type="NVIDIA A10")]),
    }
    assert chained({"gpu_type": "a10"}, {"cpus": 32}, providers=providers).members == ["a", "b"]
    assert chained({"gpu_type": "a100"}, {"cpus": 32}, providers=providers).members == ["a b"]
