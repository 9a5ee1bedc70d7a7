"""The config's keys for access, the token's text, and the systemd unit."""

import json
import pwd
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.formats.config import access, read_config
from rota.formats.nodes import Node
from rota.model.access import AccessConfig
from rota.model.errors import ForbiddenError, InputError, Origin
from rota.model.peers import PeerConfig
from rota.runner.pinned import Token, host_and_port
from rota.service.roster import Roster
from tests.support import needs


def read(tmp_path, settings):
    (tmp_path / "config.toml").write_text(f"[server]\n{settings}\n")
    return read_config(str(tmp_path / "config.toml")).access


def test_every_key_is_read_and_paths_start_from_the_configs_folder(tmp_path):
    settings = """shared = true
        socket = "run/rota.sock"
        listen = "[::]:0"
        address = "https://lab.example.org:443/"
        cert = "lab.pem"
        key = "/etc/lab.key"
        allow = ["ana", "@vision", "ben@example.org"]
        admins = "cy"
    """
    assert read(tmp_path, settings) == AccessConfig(
        shared=True,
        socket=f"{tmp_path}/run/rota.sock",
        listen=("::", 0),
        address=("lab.example.org", 443),
        cert=f"{tmp_path}/lab.pem",
        key="/etc/lab.key",
        allow=["ana", "@vision", "ben@example.org"],
        admins=["cy"],
    )


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("listen = 7447", "a host and a port"),
        ('listen = "lab:70000"', "a host and a port"),
        ('listen = "[1::2::3]:1"', "IPv6"),
        ('address = "0.0.0.0"\nlisten = "lab:1"', "nobody could connect"),
        ('cert = "lab.pem"', 'without "listen"'),
        ('key = "lab.key"\nlisten = "lab:1"', 'without "cert"'),
        ('allow = ["peer:bio"]', "a user's name"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, settings, said):
    with pytest.raises(InputError, match=f"config.toml:2: .*{said}"):
        read(tmp_path, settings)


@given(st.text("a1.:[]-/ é", max_size=12))
def test_any_address_is_refused_or_makes_a_url_that_a_client_can_read(text):
    server = {"listen": Node("lab:1", Origin("f")), "address": Node(text, Origin("f"))}
    try:
        host, _ = access.read(server, {}, "/").address
    except InputError:
        return
    assert host_and_port(f"https://[{host}]" if ":" in host else f"https://{host}")[0] == host


@given(st.sampled_from(["", "lab.example.org", "::1"]), st.integers(0, 122))
def test_a_token_survives_a_file_and_a_part_of_one_is_no_token(host, cut):
    token = Token("a" * 12, "b" * 40, "c" * 64, host)
    assert Token.parse(f"\ufeff{token.text}\r\n") == token
    assert token.secret not in repr(token)
    with pytest.raises(ValueError, match="whole text"):
        Token.parse(token.text[:cut])


def test_systemd_accepts_the_unit(rota):
    analyze = needs.program("systemd-analyze")
    unit = rota.write("rota.service", rota("server", "unit").stdout)
    assert f"ExecStart={json.dumps(sys.executable)} -P -m rota server run\n" in unit.read_text()
    assert "KillMode=process\n" in unit.read_text()
    checked = subprocess.run([analyze, "verify", unit], capture_output=True, text=True, check=False)
    assert (checked.returncode, "rota.service" in checked.stderr) == (0, False), checked.stderr


def test_neither_a_guests_account_nor_another_name_for_root_is_a_user(monkeypatch):
    needs.root("for a roster of root's")
    roster = Roster(AccessConfig(shared=True), [], [PeerConfig(account="daemon", sandbox=False)])
    assert roster.user("nobody").name == "nobody"
    with pytest.raises(ForbiddenError, match="a peer's guests"):
        roster.local(pwd.getpwnam("daemon").pw_uid)

    monkeypatch.setattr(pwd, "getpwnam", lambda _: pwd.getpwuid(0))
    with pytest.raises(ForbiddenError, match="another name for"):
        roster.user("toor")
