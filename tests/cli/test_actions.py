import pytest


def states(rota, job):
    return [task["state"] for task in rota.json("tasks", job)]


@pytest.mark.parametrize("verb", ["cancel", "hold", "release", "retry", "purge"])
def test_an_action_needs_to_be_told_what_to_act_on(rota, verb):
    assert "--all" in rota(verb, expect=2).stderr
    assert "takes no ids" in rota(verb, "--all", 1, expect=2).stderr


def test_cancel_by_parameter_state_and_all(rota, pipeline):
    job = rota.submit("--hold", pipeline)
    other = rota.submit("--hold", "--", "true")
    done = rota("cancel", "samples", "--where", "sample=a", "--where", "sample=c")
    assert done.stdout == f"Cancelled 2 tasks of job {job}.\n"
    assert states(rota, job)[:3] == ["cancelled", "held", "cancelled"]
    assert "Nothing to cancel" in rota("cancel", "--state", "running").stderr
    assert states(rota, other) == ["held"]
    assert [found["job"] for found in rota.json("cancel", "--all")] == [job, other]
    assert states(rota, other) == ["cancelled"]


def test_bad_filters_change_nothing(rota):
    job = rota.submit("--hold", "--", "true")
    assert 'Did you mean "held"?' in rota("cancel", "--state", "hled", expect=2).stderr
    assert "NAME=VALUE" in rota("cancel", job, "--where", "lr", expect=2).stderr
    rota("cancel", "", expect=2)
    rota("cancel", job, "no-such-job", expect=2)
    assert states(rota, job) == ["held"]


def test_hold_and_release(rota, gate):
    job = rota.submit("--array", "0-1", "-j", 1, "--wrap", gate.shell)
    gate.wait_until_reached()
    assert rota("hold", job).stdout == f"Held 1 task of job {job}.\n"
    gate.open()
    rota("wait", f"{job}_0")
    assert states(rota, job) == ["succeeded", "held"]
    rota("release", "last")
    rota("wait", job)


def test_retry_runs_only_what_failed_and_what_it_blocked(rota, pipeline):
    rota("run", pipeline, expect=1)
    rota.write("mended", "")
    rota("retry", "last", "--mem", "1G")
    rota("wait", 1)
    tasks = rota.json("tasks", 1)
    assert [len(task["attempts"]) for task in tasks] == [1, 2, 1, 1]
    assert tasks[1]["mem_mib"] == 1024
    assert "Nothing to retry" in rota("retry", 1).stderr


def test_edit_lets_a_task_that_asked_too_much_run(rota):
    job = rota.submit("-c", 999, "--wrap", "echo $ROTA_CPUS")
    assert "say what to change" in rota("edit", job, expect=2).stderr
    rota("edit", job, "-c", 2)
    assert rota("logs", "-f", job).stdout == "2\n"


def test_purge_forgets_finished_jobs_and_keeps_their_files(rota):
    rota("run", "-o", "log.txt", "--", "echo", "kept")
    held = rota.submit("--hold", "--", "true")
    rota("purge", held, expect=2)
    rota("purge", "--all")
    assert [job["id"] for job in rota.json("status")] == [held]
    assert (rota.work / "log.txt").read_text() == "kept\n"


def test_a_value_may_start_with_a_dash(rota):
    job = rota.submit("--hold", "--priority", -5, "--rank", "-Memory", "--", "true")
    assert rota.json("status", job)[0]["priority"] == -5
    for words, priority in ((["--priority", "-3"], -3), (["--priority=-7"], -7)):
        rota("edit", "last", *words)
        assert rota.json("status", job)[0]["priority"] == priority


def test_edit_lifts_limits(rota):
    job = rota.submit("--hold", "-t", 5, "--mem", "1G", "--disk", "1M", "--", "true")
    rota("edit", job, "-t", 0, "--mem", "none", "--disk", 0)
    (task,) = rota.json("tasks", job)
    assert (task["time_s"], task["mem_mib"]) == (None, None)


def test_only_edit_offers_to_change_how_many_run_at_once(rota):
    assert "--max-parallel" in rota("edit", "--help").stdout
    assert "--max-parallel" not in rota("retry", "--help").stdout
