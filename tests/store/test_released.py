"""What a released version stored opens whole, and its work carries on."""

import getpass
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rota.formats.config import read_config
from rota.store.copies import verify
from rota.store.database import migrations

RELEASED = Path(__file__).with_name("released")
HOMES = sorted(path for path in RELEASED.iterdir() if path.is_dir())
FIRST_JOBS = [
    ("failed", 0, {"succeeded": 2, "failed": 1, "skipped": 1}),
    ("held", 1, {"held": 5}),
    ("queued", 0, {"waiting": 1}),
]


def load(rota, dump):
    script = dump.read_text().replace("/home/ana/lab", str(rota.work))
    for quote in "'\"":
        script = script.replace(f"{quote}ana{quote}", f"{quote}{getpass.getuser()}{quote}")
    with closing(sqlite3.connect(rota.home / "rota.db")) as database:
        database.executescript(script)
    verify(str(rota.home / "rota.db"), dump.name)


def check_first_jobs_carry_on(rota):
    jobs = [(job["state"], job["version"], job["counts"]) for job in rota.json("status", 1, 2, 3)]
    assert jobs == FIRST_JOBS
    assert [one["state"] for one in rota.json("allocs", 1)].count("failed") == 2
    rota.write("mended", "")
    rota("retry", 1)
    rota("release", 2)
    rota("wait", 1, 2, 3)
    [task] = rota.json("tasks", "1/square:1")
    assert [attempt["outcome"] for attempt in task["attempts"]] == ["exit", "exit", "succeeded"]
    assert rota("logs", "1/square:1").stdout == "4\n"


def test_a_database_of_the_first_format_carries_on(rota):
    load(rota, RELEASED / "1.sql")
    check_first_jobs_carry_on(rota)


def test_the_present_format_has_a_home():
    assert HOMES[-1].name == str(len(migrations())), "write one with scripts/released-home"


@pytest.mark.parametrize("home", HOMES, ids=lambda path: f"format {path.name}")
def test_a_home_opens_whole_and_carries_on(rota, home):
    shutil.copytree(home, rota.home, dirs_exist_ok=True)
    load(rota, home / "rota.sql")
    config = read_config(str(rota.home / "config.toml"))
    assert (config.output_limit_mib, config.sharing.half_life_s) == (100, 2 * 86400)
    assert config.providers["local"].resources == {"matlab": 2}
    assert config.sharing.users["ben"].group == "vision"
    assert config.sharing.groups["vision"].limits.cpus == 16
    assert config.sharing.namespaces["teaching"].running == 1
    assert config.peers["bio"].trust == 1
    assert config.retention.log_mib == (None if home.name == "2" else 20 * 1024)

    # Only the journal knows how these ended.
    rota("wait", 5, expect=1)
    outcomes = [[one["outcome"] for one in task["attempts"]] for task in rota.json("tasks", 5)]
    assert outcomes == [["succeeded"], ["exit"]]
    assert rota("logs", 5).stdout == "late 0\nlate 1\n"
    assert [token["name"] for token in rota.json("token", "list")] == ["bench"]

    [wide] = rota.json("status", 4)
    assert wide["counts"] == {"succeeded": 2, "held": 3 if home.name == "2" else 999}
    rota("release", "4/s3")
    rota("wait", "4/s3")
    assert rota("logs", "4/s1", "4/s3").stdout == "s1\ns3\n"
    check_first_jobs_carry_on(rota)
