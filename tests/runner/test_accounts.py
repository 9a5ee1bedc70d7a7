"""A runner that is root, and the real accounts and sandboxes that it runs tasks in."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.accounts import account, group, public_folder
from tests.support.waiting import alive, until


@pytest.fixture
def ana():
    return account("ana")


def as_(who, **keys):
    return {"account": who.name, "dir": str(who.home), **keys}


def test_a_task_has_its_owners_groups_and_nothing_of_roots(start, ana):
    runner = start(ROOTS_OWN="secret")
    script = "id -un; id -Gn; echo ${ROOTS_OWN-none} $HOME; ls /proc/$$/fd; echo e > /dev/stderr"
    ended = runner.run(script, **as_(ana))
    user, groups, variables, *fds = ended["out"].splitlines()
    assert (user, set(groups.split())) == (ana.name, {ana.name, group("vision")})
    assert (variables, fds, ended["err"]) == (f"none {ana.home}", ["0", "1", "2"], "e\n")
    assert runner.run("true", **as_(ana))["out"] is None
    assert runner.run("true", account="no such")["message"] == (
        'This machine has no account "no such".'
    )


def test_every_path_is_touched_as_the_owner_links_included(runner, ana):
    private, folder = account("ben").folder(), ana.folder()
    (private / "file").write_text("ben's")
    (folder / "link").symlink_to(private / "file")
    (folder / "door").symlink_to(private)
    for keys in (
        {"dir": f"{folder}/door"},
        {"stdin": f"{folder}/link"},
        {"stdout": f"{folder}/link"},
        {"outputs": [f"{folder}/door/new/out"]},
    ):
        ended = runner.run(["cat"], **as_(ana, **keys))
        assert ended["outcome"] == "launch_error"
        assert "Permission denied" in ended["message"]
    assert [(path.name, path.read_text()) for path in private.iterdir()] == [("file", "ben's")]

    note = {"keys": ["a/b"], "digest": "d", "inputs": [], "scripts": [], "outputs": ["a/b"]}
    keys = {"outputs": [f"{folder}/a/b"], "stdout": f"{folder}/o", "dir": str(folder)}
    keys["fingerprint"] = {"folder": str(folder), **note}
    assert runner.run("touch a/b", **as_(ana, **keys))["outcome"] == "succeeded"
    assert list(folder.glob(".rota/fingerprints/*.jsonl"))
    assert {path.stat().st_uid for path in folder.rglob("*") if not path.is_symlink()} == {ana.uid}


def memory_of(pid):
    spans = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        bounds = [(int(low, 16), int(high, 16)) for low, high in spans]
        return b"".join(os.pread(memory.fileno(), high - low, low) for low, high in bounds)


def test_a_slot_serves_one_account_and_holds_nothing_of_anothers(runner, ana):
    def slot_of(who):
        runner.send("environment", id=who.name, variables={"KEY": f"secret-of-{who.name}"})
        return int(runner.run("echo $PPID", **as_(who, environment=who.name))["out"])

    ben = account("ben")
    anas, bens = slot_of(ana), slot_of(ben)
    assert anas != bens
    assert slot_of(ana) == anas
    held = memory_of(bens)
    assert f"secret-of-{ben.name}".encode() in held
    assert f"secret-of-{ana.name}".encode() not in held
    closed = runner.run(f"ls /proc/$PPID/fd || ls {runner.logs} || echo closed", **as_(ben))
    assert closed["out"] == "closed\n"


def test_a_slot_that_its_user_freezes_or_kills_frees_everything(runner, ana):
    assert (
        runner.run("kill -STOP $PPID; sleep 1000", **as_(ana, time_s=0.1))["outcome"] == "timeout"
    )
    script = "echo $$ $ROTA_SCRATCH; mkdir -m 0 $ROTA_SCRATCH/shut; kill -9 $PPID; sleep 1000"
    ended = runner.run(script, **as_(ana))
    pid, scratch = ended["out"].split()
    assert (ended["outcome"], alive(pid)) == ("lost", False)
    until(lambda: not os.path.exists(scratch), "its scratch to go")


def test_what_a_dead_runner_left_is_removed_without_following_links(runner, ana):
    kept = account("ben").folder()
    script = f"ln -s {kept} $ROTA_SCRATCH/door; echo $ROTA_SCRATCH $PPID > left; sleep 1000"
    runner.assign(runner.launch(script, **as_(ana)))
    left = ana.home / "left"
    scratch, slot = until(lambda: left.exists() and left.read_text()).split()
    os.kill(runner.pid, signal.SIGSTOP)
    os.kill(int(slot), signal.SIGKILL)
    runner.close()
    assert (os.path.exists(scratch), kept.exists()) == (False, True)


def test_companions_run_as_the_owner_too(runner, ana):
    setup, cleanup = ["sh", "-c", "id -un > $ROTA_SCRATCH/who"], ["printenv", "ROTA_SCRATCH"]
    companions = {"setup": setup, "cleanup": cleanup, "sidecars": {}, "logs": "1"}
    ended = runner.run("cat $ROTA_SCRATCH/who", **as_(ana, companions=companions))
    assert ended["out"] == f"{ana.name}\n"
    scratch = (runner.logs / f"1/{ended['allocation']}.cleanup.out").read_text()
    assert not os.path.exists(scratch.strip())


def test_the_runner_puts_another_accounts_task_in_its_cgroup(start, ana):
    base = public_folder()
    (base / "cgroup.controllers").write_text("memory\n")
    runner = start(ROTA_CGROUP=base)
    script = f"until [ -s {base}/rota-*/memory.max ]; do sleep 0.01; done; cat {base}/*/memory.max"
    assert runner.run(script, **as_(ana, mem_mib=64))["out"] == str(64 * 2**20)


@pytest.fixture
def guest(runner):
    """Runs a script in a sandbox, as an account that has more to lose than its folder."""
    needs.program("bwrap")
    who = account("ben")
    folder = who.folder()

    def run(script, network=False, **keys):
        rules = {"folder": str(folder), "network": network, "hidden": ["/usr/share/doc"]}
        return runner.run(script, **as_(who, sandbox=rules, **{"dir": str(folder), **keys}))

    run.folder, run.private = folder, who.folder()
    return run


def test_a_sandbox_shows_its_own_folder_and_the_system_and_no_more(runner, guest):
    script = f"""echo "$HOME $word"; touch $ROTA_SCRATCH/a sub/out; ls /usr/share/doc
        for path in {guest.private} {runner.spool.dir} /root /home /run /var /etc/shadow /etc/ssh
        do [ ! -e $path ] || echo sees $path; done; [ ! -w /usr ] || echo writes; id -u"""
    ended = guest(script, env={"word": "a b"}, outputs=[f"{guest.folder}/sub/out"])
    assert (ended["outcome"], ended["err"]) == ("succeeded", None)
    assert ended["out"] == f"{guest.folder} a b\n{account('ben').uid}\n"
    assert guest("exit 7")["exit_code"] == 7
    assert guest("sleep 1000", time_s=0.1)["outcome"] == "timeout"


def test_no_path_of_a_sandboxed_launch_leads_out(guest):
    kept = guest.private / "kept"
    kept.write_text("private")
    os.chown(kept, account("ben").uid, -1)
    link = guest.folder / "link"
    link.symlink_to(kept)
    for keys in ({"stdin": str(link)}, {"stdout": str(link)}, {"dir": str(guest.private)}):
        ended = guest(["cat"], **keys)
        assert ended["message"].startswith("Cannot start its sandbox: rota: ")
    assert guest("true", outputs=[str(link)])["outcome"] == "missing_output"
    assert "NUL" in guest("true", env={"A": "b\0c"})["message"]
    note = {"keys": [], "digest": "", "inputs": [], "scripts": [], "outputs": []}
    assert (
        "cannot have"
        in guest("true", fingerprint={"folder": str(guest.private), **note})["message"]
    )
    assert [path.read_text() for path in guest.private.iterdir()] == ["private"]
    guest("echo o; echo e >&2", stdout=f"{guest.folder}/l/both", stderr=f"{guest.folder}/l/both")
    assert (guest.folder / "l/both").read_text() == "o\ne\n"


def test_a_sandbox_has_the_network_only_if_allowed(guest):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f": > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert guest(connect)["outcome"] == "exit"
        assert guest(connect, network=True)["outcome"] == "succeeded"


def test_a_guest_is_never_root(runner):
    needs.root("to be refused")
    rules = {"folder": str(runner.dir), "network": False, "hidden": []}
    runner.run("true")  # Leaves a slot of root's idle.
    for keys in ({"sandbox": rules}, {"guest": True}, {"guest": True, "account": "root"}):
        assert "never runs as root" in runner.run("touch ran", **keys)["message"]
    assert not (runner.dir / "ran").exists()
