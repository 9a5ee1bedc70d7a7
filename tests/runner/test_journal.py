"""The journal on disk, also when the disk is full."""

import errno
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.runner import journal
from tests.runner.driver import Driver
from tests.support import needs
from tests.support.waiting import until

CUT = "\n[rota: output was cut here, since its disk is nearly full]\n"


@given(st.lists(st.text(max_size=40), min_size=1, max_size=12), st.data())
def test_reading_from_any_record_stops_at_a_torn_tail(messages, data):
    records = [{"type": "ended", "message": message} for message in messages]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "SEGMENT_BYTES", 150)
        writer, ends = journal.Journal(folder), [0]
        for record in records:
            ends.append(writer.append(record))
            writer.flush()
        writer.close()
        tail = data.draw(st.sampled_from([b"", b'{"type":"sta', b'{"type":"ended"}', b"\0\0\n"]))
        with max(Path(folder).iterdir()).open("ab") as file:
            file.write(tail)
        skip = data.draw(st.integers(0, len(records)))
        writer.trim(ends[skip])
        assert journal.read(folder, ends[skip]) == (records[skip:], ends[-1])
        assert journal.size(folder) == ends[-1] + len(tail)


def fill(disk):
    with pytest.raises(OSError, match=str(errno.ENOSPC)):
        (disk / "ballast").write_bytes(bytes(2**21))


def full_journal(runner, disk):
    running = runner.assign(runner.launch("echo $$ > pid; until [ -e go ]; do sleep 0.01; done"))
    runner.pid_in("pid")
    fill(disk)
    for number in range(1000, 1200):  # More records than the journal's last block holds.
        runner.send("recall", allocation=number)
    runner.until(lambda: runner.facts["problem"])
    waiting = runner.assign(runner.launch("touch ran"))
    (runner.dir / "go").touch()
    assert not runner.spool.read(0)[0][200:]
    assert "No space left" in runner.facts["problem"]
    assert not (runner.dir / "ran").exists()
    (disk / "ballast").unlink()
    for number in (running, waiting):
        assert runner.record("ended", number)["outcome"] == "succeeded"
        runner.record("released", number)
    assert runner.facts["problem"] is None
    assert len(runner.records) == 206
    assert runner.spool.read(0) == (runner.records, runner.offset)


def full_logs(runner, disk):
    fill(disk)
    stopped = runner.assign(runner.launch("touch ran"))
    runner.until(lambda: runner.facts["problem"])
    runner.send("stop", allocation=stopped, member=0)
    assert runner.record("ended", stopped)["outcome"] == "cancelled"
    runner.until(lambda: not runner.facts["problem"])
    waiting = runner.assign(runner.launch("echo hello"))
    runner.until(lambda: runner.facts["problem"])
    (disk / "ballast").unlink()
    assert runner.record("ended", waiting)["outcome"] == "succeeded"
    assert not (runner.dir / "ran").exists()
    flood = runner.run(["head", "-c", "2M", "/dev/zero"])
    assert "disk that holds it" in flood["message"]
    assert flood["out"].endswith(CUT)


def many_logs(runner, disk):
    logs = [runner.run("printf %20000s x")["out"] for _ in range(80)]
    assert (logs[0], logs[-1]) == (f"{'x':>20000}", CUT)
    assert all(log == logs[0] or log.endswith(CUT) for log in logs)
    assert shutil.disk_usage(disk).free >= 100_000
    # Room that comes back is used again.
    shutil.rmtree(runner.logs / "1")
    assert runner.run("echo again")["out"] == "again\n"


def neighbouring_logs(runner, disk):
    gate = "until [ -e go ]; do sleep 0.01; done"
    calm = runner.launch(f"printf %100000s x; touch wrote; {gate}; echo end")
    number = runner.assign(calm)
    until((runner.dir / "wrote").exists)
    assert runner.run("head -c 5M /dev/zero")["out"].endswith(CUT)
    (runner.dir / "go").touch()
    assert "message" not in runner.record("ended", number)
    assert (runner.logs / f"{calm['log']}.out").read_text() == f"{'x':>100000}end\n"


def crowded_logs(runner, disk):
    """Something else has taken most of the disk."""
    (disk / "ballast").write_bytes(bytes(800_000))
    assert runner.run("echo brief")["out"] == "brief\n"
    assert runner.run("printf %100000s x")["out"] == " " * 2**16 + CUT


def on_small_disk(scenario, folder):
    disk = Path(folder, "disk")
    where = "spool" if scenario == "full_journal" else "logs"
    runner = Driver(Path(folder), **{where: disk / where})
    try:
        runner.connect()
        globals()[scenario](runner, disk)
        assert not runner.complaints
    finally:
        runner.close()


@pytest.mark.parametrize(
    "scenario", ["full_journal", "full_logs", "many_logs", "neighbouring_logs", "crowded_logs"]
)
def test_a_small_disk(tmp_path, scenario):
    (tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"'
    inside = [needs.program("unshare"), "-Urm", "sh", "-c", mount, tmp_path / "disk"]
    if subprocess.run([*inside, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    code = "import sys, tests.runner.test_journal as t; t.on_small_disk(*sys.argv[1:])"
    command = [*inside, sys.executable, "-c", code, scenario, tmp_path]
    subprocess.run(command, cwd=needs.ROOT, check=True)
