"""What a released version stored opens whole, and its work carries on."""

import getpass
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

DUMPS = sorted(Path(__file__).with_name("released").glob("*.sql"))


@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: f"format {path.stem}")
def test_an_older_home_carries_on(rota, dump):
    script = dump.read_text().replace("/home/ana/lab", str(rota.work))
    for quote in "'\"":
        script = script.replace(f"{quote}ana{quote}", f"{quote}{getpass.getuser()}{quote}")
    with closing(sqlite3.connect(rota.home / "rota.db")) as database:
        database.executescript(script)

    jobs = [(job["state"], job["version"], job["counts"]) for job in rota.json("status")]
    assert jobs == [
        ("failed", 0, {"succeeded": 2, "failed": 1, "skipped": 1}),
        ("held", 1, {"held": 5}),
        ("queued", 0, {"waiting": 1}),
    ]
    assert [one["state"] for one in rota.json("allocs", 1)].count("failed") == 2
    rota.write("mended", "")
    rota("retry", 1)
    rota("release", 2)
    rota("wait", 1, 2, 3)
    [task] = rota.json("tasks", "1/square:1")
    assert [attempt["outcome"] for attempt in task["attempts"]] == ["exit", "exit", "succeeded"]
    assert rota("logs", "1/square:1").stdout == "4\n"
