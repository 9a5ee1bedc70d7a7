"""`rota server backup` and `restore`."""

import asyncio
import gzip
import os
import shutil
import stat
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from rota.model.commit import Commit
from rota.model.errors import InputError, UnavailableError
from rota.model.home import Home
from rota.model.mailbox import MailboxRecord
from rota.service.assembly import running_service
from rota.service.backups import archive, making
from rota.service.backups.making import back_up
from rota.service.backups.restoring import restore
from rota.store.store import Store
from tests.store.history import Past
from tests.support.waiting import alive, until


@pytest.fixture
def past(tmp_path):
    past = Past(tmp_path / "home")
    past.ran(2, output=b"hello")
    Path(past.home.config_file).write_text("# then\n")
    Path(past.home.dir, "server.pem").write_text("certificate")
    yield past
    past.store.close()


@pytest.fixture
def backup(past, tmp_path):
    return Path(back_up(past.home, str(tmp_path / "saved.tgz"), logs=True, replace=False).path)


def files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in found if path.stat().st_size
    }


def test_a_running_queue_goes_back_to_its_backup(rota):
    rota("run", "--", "echo", "first")
    rota.submit("--wrap", "echo $$ >> pids; until [ -e go ]; do sleep 0.05; done")
    pids = rota.work / "pids"
    until(
        lambda: (
            rota.json("status", 2)[0]["state"] == "running" and pids.exists() and pids.read_text()
        )
    )
    made = rota.json("server", "backup", "saved.tgz")
    assert (made["jobs"], made["unfinished"], made["holds"]) == (2, 1, ["database", "config"])
    assert stat.S_IMODE((rota.work / "saved.tgz").stat().st_mode) == 0o600
    rota("run", "--", "echo", "later")

    assert "rota server stop" in rota("server", "restore", "saved.tgz", expect=2).stderr
    rota("server", "stop")
    assert "--stop-tasks" in rota("server", "restore", "saved.tgz", expect=2).stderr
    assert alive(first := int(pids.read_text()))
    done = rota.json("server", "restore", "saved.tgz", "--stop-tasks")
    assert not alive(first)
    with closing(Store(f"{done['replaced']}/rota.db")) as replaced:
        assert replaced.job(3)
    assert b"later\n" in files(done["replaced"]).values()

    rota.write("go", "")
    rota("wait", 2)
    [task] = rota.json("tasks", 2)
    assert [attempt["outcome"] for attempt in task["attempts"]] == ["lost", "succeeded"]
    assert rota("logs", 1).stdout == "first\n"
    assert "not in the backup" in rota("show", 3, expect=2).stderr
    assert rota.submit("--", "true") == done["next_job"] == 4


def test_a_backup_with_logs_makes_a_whole_home_elsewhere(past, backup, tmp_path):
    home = Home(str(tmp_path / "new"), str(tmp_path / "settings/config.toml"))
    done = restore(home, str(backup), stop_tasks=False)
    assert (done.jobs, done.replaced) == (1, None)
    assert done.next_job > 1000, "nothing tells how many jobs came after the backup"
    assert files(home.logs) == files(past.logs)
    assert Path(home.config_file).read_text() == "# then\n"
    assert Path(home.dir, "server.pem").read_text() == "certificate"
    with closing(Store(home.database)) as store:
        assert store.whole_job(store.job(1)) == past.store.whole_job(past.store.job(1))
        assert store.identity() == past.store.identity()
    assert stat.S_IMODE(os.stat(home.database).st_mode) == 0o600


def test_a_damaged_database_and_a_later_config_are_kept(past, backup):
    past.store.close()
    past.database.write_bytes(b"ruin")
    Path(past.home.config_file).write_text("# now\n")
    done = restore(past.home, str(backup), stop_tasks=False)
    assert Path(done.replaced, "rota.db").read_bytes() == b"ruin"
    assert Path(past.home.config_file).read_text() == "# now\n"
    assert Path(done.other_config).read_text() == "# then\n"
    with closing(Store(past.home.database)) as store:
        assert store.job(1)


def test_the_logs_of_another_homes_jobs_are_set_aside(past, tmp_path):
    other = Past(tmp_path / "other")
    other.ran(output=b"not ours")
    other.store.close()
    saved = back_up(past.home, str(tmp_path), logs=False, replace=False)
    done = restore(other.home, saved.path, stop_tasks=False)
    assert other.logged() == []
    assert b"not ours" in files(done.replaced).values()


def test_so_are_those_of_attempts_that_came_later(past, tmp_path):
    saved = back_up(past.home, str(tmp_path), logs=False, replace=False)
    past.log(1, attempt=2).write_text("later")
    past.store.close()
    done = restore(past.home, saved.path, stop_tasks=False)
    assert list(files(past.logs).values()) == [b"hello"]
    assert b"later" in files(done.replaced).values()


def test_logs_that_have_grown_stay_and_missing_ones_come_back(past, tmp_path):
    past.ran(output=b"begun")
    saved = back_up(past.home, str(tmp_path), logs=True, replace=False)
    past.log(1).unlink()
    past.log(2).write_text("begun and ended")
    past.store.close()
    restore(past.home, saved.path, stop_tasks=False)
    assert [past.log(job).read_text() for job in (1, 2)] == ["hello", "begun and ended"]


def test_a_restore_that_is_interrupted_keeps_servers_out_and_forgets_no_id(
    past, backup, tmp_path, monkeypatch
):
    past.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    later = past.ran()
    folder = shutil.copytree(past.home.dir, tmp_path / "crashed")
    crashed = Home(str(folder), f"{folder}/config.toml")
    rename = os.replace

    def interrupted(source, to):
        if to == crashed.database:
            raise KeyboardInterrupt
        rename(source, to)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        restore(crashed, str(backup), stop_tasks=False)
    monkeypatch.undo()
    with pytest.raises(UnavailableError, match="interrupted"):
        asyncio.run(running_service(crashed, past.config).__aenter__())
    assert restore(crashed, str(backup), stop_tasks=False).next_job == later + 1
    assert not os.path.exists(crashed.half_restored)


def test_a_calling_machine_is_sent_away_only_if_it_has_got_ahead_of_the_backup(past, tmp_path):
    def heard(offset, *names, **more):
        fields = {"provider": "runners", "offset": offset, **more}
        past.store.commit(
            Commit(mailboxes=[MailboxRecord(name=n, machine=n, **fields) for n in names])
        )

    heard(10, "quiet", "busy")
    heard(10, "by a folder", folder="/mail")
    saved = back_up(past.home, str(tmp_path), logs=False, replace=False)
    heard(20, "busy")
    heard(20, "by a folder", folder="/mail")
    past.store.close()
    restore(past.home, saved.path, stop_tasks=False)
    with closing(Store(past.home.database)) as store:
        assert [one.name for one in store.mailboxes("runners") if one.farewell] == ["busy"]


def test_a_stopped_servers_home_is_only_read_since_its_disk_may_be_full(past, tmp_path):
    past.store.close()
    before = sorted(os.listdir(past.home.dir))
    assert back_up(past.home, str(tmp_path), logs=False, replace=False).jobs == 1
    assert sorted(os.listdir(past.home.dir)) == before


def test_hidden_folders_among_the_logs_do_not_spoil_a_backup(past, tmp_path):
    (hidden := past.log(1).parent / ".ipynb_checkpoints").mkdir()
    (hidden / "0.1.out").write_text("an editor's")
    saved = back_up(past.home, str(tmp_path), logs=True, replace=False)
    home = Home(str(tmp_path / "new"), str(tmp_path / "new/config.toml"))
    restore(home, saved.path, stop_tasks=False)
    assert list(files(home.logs).values()) == [b"hello"]


def test_what_a_killed_backup_left_is_cleared_but_not_what_one_is_writing(past, tmp_path):
    killed, busy = tmp_path / ".rota-backup-aaaaaaaa", tmp_path / ".rota-backup-bbbbbbbb"
    for folder in (killed, busy):
        folder.mkdir()
        (folder / "rota.db").write_text("a copy")
    os.utime(killed, (0, 0))
    back_up(past.home, str(tmp_path), logs=False, replace=False)
    assert list(tmp_path.glob(".rota-*")) == [busy]


def test_only_a_backup_is_replaced_and_only_when_asked(past, backup):
    before = backup.read_bytes()
    with pytest.raises(InputError, match="--force"):
        back_up(past.home, str(backup), logs=False, replace=False)
    assert backup.read_bytes() == before
    with pytest.raises(InputError, match="not a backup"):
        back_up(past.home, past.home.config_file, logs=False, replace=True)
    with pytest.raises(InputError, match="must exist"):
        back_up(past.home, f"{backup}.d/saved.tgz", logs=False, replace=False)
    back_up(past.home, str(backup), logs=False, replace=True)
    with tarfile.open(backup) as saved:
        assert saved.getnames() == ["backup.json", "rota.db", "config.toml", "server.pem"]


def test_a_database_on_a_network_filesystem_is_saved_too(tmp_path, monkeypatch):
    monkeypatch.setattr(making, "on_network", lambda _: True)
    home = Home(str(tmp_path), "none")
    with closing(Store(home.database, on_network=True)):
        assert back_up(home, str(tmp_path), logs=True, replace=False).jobs == 0


def repacked(backup, **entries):
    for name, data in entries.items():
        backup.with_name(name).write_bytes(data)
    with backup.open("wb") as file:
        manifest = archive.Manifest(version="1", made=0, logs=False)
        archive.write(file, manifest, [(NAMES[n], str(backup.with_name(n))) for n in entries])


def with_a_zeroed_page(backup):
    with tarfile.open(backup) as saved:
        whole = saved.extractfile("rota.db").read()
    repacked(backup, database=whole[:-4096] + bytes(4096))


NAMES = {"database": "rota.db", "escape": "logs/1/../../../escaped"}
SPOILED = {
    "cut": (lambda b: b.write_bytes(b.read_bytes()[:-200]), "damaged"),
    "checksum": (lambda b: b.write_bytes(b.read_bytes()[:-8] + bytes(8)), "damaged"),
    "page": (with_a_zeroed_page, "damaged"),
    "empty database": (lambda b: repacked(b, database=b""), "damaged"),
    "no database": (repacked, "damaged"),
    "stray name": (lambda b: repacked(b, escape=b"x"), "which no backup does"),
    "empty": (lambda b: b.write_bytes(b""), "not a backup"),
    "text": (lambda b: b.write_bytes(gzip.compress(b"hello")), "not a backup"),
    "missing": (Path.unlink, "cannot read"),
}


@pytest.mark.parametrize("kind", SPOILED)
def test_a_spoiled_backup_changes_nothing(past, backup, kind):
    spoil, said = SPOILED[kind]
    spoil(backup)
    past.store.close()
    before = files(past.home.dir)
    with pytest.raises(InputError, match=said):
        restore(past.home, str(backup), stop_tasks=False)
    assert files(past.home.dir) == before
