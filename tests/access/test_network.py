"""One personal server on a loopback port, reached with tokens over TLS."""

import http.client
import json
import socket
import ssl
import threading
from contextlib import closing, contextmanager

import pytest

from rota.api.app import MODULES
from rota.model.access import IssuedToken, Kind, Revocation, TokenRequest
from rota.model.errors import UnavailableError, UnknownCallerError
from rota.runner import pinned
from rota.service import certificate
from tests.access.clients import client
from tests.support.rota import DEFAULT_CONFIG, Rota

pytestmark = pytest.mark.xdist_group("network")

LISTEN = '[server]\nlisten = "127.0.0.1:0"\n'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    top = tmp_path_factory.mktemp("network")
    rota = Rota(top / "home", top / "work")
    rota.configure(LISTEN + DEFAULT_CONFIG)
    with closing(rota):
        rota.url = rota.json("server", "start")["url"]
        yield rota


def issue(server, **wanted):
    owner = client(ROTA_SERVER=server.home / "run/server.sock")
    return owner.post(IssuedToken, "/v1/tokens", TokenRequest(**wanted))


def begin(server, token, method, path, headers=()):
    """Send the head of a request, and no body."""
    connection = http.client.HTTPConnection("rota")
    connection.sock = pinned.connect(server.url, pinned.Token.parse(token), 60)
    connection.request(method, path, headers=dict(headers))
    return closing(connection)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def status(server, token, method, path, headers):
    with begin(server, token, method, path, headers) as connection:
        return connection.getresponse().status


def test_a_url_and_a_token_are_enough_until_the_token_is_revoked(server):
    token = server("token", "create", "--note", "laptop", "--expires", "90d").stdout.strip()
    secret = pinned.Token.parse(token).secret
    away = {"ROTA_SERVER": server.url, "ROTA_TOKEN": token, "LARGE": "x" * 100_000}
    assert server("run", "--", "echo", "hello", env=away).stdout == "hello\n"
    [listed] = [one for one in server.json("token", "list") if one["note"] == "laptop"]
    assert listed["expires"] - listed["created"] == pytest.approx(90 * 86400)
    stored = [path for path in server.home.rglob("*") if path.is_file()]
    assert [path for path in stored if secret.encode() in path.read_bytes()] == []

    assert server.json("server", "restart")["url"] == server.url
    heir = server.json("token", "create", env=away)
    assert heir["expires"] == listed["expires"]
    revoked = server.json("token", "revoke", listed["id"])
    assert [one["id"] for one in revoked] == [listed["id"], heir["id"]]
    assert "revoked" in server("submit", "--", "true", env=away, expect=3).stderr
    server("status", env=away | {"ROTA_TOKEN": heir["token"]}, expect=3)


def test_no_route_answers_without_a_good_token_or_waits_for_a_body(server):
    good = issue(server).token
    wrong = pinned.Token.parse(good)._replace(secret="0" * 40).text
    promise = {"Content-Length": "1000000"}
    for path in ("/v1/jobs", "/v1/server/stop", "/nowhere"):
        for shown in ({}, bearer(wrong), bearer("nonsense"), {"Authorization": f"Basic {good}"}):
            assert status(server, good, "POST", path, shown | promise) == 401


@pytest.mark.parametrize("kind", [Kind.RUNNER, Kind.PEER])
def test_a_runner_or_a_peer_is_refused_by_every_route_that_does_not_name_it(server, kind):
    token = issue(server, kind=kind, name="root").token
    closed = [one for m in MODULES for one in m.HANDLERS if kind not in one.opt.get("kinds", ())]
    assert len(closed) > 15
    for route in closed:
        [method], [path] = route.http_methods, route.paths
        parts = ("1" if "{" in part else part for part in path.split("/"))
        assert status(server, token, method, f"/v1{'/'.join(parts)}", bearer(token)) == 403, path


def test_a_long_poll_ends_when_its_token_is_revoked_or_expires(server):
    job = server.submit("--hold", "--", "true")
    poll = f"/v1/progress?id={job}&wait_s=60"
    doomed = issue(server)
    holder = client(ROTA_SERVER=server.url, ROTA_TOKEN=doomed.token)
    with begin(server, doomed.token, "GET", poll, bearer(doomed.token)) as connection:
        holder.server()  # By now the poll has been taken up.
        assert holder.post(list, "/v1/tokens/revoke", Revocation(ids=[doomed.id]))
        assert connection.getresponse().status == 401

    brief = issue(server, lifetime_s=1).token
    assert status(server, brief, "GET", poll, bearer(brief)) == 401
    with pytest.raises(UnknownCallerError, match="expired"):
        client(ROTA_SERVER=server.url, ROTA_TOKEN=brief).server()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("create", "--user", "somebody"), "alone"),
        (("create", "--runner", "a b"), "cannot be a runner's name"),
        (("create", "--expires", "0"), "--expires: this time cannot be zero"),
        (("revoke", "0123"), "there is no token"),
    ],
)
def test_a_bad_request_for_a_token_is_explained(server, arguments, said):
    assert said in server("token", *arguments, expect=2).stderr


@contextmanager
def stand_in(pem):
    """A TLS server that answers nothing. Gives its URL, and a list of all that it is sent."""
    context, heard = certificate.load(str(pem), None, "")[0], []

    def serve():
        while True:
            try:
                plain, _ = listener.accept()
            except OSError:
                return
            try:
                with context.wrap_socket(plain, server_side=True) as peer:
                    heard.append(peer.recv(2**16))
            except OSError:
                heard.append(b"")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"https://127.0.0.1:{listener.getsockname()[1]}", heard
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_a_token_is_not_sent_to_another_server_even_one_with_a_trusted_certificate(
    server, tmp_path, monkeypatch
):
    certificate.make(str(tmp_path / "other.pem"), "127.0.0.1")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "other.pem"))
    token = issue(server).token
    for text in (token, f"{token}_lab.example.org"):
        with (
            stand_in(tmp_path / "other.pem") as (url, heard),
            pytest.raises(UnavailableError, match="the token was not sent"),
        ):
            client(ROTA_SERVER=url, ROTA_TOKEN=text).server()
        assert set(heard) == {b""}


def test_tokens_outlast_the_renewal_of_a_sites_certificate_if_an_authority_vouches(rota):
    pem = rota.home / "site.pem"
    rota.configure(f'{LISTEN}cert = "site.pem"\n{DEFAULT_CONFIG}')
    certificate.make(str(pem), "127.0.0.1")
    issued = rota.json("token", "create")
    away = {"ROTA_SERVER": issued["url"], "ROTA_TOKEN": issued["token"]}
    assert client(**away).server().admin

    pem.write_text("nonsense")
    assert "not a certificate" in rota("server", "restart", expect=2).stderr
    certificate.make(str(pem), "127.0.0.1")
    rota("server", "start")
    assert "was not sent" in rota("status", env=away, expect=3).stderr
    away["SSL_CERT_FILE"] = str(pem)
    assert rota.json("server", "stop", env=away)["running"] is False
    assert "no server is running at https" in rota("status", env=away, expect=3).stderr


def test_other_programs_can_use_the_certificate_as_their_authority(server):
    context = ssl.create_default_context(cafile=server.home / "server.pem")
    address = pinned.host_and_port(server.url)
    with closing(http.client.HTTPSConnection(*address, context=context)) as connection:
        connection.request("GET", "/v1/server", headers=bearer(issue(server).token))
        assert json.load(connection.getresponse())["url"] == server.url
