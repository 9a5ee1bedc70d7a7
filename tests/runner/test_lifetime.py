"""A runner's start and end, and what is left when it or its slots are killed."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from rota.runner import procs
from rota.runner.spool import Spool
from tests.runner.driver import Driver
from tests.support.waiting import alive, until

FAMILY = """echo $PPID > slot; touch "$ROTA_SCRATCH/litter"
    (setsid sh -c 'echo $$ > marked; exec sleep 600' &)
    (env -i sh -c 'echo $$ > bare; exec sleep 600' &)
    (setsid env -i sh -c 'echo $$ > hidden; exec sleep 600' &)
    echo $$ > leader; sleep 600"""


def start_family(runner):
    number = runner.assign(runner.launch(FAMILY, grace_s=1))
    pids = [runner.pid_in(name) for name in ("marked", "bare", "hidden", "leader")]
    return number, runner.pid_in("slot"), pids


def test_a_runner_is_detached_and_reachable_at_once_in_a_deep_folder(tmp_path):
    runner = Driver(tmp_path, spool=tmp_path / ("deep" * 40) / "spool")
    try:
        assert runner.spool.alive()
        runner.connect()
        assert runner.facts["pid"] == runner.pid == os.getsid(runner.pid)
        assert procs.process(runner.pid).parent != os.getpid()
        assert os.stat(runner.spool.dir).st_mode & 0o777 == 0o700
        with pytest.raises(FileExistsError):
            runner.spool.start(runner.logs)
    finally:
        runner.close()
    with pytest.raises(ConnectionRefusedError):
        runner.spool.connect()
    runner.spool.remove()
    assert not os.path.exists(runner.spool.dir)


def test_a_spool_that_never_started_is_simply_dead(tmp_path):
    spool = Spool(tmp_path / "never")
    assert (spool.alive(), spool.rebooted(), spool.read(0)) == (False, False, ([], 0))
    spool.end_orphans()
    spool.remove()


def test_work_outlives_the_server_and_then_the_runner_leaves(runner):
    first = runner.launch("until [ -e go ]; do sleep 0.01; done")
    runner.record("started", runner.assign(first, runner.launch(["true"])))
    runner.disconnect()
    (runner.dir / "go").touch()
    runner.wait_for_exit()
    records, _ = runner.spool.read(runner.offset)
    assert [r.get("outcome") for r in records] == ["succeeded", None, "succeeded", None]


def test_exit_waits_for_running_work_and_a_hello_withdraws_it(runner):
    number = runner.assign(runner.launch("until [ -e go ]; do sleep 0.01; done"))
    runner.send("exit")
    runner.sync()
    runner.connect()
    (runner.dir / "go").touch()
    runner.record("released", number)
    number = runner.assign(runner.launch("sleep 0.1"))
    runner.send("exit")
    assert runner.record("ended", number)["outcome"] == "succeeded"
    runner.wait_for_exit()


def test_sigterm_ends_tasks_as_lost(runner):
    number, _, pids = start_family(runner)
    os.kill(runner.pid, signal.SIGTERM)
    assert runner.record("ended", number)["outcome"] == "lost"
    runner.record("released", number)
    runner.wait_for_exit()
    assert not any(map(alive, pids))


def test_slots_clean_up_after_a_killed_runner(runner):
    _, slot, pids = start_family(runner)
    os.kill(runner.pid, signal.SIGKILL)
    until(lambda: not alive(slot))
    assert not any(map(alive, pids))
    assert not list(runner.temp.iterdir())
    assert [record["type"] for record in runner.spool.read(0)[0]] == ["started"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_runner_cleans_up_after_a_killed_slot(runner, number):
    other = runner.assign(runner.launch("until [ -e go ]; do sleep 0.01; done"))
    allocation, slot, pids = start_family(runner)
    os.kill(slot, number)
    assert runner.record("ended", allocation)["outcome"] == "lost"
    assert not any(map(alive, pids))
    assert runner.run(["touch", "go"])["outcome"] == "succeeded"
    assert runner.record("ended", other)["outcome"] == "succeeded"
    until(lambda: not list(runner.temp.iterdir()))


def test_orphans_are_found_when_runner_and_slots_are_all_killed(start):
    runner, neighbour = start(), start()
    _, slot, pids = start_family(runner)
    _, _, strangers = start_family(neighbour)
    roster = Path(runner.spool.dir, "slots", str(slot))
    until(lambda: set(pids) <= set(map(float, roster.read_text().partition("\n")[0].split())))
    for number in (signal.SIGSTOP, signal.SIGKILL):
        procs.send([slot, runner.pid], number)
    runner.wait_for_exit()
    assert all(map(alive, pids))
    runner.spool.end_orphans()
    assert not any(map(alive, pids))
    assert all(map(alive, strangers))
    assert not list(runner.temp.iterdir())


def test_a_reused_pid_is_not_killed(runner):
    runner.close()
    before = time.clock_gettime(time.CLOCK_BOOTTIME) - 1
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        roster = Path(runner.spool.dir, "slots", str(stranger.pid))
        roster.write_text(f"{before} {stranger.pid}\n")
        runner.spool.end_orphans()
        assert stranger.poll() is None
        roster.write_text(f"{time.clock_gettime(time.CLOCK_BOOTTIME)} {stranger.pid}\n")
        runner.spool.end_orphans()
        assert stranger.wait() == -signal.SIGKILL


def test_a_reboot_is_noticed(runner, monkeypatch):
    assert not runner.spool.rebooted()
    monkeypatch.setattr(procs, "boot_id", lambda: "another")
    assert runner.spool.rebooted()


def test_an_idle_runner_retires_its_slots_and_then_never_wakes(runner):
    slot = int(runner.run("echo $PPID")["out"])
    assert int(runner.run("echo $PPID")["out"]) == slot
    until(lambda: not os.listdir(f"{runner.spool.dir}/slots") and not alive(slot))

    def wakes():
        return procs.fields(f"/proc/{runner.pid}/status")["voluntary_ctxt_switches"]

    until(lambda: (before := wakes(), time.sleep(1)) and wakes() == before)
    assert runner.run(["true"])["outcome"] == "succeeded"


def test_it_runs_on_python_39(start):
    python = os.environ.get("ROTA_TEST_PYTHON39") or shutil.which("python3.9")
    if not python or subprocess.run([python, "-V"], capture_output=True, check=False).returncode:
        pytest.skip("needs Python 3.9, on PATH or in ROTA_TEST_PYTHON39")
    runner = start(python)
    assert "3.9" in os.readlink(f"/proc/{runner.pid}/exe")
    assert runner.run('cat "$ROTA_INPUTS"', inputs=["é"])["out"] == "é\n"
    assert runner.run(["nonesuch"])["outcome"] == "launch_error"
    assert runner.run(["tail", "/dev/zero"], mem_mib=30)["outcome"] == "out_of_memory"
    rule = {"signal": "USR1", "before_s": 599.9, "exit_code": 85}
    ended = runner.run("trap 'exit 85' USR1; sleep 600 & wait", time_s=600, checkpoint=rule)
    assert ended["outcome"] == "checkpointed"
    number, slot, pids = start_family(runner)
    os.kill(slot, signal.SIGKILL)
    assert runner.record("ended", number)["outcome"] == "lost"
    assert not any(map(alive, pids))
