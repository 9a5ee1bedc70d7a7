import os
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rota.model.home import Home
from tests.support.rota import Rota
from tests.support.waiting import alive, until


def test_status_and_stop_never_start_a_server(rota):
    assert rota.json("server", "status")["running"] is False
    assert "No server is running" in rota("server", "status").stdout
    assert "No server is running" in rota("server", "stop").stderr
    assert rota.processes() == []


def test_stop_returns_once_the_process_has_gone(rota):
    pid = rota.json("server", "start")["pid"]
    assert rota("server", "start").stdout == f"Already running (pid {pid}).\n"
    rota("server", "stop")
    assert not alive(pid)
    assert rota.server_pid() is None


@pytest.mark.unforked
def test_start_is_not_fooled_by_a_server_that_still_listens_as_it_dies(rota):
    (rota.home / "run").mkdir()
    with socket.socket(socket.AF_UNIX) as dying:
        dying.bind(Home.find(rota.env).socket)
        dying.listen()
        command = rota.popen("server", "start")
        caller = dying.accept()[0]
    caller.close()
    assert command.communicate(timeout=60)[0].startswith("Started the server")


def test_twenty_racing_commands_start_one_server(rota):
    racers = [rota.popen("submit", "--hold", "--", "true") for _ in range(20)]
    answers = [racer.communicate() for racer in racers]
    assert sorted(int(out) for out, _ in answers) == list(range(1, 21))
    assert {err for _, err in answers} == {""}
    assert "error" not in rota.server_log()


@pytest.mark.unforked
def test_the_server_keeps_nothing_of_the_command_that_started_it(rota):
    reading, writing = os.pipe()
    rota("status", pass_fds=[writing], env={"ROTA_HOME": "../home"})
    os.close(writing)
    with open(reading) as pipe:
        assert pipe.read() == ""
    pid = rota.server_pid()
    assert os.getsid(pid) == pid
    links = [os.readlink(f"/proc/{pid}/{name}") for name in ("cwd", "fd/0", "fd/1", "fd/2")]
    assert links == ["/", os.devnull, *[str(rota.home / "server.log")] * 2]


@pytest.mark.unforked
def test_a_bad_config_is_reported_with_its_line(rota):
    rota.configure("[providers.local]\ncpsu = 2\n")
    for command in (["status"], ["server", "start"], ["server", "run"]):
        said = rota(*command, expect=2).stderr
        assert said.startswith(f"error: {rota.home}/config.toml:2: ")
        assert 'Did you mean "cpus"?' in said


def test_a_newer_database_is_refused(rota):
    rota("server", "start")
    rota("server", "stop")
    with closing(sqlite3.connect(rota.home / "rota.db")) as database:
        database.execute("PRAGMA user_version = 9999")
    said = rota("status", expect=3).stderr
    assert "newer rota" in said
    assert "Traceback" not in said


def test_a_home_that_cannot_be_made_is_reported(rota):
    blocked = rota.write("file", "") / "home"
    assert str(blocked) in rota("status", env={"ROTA_HOME": str(blocked)}, expect=3).stderr


def test_only_a_server_that_started_by_itself_exits_when_idle(rota, tmp_path):
    config = '[server]\nidle_exit = "1s"\n'
    rota.configure(config)
    kept = rota.json("server", "start")["pid"]
    with closing(Rota(tmp_path / "other", tmp_path / "work")) as other:
        other.configure(config)
        other("status")
        until(lambda: not (other.home / "run/server.sock").exists(), "the idle server to exit")
    assert rota.server_pid() == kept


@pytest.mark.unforked
def test_run_stays_in_the_foreground_and_holds_the_home(rota):
    server = rota.popen("server", "run")
    assert until(rota.server_pid) == server.pid
    assert "error:" in rota("server", "run", expect=3).stderr
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0


def test_stop_leaves_tasks_running_unless_told_to_cancel(rota):
    job = rota.submit("--wrap", "echo $$ > pid.new; mv pid.new pid; exec sleep 1000")
    until((rota.work / "pid").exists)
    task = int((rota.work / "pid").read_text())
    rota("server", "stop")
    assert alive(task)
    rota("server", "stop", "--cancel")
    until(lambda: not alive(task))
    rota("wait", job, expect=1)
    assert rota.json("status", job)[0]["state"] == "cancelled"


def test_a_named_socket_is_used_but_never_started(rota, tmp_path):
    env = {"ROTA_SERVER": str(rota.home / "run/server.sock"), "ROTA_HOME": str(tmp_path / "unused")}
    assert "no server is running" in rota("status", env=env, expect=3).stderr
    job = rota.submit("--hold", "--", "true")
    assert [found["id"] for found in rota.json("status", env=env)] == [job]
    assert not (tmp_path / "unused").exists()


def test_a_home_too_deep_for_a_socket_path(tmp_path):
    with closing(Rota(Path(tmp_path, "deep " * 30), tmp_path / "work")) as rota:
        assert rota("run", "--", "echo", "hello").stdout == "hello\n"


def test_a_stuck_server_is_given_up_on_and_named(rota):
    pid = rota.json("server", "start")["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        for asker in [rota.popen("server", verb) for verb in ("status", "stop", "restart")]:
            assert f"(pid {pid}) does not answer" in asker.communicate(timeout=100)[1]
            assert asker.returncode == 3
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_changed_config_is_warned_of_until_a_restart_that_tasks_outlive(rota, gate):
    job = rota.submit("--wrap", gate.shell)
    gate.wait_until_reached()
    rota.configure("[providers.local]\ncpus = 3\ngpus = []\n")
    for command in (["providers"], ["submit", "--", "true"], ["run", "--", "true"]):
        assert "rota server restart" in rota(*command).stderr
    assert "Restarted" in rota("server", "restart").stdout
    assert rota("providers").stderr == ""
    assert rota.json("providers")[0]["units"]["cpus"]["total"] == 3
    gate.open()
    rota("wait", job)
    assert len(rota.json("tasks", job)[0]["attempts"]) == 1


def test_restart_keeps_the_server_if_the_config_is_bad(rota):
    pid = rota.json("server", "restart")["pid"]
    rota.configure("[providers.local]\ncpsu = 2\n")
    assert "cpsu" in rota("server", "restart", expect=2).stderr
    assert rota.server_pid() == pid


def test_a_server_of_another_version_is_warned_of(rota):
    upgraded = "import rota; rota.__version__ = '99'; from rota.cli.main import main; main()"
    command = [sys.executable, "-c", upgraded, "providers"]
    done = subprocess.run(command, env=rota.env, capture_output=True, text=True, check=True)
    assert "and this is 99" in done.stderr
