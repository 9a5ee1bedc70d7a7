"""The server trusts no client: these requests bypass the command line's own checks."""

import http.client
import json
import socket
import stat

import pytest

from rota.model.home import socket_address


def call(rota, method, path, body=None):
    connection = http.client.HTTPConnection("rota")
    connection.sock = socket.socket(socket.AF_UNIX)
    with socket_address(str(rota.home / "run/server.sock")) as address:
        connection.sock.connect(address)
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request(method, f"/v1{path}", data, {"Content-Type": "application/json"})
    with connection.getresponse() as response:
        answer = response.status, json.loads(response.read())
    connection.close()
    return answer


def job(step=None, **settings):
    steps = [{"name": "a", "argv": ["true"], **(step or {})}]
    return {"job": {"name": "j", "dir": "/", "steps": steps, **settings}}


BAD_JOBS = [
    (b"{", "truncated"),
    (job(steps=[]), "steps"),
    (job(dir="relative"), "absolute"),
    (job(surprise=1), "unknown field"),
    (job({"argv": []}), "no command"),
    (job({"argv": ["a\0b"]}), "NUL"),
    (job({"argv": ["$nobody"]}), "not a parameter"),
    (job({"after": [{"step": "a"}]}), "wait for each other"),
    (job({"each": ["x"]}), "not a parameter"),
    (job({"request": {"cpus": 0}}), "cpus"),
    (job({"request": {"requires": "1 +"}}), "requires"),
    (job({"env": {"A=B": "c"}}), "environment variable"),
    (job({"environment": 3}), "environment"),
    (job({"attributes": {"no good": 1}}), "attribute"),
    (job({"up_to_date": [[0, 2]]}), "up to date"),
    (job({"stale": {"why": [[0, 2]]}}), "does not have"),
    (job(tables=[{"names": ["PATH"], "columns": [["x"]]}]), "PATH"),
    (job(tables=[{"names": ["x"], "columns": [[]]}]), "malformed"),
    (job(tables=[{"names": ["x"], "numbers": [[0, 10**17, 1]]}]), "limit"),
    (job(batches=[{"members": [[0, 0, 1], [0, 0, 1]]}]), "two batches"),
    (job(batches=[{"members": [[1, 0, 1]]}]), "does not have"),
]


def test_a_malformed_job_is_refused_with_its_cause_and_nothing_is_stored(rota):
    rota("status")
    for body, said in BAD_JOBS:
        status, error = call(rota, "POST", "/jobs", body)
        assert (status, said in error["cause"]) == (400, True), (body, error)
    assert rota.json("status") == []


def test_a_submission_that_is_sent_again_makes_one_job(rota):
    rota("status")
    first, again = (call(rota, "POST", "/jobs", job() | {"token": "t"})[1] for _ in range(2))
    assert first["id"] == again["id"]
    assert len(rota.json("status")) == 1


@pytest.mark.parametrize(
    ("path", "status"),
    [("/tasks?id=9", 404), ("/tasks?id=1/2/3", 400), ("/tasks?limit=0", 400), ("/nowhere", 404)],
)
def test_errors_have_one_shape(rota, path, status):
    rota("status")
    answer = call(rota, "GET", path)
    assert (answer[0], set(answer[1])) == (status, {"cause", "mend"})


def test_what_holds_secrets_is_private_even_in_an_open_home(rota):
    rota.home.chmod(0o755)
    rota("run", "--", "echo", "secret")
    for name in ("run", "logs", "runners", "rota.db", "rota.db-wal"):
        assert not stat.S_IMODE((rota.home / name).stat().st_mode) & 0o077, name
