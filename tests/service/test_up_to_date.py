"""Skipping what is done, through the real command."""

import os
import shutil
import signal

from tests.support.waiting import until

PIPELINE = """
params: {s: {match: "raw/{s}"}}
steps:
  shout:
    each: s
    run: sh shout.sh "raw/$s" > "work/$s"; echo "shout $s" >> ran
    inputs: [raw/$s]
    outputs: [work/$s]
  gather:
    after: shout
    run: xargs cat < "$ROTA_INPUTS" > all; echo gather >> ran
    inputs: [work/$s]
    outputs: [all]
"""
HOOK = """
def on_submit(step):
    step.env["SITE"] = "here"
"""


def rerun(rota, *args):
    """What ran."""
    ran = rota.write("ran", "")
    rota("run", "job.yaml", *args)
    return sorted(ran.read_text().splitlines())


def test_a_pipeline_reruns_what_changed_and_says_why(rota):
    rota.write("job.yaml", PIPELINE)
    rota.write("shout.sh", 'tr a-z A-Z < "$1"')
    rota.write("raw/x", "x")
    rota.write("raw/y", "y")
    everything = ["gather", "shout x", "shout y"]
    assert rerun(rota) == everything
    assert rerun(rota) == []
    assert {(t["state"], t["reason"]) for t in rota.json("tasks", 2)} == {("skipped", "up_to_date")}
    assert rota.json("why", "2/shout:0")["reason"] == "up_to_date"

    rota.write("raw/y", "z")
    assert [task["up_to_date"] for task in rota.json("plan", "job.yaml")["tasks"]] == [
        True,
        False,
        False,
    ]
    assert rerun(rota) == ["gather", "shout y"]
    assert (rota.work / "all").read_text() == "XZ"
    assert 'It was not up to date: "raw/y" changed.' in rota("why", "3/shout:1").stdout
    assert 'a task of "shout", which it waits for' in rota("why", "3/gather:0").stdout

    assert rerun(rota, "--force", "gather") == ["gather"]
    shutil.rmtree(rota.work / "work")
    rota.work = rota.work.rename(rota.work.with_name("moved"))
    assert rerun(rota) == []
    rota.write("shout.sh", 'cat "$1"')
    assert rerun(rota) == everything
    assert '"shout.sh" changed' in rota("why", "6/shout:0").stdout


def test_what_a_failed_or_killed_attempt_wrote_never_counts(rota):
    script = "echo part > out; echo x >> ran; echo $PPID > slot; . ./ending"
    rota.write("job.yaml", f"steps: {{one: {{run: '{script}', outputs: [out]}}}}")
    rota.write("ending", "exit 1")
    rota("run", "job.yaml", expect=1)
    assert not rota.json("plan", "job.yaml")["tasks"][0]["up_to_date"]

    shutil.rmtree(rota.work / ".rota")
    (rota.work / "out").unlink()
    slot = rota.write("slot", "")
    rota.write("ending", "sleep 600")
    job = rota.submit("job.yaml")
    pid = int(until(slot.read_text))
    os.kill(pid, signal.SIGSTOP)  # So that it notes nothing more.
    rota("cancel", job)
    os.kill(pid, signal.SIGKILL)
    rota("wait", job, expect=1)

    rota.write("ending", "true")
    assert rerun(rota) == ["x"]
    assert "its last attempt failed or has not finished" in rota("why", "3:0").stdout
    assert rerun(rota) == []


def test_a_job_without_outputs_leaves_nothing_in_its_folder(rota):
    rota.write("job.yaml", "steps: {a: {run: 'true'}, b: {after: a, run: 'true'}}")
    rota("run", "job.yaml")
    assert os.listdir(rota.work) == ["job.yaml"]


def test_what_a_hook_adds_to_a_step_does_not_keep_it_stale(rota):
    (rota.home / "site.py").write_text(HOOK)
    rota.configure('[server]\nhooks = ["site.py"]\n')
    rota.write("job.yaml", "steps: {one: {run: 'echo $SITE >> ran; touch out', outputs: [out]}}")
    assert rerun(rota) == ["here"]
    assert rerun(rota) == []


def test_a_retry_cannot_succeed_on_what_the_failed_attempt_left(rota):
    script = "[ -e out ] || { echo half > out; . ./ending; }"
    rota.write("job.yaml", f"steps: {{one: {{run: '{script}', outputs: [out], retries: 1}}}}")
    rota.write("ending", "exit 1")
    assert "Delete that" in rota("run", "job.yaml", expect=1).stderr
    assert rota.json("tasks", 1)[0]["reason"] == "missing_output"
    rota.write("ending", "true")
    rota("run", "job.yaml", "--force", expect=1)
    (rota.work / "out").unlink()
    rota("run", "job.yaml")
    assert "is up to date; --force runs it anyway" in rota("run", "job.yaml").stderr
    assert "the recorded run" in rota("why", "last").stdout
    rota("run", "job.yaml", "--force")


def test_outputs_from_elsewhere_are_adopted_on_submission(rota):
    steps = "{a: {run: 'true'}, b: {after: a, run: 'echo $k | tee out >> ran', outputs: [out]}}"
    rota.write("job.yaml", f"params: {{k: 1}}\nsteps: {steps}")
    rota.write("out", "1")
    rota("plan", "job.yaml")
    assert not (rota.work / ".rota").exists()
    assert "Skipping 1 task on file times alone" in rota("submit", "job.yaml").stderr
    assert "times alone" not in rota("run", "job.yaml").stderr
    assert "no outputs to show" in rota("why", "2/a:0").stdout
    assert "by times alone" in rota("why", "2/b:0").stdout
    assert rerun(rota, "--param", "k=2") == ["2"]
