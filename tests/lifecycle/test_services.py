"""Companions, ports and replicas, as a user meets them."""

import json
import re
import signal
import socket

import pytest

from rota.runner import layout
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("services")

JOB = """
steps:
  train:
    ports: [board]
    setup: echo fetched | tee $ROTA_SCRATCH/data
    sidecars:
      board: |
        [ -e crashed ] || { touch crashed; exit 9; }
        echo $ROTA_PORT_board; touch up; sleep 999
    run: until [ -e up ]; do sleep 0.01; done; cat $ROTA_SCRATCH/data; exit 1
    cleanup: [touch, cleaned-$ROTA_PORT_board]
"""
SERVER = """
import os, socket
with socket.create_server(("127.0.0.1", int(os.environ["ROTA_PORT_http"]))) as listener:
    print("listening", flush=True)
    listener.accept()[0].sendall(os.environ["ROTA_ATTEMPT"].encode())
"""


def test_each_companion_has_its_own_state_events_and_logs(rota):
    assert rota("run", rota.write("job.yaml", JOB), expect=1).stdout == "fetched\n"
    [held] = rota.json("allocs", "last")
    port = held["ports"]["board"]
    assert (rota.work / f"cleaned-{port}").exists()
    states = {state.pop("name"): state for state in held["states"]}
    assert list(states) == [*held["tasks"], "board", "cleanup", "setup"]
    assert [(s["state"], s["failed"], s["restarts"]) for s in states.values()] == [
        *(("dead", True, 0), ("dead", False, 1), ("dead", False, 0), ("dead", False, 0))
    ]
    events = states["board"]["events"]
    assert [e["type"] for e in events] == [
        "Started",
        "Terminated",
        "Restarting",
        "Started",
        "Killed",
    ]
    assert events[1]["exit_code"] == 9
    assert rota("logs", "-f", f"{held['id']}/board").stdout == f"{port}\n"
    assert rota("logs", "last", "--of", "setup").stdout == "fetched\n"
    assert 'Did you mean "board"' in rota("logs", f"{held['id']}/bord", expect=2).stderr


def test_a_failed_setup_is_the_cause_that_is_told(rota):
    said = rota("run", "--set", "setup=echo no disk >&2; exit 3", "--", "true", expect=1).stderr
    advice = re.search(r"Its setup failed: it exited with code 3. See `rota (.*?)`", said)
    assert rota(*advice[1].split()).stdout == "no disk\n"


def test_a_service_comes_back_at_the_address_that_was_printed(rota):
    run = rota.popen("run", "--port", "http", "--restart", "always", "--", "python", "-c", SERVER)
    host, port = re.fullmatch(r"Port http: (.+):(\d+)\n", run.stderr.readline()).groups()
    assert host == socket.gethostname()
    for attempt in (b"1", b"2"):
        assert run.stdout.readline() == "listening\n"
        with socket.create_connection(("127.0.0.1", int(port))) as connection:
            assert connection.recv(9) == attempt
    run.send_signal(signal.SIGINT)
    run.wait()
    assert rota.json("status", "last")[0]["state"] == "cancelled"


def test_a_spare_copy_overtakes_a_straggler_and_the_job_is_then_up_to_date(rota):
    rota.write("in.txt", "read ")
    rota.write("make.sh", '[ $ROTA_ATTEMPT != 1 ] || sleep 999; cat in.txt; echo "$ROTA_ATTEMPT"')
    step = "{run: sh make.sh > out/made, inputs: in.txt, outputs: out/made, replicas: 2}"
    job = rota.write("race.yaml", f"steps: {{race: {step}}}")
    rota("run", job)
    assert (rota.work / "out/made").read_text() == "read 2\n"

    def outcomes():
        return [attempt["outcome"] for attempt in rota.json("tasks", "last")[0]["attempts"]]

    until(lambda: outcomes() == ["cancelled", "succeeded"], "the straggler to be stopped")
    assert "up to date" in rota("run", job).stderr


def test_what_an_older_runner_cannot_do_waits_for_its_successor_and_says_so(rota):
    old = rota.submit("--wrap", "touch began; until [ -e done ]; do sleep 0.05; done")
    until((rota.work / "began").exists)
    [identity] = rota.home.glob(f"runners/*/{layout.IDENTITY}")
    identity.write_text(json.dumps({**json.loads(identity.read_text()), "version": 1}))
    rota("server", "restart")

    new = rota.submit("--port", "http", "--", "true")

    until(lambda: "needs a newer runner" in rota("why", new).stdout)
    (rota.work / "done").touch()
    rota("wait", old, new)
