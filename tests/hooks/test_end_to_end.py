"""Hooks as a site meets them: named in the config, and driven by the real command."""

import json
import os
import signal
import sys
import textwrap

from tests.hooks.carod_modules import BOTH, install
from tests.hooks.receivers import Web, receiving
from tests.support.needs import ROOT
from tests.support.rota import DEFAULT_CONFIG
from tests.support.waiting import alive, until


def configure(rota, *files, timeout="2m"):
    names = json.dumps([str(file) for file in files])
    rota.configure(f'[server]\nhooks = {names}\nhook_timeout = "{timeout}"\n{DEFAULT_CONFIG}')


def hook(rota, code, **options):
    (rota.home / "site_hook").write_text(textwrap.dedent(code).lstrip("\n"))
    configure(rota, "site_hook", **options)


def the_task(rota, job="last"):
    [task] = rota.json("tasks", job)
    return task


def outcomes(rota):
    return [attempt["outcome"] for attempt in the_task(rota)["attempts"]]


def why_held(rota, job):
    until(lambda: the_task(rota, job)["state"] == "held", "the task to be held")
    return rota.json("why", f"{job}:0")["message"]


def history(rota, subject):
    return "\n".join(entry["message"] for entry in rota.json("show", subject)["history"])


def test_a_hook_that_does_not_load_is_bad_input(rota):
    hook(rota, "import os\ndef on_sumbit(step): pass")
    said = rota("submit", "--", "true", expect=2).stderr
    assert f"{rota.home}/site_hook:2" in said
    assert 'Did you mean "on_submit"?' in said
    assert "Traceback" not in said


def test_a_submit_hook_refuses_or_changes_and_warns(rota):
    hook(
        rota,
        """
        def on_submit(step):
            if step.cpus > 1:
                step.refuse("one CPU each, please.")
            step.mem_mib = "100M"
            step.argv.append("$5 for ${n}")
            step.warn("you get 100M.")
        """,
    )
    assert "one CPU each, please." in rota("submit", "-c2", "--", "true", expect=2).stderr
    assert rota.json("status") == []
    rota.write("job.yaml", "params: {n: [7]}\nsteps: {say: {each: n, run: [echo, $n]}}\n")
    done = rota("run", "job.yaml")
    assert "you get 100M." in done.stderr
    assert rota("logs", "last").stdout == "7 $5 for 7\n"
    assert the_task(rota)["mem_mib"] == 100


def test_a_dependency_that_is_removed_while_the_submit_hook_runs_still_counts(rota):
    hook(
        rota,
        """
        import subprocess
        def on_submit(step):
            if "second" in step.argv:
                subprocess.run(["rota", "purge", "1"], check=True)
        """,
    )
    rota("run", "--", "true")
    assert rota("run", "--dependency", "afterok:1", "--", "echo", "second").stdout == "second\n"
    assert [job["id"] for job in rota.json("status")] == [2]


def test_a_hook_before_an_attempt_wraps_the_command_and_keeps_its_variables(rota):
    hook(
        rota,
        """
        def before_attempt(task, machine):
            task.argv = ["env", f"WHERE={machine.name}/{machine.slot} $x", *task.argv]
        """,
    )
    rota.write(
        "job.yaml",
        "steps:\n  say:\n"
        """    run: [sh, -c, 'test -d "$$1" && echo "$$WHERE"', sh, $ROTA_SCRATCH]\n""",
    )
    rota("run", "job.yaml")
    assert rota("logs", "last").stdout == "local/1 $x\n"


def test_a_broken_hook_holds_the_task_until_it_is_mended_and_released(rota):
    points = ("on_submit(it)", "before_attempt(it, _)", "after_attempt(it, _)")

    def break_only(broken):
        hook(rota, "".join(f"def {p}: {'{}[7]' if p == broken else 'pass'}\n" for p in points))

    for line, point in enumerate(points, 1):
        break_only(point)
        job = rota.submit("--wrap", f"echo ran >> {line}.txt")
        name = point.partition("(")[0]
        assert f"site_hook:{line}: {name} raised KeyError: 7" in why_held(rota, job)
        break_only(None)
        rota("release", job)
        rota("wait", job)
        assert (rota.work / f"{line}.txt").read_text() == "ran\n"


def test_a_hung_or_refusing_hook_holds_only_its_own_task(rota):
    hook(
        rota,
        """
        import time
        def before_attempt(task, machine):
            print("asked about", task.job_name)
            if task.job_name == "stuck":
                time.sleep(600)
            if task.job_name == "unwanted":
                task.refuse("not today.")
        """,
        timeout="3s",
    )
    stuck = rota.submit("-J", "stuck", "--", "true")
    unwanted = rota.submit("-J", "unwanted", "--", "true")
    rota("run", "-J", "fine", "--", "true")
    assert "not today." in why_held(rota, unwanted)
    assert "before_attempt took longer than 3s" in why_held(rota, stuck)
    assert "asked about fine" in rota.server_log()


def test_a_hook_retries_with_changes_and_overrules_the_step(rota):
    hook(
        rota,
        """
        def after_attempt(task, attempt):
            if attempt.exit_code == 75:
                task.mem_mib = "200M"
                task.env["CODE"] = "3"
                task.retry(delay=0.01)
            else:
                task.give_up()
        """,
    )
    rota("run", "--retries", "9", "--wrap", 'echo "$ROTA_MEM_MIB"; exit "${CODE:-75}"', expect=1)
    assert [attempt["exit_code"] for attempt in the_task(rota)["attempts"]] == [75, 3]
    assert rota("logs", "last").stdout == "200\n"


def test_a_job_s_end_is_told_even_if_the_server_is_killed_while_telling(rota):
    hook(
        rota,
        """
        import os, time
        def on_job_end(job):
            if not os.path.exists("first"):
                os.symlink(str(os.getpid()), "pid")
                open("first", "w").close()
                time.sleep(600)
            raise OSError(f"cannot say that {job.name} {job.state}")
        """,
    )
    job = rota.submit("-J", "short", "--", "true")
    until((rota.home / "first").exists, "the hook to be called")
    os.kill(rota.server_pid(), signal.SIGKILL)
    until(lambda: not alive(os.readlink(rota.home / "pid")), "the hook to die with its server")
    until(lambda: "cannot say that short succeeded" in history(rota, job), "the second call")


def test_the_examples_work_together(rota):
    examples = ROOT / "examples" / "hooks"
    configure(rota, *(examples / name for name in ("policy.py", "retry.py", "webhook.py")))
    with receiving(Web) as (port, received):
        rota.env |= {"ROTA_WEBHOOK_URL": f"http://127.0.0.1:{port}/hook", "no_proxy": "*"}
        assert "2d at most" in rota("submit", "-t", "3d", "--", "true", expect=2).stderr
        rota("run", "-J", "flaky", "--wrap", '[ "$ROTA_ATTEMPT" = 2 ] || exit 75')
        [post] = until(lambda: received, "the webhook")
    assert post["text"].endswith("(flaky) succeeded. Tasks: 1 succeeded.")


@BOTH
def test_under_carod_a_failing_task_runs_four_times_and_keeps_each_output(rota, which):
    configure(rota, install(which, rota.home))
    arguments = ["it's", 'say "hi"', "one\ntwo", "C:\\", "", "$HOME"]
    program = (
        "import os, sys\n"
        "print(sys.argv[1:], *map(os.getenv, ['MINE', 'LD_LIBRARY_PATH', 'ROTA_MEM_MIB']))\n"
        "sys.exit(os.environ['ROTA_ATTEMPT'])"
    )
    command = ["--mem", "300M", "--", sys.executable, "-c", program, *arguments]
    job = rota.submit(*command, env={"MINE": "kept"})
    rota("wait", job, expect=1)
    assert outcomes(rota) == ["exit"] * 4
    files = {path.name: path.read_text() for path in (rota.home / "out").iterdir()}
    [uuid] = {name.split(".")[1] for name in files}
    assert files == {
        f"job.{uuid}.{count}.{stream}": content
        for count in range(4)
        for stream, content in [
            ("out", f"{arguments} kept /home/condor:/usr/local/lib 300\n"),
            ("err", f"{count + 1}\n"),
        ]
    }
    assert 'Owner = "condor" is ignored' in history(rota, f"{job}:0")
    assert rota("logs", "--stderr", "--attempt", "2", job).stdout == "2\n"


@BOTH
def test_under_carod_a_crash_is_retried_and_silent_tasks_still_leave_their_files(rota, which):
    configure(rota, install(which, rota.home))
    rota("run", "--array", "1-2", "--wrap", "kill -KILL $$", expect=1)
    for task in rota.json("tasks", "last"):
        assert [attempt["outcome"] for attempt in task["attempts"]] == ["signal"] * 4
    assert len([*(rota.home / "out").iterdir()]) == 2 * 4 * 2


def test_a_change_for_one_attempt_does_not_pile_up_over_retries(rota):
    hook(
        rota,
        """
        def before_attempt(task, machine):
            task.argv.append("once")
        def after_attempt(task, attempt):
            task.argv.append("kept")
        """,
    )
    rota("run", "--retries", "2", "--", "sh", "-c", 'echo "$@"; false', "sh", expect=1)
    assert rota("logs", "last").stdout == "kept kept once\n"


def test_stopping_the_server_during_a_call_holds_nothing(rota):
    hook(
        rota,
        """
        import os, time
        def before_attempt(task, machine):
            stall("before")
        def after_attempt(task, attempt):
            stall("after")
        def stall(mark):
            if not os.path.exists(mark):
                open(mark, "w").close()
                time.sleep(600)
        """,
    )
    job = rota.submit("--", "true")
    for mark in ("before", "after"):
        until((rota.home / mark).exists, "the hook to be called")
        rota("server", "stop")
        rota("server", "start")
    rota("wait", job)
    assert outcomes(rota) == ["succeeded"]


def test_a_task_can_be_cancelled_while_its_hook_hangs(rota):
    hook(
        rota,
        """
        import time
        def before_attempt(task, machine):
            if task.job_name == "stuck":
                open("in", "w").close()
                time.sleep(600)
        """,
        timeout="10m",
    )
    job = rota.submit("-J", "stuck", "-c2", "--", "true")
    until((rota.home / "in").exists, "the hook to be called")
    rota("cancel", job)
    rota("wait", job, expect=1)
    rota("run", "-c2", "--", "true")
