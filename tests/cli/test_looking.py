"""status, tasks, allocs, show, why and providers."""

from tests.support.terminal import Terminal


def rows(done):
    return [line.split() for line in done.stdout.splitlines()]


def test_empty_states_help_people_and_stay_valid_for_scripts(rota):
    done = rota("status")
    assert (done.stdout, "rota run" in done.stderr) == ("", True)
    assert rota.json("status") == []
    rota("why", expect=2)
    job = rota.submit("--hold", "--", "true")
    assert "No job is failed" in rota("status", "--state", "failed").stderr
    assert "No task matches" in rota("tasks", job, "--state", "failed").stderr
    assert "no allocations" in rota("allocs", job).stderr
    assert rota.json("allocs", job) == []


def test_a_failed_pipeline_from_every_side(rota, pipeline):
    rota("run", pipeline, expect=1)

    assert rows(rota("status"))[1][:4] == ["1", "samples", "failed", "4/4"]
    assert rows(rota("status", 1))[-1][:3] == ["1/report", "check", "1/1"]
    [job] = rota.json("status", "samples")
    assert job["counts"] == {"succeeded": 2, "failed": 1, "skipped": 1}

    listed = rows(rota("tasks"))
    assert listed[2][:4] == ["1/check:1", "failed", "exit", "3"]
    assert listed[2][-1] == "sample=b"
    assert listed[4][:3] == ["1/report:0", "skipped", "dependency"]

    [allocation] = rota.json("allocs", "1/check:1")
    assert rows(rota("allocs", "1/check:1"))[1][:2] == [allocation["id"], "failed"]
    assert "1/check:1" in rota("show", allocation["id"]).stdout

    assert rota("show", 1).stdout.startswith("Job 1 (samples)  failed\n")
    assert ["After", "check"] in rows(rota("show", "1/report"))
    task = rota("show", "1/check:1")
    assert ["Parameters", "sample=b"] in rows(task)
    assert "ATTEMPT" in task.stdout
    assert rota.json("show", "1/check:1")["task"]["attempts"][0]["exit_code"] == 3

    assert "b is damaged" in rota("why", "1/check:1").stdout
    assert rota.json("why", "1/report:0")["state"] == "skipped"


def test_status_lists_the_latest_finished_jobs_and_says_when_there_are_more(rota):
    for _ in range(3):
        rota("run", "--", "true")
    rota.submit("--hold", "--", "true")
    done = rota("status", "-n", 2)
    assert [row[0] for row in rows(done)[1:]] == ["2", "3", "4"]
    assert "--all" in done.stderr
    assert rota("status", "-n", 3).stderr == ""
    assert [job["id"] for job in rota.json("status", "--state", "held")] == [4]


def test_tasks_are_listed_across_pages(rota):
    job = rota.submit("--hold", "--array", "1-12000", "--", "true")
    assert [task["index"] for task in rota.json("tasks", job)] == list(range(1, 12001))
    assert len(rows(rota("tasks", job, "-n", 5001))) == 5002


def test_odd_values_stay_harmless_text_and_can_be_selected(rota):
    odd = "a&b=c %20+\x1b[2J\n\x9b\u202e"
    rota("run", "--", "sh", "-c", 'echo "$0" >&2; false', "{}", ":::", odd, "plain", expect=1)
    [name] = rota.json("tasks", 1)[0]["params"]
    [task] = rota.json("tasks", 1, "--where", f"{name}={odd}")
    assert len(rota("tasks", 1).stdout.splitlines()) == 3
    for command in ("tasks", "show", "why"):
        assert rota(command, task["id"]).stdout.replace("\n", "").isprintable()
    assert rota("logs", 1).stderr.replace("\n", "").isprintable()


def test_a_table_fits_the_terminal(rota):
    rota.submit("--hold", "--", "echo", ":::", "long" * 100, "表" * 100)
    with Terminal(rota, "tasks", size=(24, 80)) as terminal:
        assert terminal.exit_status() == 0
        _, latin, wide = terminal.text.splitlines()
    assert (len(latin), latin[-1]) == (80, "…")
    assert len(wide) + wide.count("表") in (79, 80)


def test_providers_show_what_is_in_use(rota, gate):
    rota.configure('[providers.local]\ncpus = 4\nmem = "8G"\nresources = {matlab = 2}\n')
    rota.submit("-c", 3, "--mem", "1G", "--wrap", gate.shell)
    gate.wait_until_reached()
    headers, local = rows(rota("providers"))[:2]
    shown = dict(zip(headers, local, strict=True))
    assert [shown[name] for name in ("CPUS", "MEM", "matlab")] == ["3/4", "1G/8G", "0/2"]
    assert rota.json("providers")[0]["running"] == 1
    assert 'Did you mean "local"?' in rota("providers", "lokal", expect=2).stderr
    ad = rota("providers", "local", "--ad").stdout
    assert rota("eval", "OpSys", "--my", "-", input=ad).stdout == '"LINUX"\n'
