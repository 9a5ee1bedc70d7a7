"""Real processes, killed with SIGKILL at chosen moments. `tests/chaos` has the random ones."""

import os
import signal
from contextlib import suppress

from tests.support.waiting import alive, until

# Notes that it began, and goes on until the test lets it go.
GATED = (
    'echo $$ >> "began.$ROTA_INDEX"; until [ -e go ]; do sleep 0.02; done; echo "out $ROTA_INDEX"'
)


def began(rota, index):
    path = rota.work / f"began.{index}"
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def stories(rota, job):
    return [
        [attempt["outcome"] for attempt in task["attempts"]] for task in rota.json("tasks", job)
    ]


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid), "the killed process to go")


def runner_pid(rota):
    return until(lambda: rota.json("providers")[0]["runner_pid"], "a runner")


def test_tasks_carry_on_without_a_server_and_their_outcomes_arrive_later(rota):
    job = rota.submit("--array", "0-3", "--wrap", GATED)
    until(lambda: began(rota, 0) and began(rota, 1))
    kill(rota.server_pid())
    assert alive(began(rota, 0)[0])
    rota.write("go", "")
    until(lambda: not rota.processes(), "the tasks to end and the lonely runner to leave")

    rota("wait", job)
    assert stories(rota, job) == [["succeeded"]] * 4
    assert [len(began(rota, index)) for index in range(4)] == [1] * 4
    assert rota("logs", f"{job}:1").stdout == "out 1\n"


def test_a_killed_runners_attempts_are_lost_ended_and_run_again_for_free(rota):
    job = rota.submit("--wrap", f"setsid sleep 600 & echo $! >> escaped; {GATED}")
    [first] = until(lambda: began(rota, 0))
    escaped = int((rota.work / "escaped").read_text())
    kill(runner_pid(rota))
    until(lambda: len(began(rota, 0)) == 2, "the second attempt")
    assert not alive(first)
    assert not alive(escaped)
    rota.write("go", "")
    rota("wait", job)
    assert stories(rota, job) == [["lost", "succeeded"]]


def test_orphans_are_ended_first_even_if_all_of_rota_is_killed_at_once(rota):
    job = rota.submit("--wrap", GATED)
    [task] = until(lambda: began(rota, 0))
    ours = [pid for pid in rota.processes() if task not in (pid, _group(pid))]
    for sent in (signal.SIGSTOP, signal.SIGKILL):
        for pid in ours:
            with suppress(ProcessLookupError):
                os.kill(pid, sent)
    assert alive(task)
    rota("status")
    until(lambda: len(began(rota, 0)) == 2, "the second attempt")
    assert not alive(task)
    rota.write("go", "")
    rota("wait", job)


def _group(pid):
    with suppress(ProcessLookupError):
        return os.getpgid(pid)


def test_a_cancel_that_was_acknowledged_holds_across_a_crash(rota):
    job = rota.submit("--wrap", GATED)
    [task] = until(lambda: began(rota, 0))
    runner = runner_pid(rota)
    os.kill(runner, signal.SIGSTOP)
    rota("cancel", job)
    kill(rota.server_pid())
    os.kill(runner, signal.SIGCONT)
    rota("wait", job, expect=1)
    assert (stories(rota, job), alive(task)) == ([["cancelled"]], False)


def test_work_on_a_provider_that_left_the_config_is_seen_to_its_end(rota):
    job = rota.submit("--wrap", GATED)
    until(lambda: began(rota, 0))
    rota("server", "stop")
    rota.configure("[providers.local]\nenabled = false\n[providers.other]\nengine = 'local'\n")
    assert {p["name"]: p["running"] for p in rota.json("providers")} == {"other": 0, "local": 1}
    rota.write("go", "")
    rota("wait", job)
    assert stories(rota, job) == [["succeeded"]]


def test_a_server_that_is_killed_as_it_starts_is_started_again(rota):
    # Loading hooks is part of start-up, so this one can stop it half way.
    (rota.home / "hook.py").write_text(
        f"import os, time\nopen('{rota.work}/loading', 'w').close()\n"
        f"while not os.path.exists('{rota.work}/go'): time.sleep(0.02)\n"
        "def on_job_end(job): pass\n"
    )
    rota.configure("[server]\nhooks = ['hook.py']\n")
    run = rota.popen("run", "--", "echo", "alive")
    until((rota.work / "loading").exists, "start-up to reach the hook")
    kill(int((rota.home / "server.lock").read_text().split()[1]))
    rota.write("go", "")
    assert (run.communicate(timeout=60)[0], run.returncode) == ("alive\n", 0)
