"""The connection to a login node, against a real sshd."""

import asyncio
import os
import shutil
import subprocess
import sys
import time

import pytest

from rota.engines import ssh
from rota.engines.shell import UnreachableError
from rota.model import hosts
from rota.model.config import ProviderConfig
from rota.model.errors import InputError
from rota.runner.errands import List
from tests.support import accounts, needs
from tests.support.sshd import HOST, Sshd
from tests.support.terminal import Terminal
from tests.support.waiting import until


def told(story, sshd, account=None, **settings):
    async def tell():
        config = ProviderConfig(ssh=HOST, ssh_command=sshd.command, **settings)
        shell = ssh.open_shell(config, account)
        try:
            return await story(shell)
        finally:
            await shell.close()

    return asyncio.run(tell())


async def whoami(shell):
    return (await shell.run(["id", "-un"])).stdout.strip()


async def reconnected(shell):
    deadline = time.monotonic() + 60
    while True:
        try:
            return await whoami(shell)
        except UnreachableError:
            assert time.monotonic() < deadline
            await asyncio.sleep(0.1)


def test_one_login_serves_all_and_is_made_again_after_a_cut():
    async def story(shell):
        done = await asyncio.gather(*(shell.run(["echo", str(n)]) for n in range(30)))
        assert [int(one.stdout) for one in done] == list(range(30))
        assert sshd.logins() == 1

        sshd.stop()
        for _ in range(6):
            with pytest.raises(UnreachableError) as caught:
                await whoami(shell)
        assert "Connection refused" in caught.value.cause
        sshd.start()
        assert await reconnected(shell) == sshd.user
        assert sshd.logins() == 2

    with Sshd(settings="MaxSessions 4") as sshd:
        told(story, sshd)
        until(lambda: not sshd.processes(), "the login node to be left clean")


def test_a_killed_server_takes_its_connection_with_it():
    with Sshd() as sshd:
        program = f"""
import asyncio
from rota.engines.ssh import ProviderConfig, open_shell
async def main():
    shell = open_shell(ProviderConfig(ssh={HOST!r}, ssh_command={sshd.command!r}))
    print((await shell.run(["true"])).status, flush=True)
    await asyncio.sleep(999)
asyncio.run(main())"""
        with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout.readline() == b"0\n"
                assert sshd.processes()
            finally:
                server.kill()
        until(lambda: not sshd.processes(), "the connection to end")


def test_a_helper_leaves_when_its_server_falls_silent(monkeypatch):
    monkeypatch.setattr(ssh, "PATIENCE_S", 1)

    async def story(shell):
        helper = int((await shell.run(["sh", "-c", "echo $PPID"])).stdout)
        await asyncio.to_thread(until, lambda: helper not in sshd.processes(), "it to leave")
        assert await reconnected(shell) == sshd.user

    with Sshd() as sshd:
        told(story, sshd)


def test_a_noisy_csh_login_and_a_config_for_terminals_do_no_harm():
    """And a root server's ssh runs as the user, with the user's own key."""
    user = accounts.account("csh")
    subprocess.run(["usermod", "--shell", needs.program("tcsh"), user.name], check=True)
    for_terminals = "RequestTTY force\nRemoteCommand tmux attach\n"
    with Sshd(user.name, settings="Banner /etc/passwd", client_settings=for_terminals) as sshd:
        (sshd.home / ".cshrc").write_text("echo -n Welcome; echo quota > /dev/stderr\n")
        (sshd.home / ".profile").write_text("echo News; read answer; PATH=~/site:$PATH\n")
        (sshd.home / "site").mkdir()
        (sshd.home / "site/sbatch").symlink_to(shutil.which("echo"))
        (sshd.home / "my python!").symlink_to("/usr/bin/python3")

        with pytest.raises(UnreachableError, match="Permission denied"):
            told(whoami, sshd, user.name)
        shutil.chown(sshd.key, user.name)

        async def story(shell):
            assert await shell.run(["sbatch", "!x", "$y"]) == (0, "!x $y\n", "")
            assert await whoami(shell) == user.name

        told(story, sshd, user.name, python="~/my python!")


def test_a_master_of_the_users_own_is_used_and_left_alone():
    with Sshd() as sshd:
        with sshd.config.open("a") as config:
            config.write(f"ControlMaster auto\nControlPath {sshd.dir}/%p\n")
        with subprocess.Popen([*sshd.command, "-N", HOST]) as master:
            try:
                until((sshd.dir / str(sshd.port)).exists, "the user's master")
                assert told(whoami, sshd) == sshd.user
                with pytest.raises(UnreachableError, match=r'(?s)/no/python.*Set the .* "python"'):
                    told(whoami, sshd, python="/no/python")
                assert (sshd.logins(), master.poll()) == (1, None)
            finally:
                master.terminate()


def test_a_login_that_asks_is_made_by_hand(rota):
    with Sshd() as sshd:
        lock = ["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "open sesame", "-f", sshd.key]
        subprocess.run(lock, check=True, capture_output=True)
        rota.configure(f'[providers.hpc]\nengine = "slurm"\ndir = "~/rota"\n{sshd.toml}')
        assert 'Did you mean "hpc"' in rota("login", "hcp", expect=2).stderr

        async def story(shell):
            for _ in range(3):
                with pytest.raises(UnreachableError, match=r"(?s)Permission denied.*rota login"):
                    await whoami(shell)
            assert sshd.log.read_text().count("Connection from") == 1

            with Terminal(rota, "login", "hpc") as terminal:
                terminal.expect("passphrase")
                os.write(terminal._master, b"open sesame\n")
                assert terminal.exit_status() == 0
            assert await whoami(shell) == sshd.user

        told(story, sshd)
        assert rota.json("login", "--close") == [{"provider": "hpc", "logged_in": False}]
        until(lambda: not sshd.processes(), "the login to end")


def test_the_helper_runs_on_python_39():
    python = os.environ.get("ROTA_TEST_PYTHON39") or needs.program("python3.9")
    ask = [python, "-c", "import sys; print(sys.executable)"]
    if not (real := subprocess.run(ask, capture_output=True, text=True, check=False).stdout):
        pytest.skip("needs Python 3.9, on PATH or in ROTA_TEST_PYTHON39")
    with Sshd() as sshd:
        listed = told(lambda shell: shell.do(List(str(sshd.dir))), sshd, python=real.strip())
    assert "host_key" in listed


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("login.example.org", "-- login.example.org"),
        ("ssh://ana@lab:2222/", "-l ana -p 2222 -- lab"),
        ("ana@uni.edu@[::1]", "-l ana@uni.edu -- ::1"),
    ],
)
def test_hosts_are_read(text, arguments):
    assert hosts.destination(text).arguments == arguments.split()


@pytest.mark.parametrize(
    "text", ["", "-oProxyCommand=x", "-x@lab", "a@-x", "a b", "a;b", "$(x)", "a:0", "a\n", "a/b"]
)
def test_what_is_no_host_is_refused(text):
    with pytest.raises(InputError, match="does not name a host"):
        hosts.destination(text)
