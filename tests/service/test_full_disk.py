import pytest

from tests.support import disks
from tests.support.rota import Rota
from tests.support.waiting import until

CUT = "[rota: output was cut here, since its disk is nearly full]\n"


@pytest.fixture
def cramped(tmp_path):
    """A rota whose home is a filesystem of 8 MiB."""
    with disks.small_disk(tmp_path / "home", 8), Rota.inside(tmp_path) as rota:
        yield rota


def test_a_full_disk_acknowledges_nothing_and_loses_nothing(cramped):
    rota = cramped
    wait = 'touch "began.$ROTA_INDEX"; until [ -e go ]; do sleep 0.02; done; echo x >> ran'
    job = rota.submit("--array", "0-5", "--wrap", wait)
    until(lambda: rota.json("status")[0]["counts"].get("running") == 2)
    server = rota.server_pid()
    disks.fill(rota.home / "filler")

    refused = rota("submit", "--", "true", expect=3)
    assert "full" in refused.stderr
    rota.write("go", "")
    until(lambda: (rota.work / "ran").exists() and len((rota.work / "ran").read_text()) == 4)
    assert [one["id"] for one in rota.json("status")] == [job]

    (rota.home / "filler").unlink()
    rota("wait", job)
    assert [len(task["attempts"]) for task in rota.json("tasks", job)] == [1] * 6
    assert (rota.work / "ran").read_text() == "x\n" * 6
    assert rota.server_pid() == server


def test_a_task_that_floods_the_disk_harms_no_other_record(cramped):
    rota = cramped
    kept = rota.submit("--", "echo", "precious")
    rota("wait", kept)
    server = rota.server_pid()
    flood = rota.submit("--wrap", "echo first; head -c 100M /dev/zero")
    rota("wait", flood, expect=None)
    log = rota("logs", flood).stdout
    assert log.startswith("first\n")
    assert log.endswith(CUT)
    assert rota("run", "--", "echo", "after").stdout == "after\n"
    rota("purge", flood)
    assert (rota("logs", kept).stdout, rota.server_pid()) == ("precious\n", server)


def test_many_logs_together_leave_room_for_records(cramped):
    rota = cramped
    job = rota.submit("--array", "1-40", "--wrap", "head -c 300K /dev/zero || true")
    rota("wait", job)
    assert rota("logs", f"{job}:1").stdout == "\0" * 300 * 1024
    assert rota("logs", f"{job}:40").stdout.endswith(CUT)
    assert "nearly full" in rota("show", f"{job}:40").stdout
    rota("purge", job)
    assert rota("run", "--", "echo", "after").stdout == "after\n"
