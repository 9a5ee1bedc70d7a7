import sqlite3
import stat

import pytest

from rota.model.commit import Commit, Counters
from rota.model.errors import UnavailableError
from rota.model.records import HistoryRecord
from rota.store.database import migrations, open_database
from rota.store.filesystem import on_network
from rota.store.store import Store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a folder? with #odd %41 names" / "rota.db"


@pytest.fixture(autouse=True)
def made(path):
    path.parent.mkdir()


def version(path):
    with sqlite3.connect(path) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_a_new_database_is_private_and_has_the_newest_version(path):
    Store(str(path)).close()
    assert (version(path), stat.S_IMODE(path.stat().st_mode)) == (len(migrations()), 0o600)


def test_a_later_migration_keeps_what_was_stored(path):
    store = Store(str(path))
    store.commit(Commit(counters=Counters(7, 9)))
    store.close()
    later = [*migrations(), "ALTER TABLE counters ADD COLUMN token INTEGER DEFAULT 1;"]
    connection = open_database(str(path), False, later)
    assert connection.execute("SELECT * FROM counters").fetchall() == [(7, 9, 0, 1)]
    assert version(path) == len(later)


def test_a_migration_that_fails_changes_nothing(path):
    Store(str(path)).close()
    with pytest.raises(UnavailableError):
        open_database(str(path), False, [*migrations(), "DROP TABLE jobs; NONSENSE;"])
    assert version(path) == len(migrations())
    assert Store(str(path)).unfinished_jobs() == []


def newer(path):
    open_database(str(path), False, [*migrations(), "CREATE TABLE future (x);"]).close()


def damaged(path):
    path.write_bytes(b"not a database " * 100)


def foreign(path):
    sqlite3.connect(path).executescript("CREATE TABLE theirs (x);").connection.close()


@pytest.mark.parametrize(
    ("make", "said"), [(newer, "newer rota"), (damaged, "damaged"), (foreign, "other program")]
)
def test_a_database_that_is_not_for_this_version_is_refused_untouched(path, make, said):
    make(path)
    before = path.read_bytes()
    with pytest.raises(UnavailableError, match=said):
        Store(str(path))
    assert path.read_bytes() == before


def test_a_commit_is_stored_whole_or_not_at_all(path):
    store = Store(str(path))
    broken = HistoryRecord(1, None, None, 0, None, "no event")
    with pytest.raises(sqlite3.IntegrityError):
        store.commit(Commit(counters=Counters(5, 5), history=[broken]))
    assert store.snapshot().counters == Counters()


def test_there_is_no_wal_on_a_network_filesystem(path):
    Store(str(path)).close()
    store = Store(str(path), on_network=True)
    store.commit(Commit(counters=Counters(1, 1)))
    assert not list(path.parent.glob("*-wal"))
    assert store.snapshot().counters == Counters(1, 1)


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("/my home/ana", True), ("/my home/ana/ssd/x", False), ("/my homework", False)],
)
def test_the_nearest_mount_decides_whether_a_folder_is_on_the_network(tmp_path, folder, expected):
    mounts = tmp_path / "mounts"
    mounts.write_text(
        "/dev/a / ext4 rw 0 0\nsrv:/h /my\\040home nfs4 rw 0 0\n"
        "/dev/b /my\\040home/ana/ssd xfs rw 0 0\n"
    )
    assert on_network(folder, str(mounts)) is expected
