import os
import resource
import signal
import subprocess

from tests.support.terminal import Terminal
from tests.support.waiting import until


def state(rota):
    return rota.json("status", "last")[0]["state"]


def test_a_lone_task_streams_byte_for_byte_with_no_clutter(rota):
    data = bytes(range(256)) * 10_000
    (rota.work / "data").write_bytes(data)
    done = rota("run", "--wrap", "cat data; printf 'no newline' >&2", text=False)
    assert (done.stdout == data, done.stderr) == (True, b"no newline")


def test_output_arrives_while_the_task_runs(rota, gate):
    run = rota.popen("run", "--wrap", f"echo early; {gate.shell}; echo late")
    assert run.stdout.readline() == "early\n"
    gate.open()
    assert (run.stdout.read(), run.wait()) == ("late\n", 0)


def test_every_attempt_streams(rota):
    script = 'echo "try $ROTA_ATTEMPT"; [ "$ROTA_ATTEMPT" = 3 ]'
    done = rota("run", "--retries", 2, "--wrap", script)
    assert (done.stdout, done.stderr) == ("try 1\ntry 2\ntry 3\n", "")


def test_a_lone_failure_names_its_cause_without_repeating_its_output(rota):
    said = rota("run", "--wrap", "echo oops >&2; exit 7", "-J", "x", expect=1).stderr
    assert said.count("oops") == 1
    assert "7" in said.splitlines()[1]
    assert "rota retry 1" in said


def test_a_failed_pipeline_gives_the_cause_and_a_command_that_works(rota, pipeline):
    done = rota("run", pipeline, expect=1)
    assert done.stdout == ""
    assert "\x1b" not in done.stderr
    assert "2 succeeded, 1 failed, 1 skipped" in done.stderr
    assert "b is damaged" in done.stderr
    advice = done.stderr.partition("Next:\n")[2].splitlines()[0].partition("#")[0].split()
    assert rota(*advice[1:]).stdout == "b is damaged\n"


def test_json_leaves_stdout_to_the_finished_job(rota):
    job = rota.json("run", "--", "echo", "hello")
    assert (job["id"], job["state"]) == (1, "succeeded")


def test_work_that_could_never_run_is_refused_by_run_and_warned_of_by_submit(rota):
    assert "CPU" in rota("run", "-c", 999, "--", "true", expect=2).stderr
    assert rota.json("status") == []
    done = rota("submit", "-c", 999, "--", "true")
    assert done.stdout == "1\n"
    assert done.stderr.startswith("warning: ")


def test_run_survives_a_killed_server(rota, gate):
    run = rota.popen("run", "--wrap", f"echo before; {gate.shell}; echo after")
    assert run.stdout.readline() == "before\n"
    os.kill(rota.server_pid(), signal.SIGKILL)
    gate.open()
    assert (run.stdout.read(), run.wait()) == ("after\n", 0)


def test_run_waits_for_a_stopped_server_without_starting_one(rota, gate):
    run = rota.popen("run", "--wrap", f"{gate.shell}; echo done")
    gate.wait_until_reached()
    rota("server", "stop")
    assert "The server was stopped" in run.stderr.readline()
    gate.open()
    assert rota.server_pid() is None
    rota.popen("server", "run", stderr=subprocess.DEVNULL)
    assert (run.stdout.read(), run.wait()) == ("done\n", 0)


def test_ctrl_c_cancels(rota, gate):
    with Terminal(rota, "run", "--wrap", gate.shell) as terminal:
        gate.wait_until_reached()
        terminal.interrupt()
        assert terminal.exit_status() == 1
        assert "was cancelled" in terminal.text
    assert state(rota) == "cancelled"


def test_a_second_ctrl_c_leaves_at_once(rota, gate):
    job = f"steps:\n  deaf:\n    grace: 1h\n    run: |\n      trap '' TERM; {gate.shell}\n"
    with Terminal(rota, "run", rota.write("job.yaml", job)) as terminal:
        gate.wait_until_reached()
        terminal.interrupt()
        terminal.expect("Ctrl-C again")
        terminal.interrupt()
        assert terminal.exit_status() == 130
        assert "Traceback" not in terminal.text
    gate.open()
    until(lambda: state(rota) in ("cancelled", "succeeded"))


def test_losing_the_terminal_cancels_nothing(rota, gate):
    with Terminal(rota, "run", "--array", "1-3", "--wrap", gate.shell) as terminal:
        terminal.expect("running")
        terminal.hang_up()
        assert terminal.process.wait() != 0
    gate.open()
    rota("wait", "last")


def test_a_terminal_shows_each_step_live(rota, gate):
    job = f"""
params: {{n: [1, 2, 3]}}
steps:
  first: {{each: n, run: "{gate.shell}"}}
  second: {{after: first, run: "true"}}
"""
    with Terminal(rota, "run", rota.write("job.yaml", job)) as terminal:
        terminal.expect("0/3  2 running, 1 queued")
        terminal.expect("0/1  1 waiting")
        gate.open()
        assert terminal.exit_status() == 0
        assert "4/4 done" in terminal.text
        assert terminal.text.endswith(": 4 tasks.\n`rota logs 1` prints the tasks' output.\n")


def test_the_display_of_hundreds_of_steps_fits_the_screen_and_keeps_what_runs(rota, gate):
    steps = "".join(f"  s{n}: {{after: busy, run: 'true'}}\n" for n in range(300))
    job = rota.write("job.yaml", f"steps:\n{steps}  busy: {{run: '{gate.shell}'}}\n")
    with Terminal(rota, "run", job, size=(10, 60)) as terminal:
        until(lambda: terminal.text.partition("1 running")[2].count("Job 1") > 1)
        frame = terminal.text.split("Job 1")[-2].splitlines()
    assert len(frame) < 10
    assert frame[-2].split()[0] == "busy"
    assert frame[-1].split()[1] == "more"


def test_a_lone_task_that_has_to_wait_says_why(rota):
    with Terminal(rota, "run", "--hold", "--", "echo", "at last") as terminal:
        terminal.expect("rota release")
        rota("release", "last")
        assert terminal.exit_status() == 0
        assert terminal.text.endswith("at last\n")


def test_ctrl_c_after_a_stop_starts_a_server_to_cancel(rota, gate):
    with Terminal(rota, "run", "--wrap", gate.shell) as terminal:
        gate.wait_until_reached()
        rota("server", "stop")
        terminal.expect("The server was stopped")
        terminal.interrupt()
        assert terminal.exit_status() == 1
    assert state(rota) == "cancelled"


def test_a_name_that_is_not_utf8_is_spelled_out_in_a_tasks_message(rota):
    script = rota.work / "old"
    script.write_bytes(b"#!/opt/caf\xe9/sh\n")
    script.chmod(0o755)
    assert r"/opt/caf\xe9/sh" in rota("run", "--", "./old", expect=1).stderr


def test_tasks_have_the_submitters_umask_and_no_soft_limit_on_cpu_time(rota):
    hard = resource.getrlimit(resource.RLIMIT_CPU)[1]
    rota(
        "status",
        umask=0o077,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (1000, hard)),
    )
    assert resource.prlimit(rota.server_pid(), resource.RLIMIT_CPU) == (hard, hard)
    script = "umask; ulimit -St; ulimit -Ht"
    mask, soft, most = rota("run", "-e", "new/err", "--wrap", script, umask=0).stdout.split()
    assert (mask, soft) == ("0000", most)
    assert (rota.work / "new/err").stat().st_mode & 0o777 == 0o666
    assert {path.stat().st_mode & 0o077 for path in (rota.home / "logs").rglob("*")} == {0}
