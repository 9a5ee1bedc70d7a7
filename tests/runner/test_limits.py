"""Ending tasks, their limits, and what is measured."""

import sys

import pytest

from tests.support.waiting import alive, until

ESCAPE = "(setsid env -i sh -c 'echo $$ > escaped; exec sleep 600' &)"
AWAIT_ESCAPE = "until [ -s escaped ]; do sleep 0.01; done"
CHECKPOINT = {"signal": "USR1", "before_s": 599.9, "exit_code": 85}


def python(code):
    return [sys.executable, "-I", "-S", "-c", f"import mmap, os, signal, sys, time\n{code}"]


def stop(runner, number):
    runner.send("stop", allocation=number, member=0)
    return runner.record("ended", number)


def test_a_stop_sends_term_to_every_descendant(runner):
    child = "trap 'touch tidied; exit' TERM; echo $$ > child; sleep 600 & wait"
    script = f'{ESCAPE}; setsid sh -c "$CHILD" & echo $$ > leader; kill -STOP $$'
    number = runner.assign(runner.launch(script, env={"CHILD": child}, grace_s=2))
    pids = [runner.pid_in(name) for name in ("escaped", "child", "leader")]
    assert stop(runner, number)["outcome"] == "cancelled"
    assert not any(map(alive, pids))
    assert (runner.dir / "tidied").exists()


def test_what_ignores_term_is_killed_after_its_grace(runner):
    number = runner.assign(runner.launch(f"trap '' TERM; {ESCAPE}; sleep 600", grace_s=0.3))
    escaped = runner.pid_in("escaped")
    ended = stop(runner, number)
    assert (ended["outcome"], ended["signal"]) == ("cancelled", 9)
    assert ended["time"] - runner.record("started", number)["time"] >= 0.3
    assert not alive(escaped)


def test_a_normal_exit_sweeps_its_own_descendants_and_no_others(runner):
    runner.assign(runner.launch("(setsid sleep 600 & echo $! > other); sleep 600"))
    other = runner.pid_in("other")
    ended = runner.run(f"trap '' TERM; {ESCAPE}; {AWAIT_ESCAPE}", grace_s=0.1)
    assert ended["outcome"] == "succeeded"
    assert not alive(runner.pid_in("escaped"))
    assert alive(other)


def test_the_time_limit_holds_even_if_the_task_then_exits_0(runner):
    ended = runner.run("trap 'exit 0' TERM; while :; do sleep 0.05 || :; done", time_s=0.5)
    assert (ended["outcome"], ended["message"]) == ("timeout", "It reached its time limit of 0.5s.")


def test_the_memory_limit_counts_all_processes_together(runner):
    ended = runner.run(python("os.fork(); x = b'x' * (60 << 20); time.sleep(600)"), mem_mib=100)
    assert ended["outcome"] == "out_of_memory"
    assert ended["max_mem_mib"] > 100
    assert "100M of memory" in ended["message"]


def test_shared_pages_count_once(runner):
    code = """x = b'x' * (60 << 20)
for _ in range(4):
    if not os.fork():
        time.sleep(1); os._exit(0)
for _ in range(4): os.wait()"""
    ended = runner.run(python(code), mem_mib=120)
    assert ended["outcome"] == "succeeded"
    assert 60 <= ended["max_mem_mib"] < 120


def test_a_mapped_file_does_not_break_the_limit(runner):
    if any(f"{kind}\n" == runner.run("stat -fc %T .")["out"] for kind in ("tmpfs", "ramfs")):
        pytest.skip("needs a temporary folder on a disk")
    (runner.dir / "index").write_bytes(bytes(80 << 20))
    code = "m = mmap.mmap(os.open('index', os.O_RDWR), 0); m.find(b'x'); time.sleep(0.5)"
    assert runner.run(python(code), mem_mib=40)["outcome"] == "succeeded"


def test_a_brief_peak_is_seen_and_a_tiny_task_inherits_none(runner):
    assert 100 < runner.run(python("b'x' * (len(sys.argv) * 100 << 20)"))["max_mem_mib"] < 130
    assert runner.run(["true"]).get("max_mem_mib", 0) < 8


def test_cpu_time_includes_orphans(runner):
    code = """read, write = os.pipe()
if not os.fork():
    if not os.fork():
        while time.process_time() < 0.3: pass
    os._exit(0)
os.close(write); os.read(read, 1)"""
    assert 0.3 <= runner.run(python(code))["cpu_s"] < 1.5


@pytest.mark.parametrize(
    "script",
    [
        '"$@"',
        '"$@" | cat; echo unreachable',
        "trap 'echo tidy >&2' EXIT; echo $$ > shell; \"$@\"; echo unreachable",
        "trap 'echo saved; exit 85' USR1; sleep 600 & wait",
    ],
)
def test_the_checkpoint_signal_reaches_whoever_handles_it_and_kills_nobody(runner, script):
    code = """signal.signal(signal.SIGUSR1, lambda *_: (print('saved'), sys.exit(85)))
time.sleep(600)"""
    command = ["bash", "-eu", "-o", "pipefail", "-c", script, "bash", *python(code)]
    ended = runner.run(command, time_s=600, checkpoint=CHECKPOINT)
    assert (ended["outcome"], ended["exit_code"], ended["out"]) == ("checkpointed", 85, "saved\n")


def test_a_task_that_never_listens_runs_to_its_limit(runner):
    ended = runner.run("sleep 600; true", time_s=1, checkpoint=CHECKPOINT)
    assert ended["outcome"] == "timeout"
    assert "handled the signal USR1" in ended["message"]


def test_logs_can_be_followed_and_empty_ones_are_dropped(runner):
    launch = runner.launch("echo early; sleep 600")
    number = runner.assign(launch)
    out = runner.logs / f"{launch['log']}.out"
    until(lambda: out.exists() and out.read_text() == "early\n")
    assert out.with_suffix(".err").exists()
    stop(runner, number)
    assert list(out.parent.iterdir()) == [out]


def test_a_flood_is_cut_while_the_task_runs_on(runner):
    script = """echo first; head -c 20M /dev/zero
        until (($(stat -Lc %s /proc/$$/fd/1) < 1100000)); do sleep 0.01; done
        echo more; echo fine >&2"""
    ended = runner.run(script, output_limit_mib=1)
    assert (ended["outcome"], ended["err"]) == ("succeeded", "fine\n")
    assert ended["out"].startswith("first\n")
    assert ended["out"][2**20 :] == "\n[rota: output past 1 MiB was cut]\n"
    assert len(runner.run("head -c 1M /dev/zero", output_limit_mib=1)["out"]) == 2**20


def test_the_users_own_files_are_shared_and_never_cut(runner):
    (runner.dir / "in").write_text("in\n")
    both = runner.dir / "new" / "both"
    files = {"stdin": f"{runner.dir}/in", "stdout": str(both), "stderr": str(both)}
    for _ in range(2):
        ended = runner.run("cat; echo e >&2; head -c 2M /dev/zero", output_limit_mib=1, **files)
        assert (ended["out"], both.read_bytes()) == (None, b"in\ne\n" + bytes(2**21))


def test_a_passing_listener_does_not_use_the_checkpoint_signal_up(runner):
    listen = "sh -c 'trap \"exit {}\" USR1; sleep 600 & wait'"
    script = f"{listen.format(0)}; {listen.format(85)}; exit $?"
    assert runner.run(script, time_s=600, checkpoint=CHECKPOINT)["outcome"] == "checkpointed"
