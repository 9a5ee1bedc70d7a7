import os
import signal

from tests.support.terminal import Terminal


def test_the_exit_status_is_that_of_the_part_that_was_named(rota, pipeline):
    job = rota.submit(pipeline)
    rota("wait", f"{job}/check:0")
    rota("wait", job, "--where", "sample=c")
    assert "b is damaged" in rota("wait", f"{job}/check", expect=1).stderr
    assert rota("wait", "samples", "--quiet", expect=1).stderr == ""
    assert rota.json("wait", job, expect=1)["counts"] == {"succeeded": 2, "failed": 1, "skipped": 1}


def test_nothing_to_wait_for_is_success_but_an_unknown_job_is_not(rota):
    assert "nothing to wait for" in rota("wait").stderr
    assert "99" in rota("wait", 99, expect=2).stderr


def test_a_job_submitted_meanwhile_is_not_waited_for(rota, gate):
    rota.submit("--wrap", f"{gate.shell}; exit 1")
    forms = (["last"], [], ["--state", "running,queued"], ["last", "--state", "running,queued"])
    waits = [rota.popen("wait", *form) for form in forms]
    for wait in waits:
        assert "0/1 done" in wait.stderr.readline()
    rota.submit("--hold", "--", "true")
    gate.open()
    assert [wait.wait() for wait in waits] == [1] * len(forms)


def test_timeout(rota):
    job = rota.submit("--hold", "--", "true")
    assert "1 held" in rota("wait", job, "--timeout", "1s", expect=124).stderr
    assert "--timeout" in rota("wait", job, "--timeout", "soon", expect=2).stderr


def test_timeout_holds_while_the_server_is_stopped(rota):
    wait = rota.popen("wait", rota.submit("--hold", "--", "true"), "--timeout", "4s")
    wait.stderr.readline()
    rota("server", "stop")
    assert wait.wait() == 124


def test_ctrl_c_only_detaches(rota, gate):
    job = rota.submit("--wrap", gate.shell)
    with Terminal(rota, "wait", job) as terminal:
        terminal.expect("1 running")
        terminal.interrupt()
        assert terminal.exit_status() == 130
    gate.open()
    rota("wait", job)


def test_wait_survives_a_killed_server(rota, gate):
    wait = rota.popen("wait", rota.submit("--wrap", gate.shell))
    gate.wait_until_reached()
    wait.stderr.readline()
    os.kill(rota.server_pid(), signal.SIGKILL)
    gate.open()
    assert wait.wait() == 0
