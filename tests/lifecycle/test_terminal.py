"""`rota run --pty`, on a real terminal."""

import os
import re
import termios

import pytest

from rota.runner.terminal import Reception
from tests.runner.driver import Driver
from tests.support.accounts import Lab, account
from tests.support.terminal import Terminal
from tests.support.waiting import alive, until

pytestmark = pytest.mark.xdist_group("terminal")

SHELL = ("--", "bash", "--norc", "--noediting")


class Keyboard(Terminal):
    def type(self, keys, answer=None):
        os.write(self._master, keys.encode())
        return answer and until(lambda: re.search(answer, self.text), answer)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    @property
    def raw_mode(self):
        return not termios.tcgetattr(self._master)[3] & termios.ICANON


def test_a_shell_has_job_control_size_and_status(rota):
    with Keyboard(rota, "run", "--pty", "--gpus", "1", *SHELL, size=(30, 90)) as shell:
        until(lambda: shell.raw_mode, "the terminal to be handed over")
        shell.type(
            "echo gpu=$CUDA_VISIBLE_DEVICES${ROTA_TERMINAL-}. $(stty size)\r", "gpu=0. 30 90"
        )
        shell.resize(41, 120)
        shell.type("until stty size | grep ^41; do sleep 0.01; done\r", "41 120")
        shell.type("sh -c 'echo up$((1+1)); exec sleep 999'\r", "up2")
        shell.type("\x1a", "Stopped")
        shell.type("sh -c 'echo up$((1+2)); exec sleep 999'\r", "up3")
        shell.type("\x03", r"\^C\s+bash")
        shell.type("echo status=$?\r", "status=130")
        shell.type("kill -9 %1; wait; seq 20000; exit 7\r")
        assert shell.exit_status() == 7
        assert "19999\n20000\n" in shell.text
        assert not shell.raw_mode


def test_the_allocation_ends_with_the_client_or_a_cancel(rota):
    with Keyboard(rota, "run", "--pty", *SHELL) as shell:
        pid = shell.type("nohup sleep 999 >&- & echo pid=$!.\r", r"pid=(\d+)\.")[1]
        shell.process.kill()
        rota("wait", "last", expect=1)
        assert not alive(pid)
    with Keyboard(rota, "run", "--pty", "--grace", "1h", *SHELL) as shell:
        shell.type("echo up$((1+1))\r", "up2")
        rota("cancel", "last")
        assert shell.exit_status() == 1
        assert "It was stopped on request." in shell.text
        assert not shell.raw_mode


def test_what_cannot_have_a_terminal_is_refused(rota):
    assert "not a terminal" in rota("run", "--pty", "--", "sh", expect=2).stderr
    assert "Use `rota run`" in rota("submit", "--pty", "--", "sh", expect=2).stderr
    with Keyboard(rota, "run", "--pty", "--", "no-such-shell") as shell:
        assert shell.exit_status() == 1
        assert "Command not found" in shell.text


def test_a_shared_server_gives_a_user_their_own_shell_and_hides_its_companions():
    words = ("run", "--pty", "--set", "setup=id -un", *SHELL)
    with Lab() as lab, Keyboard(lab.user("ana"), *words) as shell:
        name = account("ana").name
        shell.type("echo $(id -un) owns $(stat -c %U $(tty)); exit\r", f"{name} owns {name}")
        assert shell.exit_status() == 0
        assert lab.user("ana")("logs", "a1/setup").stdout == f"{name}\n"
        assert "may not read its logs" in lab.user("ben")("logs", "a1/setup", expect=3).stderr


def test_a_terminal_is_not_handed_to_another_account(tmp_path):
    ana, reception, runner = account("ana"), Reception(), Driver(tmp_path)
    try:
        runner.connect()
        terminal = {"ticket": reception.ticket, "owner": ana.name}
        ended = runner.run("touch ran", account=ana.name, dir=str(ana.home), terminal=terminal)
        assert (ended["outcome"], reception.accept()) == ("cancelled", None)
        assert not (ana.home / "ran").exists()
    finally:
        runner.close()
        reception.listener.close()
