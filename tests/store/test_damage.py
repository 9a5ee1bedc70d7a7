"""A damaged database is reported, and never written to."""

import getpass
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rota.model.commit import Commit, Counters
from rota.service.backups.making import back_up
from rota.store.damage import DamagedError, check_not_emptied, mark
from rota.store.database import PAGE_BYTES as PAGE
from rota.store.database import migrations, open_database
from rota.store.store import Store
from tests.store.history import Past
from tests.support.waiting import alive, until

REPORTED = r"(?s)is damaged: .*rota server restore"


@pytest.fixture
def past(tmp_path):
    past = Past(tmp_path / "past")
    past.ran(3, output=b"hello", job={"owner": getpass.getuser()})
    past.sweep(2, job={"held": True})
    yield past
    past.store.close()


@pytest.fixture
def database(past):
    past.store.close()
    return past.database


def contents(database):
    files = (database, Path(f"{database}-wal"))
    return [file.read_bytes() if file.exists() else b"" for file in files]


def overwrite(database, offset, data):
    with database.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def offset_of(database, table):
    with closing(sqlite3.connect(database)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,))
    return (page - 1) * PAGE


def zero(database, table):
    overwrite(database, offset_of(database, table), bytes(PAGE))


def change(database, statement):
    with closing(sqlite3.connect(database)) as db, db:
        db.execute(statement)


DAMAGE = {
    "its first bytes": lambda db: overwrite(db, 0, b"garbage"),
    "the rest of its header": lambda db: overwrite(db, 16, b"\xff" * 84),
    "its schema": lambda db: overwrite(db, 100, bytes(PAGE - 100)),
    "half of it gone": lambda db: os.truncate(db, db.stat().st_size // PAGE // 2 * PAGE),
    "its last bytes gone": lambda db: os.truncate(db, db.stat().st_size - 100),
    "a page of the queue": lambda db: zero(db, "jobs"),
    "a torn record": lambda db: change(db, "UPDATE specs SET data = substr(data, 1, 20)"),
    "a record of another kind": lambda db: change(db, "UPDATE jobs SET data = x'5b5d'"),
    "a lost record": lambda db: change(db, "DELETE FROM specs"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_that_a_start_meets_is_reported_and_left(database, kind):
    DAMAGE[kind](database)
    before = contents(database)
    with pytest.raises(DamagedError, match=REPORTED), closing(Store(str(database))) as store:
        store.snapshot()
    assert contents(database) == before


@pytest.mark.parametrize("kind", ["emptied", "removed", "overwritten", "a page"])
def test_the_wal_that_a_crash_left_is_neither_dropped_nor_folded_in(past, tmp_path, kind):
    past.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    past.store.commit(Commit(counters=Counters(9, 9)))
    [(page,)] = past.sql("SELECT rootpage FROM sqlite_master WHERE name = 'machines'")
    database = Path(shutil.copy(past.database, tmp_path))
    shutil.copy(f"{past.database}-wal", tmp_path)
    match kind:
        case "emptied":
            os.truncate(database, 0)
        case "removed":
            database.unlink()
        case "overwritten":
            overwrite(database, 0, bytes(PAGE))
        case "a page":
            overwrite(database, (page - 1) * PAGE, bytes(PAGE))
    before = contents(database)
    with pytest.raises(DamagedError, match=REPORTED), closing(Store(str(database))) as store:
        store.snapshot()
    assert contents(database) == before


def test_an_empty_file_is_new_only_in_a_home_without_a_past(past, database):
    os.truncate(database, 0)
    with pytest.raises(DamagedError, match=REPORTED):
        check_not_emptied(str(database), past.home.runners, past.home.logs)
    shutil.rmtree(past.logs / "1")
    check_not_emptied(str(database), past.home.runners, past.home.logs)


def test_it_is_not_upgraded_or_backed_up(past, database, tmp_path):
    zero(database, "history")
    before = contents(database)
    with pytest.raises(DamagedError, match=REPORTED):
        open_database(str(database), False, [*migrations(), "CREATE TABLE later (x);"])
    (folder := tmp_path / "backups").mkdir()
    with pytest.raises(DamagedError, match=REPORTED):
        back_up(past.home, str(folder), logs=False, replace=False)
    assert (contents(database), list(folder.iterdir())) == (before, [])


def test_a_bad_record_of_a_finished_job_fails_only_what_reads_it(database):
    change(database, "UPDATE jobs SET data = substr(data, 1, 20) WHERE id = 1")
    with closing(Store(str(database))) as store:
        with pytest.raises(DamagedError, match=REPORTED):
            store.job(1)
        with pytest.raises(DamagedError, match=REPORTED):
            store.latest_finished_jobs(["succeeded"], namespace="default")
        store.commit(Commit(counters=Counters(9, 9)))
        assert [job.record.id for job in store.snapshot().jobs] == [2]


def test_after_a_bad_page_nothing_is_written_until_the_file_is_whole(database):
    whole = database.read_bytes()
    zero(database, "attempts")
    with closing(Store(str(database))) as store:
        with pytest.raises(DamagedError):
            store.attempts_at(1, 0, 0)
        with pytest.raises(DamagedError):
            store.commit(Commit(counters=Counters(9, 9)))
    with pytest.raises(DamagedError, match=REPORTED):
        Store(str(database))
    database.write_bytes(whole)
    with closing(Store(str(database))) as store:
        assert store.attempts_at(1, 0, 0)


def test_a_fault_that_has_passed_locks_nobody_out(database):
    mark(str(database), "a read went wrong once")
    with closing(Store(str(database))) as store:
        assert store.job(1)
    assert not Path(f"{database}-damaged").exists()


def test_a_server_that_meets_a_bad_page_says_so_and_stays_down(rota, past, database):
    zero(database, "attempts")
    shutil.copytree(past.home.dir, rota.home, dirs_exist_ok=True)
    database = rota.home / "rota.db"
    assert len(rota.json("status")) == 2
    pid = rota.server_pid()

    assert "rota server restore" in rota("tasks", 1, expect=3).stderr
    before = contents(database)
    until(lambda: not alive(pid), "the server to stop")
    assert "rota server restore" in rota("status", expect=3).stderr
    assert contents(database) == before
    assert "Traceback" not in rota.server_log()

    for file in rota.home.glob("rota.db*"):
        file.rename(rota.work / file.name)
    assert rota.submit("--", "true") == 2, "job 1 has left logs"
