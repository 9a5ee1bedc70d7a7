import json
import os
import subprocess
import sys

import pytest

PIPELINE = """
params:
  sample: {match: "reads/{sample}.fq"}
  depth: [10, 30]
defaults: {time: 10m}
steps:
  trim:
    each: sample
    run: trim "reads/$sample.fq"
  map:
    each: [sample, depth]
    after: trim
    run: [mapper, -t, $ROTA_CPUS, "bam/$sample.$depth.bam"]
    outputs: ["bam/$sample.$depth.bam"]
    cpus: 4
    mem: 8G
  merge:
    each: sample
    after: [map, {step: trim, all: true}]
    inputs: ["bam/$sample.$depth.bam"]
    run: [merge, $ROTA_INPUTS]
"""


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "reads").mkdir()
    for name in ("b", "a"):
        (tmp_path / f"reads/{name}.fq").touch()
    (tmp_path / "job.yaml").write_text(PIPELINE)

    def plan(*args, stdin="", **env):
        return subprocess.run(
            [sys.executable, "-c", "from rota.cli.main import main; main()", "plan", *args],
            cwd=tmp_path,
            env=os.environ | {"ROTA_HOME": str(tmp_path / "home")} | env,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )

    return plan


def test_json_gives_tasks_and_batches_and_no_secrets(plan, tmp_path):
    result = plan("job.yaml", "--json", "--set", "map.cpus=2", TOKEN="hush-hush")
    planned = json.loads(result.stdout)
    tasks = {task["id"]: task for task in planned["tasks"]}
    wanted = {
        "params": {"sample": "b", "depth": "10"},
        "argv": ["mapper", "-t", "2", "bam/b.10.bam"],
        "dir": str(tmp_path),
        "after": ["trim:1"],
        "cpus": 2,
        "mem_mib": 8192,
        "gpus": 0,
        "time_s": 600,
        "up_to_date": False,
    }
    assert {key: tasks["map:2"][key] for key in wanted} == wanted
    assert tasks["map:2"]["env"]["sample"] == "b"
    assert tasks["merge:0"]["after"] == ["trim:0", "trim:1", "map:0", "map:1"]
    assert tasks["merge:0"]["inputs"] == ["bam/a.10.bam", "bam/a.30.bam"]
    member = {batch["id"]: batch["tasks"][0] for batch in planned["batches"]}
    after = {member[b["id"]]: [member[other] for other in b["after"]] for b in planned["batches"]}
    assert after == {name: task["after"] for name, task in tasks.items()}
    assert "hush-hush" not in result.stdout
    assert not (tmp_path / "home").exists()


def test_the_summary_has_steps_and_commands(plan):
    summary = plan("job.yaml").stdout
    assert summary.startswith("job: 8 tasks in 3 steps")
    assert "4 CPUs, 8G, 10m" in summary
    assert "mapper -t 4 bam/b.30.bam" in summary


def test_the_summary_of_a_huge_job_is_short(plan):
    summary = plan("--array", "1-50000000", "--", "echo", "\x1b[2J").stdout
    assert "49,999,997 more" in summary
    assert "\x1b" not in summary


@pytest.mark.parametrize(
    ("args", "argv"),
    [
        (["--", "job.yaml", "--mem", "1"], ["job.yaml", "--mem", "1"]),
        (["--", "echo", "--", "-c"], ["echo", "--", "-c"]),
        (["echo", "-c", "2"], ["echo", "-c", "2"]),
        (["--", "echo", "::::", "-"], ["echo", "piped"]),
        (["--wrap", "echo {}", ":::", "-c"], ["bash", "-c", 'echo "${arg1}"']),
    ],
)
def test_words_after_a_command_are_its_own(plan, args, argv):
    (task,) = json.loads(plan("--json", *args, stdin="piped\n").stdout)["tasks"]
    assert task["argv"] == argv


def test_a_job_file_may_come_from_stdin(plan):
    assert len(json.loads(plan("-", "--json", stdin=PIPELINE).stdout)["tasks"]) == 8


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["jbo.yaml", "--json"], 'Did you mean "job.yaml"?'),
        (["absent.sh", "--epochs", "3"], '"absent.sh" does not exist'),
        (["job.yaml", "extra"], "takes no arguments"),
        (["job.yaml", "--rules", "r.yaml"], '--rules: "r.yaml" does not exist'),
        (["job.yaml", "--format", "dag"], "--format: this option is not built yet"),
        (["job.yaml", "--force", "mpa"], 'Did you mean "map"?'),
        (["job.yaml", "--graph", "dot", "--json"], "cannot be combined"),
        (["-J", b"caf\xe9", "--", "true"], "not valid UTF-8"),
        ([b"caf\xe9.yaml"], "not valid UTF-8"),
    ],
)
def test_bad_input_exits_2_and_prints_no_plan(plan, args, said):
    result = plan(*args)
    assert (result.returncode, result.stdout) == (2, "")
    assert said in result.stderr


def test_options_alone_load_neither_yaml_nor_classad(plan):
    args = ("--mem", "1G", "--param", "a=1,2", "--wrap", "x {}", ":::", "a")
    result = plan(*args, PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "rota.planning.resolve" in loaded
    assert not loaded & {"yaml", "rota.classad"}
