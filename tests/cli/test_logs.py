import os
import signal


def test_several_tasks_print_in_order_with_headings_on_stderr(rota, pipeline):
    rota("run", pipeline, expect=1)
    done = rota("logs", "1/check")
    assert done.stdout == "checking a\nchecking b\nchecking c\n"
    assert done.stderr.splitlines()[1] == "==> 1/check:1 sample=b <=="
    assert rota("logs", "--state", "failed", "--stderr").stdout == "b is damaged\n"
    lone = rota("logs", "1/check:2")
    assert (lone.stdout, lone.stderr) == ("checking c\n", "")


def test_each_attempt_keeps_its_own_output(rota):
    rota(
        "run", "--retries", 1, "--wrap", r'printf "\377$ROTA_ATTEMPT"; false', expect=1, text=False
    )
    assert rota("logs", text=False).stdout == b"\xff2"
    assert rota("logs", "--attempt", 1, text=False).stdout == b"\xff1"
    assert "has had 2 attempts" in rota("logs", "--attempt", 3, expect=2).stderr


def test_output_in_a_file_of_the_users(rota):
    assert rota("run", "-o", "out/log.txt", "--", "echo", "kept").stdout == ""
    assert rota("logs", 1).stdout == "kept\n"
    (rota.work / "out/log.txt").unlink()
    assert "out/log.txt, which is not there" in rota("logs", 1).stderr


def test_a_task_that_has_not_started_says_so(rota):
    done = rota("logs", rota.submit("--hold", "--", "true"))
    assert done.stdout == ""
    assert "Nothing has started" in done.stderr


def test_follow_goes_on_through_a_retry_and_a_killed_server(rota, gate):
    script = f'echo "try $ROTA_ATTEMPT"; {gate.shell}; [ "$ROTA_ATTEMPT" = 2 ]'
    job = rota.submit("--retries", 1, "--wrap", script)
    second = rota.popen("logs", "-f", job, "--attempt", 2)
    every = rota.popen("logs", "-f", job)
    assert every.stdout.readline() == "try 1\n"
    os.kill(rota.server_pid(), signal.SIGKILL)
    gate.open()
    assert (every.stdout.read(), every.wait()) == ("try 2\n", 0)
    assert (second.stdout.read(), second.wait()) == ("try 2\n", 0)


def test_follow_takes_a_job_task_by_task_and_passes_over_those_that_never_run(rota, pipeline):
    done = rota("logs", "-f", rota.submit(pipeline))
    assert done.stdout == "checking a\nchecking b\nchecking c\n"
