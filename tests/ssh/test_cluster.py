"""A real Slurm behind a real sshd, under an account that cannot enter the job's folder."""

import json
import os
import signal

import pytest

from rota.client.providers import providers
from tests.support import accounts
from tests.support.clusters import on
from tests.support.looking import asking, client_of, stdout_of, tasks_of
from tests.support.rota import Rota
from tests.support.sshd import Sshd
from tests.support.waiting import until

pytestmark = on("slurm")

PIPELINE = """
defaults: {env: {GREETING: hello}, export: [NAMED]}
steps:
  make:
    inputs: [data, ../common.txt]
    outputs: [mid/large]
    stdin: data/words
    stdout: logs/make.txt
    run: ./tools/make.sh
  use:
    after: make
    inputs: [mid/large, FAR/own.txt]
    outputs: [result]
    run: |
      mkdir -p result/empty
      cat mid/large FAR/own.txt | wc -c >result/size
      chmod 750 result/size
      ln -s size result/link
      touch undeclared
      echo "$GREETING $NAMED ${SECRET-unset} $(id -un)"
"""
LARGE = 3_000_000


@pytest.fixture
def sshd(slurm):
    with Sshd(accounts.account("ana").name) as sshd:
        (sshd.home / ".profile").write_text(f"export SLURM_CONF={slurm.env['SLURM_CONF']}\n")
        yield sshd


@pytest.fixture
def laptop(tmp_path, slurm, sshd):
    rota = Rota(tmp_path / "home", tmp_path / "work")
    rota.far = accounts.account("ana").folder()
    rota.use = lambda more: rota.configure(
        "[providers.local]\nenabled = false\n"
        f'[providers.hpc]\nengine = "slurm"\n{sshd.toml}dir = "{rota.far}/rota"\n'
        f'python = "/usr/bin/python3"\npoll = "1s"\n{more}'
    )
    rota.use("")
    yield rota
    rota.close()
    slurm.clear()


def test_a_pipeline_is_staged_and_its_intermediate_is_not_sent_back(laptop, sshd):
    laptop.write("job.yaml", PIPELINE.replace("FAR", str(laptop.far)))
    laptop.write("data/words", "words\n")
    laptop.write("../common.txt", "common\n")
    (laptop.work / "data/alias").symlink_to("words")
    script = f"cat - data/alias ../common.txt; head -c {LARGE} /dev/urandom >mid/large"
    laptop.write("tools/make.sh", f"#!/bin/sh\n{script}\n").chmod(0o755)
    (laptop.far / "own.txt").write_text("four")
    sent = sshd.dir / "sent"
    meter = f"exec 3<>/dev/tcp/127.0.0.1/%p; cat <&3 & tee {sent} >&3"
    sshd.config.write_text(f"{sshd.config.read_text()}ProxyCommand bash -c '{meter}'\n")

    laptop("run", "job.yaml", env={"NAMED": "named", "SECRET": "s3cr3t-value"})

    assert stdout_of(laptop, "1/use").decode() == f"hello named unset {sshd.user}\n"
    assert (laptop.work / "logs/make.txt").read_text() == "words\nwords\ncommon\n"
    result = laptop.work / "result"
    assert sorted(os.listdir(result)) == ["empty", "link", "size"]
    assert (os.readlink(result / "link"), int((result / "size").read_text())) == ("size", LARGE + 4)
    assert (result / "size").stat().st_mode & 0o777 == 0o750
    assert not (laptop.work / "undeclared").exists()

    again = laptop.submit("job.yaml", env={"NAMED": "named"})
    assert {task.state for task in tasks_of(laptop, again)} == {"skipped"}

    laptop.write("lacking.yaml", "steps:\n  a: {inputs: [data/words], run: 'true'}\n")
    lacking = laptop.submit("--hold", "lacking.yaml")
    (laptop.work / "data/words").unlink()
    laptop("release", lacking)
    laptop("wait", lacking, expect=1)
    failure = laptop("why", lacking).stdout
    assert 'Cannot send the input "data/words"' in failure

    laptop.write("alone.sh", "echo alone\n")
    laptop("run", "-o", "alone.txt", "alone.sh")
    assert (laptop.work / "alone.txt").read_text() == "alone\n"

    laptop("run", "--", "touch", "in-place", cwd=laptop.far)
    assert (laptop.far / "in-place").owner() == sshd.user

    until(lambda: not os.listdir(laptop.far / "rota/pins"), "the cache to be let go")
    assert not os.listdir(laptop.far / "rota/work")
    assert sshd.logins() == 1
    laptop("server", "stop")
    until(lambda: not sshd.processes(), "the login node to be left clean")
    assert (laptop.work / "mid/large").stat().st_size == LARGE
    assert 0 < sent.stat().st_size < LARGE / 2


def submit(rota, output, script, **step):
    step |= {"outputs": [output], "run": script}
    return rota.submit(rota.write(f"{output}.yaml", json.dumps({"steps": {output: step}})))


def test_a_closed_laptop_loses_nothing(laptop, sshd, slurm):
    laptop.use('mode = "pilot"\npilot = {cpus = 2, mem = "1G", time = "10m", max = 1}')
    far = laptop.far
    script = f"echo ran >>{far}/runs; until [ -e {far}/go ]; do sleep 0.2; done; echo 1 >first"
    first = submit(laptop, "first", f"{script}; touch {far}/done")
    until((far / "runs").exists, "the task to start")

    sshd.stop()
    try:
        second = submit(laptop, "second", f"cp {far}/done second", inputs=[f"{far}/done"])
        (far / "go").touch()
        until((far / "done").exists, "the task to end, unheard")
        client = client_of(laptop)
        asking(lambda: "Connection refused" in (providers(client, ["hpc"])[0].message or ""))
        os.kill(client.server().pid, signal.SIGKILL)
        assert laptop.json("tasks", second)[0]["state"] == "queued"
        assert len(slurm.jobs()) == 1
    finally:
        sshd.start()

    laptop("wait", first, second)
    assert (laptop.work / "first").read_text() == "1\n"
    assert (laptop.work / "second").exists()
    assert (far / "runs").read_text() == "ran\n"
