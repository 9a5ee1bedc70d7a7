"""Requests and options as each engine is told them, and parsers under any text."""

import json
import os
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota.engines import launch
from rota.engines.capacity import gpu_pattern
from rota.engines.interface import Element, RefusedError, Submission
from rota.engines.registry import adapter
from rota.engines.slurm import nodes, status
from rota.model.errors import InputError
from rota.model.gpus import gpu_type_matches
from rota.model.job import Request

ENGINES = ("slurm", "htcondor", "nomad")
BIG = {
    "cpus": 4,
    "mem_mib": 1001,
    "disk_mib": 50,
    "time_s": 90_001,
    "resources": (("matlab", 2),),
    "gpus": 1.5,
    "gpu_type": "a100",
    "gpu_mem_mib": 40_000,
}


def render(engine, options=None, *, count=1, argv=("true",), env=None, folder="/d", **request):
    submission = Submission(
        tag="t",
        argv=list(argv),
        folder=folder,
        count=count,
        env=env or {},
        options=options or {},
        request=Request(**request),
    )
    return adapter(engine).render(submission)


def flags(options=None, **more):
    return set(re.findall(r"^#SBATCH --(.*)", render("slurm", options, **more), re.MULTILINE))


def test_a_request_becomes_slurms_directives():
    assert flags(**BIG, count=3) - flags() == {
        *("array=0-2", "output=/d/t.%a.out", "error=/d/t.%a.err", "cpus-per-task=4", "mem=1001M"),
        *("tmp=50M", "time=1-01:01:00", "gres=gpu:a100:2", "licenses=matlab:2"),
    }
    assert {"no-requeue", "nodes=1", "ntasks=1"} <= flags()


@pytest.mark.parametrize(
    ("options", "added", "removed"),
    [
        ({"queue": "long", "exclusive": True}, {"qos=long", "exclusive"}, set()),
        ({"queue": "a", "slurm.qos": "b", "nomad.qos": "c"}, {"qos=b"}, set()),
        ({"time": "10"}, {"time=10"}, {"time=1-01:01:00"}),
        (
            {"drop": ["mem", "no-requeue"], "tmp": False},
            set(),
            {"mem=1001M", "no-requeue", "tmp=50M"},
        ),
        ({"requeue": True}, {"requeue"}, {"no-requeue"}),
        ({"mem-per-cpu": "2G"}, {"mem-per-cpu=2G"}, {"mem=1001M"}),
        ({"mem_per_cpu": True}, {"mem-per-cpu=251M"}, {"mem=1001M"}),
        ({"mem_per_cpu": "2G", "mem": "0"}, {"mem=0"}, {"mem=1001M"}),
        ({"ntasks": "8"}, {"ntasks=8"}, {"nodes=1", "ntasks=1"}),
        ({"gres": ["tmp:9G"]}, {"gres=gpu:a100:2,tmp:9G"}, {"gres=gpu:a100:2"}),
        ({"gres": "gpu:A100:2"}, {"gres=gpu:A100:2"}, {"gres=gpu:a100:2"}),
        ({"gpus-per-node": "2"}, {"gpus-per-node=2"}, {"gres=gpu:a100:2"}),
        ({"licenses": "matlab@db:2"}, {"licenses=matlab@db:2"}, {"licenses=matlab:2"}),
        ({"constraint": "a|b", "highmem": True}, {'constraint="(a|b)&highmem"'}, set()),
        ({"job_name": "x --hold"}, {'job-name="x --hold"'}, {"job-name=t"}),
    ],
)
def test_options_add_replace_and_drop_slurms_directives(options, added, removed):
    before, after = flags(**BIG), flags(options, **BIG)
    assert (after - before, before - after) == (added, removed)


def test_a_request_becomes_htcondors_commands():
    options = {"account": "lab", "requirements": "HasScratch", "drop": "request_disk"}
    lines = render("htcondor", options, **BIG, count=3, requires="a || b").splitlines()
    assert {
        *("request_cpus = 4", "request_memory = 1001M", "request_gpus = 2", "request_matlab = 2"),
        "requirements = (a || b) && (HasScratch) && (MY.NumJobStarts ?: 0) == 0",
        "accounting_group = lab",
    } <= set(lines)
    assert lines[-1] == "queue 3"
    assert not any(line.startswith("request_disk") for line in lines)
    assert any(re.match("require_gpus = .*a100.*GlobalMemoryMb >= 40000", line) for line in lines)


def test_a_request_becomes_a_nomad_job_that_is_tried_once():
    job = json.loads(render("nomad", {"mhz_per_cpu": "2500", "datacenters": "a,b"}, **BIG))["Job"]
    (group,) = job["TaskGroups"]
    resources = group["Tasks"][0]["Resources"]
    assert (job["Datacenters"], group["EphemeralDisk"]) == (["a", "b"], {"SizeMB": 50})
    assert (resources["CPU"], resources["MemoryMB"]) == (10_000, 1001)
    assert [(one["Name"], one["Count"]) for one in resources["Devices"]] == [
        ("gpu", 2),
        ("matlab", 2),
    ]
    assert group["RestartPolicy"]["Attempts"] == group["ReschedulePolicy"]["Attempts"] == 0
    whole_cores = render("nomad", {"cores": True}, cpus=4)
    assert '"Cores": 4' in whole_cores
    assert '"CPU"' not in whole_cores


@pytest.mark.parametrize("engine", ENGINES)
def test_no_time_or_memory_leaves_both_to_the_site(engine):
    assert not re.search("mem|time[ =]|time\\(|timeout ", render(engine), re.IGNORECASE)


@pytest.mark.parametrize("engine", ENGINES)
def test_options_for_other_engines_and_for_rbbt_are_passed_over(engine):
    everyones = {
        "slurm": ("partition", "nodes", "gres", "ntasks", "constraint", "mail_user"),
        "htcondor": ("accounting_group", "request_cpus", "notify_user", "universe"),
        "nomad": ("node_pool", "node_class", "datacenters", "memory", "cpu", "time_limit"),
        "rbbt": ("log", "launcher", "contain", "sync", "env_cmd", "singularity"),
    }
    others = {name: "1" for owner, names in everyones.items() if owner != engine for name in names}
    assert re.sub("# Not for .*\n", "", render(engine, others)) == render(engine)


@pytest.mark.parametrize(
    ("engine", "asked", "words"),
    [
        ("slurm", {"options": {"partiton": "a"}}, 'Did you mean "partition"'),
        ("slurm", {"options": {"comment": "a\n#SBATCH --hold"}}, "line break"),
        ("slurm", {"options": {"array": "1-9"}}, "for rota alone"),
        ("slurm", {"options": {"job-name": "a", "drop": "comment"}}, "finds its jobs by"),
        ("slurm", {"folder": "/a\\b"}, "backslash"),
        ("slurm", {"env": {"a;b": ""}}, "name of a variable"),
        ("slurm", {"argv": ["a\0"]}, "NUL"),
        ("htcondor", {"options": {"htcondor.Executable": "x"}}, "cannot set or drop"),
        ("htcondor", {"options": {"MY.rotatag": "x"}}, "cannot set or drop"),
        ("htcondor", {"options": {"htcondor.queue": "5"}}, "cannot set or drop"),
        ("htcondor", {"options": {"account": "a\\"}}, "backslash"),
        ("htcondor", {"requires": 'Name == "$$(x)"'}, "macro"),
        ("htcondor", {"requires": "a) || (b"}, "no ClassAd expression"),
        ("htcondor", {"requires": 'Name == "a\\nqueue 5"'}, "line break"),
        ("nomad", {"options": {"node_class": "${meta.x}"}}, "interpolate"),
        ("nomad", {"options": {"priority": "high"}}, "whole number"),
        ("nomad", {"options": {"nomad.vault": "x"}}, 'no option "vault"'),
    ],
)
def test_what_an_engine_would_misread_is_refused(engine, asked, words):
    with pytest.raises(RefusedError, match=words):
        render(engine, **asked)


@settings(max_examples=30)
@given(st.lists(st.text(st.sampled_from("\\0c7%${}()'\"`\n\r é;")), min_size=1, max_size=5))
def test_any_words_survive_the_shell(words):
    submission = Submission(tag="t", argv=["printf", "%s\\0", *words], folder="/")
    lines = launch.lines(submission)
    assert "$" not in launch.arguments(lines)[-1]
    for arguments in launch.arguments(lines), ["-c", launch.plain(lines[0])]:
        assert all(word.isprintable() for word in arguments)
        printed = subprocess.run(["/bin/sh", *arguments], capture_output=True, check=True).stdout
        assert os.fsdecode(printed).split("\0")[:-1] == words


_FIELDS = st.sampled_from(
    [
        *("", "t", "7", "7_1", "N/A", "[0-3%2]", "3-1", "0-9:0", "9" * 5000, "²", "-1", "0:0"),
        *("FAILED", "PENDING", "1/2/3/4", "gpu:2", "1-2:3:4", "\n"),
    ]
)


@given(st.lists(st.lists(_FIELDS, min_size=3, max_size=12).map("|".join)).map("\n".join))
def test_slurms_parsers_take_any_text_and_report_only_what_was_asked(text):
    wanted = [Element("t", 0), Element("t", 1)]
    for parser in status.queued, status.accounted:
        assert {element for element, _ in parser(text, wanted)} <= set(wanted)
    described = nodes.description(text, text, text, None)
    assert all(unit.free <= unit.total for unit in described.units.values())


@pytest.mark.parametrize("wanted", ["a100", "A10", "rtx 4090", "a100-sxm4"])
@pytest.mark.parametrize("name", ["NVIDIA A100-SXM4-80GB", "NVIDIA A10", "GeForce RTX_4090"])
def test_an_engine_matches_gpu_types_as_rota_does(wanted, name):
    assert bool(re.search(gpu_pattern(wanted), name)) == gpu_type_matches(wanted, name)


def test_another_package_adds_an_engine_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "rota_pbs.py").write_text("class Pbs:\n    commands = ('qsub',)\n")
    (tmp_path / "rota_pbs-1.dist-info").mkdir()
    (tmp_path / "rota_pbs-1.dist-info/METADATA").write_text("Name: rota-pbs\nVersion: 1\n")
    (tmp_path / "rota_pbs-1.dist-info/entry_points.txt").write_text(
        "[rota.engines]\npbs = rota_pbs:Pbs\nlsf = rota_pbs:Missing\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert adapter("pbs").commands == ("qsub",)
    with pytest.raises(InputError, match=r'"lsf" .* cannot be loaded'):
        adapter("lsf")
    with pytest.raises(InputError, match='Did you mean "htcondor"'):
        adapter("condor")
