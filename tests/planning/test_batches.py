import pytest

from rota.model.batch import merged
from rota.model.config import Gpu, ProviderConfig
from rota.model.errors import InputError
from rota.model.limits import MAX_BATCH_TASKS
from tests.planning.planned import Planned, graph, write

pytestmark = pytest.mark.usefixtures("folder")

SAMPLES = {"params": {"s": ["x", "y"], "d": [1, 2]}}


def chains(**tasks):
    return {"chains": {name: {"tasks": listed} for name, listed in tasks.items()}}


def skip(*tasks):
    return {"skip": {"W": list(tasks)}}


def sweep(count):
    return {"params": {"i": {"range": f"1-{count}"}}}


def sizes(plan):
    return [len(batch.tasks) for batch in plan.batches]


def test_a_chain_gives_a_batch_for_each_connected_group():
    steps = {
        "trim": {"each": "s"},
        "map": {"each": ["d", "s"], "after": "trim"},
        "merge": {"each": "s", "after": "map"},
        "report": {"after": "merge"},
    }
    plan = Planned(steps, chains(c="merge, trim, map"), job=SAMPLES, done={"trim": [1]})
    assert plan.members == ["trim:0 map:0 map:2 merge:0", "map:1 map:3 merge:1", "report"]
    assert [batch.after for batch in plan.batches] == [[], [], ["b0", "b1"]]
    assert [name for name, task in plan.tasks.items() if task.up_to_date] == ["trim:1"]


def test_a_chain_follows_the_rows_of_a_sheet():
    write("units.csv", "sample,lane\nx,1\ny,1\nx,2\n")
    steps = {"map": {"each": "units"}, "merge": {"each": "sample", "after": "map"}}
    plan = Planned(steps, chains(c="map, merge"), job={"params": {"units": {"csv": "units.csv"}}})
    assert plan.members == ["map:0 map:2 merge:0", "map:1 merge:1"]


def test_a_task_that_is_up_to_date_connects_nothing():
    steps = {"trim": {"each": "s"}, "map": {"each": ["s", "d"], "after": "trim"}}
    plan = Planned(steps, chains(c="trim, map"), job=SAMPLES, done={"trim": [0]})
    assert plan.members == ["trim:1 map:2 map:3", "map:0", "map:1"]


def test_a_chains_time_is_the_batchs_and_any_member_may_use_it_all():
    rules = {
        "defaults": {"time": "4h"},
        "W": {"c": {"skip": True, "time": "5m"}},
        "chains": {"short": {"tasks": "a, b", "time": "1h"}},
    }
    steps = graph(a="", b="a", c="b")
    plan = Planned(steps, rules)
    assert [task.time_s for task in plan.tasks.values()] == [3600, 3600, 300]
    assert [batch.time_s for batch in plan.batches] == [3900]
    rider_alone = merged({plan.steps["c"].request: 1}, plan.job.batches[0].time_s)
    assert rider_alone.time_s == 300
    assert Planned(steps, rules, set=["a.time=2h"]).batches[0].time_s == 7200 + 3900
    assert Planned(steps, rules, time="2m").batches[0].time_s == 360


@pytest.mark.parametrize(
    ("listed", "members"),
    [
        ({"x": "a, b, c", "y": "c, d, e, f"}, ["a", "b", "c d e f"]),
        ({"x": "a, b, c, d", "y": "d, e, f"}, ["a b c d", "e f"]),
        ({"x": "a, b, c", "y": "c, d"}, ["a b c", "d", "e", "f"]),
        ({"x": "a, b, e", "y": "b, c"}, ["a", "b c", "d", "e", "f"]),
    ],
)
def test_the_larger_group_wins_a_step_and_then_the_shorter_list(listed, members):
    steps = graph(a="", b="a", c="b", d="c", e="d", f="e")
    assert Planned(steps, chains(**listed)).members == members


def test_groups_compete_by_their_tasks_and_not_their_steps():
    steps = {"a": {"each": "i"}, **graph(b="a", c="b", d="c")}
    plan = Planned(steps, chains(wide="a, b", long="b, c, d"), job=sweep(3))
    assert plan.members == ["a:0 a:1 a:2 b", "c d"]


def test_two_chains_that_would_wait_for_each_other_are_split():
    plan = Planned(graph(a="", b="", c="a b", d="a b"), chains(x="a, c", y="b, d"))
    assert plan.members == ["a c", "b", "d"]
    assert "cycle" in plan.warnings[0]


def test_a_handler_never_shares_a_batch_with_what_it_watches():
    steps = graph(a="", b="a") | {"h": {"after": ["b", {"step": "a", "when": "failure"}]}}
    chained = Planned(steps, chains(c="a, b, h"))
    assert chained.members == Planned(steps, skip("b", "h")).members == ["a b", "h"]
    assert 'when "a" fails' in chained.warnings[0]
    always = {"a": {}, "tidy": {"after": {"step": "a", "when": "always"}}}
    assert Planned(always, chains(c="a, tidy")).members == ["a tidy"]


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        ({"gpu_type": "A100"}, {"gpu_type": "T4"}, "different kinds of GPU"),
        ({"provider": "wide"}, {}, "different providers"),
        ({"cpus": 32}, {"mem": "500G"}, "exceed the limits of every provider"),
        ({"gpus": 1}, {"resources": {"matlab": 1}}, "exceed the limits of every provider"),
        ({"time": "3h"}, {"time": "2h"}, '"tall" has a time limit (max_time) of 4h'),
        ({"time": "1h", "cpus": 32}, {"time": "1m"}, '"wide" has a time limit (max_time) of 1h'),
    ],
)
def test_what_no_provider_can_give_is_split(a, b, said):
    providers = {
        "wide": ProviderConfig(cpus=64, mem_mib=9000, gpus=[Gpu("0")], max_time_s=3600),
        "tall": ProviderConfig(cpus=4, gpus=[], resources={"matlab": 1}, max_time_s=4 * 3600),
        "named": ProviderConfig(default=False),
    }
    for rules in (chains(c="a, b"), skip("b")):
        plan = Planned({"a": a, "b": {**b, "after": "a"}}, rules, providers=providers)
        assert plan.members == ["a", "b"]
        (reason,) = plan.remarks
        assert said in reason


def test_a_member_that_fits_nowhere_alone_is_no_reason_to_split():
    steps = {"a": {"cpus": 16}, "b": {"after": "a"}}
    plan = Planned(steps, chains(c="a, b"), providers={"local": ProviderConfig(cpus=2)})
    assert plan.members == ["a b"]


def test_limits_come_from_the_configuration_if_it_can_be_read(monkeypatch):
    def plan():
        return Planned({"a": {"each": "i", "time": "25m", "pack": 5}}, job=sweep(5))

    write("home/config.toml", "[providers.local]\nmax_time = '1h'")
    assert sizes(plan()) == [2, 2, 1]
    assert 'a pack of "a" is split: provider "local"' in plan().warnings[0]
    write("home/config.toml", "[providers.local]\nmax_time = 'soon'")
    assert sizes(plan()) == [5]
    assert "config.toml:2" in plan().warnings[0]
    monkeypatch.setenv("ROTA_SERVER", "/elsewhere.sock")
    assert (sizes(plan()), plan().warnings) == ([5], [])


def test_all_on_all_is_planned_without_edges_and_cut_at_the_limit():
    steps = {"a": {"each": "i"}, "b": {"each": "i", "after": {"step": "a", "all": True}}}
    plan = Planned(steps, chains(c="a, b"), job=sweep(15_000))
    assert [batch.members for batch in plan.job.batches] == [
        [(0, 0, 10_000)],
        [(0, 10_000, 15_000), (1, 0, 5_000)],
        [(1, 5_000, 15_000)],
    ]
    assert f"{MAX_BATCH_TASKS:,} tasks" in plan.warnings[0]


def test_riders_join_the_batch_that_waits_for_all_their_others():
    steps = graph(a="", b="a", c="b", deep="a c", more="deep", other="", apart="c other", lone="")
    plan = Planned(steps, skip("deep", "more", "apart", "lone"))
    assert plan.members == ["a", "lone", "other", "b", "c deep more", "apart"]
    assert plan.warnings == []
    assert '"apart" keeps a batch of its own: it waits for batches that' in plan.remarks[1]


def test_a_gathering_rider_rides_once_one_batch_is_left():
    steps = {"a": {"each": "s"}, "all": {"after": "a"}}
    assert Planned(steps, skip("all"), job=SAMPLES).members == ["a:0", "a:1", "all"]
    assert Planned(steps, skip("all"), job=SAMPLES, done={"a": [0]}).members == ["a:1 all"]


def test_riders_see_through_a_wide_barrier():
    barrier = {"step": "a", "all": True}
    steps = {
        "a": {"each": "i"},
        "b": {"each": "i", "after": barrier},
        "c": {"each": "i", "after": ["b", barrier]},
    }
    plan = Planned(steps, skip("c"), job=sweep(5000))
    assert [b.members for b in plan.job.batches] == [
        [(1, at, at + 1), (2, at, at + 1)] for at in range(5000)
    ]


def test_a_search_for_a_host_does_not_list_a_huge_step():
    steps = {"big": {"each": "i"}, **graph(merge="big", a_ref="", report="merge a_ref")}
    plan = Planned(steps, skip("report"), job=sweep(20_000_000))
    assert plan.job.batches == []
    assert "do not wait for each other" in plan.remarks[0]


@pytest.mark.parametrize(("first", "rides"), [("a_ref", 300), ("", 0)])
def test_many_riders_look_past_the_same_wide_steps(first, rides):
    steps = {
        "a_ref": {},
        "fetch": {"each": "c", "after": first.split()},
        "index": {"each": "c", "after": "fetch"},
        "x": {"each": "s", "after": "index"},
        "r": {"each": "s", "after": ["x", "a_ref"]},
    }
    job = {"params": {"s": {"range": "1-300"}, "c": {"range": "1-900"}}}
    assert len(Planned(steps, skip("r"), job=job).job.batches) == rides


def test_a_rider_must_suit_the_riders_before_it():
    steps = graph(a="", b="a", c="a")
    steps["b"]["gpu_type"], steps["c"]["gpu_type"] = "A100", "T4"
    assert Planned(steps, skip("b", "c")).members == ["a b", "c"]


def test_the_pieces_of_a_split_chain_do_not_ride():
    rules = {
        "W": {"b": {"time": "50m"}, "c": {"time": "20m"}},
        **skip("b", "c"),
        **chains(k="b, c"),
    }
    steps = {"a": {"time": "20m"}, **graph(b="a", c="a b")}
    plan = Planned(steps, rules, providers={"local": ProviderConfig(max_time_s=3600)})
    assert plan.members == ["a", "b", "c"]
    assert "part of a chain that was split" in plan.remarks[-1]


def test_a_cycle_through_another_piece_of_the_chain_is_found():
    steps = graph(a="", b="", x="b", y="a x", p="", q="p", r="q", s="a b r")
    plan = Planned(steps, chains(c="a, b, y, s"))
    assert {"b", "a y s"} <= set(plan.members)
    assert 'split between "b" and "s"' in plan.warnings[0]


def test_a_cycle_is_found_below_a_step_that_many_follow():
    steps = graph(ref="", x="ref", y="x", map="ref y") | {
        f"n{n}": {"after": "ref"} for n in range(9)
    }
    (warning,) = Planned(steps, chains(c="ref, map")).warnings
    assert 'cycle with "y"' in warning


def test_a_group_without_the_packed_step_is_not_packed():
    steps = {"a": {"each": "i"}, "b": {"each": "i", "after": "a", "pack": 2}}
    plan = Planned(steps, chains(c="a, b"), job=sweep(4), done={"b": [2, 3]})
    assert plan.members == ["a:0 b:0 a:1 b:1", "a:2", "a:3"]


def test_a_chains_time_above_every_providers_limit_is_reported():
    rules = "chains:\n  c:\n    tasks: a, b\n    time: 40h"
    providers = {"local": ProviderConfig(max_time_s=24 * 3600)}
    (warning,) = Planned(graph(a="", b="a"), rules, providers=providers).warnings
    assert warning.startswith('rules.yaml:4: chain "c" asks for 1d16h and cannot run')
    assert Planned(graph(a="", b="a"), rules, providers=providers, time="1h").warnings == []


def test_a_hosts_options_beat_its_riders():
    rules = {"W": {"a": {"log": 1}, "b": {"skip": True, "log": 2, "nodes": 1}}}
    assert Planned(graph(a="", b="a"), rules).batches[0].options == {"log": "1", "nodes": "1"}


@pytest.mark.parametrize(
    ("pack", "expected"),
    [
        (3, [3, 3, 1]),
        ("10m", [2, 2, 2, 1]),
        ("1m", [1] * 7),
        ({"count": 5, "time": "1h"}, [5, 2]),
        ({"count": 5, "time": "16m"}, [4, 3]),
        (False, [1] * 7),
    ],
)
def test_pack_takes_a_count_or_a_time(pack, expected):
    plan = Planned({"a": {"each": "i", "time": "4m", "pack": pack}}, job=sweep(7))
    assert sizes(plan) == expected
    assert [batch.time_s for batch in plan.batches] == [240 * size for size in expected]


def test_pack_works_on_ranges_around_what_is_done():
    plan = Planned({"a": {"each": "i"}}, job=sweep(40_000_000), done={"a": [5]}, pack="10000")
    assert len(plan.job.batches) == 4000
    assert plan.job.batches[0].members == [(0, 0, 5), (0, 6, 10_001)]
    assert [(kind.count, kind.members["a"]) for kind in plan.preview.kinds()] == [
        *((3999, 10_000), (1, 9999))
    ]


def test_pack_gathers_whole_groups_of_a_chain():
    steps = {"a": {"each": "i"}, "b": {"each": "i", "after": "a"}}
    rules = {"chains": {"c": {"tasks": "a, b", "time": "10m", "pack": "25m"}}}
    plan = Planned(steps, rules, job=sweep(3))
    assert plan.members == ["a:0 b:0 a:1 b:1", "a:2 b:2"]
    assert [batch.time_s for batch in plan.batches] == [1200, 600]
    assert sizes(Planned(steps, chains(c="a, b"), job=sweep(5), pack="3")) == [6, 4]


def test_packing_by_time_needs_a_time():
    with pytest.raises(InputError, match=r'^--pack: step "a" is to be packed by time'):
        Planned({"a": {"each": "i"}}, job=sweep(5), pack="1h")


def test_too_many_groups_are_refused_at_once():
    steps = {"a": {"each": "i"}, "b": {"each": "i", "after": "a"}}
    for rules, options in ((chains(c="a, b"), {}), (skip("b"), {}), ({}, {"pack": "2"})):
        with pytest.raises(InputError, match="limit is 1,000,000"):
            Planned(steps, rules, job=sweep(20_000_000), **options)
    assert Planned(steps, {"defaults": {"time": "1h"}}, job=sweep(20_000_000)).job.batches == []
