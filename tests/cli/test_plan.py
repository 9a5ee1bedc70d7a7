import json
import re

import pytest

from tests.support.rota import Rota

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
    rota = Rota(tmp_path / "home", tmp_path, config=None)
    return lambda *args, stdin="", **env: rota("plan", *args, input=stdin, env=env, expect=None)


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
        (["echo", "--force", "x"], ["echo", "--force", "x"]),
        (["--force", "echo", "hi"], ["echo", "hi"]),
        (["--force", "--", "echo", "--force", "job.yaml"], ["echo", "--force", "job.yaml"]),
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
        (["job.yaml", "--format", "dga"], "--format: expected one of job, "),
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


RULES = """\
defaults:
  queue: normal
  config_keys: tmpdir /scratch
chains:
  align: {tasks: "trim, map", queue: long}
  whole: {tasks: "merge"}
job:
  map:
    task_cpus: 8
    config_keys: threads 8 aligner
"""


@pytest.fixture
def ruled(plan, tmp_path):
    (tmp_path / "rules.yaml").write_text(RULES)
    return lambda *args: plan("job.yaml", "--rules", "rules.yaml", *args)


def test_batches_are_given_in_json_and_with_totals(ruled):
    first, _, merge, _ = json.loads(ruled("--json").stdout)["batches"]
    assert first == {
        "id": "b0",
        "tasks": ["trim:0", "map:0", "map:1"],
        "after": [],
        "chain": "align",
        "cpus": 8,
        "mem_mib": 8192,
        "gpus": 0,
        "time_s": 1800,
        "options": {"queue": "long"},
    }
    assert (merge["tasks"], merge["after"]) == (["merge:0"], ["b0", "b1"])
    summary = ruled().stdout
    assert re.search(r"2 +trim, 2 map +align +8 CPUs, 8G, 30m +queue=long", summary)
    assert "Total: 8 tasks in 4 batches, asking for 8.33 CPU hours." in summary


def test_the_reason_for_a_split_is_in_the_plan(ruled, tmp_path):
    (tmp_path / "rules.yaml").write_text('chains: {ends: {tasks: "trim, merge"}}')
    reason = 'rules.yaml:1: chain "ends" is split between "trim" and "merge"'
    summary = ruled()
    assert (summary.stdout.count(reason), summary.stderr) == (1, "")
    (warning,) = json.loads(ruled("--json").stdout)["warnings"]
    assert warning.startswith(reason)


def test_explain_gives_the_place_of_each_value(ruled):
    rows = [re.split("  +", line) for line in ruled("--explain", "-p", "short").stdout.splitlines()]
    for row in (
        ["map", "chain", "align", "rules.yaml:5"],
        ["map", "cpus", "8", "rules.yaml:9"],
        ["map", "mem", "8G", "job.yaml:16"],
        ["map", "time", "10m", "job.yaml:5"],
        ["map", "config_keys", "tmpdir /scratch", "rules.yaml:3"],
        ["map", "config_keys", "threads 8 aligner", "rules.yaml:10"],
        ["map", "options.partition", "short", "--partition"],
        ["trim", "cpus", "1", "default"],
    ):
        assert row in rows
    queue = {"step": "merge", "key": "options.queue", "value": "normal"}
    settings = json.loads(ruled("--explain", "--json").stdout)["settings"]
    assert queue | {"file": "rules.yaml", "line": 2} in settings


def test_graphs_frame_batches_and_draw_a_large_job_by_step(ruled):
    dot = ruled("--graph", "dot").stdout
    assert 'label="b0: align (8 CPUs, 8G, 30m)"; n0; n2; n3; }' in dot
    assert dot.count(" -> ") == ruled("--graph", "mermaid").stdout.count(" --> ") == 12
    large = ruled("--graph", "dot", "--param", "depth={range: 1-1000}").stdout
    assert 'label="map\\n2,000 tasks' in large
    assert 'label="2 batches"; n0; n1; }' in large


@pytest.mark.parametrize(
    ("args", "to_run"),
    [
        ("made.yaml", []),
        ("--force made.yaml", ["a", "b"]),
        ("made.yaml --force", ["a", "b"]),
        ("--force made.yaml --mem 1G", ["a", "b"]),
        ("--force --mem 1G made.yaml", ["a", "b"]),
        ("--force Madefile --rules empty.yaml", ["a", "b"]),
        ("--force b made.yaml", ["b"]),
        ("--force b Madefile", ["b"]),
        ("made.yaml --force b", ["b"]),
        ("--force a --force b made.yaml", ["a", "b"]),
        ("--force=a,b made.yaml", ["a", "b"]),
    ],
)
def test_force_takes_a_step_but_never_the_job_file(plan, tmp_path, args, to_run):
    steps = "steps: {a: {run: x, outputs: a}, b: {run: x, outputs: b}}"
    for name, text in {"made.yaml": steps, "Madefile": steps, "empty.yaml": ""}.items():
        (tmp_path / name).write_text(text)
    for name in "ab":
        (tmp_path / name).touch()
    planned = json.loads(plan("--json", *args.split()).stdout)
    assert [task["step"] for task in planned["tasks"] if not task["up_to_date"]] == to_run
    assert [batch["tasks"] for batch in planned["batches"]] == [[f"{step}:0"] for step in to_run]


def test_the_summary_says_what_is_up_to_date(plan, tmp_path):
    (tmp_path / "out.a").touch()
    job = "params: {s: [a, b]}\nsteps: {make: {each: s, run: x, outputs: out.$s}}"
    summary = plan("-", stdin=job).stdout
    assert "Total: 1 task in 1 batch. 1 task is up to date." in summary
    assert "make:0  (up to date)  s=a" in summary


def test_users_text_stays_text_in_a_graph(plan):
    odd = 'a"]; x -> y <b>`&lt;\\N %%{\x1b\n'
    dot, mermaid = (
        plan("--graph", language, "--", "echo", ":::", odd).stdout
        for language in ("dot", "mermaid")
    )
    assert r'n0 [label="echo:0\narg1=a\"]; x -> y <b>`&amp;lt;\\N %%{\\x1b\\n"];' in dot
    (label,) = re.findall(r'n0\["echo:0<br>arg1=([\w #;-]*)"\]\n', mermaid)
    assert re.sub("#([0-9]+);", lambda code: chr(int(code[1])), label) == odd[:-2] + r"\x1b\n"
