import os
import signal

import pytest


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


def test_a_crowd_of_unstarted_tasks_is_not_searched(rota):
    job = rota.submit("--hold", "--array", "1-10000000", "--wrap", "echo $ROTA_INDEX")
    rota("release", f"{job}:9999999")
    rota("wait", f"{job}:9999999")
    done = rota("logs", "last")
    assert done.stdout == "9999999\n"
    assert "9,999,999 held" in done.stderr
    rota("cancel", job)
    assert rota("logs", "-f").stdout == "9999999\n"


def test_an_attempt_that_no_task_has_had_is_an_error(rota):
    rota("run", "--array", "1-2", "--", "echo", "x")
    assert "no task has an attempt 5" in rota("logs", "--attempt", 5, expect=2).stderr


def test_a_file_that_a_later_attempt_overwrote_is_not_shown_as_the_earlier_ones(rota):
    job = ("--retries", 1, "--wrap", "echo try $ROTA_ATTEMPT; false")
    rota("run", "-o", "out", *job, expect=1)
    assert rota("logs").stdout == "try 2\n"
    first = rota("logs", "--attempt", 1)
    assert first.stdout == ""
    assert "attempt 2 has overwritten" in first.stderr
    rota("run", "-o", "out.$ROTA_ATTEMPT", *job, expect=1)
    assert rota("logs", "--attempt", 1).stdout == "try 1\n"


def test_a_file_that_was_written_later_is_shown_with_a_warning(rota):
    rota("run", "-o", "out", "--", "echo", "ours")
    later = rota.write("out", "another's\n").stat().st_mtime + 60
    os.utime(rota.work / "out", (later, later))
    done = rota("logs")
    assert done.stdout == "another's\n"
    assert "has written to since" in done.stderr


@pytest.mark.parametrize("body", ["b", "body 1", "a body that is longer"])
@pytest.mark.parametrize("options", [(), ("-o", "out")])
def test_a_log_that_is_emptied_is_followed_from_its_new_start(rota, gate, body, options):
    script = f"echo header; {gate.shell}; echo {body} > /dev/stdout"
    follower = rota.popen("logs", "-f", rota.submit(*options, "--wrap", script))
    assert follower.stdout.readline() == "header\n"
    gate.open()
    assert (follower.stdout.read(), follower.wait()) == (f"{body}\n", 0)


def test_a_cut_is_reported_and_nothing_is_shown_twice(rota):
    rota.configure('[server]\noutput_limit = "1M"\n')
    ran, shown = rota("run", "--", "seq", 1_000_000), rota("logs")
    for done in (ran, shown):
        assert "stdout of 1/seq:0 was cut" in done.stderr
        assert done.stdout.count("1\n2\n3\n") == 1
    assert "was cut" in rota.json("tasks")[0]["attempts"][0]["message"]
