"""A machine that joins by calling, and has a folder of the job's name that is not the job's."""

import json
import os
import subprocess

import pytest

from tests.support import accounts, needs
from tests.support.rota import COMMAND
from tests.support.sshd import hiding

SETTINGS = 'listen = "127.0.0.1:0"'
NO_LOCAL = "[providers.local]\nenabled = false\n"


@pytest.fixture(scope="module")
def lab():
    """The server is root's. The machine joins with a token of ana's, and so serves her."""
    needs.root("to hide a folder from a machine")
    with accounts.Lab(SETTINGS, NO_LOCAL) as lab:
        ana = lab.user("ana")
        token = ana.json("token", "create")["token"]
        url = lab.admin.json("server", "status")["url"]
        env = {**lab.admin.env, "ROTA_SERVER": url, "ROTA_TOKEN": token}
        argv = [*hiding([ana.work]), COMMAND, "runner", "--cpus", "2"]
        with subprocess.Popen(argv, env=env, cwd="/", stderr=subprocess.PIPE) as machine:
            try:
                assert b"Joined" in machine.stderr.readline()
                yield lab
            finally:
                machine.terminate()


def run(user, steps, expect=0, **job):
    user.write("job.yaml", json.dumps({"steps": steps, **job}))
    return user("run", "job.yaml", expect=expect)


def test_files_travel_both_ways_and_belong_to_the_owner(lab):
    ana = lab.user("ana")
    ana.write("deep/er/here", "")
    ana.write("in/text", "x" * 2_500_000)
    steps = {
        "pack": {
            "each": "n",
            "pack": 3,
            "inputs": ["in"],
            "outputs": ["out/$n"],
            "setup": "test -e in/text && echo ready >ready",
            "cleanup": "rm ready",
            "run": "cat ready in/text >out/$n",
        },
        "sum": {
            "after": "pack",
            "dir": "deep/er",
            "inputs": ["out/$n"],
            "outputs": ["total"],
            "replicas": 2,
            "run": 'xargs cat <"$ROTA_INPUTS" | wc -c >../../total',
        },
    }
    run(ana, steps, params={"n": [1, 2, 3]})
    assert int((ana.work / "total").read_text()) == 3 * 2_500_006
    assert {path.owner() for path in ana.work.rglob("*")} == {ana.name}
    assert not (ana.work / "ready").exists()
    assert "4 skipped" in run(ana, steps, params={"n": [1, 2, 3]}).stderr


def test_a_chain_hands_its_files_on_where_it_runs(lab):
    ana = lab.user("ana")
    ana.write("rules.yaml", "chains: {both: {tasks: 'a, b'}}")
    ana.write("odd/\udce9\n", "1\n")
    steps = {
        "a": {"inputs": ["odd"], "outputs": ["mid"], "run": "cp -r odd mid; pwd >mid/where"},
        "b": {"after": "a", "inputs": ["mid"], "outputs": ["end"], "run": "cat mid/* >end"},
    }
    run(ana, steps, rules="rules.yaml")
    assert len(ana.json("allocs", "last")) == 1
    assert (ana.work / "end").read_text() == f"{(ana.work / 'mid/where').read_text()}1\n"
    assert (ana.work / "mid/\udce9\n").exists()
    assert "2 skipped" in run(ana, steps, rules="rules.yaml").stderr


def test_a_root_server_follows_no_link_that_the_owner_could_not(lab):
    ana, roots = lab.user("ana"), accounts.public_folder()
    (roots / "secret").write_text("root's")
    (roots / "secret").chmod(0o600)
    assert ana.account.sh(f"ln -s {roots} {ana.work}/lure").returncode == 0

    taking = run(ana, {"a": {"inputs": ["lure/secret"], "run": "cat lure/secret"}}, expect=1)
    assert "Permission denied" in taking.stderr
    giving = run(ana, {"a": {"outputs": ["lure/new"], "run": "touch lure/new"}}, expect=1)
    assert "Cannot bring its outputs home: Permission denied" in giving.stderr
    assert os.listdir(roots) == ["secret"]


def test_a_machine_that_sees_the_folder_works_in_it(lab):
    ana = lab.user("ana")
    seen = ana.account.folder()
    ana("run", "--", "touch", "undeclared", cwd=seen)
    assert os.listdir(seen) == ["undeclared"]
