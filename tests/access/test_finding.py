"""Which server a command finds, and which it may start."""

import os
import socket

import pytest

from rota.api.sockets import bind
from rota.client import discovery
from rota.client.connection import Connection, NoServerError
from rota.model.errors import RotaError, UnavailableError
from tests.support import needs
from tests.support.rota import DEFAULT_CONFIG


@pytest.fixture
def machines(tmp_path, monkeypatch):
    """The socket of a machine's shared server that has died, in a stand-in for /run."""
    path = tmp_path / "rota/rota.sock"
    bind(str(path), for_everyone=True).close()
    monkeypatch.setattr(discovery, "SHARED_SOCKET", str(path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("ROTA_SERVER", "ROTA_HOME", "ROTA_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return path


def test_the_order_is_named_server_named_home_machines_server_and_own(machines, monkeypatch):
    needs.root("to own a machine's socket")
    top = machines.parents[1]
    with pytest.raises(NoServerError, match="this machine's shared server"):
        Connection().send("/v1/jobs")
    assert not (top / "state").exists()
    monkeypatch.setenv("ROTA_HOME", f"{top}/named")
    assert Connection().route.name == f"{top}/named/run/server.sock"
    monkeypatch.setenv("ROTA_SERVER", f"{top}/named.sock")
    assert Connection().route.name == f"{top}/named.sock"


def test_a_machines_socket_is_believed_only_if_root_put_it_there(machines):
    needs.root("to give files away")
    assert not Connection().is_own
    os.chown(machines, 4242, -1)
    assert Connection().is_own
    os.chown(machines.parent, 4242, -1)
    assert not Connection().is_own
    machines.parent.chmod(0o1777)
    assert Connection().is_own


@pytest.mark.parametrize(
    ("server", "token", "status", "said"),
    [
        ("http://127.0.0.1:1", "", 2, "cannot be reached by http://"),
        ("127.0.0.1:1", "", 2, "Write https://127.0.0.1:1"),
        ("https://127.0.0.1:port", "", 2, "not a server's URL"),
        ("https://127.0.0.1:1", "", 3, "needs a token"),
        ("https://127.0.0.1:1", "rota_cut", 3, "ROTA_TOKEN: this is not the whole text"),
    ],
)
def test_a_mistake_in_the_variables_is_explained(monkeypatch, server, token, status, said):
    monkeypatch.setenv("ROTA_SERVER", server)
    monkeypatch.setenv("ROTA_TOKEN", token)
    with pytest.raises(RotaError, match=said) as raised:
        Connection()
    assert raised.value.exit_status == status


def test_a_socket_replaces_a_dead_one_and_nothing_else(machines):
    with bind(str(machines), for_everyone=False) as live:
        live.listen()
        assert machines.stat().st_mode & 0o777 == 0o600
        with pytest.raises(UnavailableError, match="another server listens"):
            bind(str(machines), for_everyone=True)
    notes = machines.with_name("notes")
    notes.write_text("kept")
    with pytest.raises(UnavailableError, match="not a socket"):
        bind(str(notes), for_everyone=True)
    assert notes.read_text() == "kept"


def test_a_shared_server_does_not_start_on_first_use(rota):
    rota.configure(f'[server]\nshared = true\nsocket = "rota.sock"\n{DEFAULT_CONFIG}')
    assert "never starts by itself" in rota("status", expect=3).stderr
    assert not (rota.home / "rota.db").exists()


def test_a_port_that_is_taken_stops_the_start_with_its_reason(rota):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        rota.configure(f'[server]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"\n')
        assert "already in use" in rota("server", "start", expect=3).stderr
