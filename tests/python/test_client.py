import ast
import os
import signal
import subprocess
import sys
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import pytest

import rota
from rota.formats.settings import STEP_KEYS
from rota.python.settings import StepSettings
from rota.service.feed import PAGE
from tests.support.needs import ROOT
from tests.support.waiting import until


@pytest.fixture
def client(lab):
    return rota.Client()


def stories(events):
    told = defaultdict(list)
    for event in events:
        told[event.task.id.partition("/")[2]].append(str(event.state))
    return told


def test_the_surface_is_listed_typed_and_loaded_late():
    stub = ast.parse(Path(rota.__file__).with_suffix(".pyi").read_text())
    typed = {line.names[0].name for line in stub.body if isinstance(line, ast.ImportFrom)}
    assert typed == {getattr(rota, name).__name__ for name in rota.__all__}
    manual = (ROOT / "docs/python.md").read_text()
    assert [name for name in typed if f"`{name}`" not in manual] == []
    assert {"run", *StepSettings.__annotations__} == set(STEP_KEYS)
    probe = "import sys; old = set(sys.modules); import rota; print(*set(sys.modules) - old)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "rota\n"


def test_a_job_built_in_code_is_the_job_of_the_same_file(lab, client):
    job = rota.Job("twin", params={"n": range(2), "tag": "007"}, defaults={"time": 10})
    job.step("make", 'echo "$n $tag"', each="n", mem="1G", retries={"attempts": 2})
    job.step("sum", ["echo", "$tag"], after="make", time=timedelta(seconds=90), env={"ON": True})
    file = lab.write(
        "twin.yaml",
        "params: {n: [0, 1], tag: 007}\ndefaults: {time: 10m}\nsteps:\n"
        """  make: {run: 'echo "$n $tag"', each: n, mem: 1024, retries: 2}\n"""
        "  sum: {run: [echo, $tag], after: make, time: 90s, env: {ON: true}}\n",
    )
    built, read = client.submit(job), client.submit(file)
    assert client.wait(built, read).succeeded

    def shape(number):
        return [(t.step, t.params, t.mem_mib, t.time_s) for t in client.tasks(number)]

    assert shape(built) == shape(read)
    assert shape(built)[1] == ("make", {"n": "1"}, 1024, 600)
    assert client.logs(f"{built}/make:1") == b"1 007\n"
    assert [(one.id, one.name) for one in client.status("twin")] == [
        (built, "twin"),
        (read, "twin"),
    ]

    again = client.submit(job, params={"n": ["a, b"]}, mem="2G", name="other", hold=True)
    assert shape(again)[0] == ("make", {"n": "a, b"}, 2048, 600)
    assert client.cancel("other") == 2


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda c: rota.Job().step("a", "true", memory="1G"), 'Did you mean "mem"?'),
        (lambda c: rota.Job().step("a", "true", mem="lots"), '"lots"'),
        (lambda c: rota.Job().step("a", "true").step("a", "true"), "already a step"),
        (lambda c: rota.Job(params={"x": [object()]}), "of the type object"),
        (lambda c: c.submit(rota.Job().step("a", "true", after="b")), '"b"'),
        (lambda c: c.submit(rota.Job()), "no steps"),
        (lambda c: c.submit("echo hello"), "as a list"),
        (lambda c: c.submit([]), "nothing to run"),
        (lambda c: c.submit(["true"], cpus=0), "too small"),
        (lambda c: c.cancel(), "no job is named"),
        (lambda c: c.tasks(1, state="faild"), 'Did you mean "failed"?'),
        (lambda c: c.edit(1, colour=1), '"colour"'),
    ],
)
def test_a_mistake_names_its_own_line(client, mistake, said):
    with pytest.raises(rota.InputError) as caught:
        mistake(client)
    assert said in str(caught.value)
    assert caught.value.origin == (__file__, mistake.__code__.co_firstlineno)


def test_a_commands_words_stay_as_they_are_and_a_script_gets_its_arguments(lab, client):
    words = ["{}", ":::", "$HOME", "a b", "", "'"]
    job = client.submit(["printf", "[%s]", *words])
    assert b"".join(client.follow(job)).decode() == "".join(f"[{word}]" for word in words)

    script = lab.write("s.sh", "#!/bin/sh\n#SBATCH --begin=now\necho $1 $SLURM_ARRAY_TASK_ID\n")
    with pytest.warns(UserWarning, match="--begin"):
        job = client.submit(script, args=["x"], array="4-5")
    assert client.wait(job).succeeded
    assert client.logs(f"{job}_5") == b"x 5\n"


def test_events_tell_every_attempt_though_nobody_watched(client):
    job = rota.Job()
    job.step("flaky", '[ "$ROTA_ATTEMPT" = 3 ]', retries=2)
    job.step("broken", "echo no >&2; exit 4", after="flaky")
    job.step("never", "true", after="broken")
    number = client.submit(job)
    assert not client.wait(number).succeeded
    events = list(client.events(number))
    assert stories(events) == {
        "flaky:0": ["queued", "running"] * 3 + ["succeeded"],
        "broken:0": ["queued", "running", "failed"],
        "never:0": ["skipped"],
    }
    assert [e.attempt.exit_code for e in events if e.state == "failed"] == [4]
    assert client.logs(f"{number}/broken", stderr=True) == b"no\n"
    assert "4" in client.why(number).message
    assert client.retry(number, state="failed", mem="1G") > 0
    client.wait(number)
    assert [len(t.attempts) for t in client.tasks(number, state="failed")] == [2]
    assert client.purge(number) == 3
    with pytest.raises(rota.NotFoundError):
        client.status(number)


def test_events_are_live_across_a_retry_and_the_servers_death(lab, client):
    script = 'until [ -e "go$ROTA_ATTEMPT" ]; do sleep 0.02; done; [ "$ROTA_ATTEMPT" = 2 ]'
    job = client.submit(["sh", "-c", script], retries=1, hold=True)
    events = client.events(job)
    assert next(events).state == "held"
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0.05)
    assert client.edit(job, time="1h") == client.release(job) == 1
    assert [next(events).state for _ in range(2)] == ["queued", "running"]
    lab.write("go1", "")
    until(lambda: len(client.tasks(job)[0].attempts) == 2)  # So it is running, as when last seen.
    assert [(e.state, e.attempt.number) for e in (next(events), next(events))] == [
        ("queued", 1),
        ("running", 2),
    ]
    os.kill(lab.server_pid(), signal.SIGKILL)
    lab.write("go2", "")
    assert [(e.state, e.task.time_s) for e in events] == [("succeeded", 3600)]


def test_events_of_more_tasks_than_one_reply_holds(client):
    job = client.submit(["true"], params={"n": {"range": f"1-{PAGE + 5}"}}, hold=True)
    events = client.events(job, timeout=60)
    assert {next(events).task.index for _ in range(PAGE + 5)} == set(range(PAGE + 5))
    assert client.cancel(job, where={"n": [1, 2]}) == 2
    assert [next(events).task.params["n"] for _ in range(2)] == ["1", "2"]
    client.cancel(job)
    assert [event.state for event in events] == ["cancelled"] * (PAGE + 3)
