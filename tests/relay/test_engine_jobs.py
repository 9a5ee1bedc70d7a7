"""The archive, run as an engine would run it."""

import io
import os
import shutil
import signal
import subprocess
import sys
import zipfile

from rota.runner import archive, procs
from rota.runner.relay import folder
from tests.relay.driver import launch, python39
from tests.support.waiting import alive, until

WAITS = "echo $$ > {0}; echo begun; while :; do sleep 0.2; done"


def test_the_archive_is_the_same_each_time_and_named_by_its_content():
    first = archive.build()
    assert archive.build.__wrapped__() == first
    entries = zipfile.ZipFile(io.BytesIO(first.data)).infolist()
    assert {entry.date_time for entry in entries} == {(1980, 1, 1, 0, 0, 0)}
    assert {entry.filename.rpartition(".")[2] for entry in entries} == {"py", "pyc"}


def test_an_old_python_is_told_so_in_one_line(make_box):
    pretend = "import sys, runpy; sys.version_info = (3, 6, 8); runpy.run_path(sys.argv[1])"
    done = subprocess.run(
        [sys.executable, "-c", pretend, make_box().archive], capture_output=True, check=False
    )
    assert done.returncode == 3
    assert done.stderr.count(b"\n") == 1
    assert b"is Python 3.6, and the runner needs 3.9" in done.stderr


def test_every_module_of_the_archive_loads_on_python_39(make_box):
    load = (
        "import sys, pkgutil; sys.path.append(sys.argv[1]); import rota_runner as r\n"
        "for m in pkgutil.walk_packages(r.__path__, 'rota_runner.'): print(__import__(m.name))"
    )
    argv = [python39(), "-I", "-S", "-c", load, make_box().archive]
    assert len(subprocess.check_output(argv).splitlines()) > 40


def test_a_direct_job_runs_its_batch_once_on_python_39(make_box):
    other, box = make_box("job.0", allocation=6), make_box("job.1", allocation=7)
    noise = bytes(range(256)) * 8000  # More than a segment of notices.
    (box.root / "noise").write_bytes(noise)
    captured = {"SLURM_JOB_ID": "old", "SLURM_MEM_PER_CPU": "1", "TMPDIR": "/gone", "MINE": "yes"}
    box.say({"type": "environment", "id": "e", "variables": captured})
    show = 'echo "$SLURM_JOB_ID ${SLURM_MEM_PER_CPU-unset} $TMPDIR $MINE $CUDA_VISIBLE_DEVICES"'
    box.assign(
        7,
        launch("cat noise; echo ran >> count", "a"),
        launch(f"{show} >&2; exit 3", "b", environment="e", gpus=2),
    )

    twins = [box.start(python39(), SLURM_JOB_ID="41", CUDA_VISIBLE_DEVICES="5,2") for _ in "ab"]

    assert sorted(twin.wait() for twin in twins) == [1, 4]
    assert "has been claimed before" in "".join(twin.stderr.read() for twin in twins)
    assert (box.root / "count").read_text() == "ran\n"
    assert box.log(7, 0) == noise
    assert box.log(7, 1, "err").decode() == f"41 unset {box.temp} yes 5,2\n"
    story = [(n["type"], n.get("member", n.get("writer"))) for n in box.notices()]
    assert list(dict.fromkeys(story)) == [
        ("here", None),
        *[(kind, member) for member in (0, 1) for kind in ("started", "chunk", "ended")],
        ("released", None),
        ("farewell", None),
    ]
    assert story.index(("ended", 0)) > max(i for i, n in enumerate(story) if n == ("chunk", 0))
    assert box.is_clear()
    assert not (other.path / folder.CLAIM).exists()


def test_a_pilot_serves_through_torn_and_repeated_orders_until_it_is_dismissed(make_box):
    box = make_box(cpus=1, mem_mib=64, time_s=1000, beat_s=0.05)
    pilot = box.start()
    here = box.wait_for("here", session="first")
    assert (here["facts"]["cpus"], here["facts"]["mem_mib"]) == (1, 64)
    assert 0 < here["left_s"] <= 940
    until(lambda: box.wait_for("beat")["left_s"] < here["left_s"], "a later heartbeat")

    order = box.assign(1, launch("echo ran >> count"))
    box.wait_for("released", allocation=1)
    box.write(b'nonsense\n[1]\n{"type":"assign"}\n{"type":"new"}\n{"type":"recall","allo')
    box.segment += 1
    box.say({"type": "greeting", "session": "second"}, order)
    follow = "echo first; until [ -e go ]; do sleep 0.01; done; echo other > /dev/stdout"
    box.assign(2, launch(follow))
    until(lambda: box.log(2) == b"first\n", "the log of a running task")
    box.say({"type": "dismissal"})
    box.assign(3, launch("echo ran >> count"))
    box.wait_for("released", allocation=3)
    (box.root / "go").touch()

    assert pilot.wait() == 0
    assert box.log(2) == b"other\n"
    assert (box.root / "count").read_text() == "ran\n"
    assert box.notices("here", session="second")
    assert box.notices()[-1]["reason"] == "dismissed"
    assert folder.orders_segments(os.listdir(box.path)) == [1]
    assert box.is_clear()


def test_a_pilot_preempts_its_tasks_before_its_end(make_box):
    box = make_box(time_s=4)
    rule = {"signal": "USR1", "before_s": 1, "exit_code": 85}
    saves = "trap 'echo saved; exit 85' USR1; while :; do sleep 0.02; done"
    box.assign(1, launch(saves, "a", checkpoint=rule), launch("true", "b"))
    box.assign(2, launch("trap '' TERM; " + WAITS.format("deaf"), "c"))

    assert box.start().wait() == 0
    assert {(n["allocation"], n["outcome"]) for n in box.notices("ended")} == {
        (1, "preempted"),
        (2, "preempted"),
    }
    assert (box.log(1), box.log(2)) == (b"saved\n", b"begun\n")
    assert box.notices()[-1]["reason"] == "deadline"
    assert box.is_clear()


def test_a_pilot_that_hears_nothing_leaves(make_box):
    box = make_box(patience_s=0.2)
    assert box.start().wait() == 0
    assert box.notices()[-1]["reason"] == "idle"


def test_tasks_that_die_with_the_job_get_no_end(make_box):
    box = make_box()
    box.assign(1, launch("exit 9", "a"))
    box.assign(2, launch(WAITS.format("first"), "b"))
    box.assign(3, launch("trap 'echo bye; exit 0' TERM; " + WAITS.format("second"), "c"))
    pilot = box.start()
    first, _ = box.pid_in("first"), box.pid_in("second")
    box.wait_for("released", allocation=1)

    os.kill(first, signal.SIGTERM)  # The engine gets to a task before it gets to the relay.
    until(lambda: not alive(first))
    pilot.terminate()

    assert pilot.wait() == 128 + signal.SIGTERM
    assert [n["allocation"] for n in box.notices("ended") + box.notices("released")] == [1, 1]
    assert (box.log(2), box.log(3)) == (b"begun\n", b"begun\nbye\n")
    assert box.notices()[-1]["reason"] == "signal"
    assert box.is_clear()


def test_a_signal_that_reaches_the_relay_last_is_not_taken_for_finished_work(make_box):
    box = make_box(allocation=1)
    box.assign(1, launch("echo $$ > pid; exec sleep 600"))
    relay = box.start()
    os.kill(box.pid_in("pid"), signal.SIGTERM)
    until(lambda: len(box.processes()) <= 2, "only the relay and its keeper to be left")
    relay.terminate()
    relay.wait()
    # On a busy machine, the signal may come too late to count as the cause.
    assert box.notices("farewell")[0]["reason"] == ("done" if box.notices("ended") else "signal")


def test_nothing_outlives_a_relay_that_is_killed(make_box):
    box = make_box()
    box.assign(1, launch("setsid sleep 600 & " + WAITS.format("pid")))
    pilot = box.start()
    box.pid_in("pid")
    pilot.kill()
    until(box.is_clear, "its processes and its spool to go")


def test_the_next_relay_clears_up_after_a_job_that_was_killed_whole(make_box):
    killed, lives, later = make_box(), make_box("job.1"), make_box("job.2", idle_s=0)
    killed.assign(1, launch(WAITS.format("pid")))
    killed.start()
    killed.pid_in("pid")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        procs.send(killed.processes(), number)
    until(lambda: not killed.processes())
    (left,) = killed.temp.glob("rota-relay-*")

    lives.start()
    lives.wait_for("here")
    assert later.start().wait() == 0
    (spared,) = killed.temp.iterdir()
    assert spared != left
    lives.relays[0].terminate()


def test_the_death_of_the_runner_is_reported(make_box):
    box = make_box(allocation=1)
    box.assign(1, launch(WAITS.format("pid")))
    job = box.start()
    box.pid_in("pid")
    os.kill(box.wait_for("here")["facts"]["pid"], signal.SIGKILL)

    assert job.wait() == 5
    assert job.stderr.read() == "rota: Its runner died.\n"
    assert box.notices()[-1]["reason"] == "broken"
    assert box.is_clear()


def test_closing_the_mailbox_ends_what_runs(make_box):
    box = make_box()
    box.assign(1, launch(WAITS.format("pid")))
    pilot = box.start()
    box.pid_in("pid")
    (box.path / folder.TERMS).unlink()
    assert pilot.wait() == 4
    assert box.is_clear()

    shutil.rmtree(box.path)
    late = box.start()
    assert late.wait() == 4
    assert "has been closed" in late.stderr.read()
