"""rbbt's own results on generated rules and graphs, against whole job and rules files."""

import json
import os
import re

import pytest

from tests.planning.planned import Planned, graph, write
from tests.support import needs

pytestmark = pytest.mark.usefixtures("folder")

_UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_MAPPED = ("time", "cpus", "task_cpus", "mem", "config_keys", "skip", "lua_modules", "conda")


def cases(file, op=None):
    lines = needs.shared(f"data/rules/{file}").read_text().splitlines()
    found = [case for case in map(json.loads, lines) if case.get("op") == op]
    sound = [case for case in found if "quirk" not in case]
    assert sound
    return sound


def seconds(written):
    if written is None:
        return None
    if ":" in written:
        return sum(int(part) * 60**at for at, part in enumerate(reversed(written.split(":"))))
    return sum(int(n) * _UNITS[unit] for n, unit in re.findall(r"([0-9]+)([a-z]*)", written))


def entries(written):
    return [entry.strip() for entry in written.split(",")] if written else []


def request_of(rules):
    """Upstream's result, in the terms of a plan."""
    mem = rules.get("mem")
    return (
        seconds(rules.get("time")),
        max(int(rules.get(key) or 1) for key in ("cpus", "task_cpus")),
        mem and int(mem[:-1]) * {"M": 1, "G": 1024}[mem[-1]],
        {k: str(v) for k, v in rules.items() if k not in _MAPPED and v is not None},
    )


def request(planned):
    return planned.time_s, planned.cpus, planned.mem_mib, planned.options


def assert_task_gets(rules, rule, expected):
    plan = Planned({"host": {"rule": "None#none"}, "it": {"rule": rule, "after": "host"}}, rules)
    task = plan.tasks["it:0"]
    assert request(task) == request_of(expected), rules
    assert plan.config_keys("it") == entries(expected.get("config_keys")), rules
    assert task.modules == entries(expected.get("lua_modules")), rules
    assert task.conda == expected.get("conda"), rules
    assert (plan.members == ["host it"]) == bool(expected.get("skip")), rules


def test_a_tasks_rules():
    for case in cases("cases.jsonl", "task_specific_rules"):
        rules, workflow, task = case["args"]
        # These results are from before a chain's block is applied.
        for holder in (rules, *rules.values()):
            holder.pop("chains", None)
        assert_task_gets(rules, f"{workflow}#{task}", case["expected"])


def test_merging_two_blocks():
    for case in cases("cases.jsonl", "merge_rules"):
        current, new = case["args"]
        assert_task_gets({"W": {"it": current, "defaults": new}}, "W#it", case["expected"])


def test_adding_config_keys():
    for case in cases("cases.jsonl", "add_config_keys"):
        current, new = ({"config_keys": keys} for keys in case["args"])
        plan = Planned({"it": {}}, {"W": {"it": current}, "defaults": new})
        assert plan.config_keys("it") == entries(case["expected"]), case


def test_times():
    for case in cases("cases.jsonl", "timespan"):
        plan = Planned({"it": {}}, {"defaults": {"time": case["args"][0]}})
        assert plan.tasks["it:0"].time_s == case["expected"], case


def test_accumulating_two_members():
    for case in cases("cases.jsonl", "accumulate_rules"):
        (top, member), expected = case["args"], case["expected"]
        rules = {"W": {"top": top, "member": member, "chains": {"c": {"tasks": "member, top"}}}}
        plan = Planned(graph(member="", top="member"), rules)
        (batch,) = plan.batches
        assert request(batch) == request_of(expected), case
        # Each member runs with its own entries, so between them they have upstream's.
        keys = {*plan.config_keys("top"), *plan.config_keys("member")}
        assert keys == set(entries(expected.get("config_keys"))), case
        if top and member:
            hosted = Planned(graph(host="", member="host", top="member"), rules)
            assert (len(hosted.batches) == 1) == bool(expected.get("skip")), case


def _reachable(after):
    def behind(node):
        return set(after[node]).union(*map(behind, after[node]))

    return {node: behind(node) for node in after}


def planned_from_files(steps, case):
    """A task is done because its output is there, as on a rerun."""
    for job in case["dag"]["jobs"]:
        steps[job["id"]]["outputs"] = [f"{job['id']}.out"]
        if job.get("done"):
            write(f"{job['id']}.out", "")
            os.utime(f"{job['id']}.out", (1e9, 1e9))
    return Planned(steps, case["rules"])


def planned_as_told(steps, case):
    done = {job["id"]: [0] for job in case["dag"]["jobs"] if job.get("done")}
    return Planned(steps, case["rules"], done=done)


@pytest.mark.parametrize("planned", [planned_as_told, planned_from_files])
def test_whole_plans(planned, tmp_path_factory, monkeypatch):
    for case in cases("batches.jsonl"):
        monkeypatch.chdir(tmp_path_factory.mktemp("case"))
        steps = {
            job["id"]: {"after": job["deps"], "rule": f"{job['workflow']}#{job['task']}"}
            for job in case["dag"]["jobs"]
        }
        plan = planned(steps, case)
        ours = {batch.tasks[-1].removesuffix(":0"): batch for batch in plan.batches}
        theirs = {batch["top"]: batch for batch in case["expected"]}
        assert ours.keys() == theirs.keys(), case["name"]
        for top, expected in theirs.items():
            batch, members = ours[top], expected["members"]
            assert batch.tasks == [f"{member}:0" for member in reversed(members)]
            assert batch.chain == expected["chain"]
            assert request(batch) == request_of(expected["rules"])
            keys = {key for member in members for key in plan.config_keys(member)}
            assert keys == set(entries(expected["rules"].get("config_keys")))
        tops = {batch.id: top for top, batch in ours.items()}
        assert _reachable({top: [tops[b] for b in batch.after] for top, batch in ours.items()}) == (
            _reachable({top: batch["deps"] for top, batch in theirs.items()})
        )


def real(name):
    steps = graph(uBAM="", mark_adapters="uBAM", BAM_rescore="mark_adapters", BAM="BAM_rescore")
    steps |= {
        "mutect2_pre": {"after": "BAM"},
        "call": {"after": "mutect2_pre", "rule": "Sample#muse"},
    }
    text = needs.shared(f"data/rules/real/{name}").read_text()
    return Planned(steps, text, job={"name": "HTS"})


def test_the_real_production_file():
    plan = real("HTS.yaml")
    assert plan.members == ["uBAM mark_adapters", "BAM_rescore BAM", "mutect2_pre call"]
    assert [(batch.cpus, batch.time_s / 3600) for batch in plan.batches] == [
        (1, 40),
        (20, 44),
        (1, 4),
    ]
    assert plan.batches[0].options == {"queue": "gp_bscls"}
    assert plan.tasks["uBAM:0"].modules == ["samtools", "htslib"]
    assert plan.config_keys("BAM")[3] == "cpus env:SLURM_CPUS_PER_TASK samtools_index"
    assert plan.warnings == []


def test_the_real_tutorial_file():
    plan = real("varcalling.yaml")
    assert plan.members == ["uBAM mark_adapters", "BAM_rescore", "BAM", "mutect2_pre call"]
    assert [batch.cpus for batch in plan.batches] == [1, 20, 1, 20]
    assert plan.config_keys("mutect2_pre")[-3:] == [
        *("remove_dep false HTS#BAM_sorted", "shard true mutect2", "cpus 8 mutect2")
    ]
    assert plan.warnings == []
