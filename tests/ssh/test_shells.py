"""What every shell does alike, and how one for another account keeps to that account."""

import asyncio
import os
import signal

import pytest

from rota.engines.helpers import AccountShell
from rota.engines.shell import UnreachableError, local_shell
from rota.engines.ssh import open_shell
from rota.model.config import ProviderConfig
from rota.runner.errands import (
    CHUNK,
    Append,
    List,
    MakeFolder,
    Read,
    Remove,
    Resolve,
    Size,
    Write,
)
from tests.support import accounts
from tests.support.sshd import HOST, Sshd
from tests.support.waiting import alive, until

ODD = ["two words", "", "$HOME `id` $(id)", 'it\'s "so"', "a\nb", "!!", "\\", "*", "-n", "é\udce9"]


def using(shell, story):
    async def told():
        try:
            await story(shell)
        finally:
            await shell.close()

    asyncio.run(told())


@pytest.fixture(params=["own", "helper", "ssh"])
def shell(request):
    if request.param != "ssh":
        yield local_shell() if request.param == "own" else AccountShell(None)
        return
    with Sshd() as sshd:
        yield open_shell(ProviderConfig(ssh=HOST, ssh_command=sshd.command))


async def commands(shell, folder):
    done = await shell.run(["sh", "-c", 'printf "%s\\0" "$@" >words', "sh", *ODD], cwd=str(folder))
    assert done == (0, "", "")
    assert os.fsdecode((folder / "words").read_bytes()).split("\0")[:-1] == ODD

    script = 'cat; echo "$NEW ${HOME-unset}" >&2; exit 3'
    done = await shell.run(["sh", "-c", script], stdin="in\n", env={"NEW": "a b", "HOME": None})
    assert done == (3, "in\n", "a b unset\n")
    assert (await shell.run(["no-such-command"])).status == 127
    assert (await shell.run(["echo", "\0"])).status == 126

    with pytest.raises(UnreachableError, match="sh gave no answer"):
        await shell.run(["sh", "-c", "sleep 99 & echo $! >pid; wait"], cwd=str(folder), timeout_s=1)
    until(lambda: not alive(int((folder / "pid").read_text())), "the command's child to be killed")


async def files(shell, folder):
    box = folder / "deep/box"
    file, stream = f"{box}/file", f"{box}/stream"
    results = await shell.batch(
        [
            *(MakeFolder(str(box)), Write(file, b"\0\xff"), Write(file, b"", exclusive=True)),
            *(Append(stream, b"one ", 0), Append(stream, b"one two", 0), Append(stream, b"x", 9)),
            *(Read(stream, 4), Read(file), Read(f"{box}/none"), List(str(box)), Size(stream)),
        ]
    )
    assert [type(r) if isinstance(r, OSError) else r for r in results] == [
        *(None, None, FileExistsError, 4, 7, OSError),
        *(b"two", b"\0\xff", FileNotFoundError, ["file", "stream"], 7),
    ]
    assert await shell.batch([Read(file, 2**63 - 1)]) == [b""]
    assert (box.stat().st_mode & 0o777, os.stat(file).st_mode & 0o777) == (0o700, 0o600)
    assert await shell.do(Resolve("~/a/../b")) == await shell.do(Resolve("$HOME/b"))

    large = os.urandom(2 * CHUNK + 5)
    await shell.upload(file, large)
    assert b"".join([piece async for piece in shell.download(file, 3)]) == large[3:]

    (box / "link").symlink_to(folder)
    await shell.do_all([Remove(str(box)), Remove(str(box))])
    assert os.listdir(folder / "deep") == []


def test_commands_and_errands(shell, tmp_path):
    async def story(shell):
        await commands(shell, tmp_path)
        await files(shell, tmp_path)

    using(shell, story)


def test_a_shell_for_an_account_has_only_what_the_account_has(tmp_path, monkeypatch):
    ana = accounts.account("ana")
    monkeypatch.setenv("ROOTS_SECRET", "x")
    (tmp_path / "secret").write_text("root's")
    (ana.home / "lure").symlink_to(tmp_path / "secret")

    async def story(shell):
        said = (await shell.run(["sh", "-c", "id -un; id -Gn; env"])).stdout
        assert said.splitlines()[:2] == [ana.name, f"{ana.name} {accounts.group('vision')}"]
        assert "ROOTS_SECRET" not in said
        assert await shell.do(Resolve("~")) == str(ana.home)
        for errand in (Read(f"{ana.home}/lure"), Append(f"{ana.home}/lure", b"!")):
            with pytest.raises(PermissionError):
                await shell.do(errand)
        with pytest.raises(PermissionError, match="another account"):
            await shell.do(MakeFolder(str(accounts.public_folder())))

        async def helper():
            return int((await shell.run(["sh", "-c", "echo $PPID"])).stdout)

        first = await helper()
        assert await helper() == first
        with pytest.raises(UnreachableError):
            await shell.run(["kill", f"-{signal.SIGKILL:d}", str(first)])
        assert await helper() != first

    using(local_shell(ana.name), story)

    async def nobody(shell):
        with pytest.raises(UnreachableError, match='no account named "no-such"'):
            await shell.do(List("/"))

    using(local_shell("no-such"), nobody)
