"""What is up to date, from job files and real folders."""

import json
import os
import shutil
import time

import pytest

from rota.client.freshness import adopt
from rota.runner import fingerprints, stamps
from tests.support.waiting import until
from tests.support.workshop import Workshop

PIPELINE = """
    params: {s: {match: "raw/{s}"}}
    steps:
      trim: {each: s, run: ./trim.py $s, inputs: [raw/$s], outputs: [cut/$s]}
      map: {each: s, after: trim, run: map $s, inputs: [cut/$s], outputs: [bam/$s]}
      report: {after: map, run: report, inputs: [bam/$s], outputs: [report]}
"""
ONE = "steps: {one: {run: work, inputs: [in], outputs: [out]}}"
FOLLOWS = 'a task of "{}", which it waits for, had to run'.format
UNFINISHED = "its last attempt failed or has not finished"


class Project(Workshop):
    def __init__(self, folder):
        super().__init__(folder.path)
        self.folder = folder
        for name in ("raw/x", "raw/y", "trim.py", "in"):
            self.write(name, name)

    def due(self, text, **options):
        return [
            task
            for task in self.tasks(self.folder.prepare(text, **options).job)
            if not task.skipped
        ]

    def stale(self, text, **options):
        return {task.name: task.reason for task in self.due(text, **options)}

    def run(self, text, ending="succeeded"):
        for task in self.due(text):
            self.attempt(task, ending)

    @property
    def notes(self):
        return self.path / fingerprints.FOLDER


@pytest.fixture
def project(folder):
    return Project(folder)


def test_only_what_follows_a_change_runs_again(project):
    assert project.stale(PIPELINE)["trim/x"] == '"cut/x" did not exist'
    project.run(PIPELINE)
    assert project.stale(PIPELINE) == {}
    project.write("raw/y", "RAW/Y")
    assert project.stale(PIPELINE) == {
        "trim/y": '"raw/y" changed',
        "map/y": FOLLOWS("trim"),
        "report": FOLLOWS("map"),
    }
    project.run(PIPELINE)
    project.write("trim.py", "other")
    assert project.stale(PIPELINE)["trim/x"] == '"trim.py" changed'


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("run: other", "its command changed"),
        ("run: work, env: {A: b}", "its parameters or env changed"),
        ("run: work, conda: bio", "its dir, stdin, conda, venv, modules or container changed"),
        ("run: work, dir: raw", "its dir, stdin, conda, venv, modules or container changed"),
        ("run: work, cpus: 2, mem: 1G, time: 1h, retries: 3, export: none, dir: .", None),
    ],
)
def test_how_a_task_is_run_counts_and_what_it_asks_for_does_not(project, keys, reason):
    project.run(ONE)
    assert project.stale(ONE.replace("run: work", keys)).get("one") == reason


def test_samples_can_be_added_and_removed_and_steps_renamed(project):
    project.run(PIPELINE)
    assert project.stale(PIPELINE.replace("report:", "summary:")) == {}
    project.write("raw/a")
    assert list(project.stale(PIPELINE)) == ["trim/a", "map/a", "report"]
    assert project.stale(PIPELINE)["report"] == '"bam/a" is a new input'
    project.run(PIPELINE)
    (project.path / "raw/x").unlink()
    assert project.stale(PIPELINE) == {"report": '"bam/x" is no longer an input'}


def test_a_tasks_index_counts_only_if_it_is_used(project):
    text = PIPELINE.replace("map $s", "map $ROTA_INDEX")
    project.run(text)
    project.write("raw/xx")
    assert list(project.stale(text)) == ["trim/xx", "map/xx", "map/y", "report"]


def test_a_copy_of_the_folder_is_as_up_to_date_as_the_original(
    project, monkeypatch, tmp_path_factory
):
    text = PIPELINE.replace("[report]", f"['{project.path}/./report']")
    project.run(text)
    copy = tmp_path_factory.mktemp("copy") / "job"
    shutil.copytree(project.path, copy, copy_function=shutil.copy)
    monkeypatch.chdir(copy)
    project.folder.path = copy
    assert project.stale(PIPELINE) == {}


def test_a_large_file_is_known_by_its_size_and_time(project):
    project.write("in", "x" * (stamps.MAX_READ_BYTES + 1))
    project.run(ONE)
    os.utime(project.path / "in", (int((project.path / "in").stat().st_mtime),) * 2)
    assert project.stale(ONE) == {}, "an archive keeps only whole seconds"
    project.touch("in")
    assert project.stale(ONE) == {"one": '"in" changed'}


def test_an_input_counts_as_it_was_when_the_task_started(project):
    (task,) = project.due(ONE)
    project.notebook.begin(task.note)
    project.write("in", "edited meanwhile")
    project.write("out")
    project.notebook.end(succeeded=True)
    assert project.stale(ONE) == {"one": '"in" changed'}


def test_a_folder_changes_with_anything_in_it_but_the_tasks_own_output(project):
    text = "steps: {one: {run: work, inputs: [raw/], outputs: [raw/index/]}}"
    project.write("raw/deep/er/file", "1")
    project.run(text)
    project.touch("raw/deep/er/file")
    project.write("raw/__pycache__/x.pyc")
    assert project.stale(text) == {}
    for change in (
        lambda: project.write("raw/deep/er/file", "2"),
        lambda: (project.path / "raw/x").rename(project.path / "raw/z"),
        (project.path / "raw/y").unlink,
    ):
        change()
        assert project.stale(text) == {"one": '"raw/" changed'}
        project.run(text)
        assert project.stale(text) == {}


def test_a_huge_folder_is_not_walked_to_the_bottom(project, monkeypatch):
    monkeypatch.setattr(stamps, "MAX_TREE_ENTRIES", 2)
    text = "steps: {one: {run: work, inputs: [raw], outputs: [out]}}"
    project.write("raw/deep/file", "1")
    project.touch("raw/deep")
    project.run(text)
    project.write("raw/deep/file", "22")
    assert project.stale(text) == {}
    project.write("raw/deep/another")
    assert project.stale(text) == {"one": '"raw" changed'}


@pytest.mark.parametrize("noted", [True, False])
def test_deleted_intermediates_are_remade_only_when_needed(project, noted):
    project.run(PIPELINE)
    for name in ("cut", "bam", *([] if noted else [".rota"])):
        shutil.rmtree(project.path / name)
    assert project.stale(PIPELINE) == {}
    assert len(project.stale(PIPELINE, force=["report"])) == 5
    project.write("raw/x", "new")
    assert len(project.stale(PIPELINE)) == 5


def test_an_input_may_lie_in_a_deleted_folder_of_outputs(project):
    text = """
        steps:
          a: {run: a, outputs: [work/]}
          b: {after: a, run: b, outputs: [b]}
          c: {after: b, run: c, inputs: [work/part], outputs: [c]}
    """
    project.run(text)
    shutil.rmtree(project.path / "work")
    assert project.stale(text) == {}
    assert list(project.stale(text, force=["c"])) == ["a", "b", "c"]


def test_with_no_record_times_are_compared_as_make_does(project):
    for name in ("cut/x", "cut/y", "bam/x", "bam/y", "report"):
        project.write(name)
    assert project.stale(PIPELINE) == {}
    project.touch("cut/y")
    assert project.stale(PIPELINE)["map/y"] == '"cut/y" was newer than its outputs'
    undeclared = project.stale(PIPELINE.replace("inputs: [cut/$s], ", ""))
    assert undeclared["map/y"] == 'the files of "trim" were newer than its outputs'
    project.touch("trim.py")
    assert project.stale(PIPELINE)["trim/x"] == '"trim.py" was newer than its outputs'
    assert not project.notes.exists()


def test_outputs_from_elsewhere_can_be_built_on_and_then_deleted(project):
    project.write("cut/x")
    project.write("cut/y")
    project.run(PIPELINE)
    shutil.rmtree(project.path / "cut")
    assert project.stale(PIPELINE) == {}


@pytest.mark.parametrize("ending", ["failed", "lost"])
def test_partial_output_never_counts(project, ending):
    project.run(ONE, ending)
    assert project.stale(ONE) == {"one": UNFINISHED}
    assert project.stale(ONE.replace("[out]", "[./out, in]").replace("one", "two"))
    project.run(ONE)
    assert project.stale(ONE) == {}


def test_an_output_may_be_edited_unless_another_attempt_could_have_done_it(project):
    project.run(ONE, "failed")
    project.run(ONE)
    project.write("out", "by hand")
    assert project.stale(ONE) == {}
    (task,) = project.tasks(project.folder.prepare(ONE).job)
    other_job = fingerprints.Notebook()
    project.notebook.begin(task.note)
    other_job.begin(task.note)
    project.notebook.end(succeeded=True)
    assert project.stale(ONE) == {}
    project.write("out", "part")
    assert project.stale(ONE) == {"one": "another attempt at its outputs has not finished"}
    other_job.end(succeeded=False)
    assert project.stale(ONE) == {"one": UNFINISHED}


def test_a_step_without_outputs_runs_at_the_end_and_is_an_intermediate_elsewhere(project):
    text = """
        steps:
          check: {run: python trim.py}
          make: {after: check, run: make, outputs: [out]}
          tell: {after: make, run: tell}
    """
    project.run(text)
    assert list(project.stale(text)) == ["tell"]
    assert list(project.stale(text.replace("check", "verify"))) == ["tell"]
    assert list(project.stale(text, force=["make"])) == ["check", "make", "tell"]
    assert project.stale(text.replace("python", "pypy"))["check"] == "its command changed"
    project.write("trim.py", "new")
    assert project.stale(text)["check"] == '"trim.py" changed'


def test_a_handler_that_cannot_run_makes_nothing_else_run(project):
    text = """
        steps:
          a: {run: a, outputs: [a]}
          b: {after: a, run: b, outputs: [b]}
          rescue: {after: [a, {step: b, when: failure}], run: rescue, outputs: [rescued]}
          last: {after: {step: rescue, when: always}, run: last, outputs: [last]}
          tidy: {after: [{step: a, when: always}, {step: b, when: always}], run: tidy}
    """
    for task in project.due(text):
        if task.name != "rescue":
            project.attempt(task)
    (project.path / "a").unlink()
    assert set(project.stale(text)) == {"rescue", "tidy"}, "the server skips the handler"
    (project.path / "b").unlink()
    assert len(project.stale(text)) == 5


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("outputs: [out.$ROTA_JOB]", '"out.${ROTA_JOB}" depends on ROTA_JOB'),
        ("outputs: [out.$ROTA_ATTEMPT]", '"out.${ROTA_ATTEMPT}" depends on ROTA_ATTEMPT'),
        ("each: s, outputs: [out]", 'other tasks write "out" too'),
        ("each: s, outputs: [out/, out/$s]", None),
        ("each: s, outputs: [out.$ROTA_INDEX]", None),
        ("inputs: [in], outputs: [in]", None),
    ],
)
def test_outputs_must_tell_which_task_made_them(project, step, reason):
    text = f"params: {{s: [x, y]}}\nsteps: {{one: {{run: work, {step}}}}}"
    project.run(text)
    assert set(project.stale(text).values()) == ({reason} if reason else set())


def test_a_job_that_waits_for_another_skips_nothing(project):
    project.run(ONE)
    assert "waits for another" in project.stale(ONE, dependency=["afterok:1"])["one"]


def test_where_nothing_can_be_noted_times_are_not_trusted(project):
    project.write(".rota", "not a folder")
    project.run(ONE, "failed")
    assert "cannot be written" in project.stale(ONE)["one"]


def test_a_torn_record_harms_only_its_own_task(project):
    project.run(PIPELINE)
    (file,) = project.notes.glob("*.jsonl")
    file.write_bytes(b'\0\xff\n[1]\n{"v":1}\n' + b"[" * 10**5 + b"\n" + file.read_bytes()[:-20])
    assert project.stale(PIPELINE) == {"report": UNFINISHED}


def test_after_a_newer_rota_only_untouched_outputs_count(project):
    project.run(ONE)
    (project.notes / "newer.jsonl").write_text(json.dumps({"v": 2, "keys": {"of": "a new kind"}}))
    assert project.stale(ONE) == {}
    project.write("out", "who knows")
    assert project.stale(ONE) == {"one": "a newer rota has worked in its folder"}


def test_old_records_are_merged_and_lose_nothing(project):
    for _ in range(20):
        project.notebook = fingerprints.Notebook()
        project.write("trim.py", os.urandom(4).hex())
        project.run(PIPELINE)
    project.run(ONE, "lost")
    for file in project.notes.iterdir():
        os.utime(file, (0, 0))
    assert project.stale(PIPELINE) == {}
    (merged,) = project.notes.glob("*.jsonl")
    assert len(merged.read_text().splitlines()) == 6
    assert (project.stale(PIPELINE), project.stale(ONE)) == ({}, {"one": UNFINISHED})


def test_a_large_sweep_has_few_reasons(project):
    text = """
        params: {i: {range: 1-100}, j: [p, q]}
        steps:
          one: {each: i, run: work, inputs: [in.$i.$j], outputs: [out.$i]}
    """
    names = [f"in.{i}.{j}" for i in range(1, 101) for j in "pq"]
    for name in names:
        project.write(name)
    project.run(text)
    for name in names:
        project.write(name, "new")
    assert len(project.folder.steps(text)["one"].stale) < 40
    assert len(project.stale(text)) == 100


@pytest.mark.parametrize(
    ("run", "scripts"),
    [
        ("[./tool, data.txt]", ["tool"]),
        ("[/usr/bin/env, python3, -u, lib/x.py, --log, run.log]", ["lib/x.py"]),
        ("[python, m/$s.py]", ["m/${s}.py"]),
        ("[python, -m, pkg.main]", ["pkg/main.py", "pkg/main/__main__.py"]),
        ("python3 $PWD/s/d.py; ~/g; bash $MINE/e", ["s/d.py", "g", "lib/e"]),
        ("S=s.py; export T=t; python3 $S; bash $T", ["s.py", "t"]),
        ("bash -e -o pipefail a; timeout -k 1 10s bash b; timeout 9 ./$s", ["a", "b", "${s}"]),
        ("perl -ne print data.txt; sh -ec 'python x' y; python - z", ["x"]),
        ("tool --script=s/f.py", ["s/f.py"]),
        ("(cd pkg; true); (cd s; python3 k.py)", ["k.py", "s/k.py"]),
        ("dump > t; mv t a.sql; gzip -c a.sql; dump -o b.sql; dump --out=c.sql", []),
        ("[sh, -c, 'cat data.txt | ./tool']", ["tool"]),
        ("[timeout, 5, ./hashbang, data.txt]", ["hashbang"]),
        ('A=1 ./tool "m/$s.R" "$UNSET/x.py" >> run.log 2>&1', ["tool", "m/${s}.R"]),
        ("x=$(bash 'my script'); awk -f prog data.txt # old.py", ["my script", "prog"]),
        ('echo "$(python x.py)" | tee -a history.sh', ["x.py"]),
        ("cd sub && python x.py", ["x.py", "sub/x.py"]),
        ("gen > tmp.py; python tmp.py out.$s.py", []),
        ("echo \"it's; cat data.txt", []),
    ],
)
def test_scripts_are_found_in_the_command(folder, monkeypatch, run, scripts):
    monkeypatch.setenv("HOME", str(folder.path))
    monkeypatch.setenv("MINE", "lib")
    for name in ("data.txt", "run.log"):
        folder.write(name)
    folder.write("hashbang", "#!/bin/sh\n")
    run = run if run.startswith("[") else json.dumps(run)
    text = f"params: {{s: [x, y]}}\nsteps: {{one: {{each: s, outputs: [out.$s.py], run: {run}}}}}"
    assert folder.steps(text)["one"].scripts == scripts


def test_a_script_is_looked_for_where_the_task_starts(folder):
    text = "params: {v: 2}\nsteps: {one: {dir: sub, run: python v$v.py, outputs: [out]}}"
    assert folder.steps(text)["one"].scripts == ["sub/v2.py"]


def test_a_plan_shows_an_input_that_only_a_run_can_name(folder):
    folder.write("out/other")
    text = """
        steps:
          a: {run: a, outputs: [out/a]}
          b: {after: a, run: b, inputs: [in.$ROTA_JOB], outputs: [b]}
    """
    assert [task.up_to_date for task in folder.tasks(text).values()] == [False, False]


def test_a_setting_that_is_changed_and_changed_back_reruns_both_times(project):
    text = """
        steps:
          load: {run: load, env: {BUILD: hg19}}
          index: {after: load, run: index}
          query: {after: index, run: query, outputs: [out]}
    """
    for other in (text.replace("hg19", "hg38"), text.replace("hg19", "hg38") + "    name: other"):
        project.run(text)
        project.run(other)
        assert list(project.stale(text)) == ["load", "index", "query"]
    project.run(text)
    assert project.stale(text) == {}


def test_a_gather_that_lists_no_inputs_notices_which_samples_it_has(project):
    text = PIPELINE.replace("inputs: [bam/$s], ", "")
    project.run(text)
    (project.path / "raw/y").rename(project.path / "y")
    other_tasks = {"report": "the tasks that it waits for are not those that it ran after"}
    assert project.stale(text) == other_tasks
    project.run(text)
    (project.path / "y").rename(project.path / "raw/y")
    assert project.stale(text) == other_tasks


def test_only_the_group_that_lost_a_sample_is_gathered_again(project):
    text = """
        params: {sheet: {csv: sheet.csv}}
        steps:
          one: {each: [s, g], run: one, outputs: [one/$s]}
          group: {each: g, after: one, run: group, outputs: [group/$g]}
    """
    project.write("sheet.csv", "s,g\nx,p\ny,p\nz,q\n")
    project.run(text)
    project.write("sheet.csv", "s,g\nz,q\nx,p\n")
    assert list(project.stale(text)) == ["group/p"]


def test_editing_an_output_reruns_what_waits_for_it_without_listing_it(project):
    text = PIPELINE.replace("inputs: [cut/$s], ", "")
    project.run(text)
    project.touch("cut/x")
    assert project.stale(text) == {}
    ended = time.time_ns()
    until(
        lambda: (
            project.write("cut/y", "edit") or (project.path / "cut/y").stat().st_ctime_ns > ended
        )
    )
    assert project.stale(text) == {
        "map/y": 'an output of "trim" was edited after it ran',
        "report": FOLLOWS("map"),
    }
    project.run(text)
    assert project.stale(text) == {}


def test_of_the_environment_only_what_export_names_counts(project, monkeypatch):
    monkeypatch.setenv("NAMED", "1")
    project.run(text := ONE.replace("run: work", "run: work, export: 'ALL,NAMED,SET=1'"))
    monkeypatch.setenv("OTHER", "2")
    assert project.stale(text) == {}
    assert project.stale(text.replace("SET=1", "SET=2"))
    monkeypatch.setenv("NAMED", "2")
    assert project.stale(text) == {"one": "its parameters or env changed"}


def test_config_keys_count(project):
    project.run(ONE)
    project.write("rules.yaml", "defaults: {time: 1h}")
    text = f"rules: rules.yaml\n{ONE}"
    assert project.stale(text) == {}
    project.write("rules.yaml", "defaults: {config_keys: depth 3}")
    assert project.stale(text) == {"one": "its parameters or env changed"}


def test_a_folder_is_seen_through_its_links(project):
    text = ONE.replace("[in]", "[raw]")
    project.write("v1/file", "1")
    project.write("v2/file", "3")
    (project.path / "v1/circle").symlink_to("../raw")
    (project.path / "raw/up").symlink_to("..")
    link = project.path / "raw/ref"
    link.symlink_to("../v1")
    project.run(text)
    assert project.stale(text) == {}
    project.write("v1/file", "2")
    assert project.stale(text) == {"one": '"raw" changed'}
    project.run(text)
    link.unlink()
    link.symlink_to("../v2")
    assert project.stale(text) == {"one": '"raw" changed'}


@pytest.mark.parametrize(("before", "after"), [("d/", "d/part"), ("d/part", "d/")])
def test_partial_output_does_not_count_under_another_name(project, before, after):
    project.run(ONE.replace("out]", f"{before}]"), "failed")
    text = ONE.replace("out]", f"{after}]")
    assert "failed or has not finished" in project.stale(text)["one"]
    project.run(text)
    project.write("d/part", "by hand")
    assert project.stale(text) == {}


def test_a_failure_in_a_shared_folder_spoils_no_other_output(project):
    text = "params: {s: [x, y]}\nsteps: {one: {each: s, run: work, outputs: [d/, d/$s]}}"
    project.write("d/x")
    project.run(text, "failed")
    assert list(project.stale(text)) == ["one/y"]


def test_adopted_outputs_stand_until_their_command_or_their_inputs_change(project):
    for name in ("bam/x", "bam/y", "report"):
        project.write(name)
    adopt(project.folder.prepare(PIPELINE).job)
    assert project.stale(PIPELINE) == {}
    assert project.stale(PIPELINE.replace("run: report", "run: new")) == {
        "report": "its command changed"
    }
    project.touch("bam/x")
    assert project.stale(PIPELINE) == {"report": '"bam/x" was newer than its outputs'}
    project.run(PIPELINE)
    assert project.stale(PIPELINE) == {}


def test_an_empty_folder_is_an_output_only_if_a_task_left_it_so(project):
    (project.path / "out/sub").mkdir(parents=True)
    (task,) = project.due(ONE)
    project.notebook.begin(task.note)
    project.notebook.end(succeeded=True)
    assert project.stale(ONE) == {}


@pytest.mark.parametrize(("run", "stale"), [("xargs cat < $ROTA_INPUTS", True), ("work", False)])
def test_the_order_of_inputs_counts_if_their_list_is_read(project, run, stale):
    text = f"steps: {{one: {{run: {run}, inputs: [raw/y, raw/x], outputs: [out]}}}}"
    project.run(text)
    assert project.stale(text) == {}
    assert bool(project.stale(text.replace("raw/y, raw/x", "raw/x, raw/y"))) == stale


@pytest.mark.parametrize("inputs", ["raw/x", "raw"])
def test_files_of_one_size_and_time_cannot_be_swapped_unseen(project, inputs):
    text = ONE.replace("[in]", f"[{inputs}]")
    x, y, spare = (project.path / name for name in ("raw/x", "raw/y", "spare"))
    shutil.copystat(x, y)
    project.run(text)
    for old, new in ((x, spare), (y, x), (spare, y)):
        old.rename(new)
    assert project.stale(text) == {"one": f'"{inputs}" changed'}


def test_a_lost_attempt_is_forgotten_once_a_later_one_succeeds(project):
    project.run(ONE, "lost")
    project.run(ONE)
    project.write("out", "by hand")
    assert project.stale(ONE) == {}


@pytest.mark.parametrize(
    ("wrote", "checkpointed", "objects"),
    [(True, False, True), (True, True, False), (False, False, False)],
)
def test_an_attempt_may_not_pass_off_what_a_failed_one_wrote(project, wrote, checkpointed, objects):
    (task,), notebook = project.due(ONE.replace("[out]", "[out/]")), project.notebook
    project.write("out/deep/file", "whole")
    notebook.begin(task.note)
    if wrote:
        project.write("out/deep/file", "half")
    notebook.end(succeeded=False, checkpointed=checkpointed)
    notebook.begin(task.note)
    assert bool(notebook.objection()) == objects
    project.write("out/deep/file", "whole")
    assert notebook.objection() is None
    notebook.end(succeeded=True)
    notebook.begin(task.note)
    assert notebook.objection() is None, "make and rsync leave what is done alone"
