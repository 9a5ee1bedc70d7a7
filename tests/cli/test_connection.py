"""A relay in front of the real server loses replies, as a dying server would."""

import socket
import threading
from contextlib import contextmanager

import pytest

from rota.model.home import socket_address


@contextmanager
def relay(rota, spoil):
    """Each reply passes through `spoil(request, reply)`. Gives the environment that uses it."""
    rota("server", "start")
    path = str(rota.work / "relay.sock")

    def serve():
        while True:
            try:
                client, _ = listener.accept()
            except OSError:
                return
            with client, socket.socket(socket.AF_UNIX) as server:
                request = read_request(client)
                with socket_address(str(rota.home / "run/server.sock")) as address:
                    server.connect(address)
                server.sendall(request)
                client.sendall(spoil(request, b"".join(iter(lambda: server.recv(2**16), b""))))

    with socket.socket(socket.AF_UNIX) as listener:
        with socket_address(path) as address:
            listener.bind(address)
        listener.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield {"ROTA_SERVER": path}
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def read_request(client):
    with client.makefile("rb") as stream:
        head = list(iter(stream.readline, b"\r\n"))
        size = sum(int(line.split()[1]) for line in head if line.startswith(b"Content-Length"))
        return b"".join(head) + b"\r\n" + stream.read(size)


def cut_first_post(keep):
    cuts = [keep]
    return lambda request, reply: (
        reply[: cuts.pop()] if cuts and request.startswith(b"POST") else reply
    )


@pytest.mark.parametrize("keep", [0, 20, -3])
def test_a_submission_whose_reply_is_lost_makes_one_job(rota, keep):
    with relay(rota, cut_first_post(keep)) as env:
        job = rota.submit("--hold", "--", "true", env=env)
    assert [found["id"] for found in rota.json("status")] == [job]


def test_purging_last_twice_over_does_not_reach_the_job_before(rota):
    rota("run", "--", "true")
    rota("run", "--", "true")
    with relay(rota, cut_first_post(0)) as env:
        rota("purge", "last", env=env, expect=None)
    assert [found["id"] for found in rota.json("status")] == [1]


def test_a_server_that_never_answers_properly_is_given_up_on(rota):
    with relay(rota, lambda request, reply: b"nonsense\n") as env:
        assert "the server went away" in rota("status", env=env, expect=3).stderr
