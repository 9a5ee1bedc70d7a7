"""Copies of a database: making one while its server writes, and fitting one to take its place."""

import filecmp
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from msgspec import json

from rota.model.commit import Counters
from rota.model.errors import UnavailableError
from rota.model.mailbox import MailboxRecord
from rota.store import damage
from rota.store.connections import connect, connect_to_read
from rota.store.database import check_version, migrations, open_database
from rota.store.pruning import RESTORE

_COPY_WITHIN_S = 20


class Contents(NamedTuple):
    jobs: int
    unfinished: int


class Issued(NamedTuple):
    """What a database has given out."""

    counters: Counters
    identity: str | None
    """The first format has none."""
    receipts: dict[str, int]
    """How much of each mailbox's notices it has said that it has."""


def copy_database(path: str, copy: str, on_network: bool) -> None:
    """As of one commit, in a single file. The database is only read."""
    if on_network:
        _copy_between_commits(path, copy)
        return
    damage.check_files(path)
    if _copy_at_rest(path, copy):
        return
    with _reporting(path), closing(connect_to_read(path)) as source, closing(connect(copy)) as made:
        made.execute("PRAGMA synchronous = OFF")
        source.backup(made)


def _copy_at_rest(path: str, copy: str) -> bool:
    """With no WAL, nobody has it open. Even to read it, SQLite would need room on its disk."""
    if os.path.exists(wal := f"{path}-wal") or os.path.exists(f"{path}-journal"):
        return False
    shutil.copyfile(path, copy)
    filecmp.clear_cache()
    if not os.path.exists(wal) and filecmp.cmp(path, copy, shallow=False):
        return True
    os.unlink(copy)
    return False


def _copy_between_commits(path: str, copy: str) -> None:
    """There a database has no locks. A copy is sound if it still matches after a quiet moment."""
    give_up = time.monotonic() + _COPY_WITHIN_S
    while time.monotonic() < give_up:
        shutil.copyfile(path, copy)
        committing = False
        with suppress(FileNotFoundError), open(f"{path}-journal", "rb") as journal:
            committing = any(journal.read(8))
        filecmp.clear_cache()
        if not committing and filecmp.cmp(path, copy, shallow=False):
            return
        time.sleep(0.05)
    raise UnavailableError(
        "the database is on a network filesystem, and changes too fast to be copied.",
        "Try again when fewer tasks are ending.",
    )


def verify(copy: str, called: str) -> Contents:
    """Read all of a copy. Errors speak of it by the name that it is `called`."""
    with _reporting(called), closing(connect(copy, on_network=True)) as db:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        if not check_version(db, called, len(migrations())):
            raise damage.DamagedError.of(called, "it is empty")
        damage.check_everything(db, called)
        jobs, finished = db.execute("SELECT count(*), count(finished) FROM jobs").fetchone()
    return Contents(jobs, jobs - finished)


def issued_by(path: str, on_network: bool) -> Issued | None:
    """None if it is missing, or too damaged to tell. Nothing is written to it."""
    try:
        damage.check_files(path)
        with closing(connect_to_read(path, on_network)) as db:
            counters = Counters(*db.execute("SELECT * FROM counters").fetchone())
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'identity'").fetchone():
                return Issued(counters, None, {})
            rows = db.execute("SELECT data FROM mailboxes")
            mailboxes = (json.decode(data, type=MailboxRecord) for (data,) in rows)
            receipts = {mailbox.name: mailbox.offset for mailbox in mailboxes}
            return Issued(counters, db.execute("SELECT id FROM identity").fetchone()[0], receipts)
    except (sqlite3.Error, UnavailableError, *damage.UNDECODABLE):
        return None


def adopt(copy: str, on_network: bool, counters: Counters) -> set[int]:
    """Bring a verified copy up to date, as small as it can be. Gives the ids of its jobs."""
    with _reporting(copy), closing(open_database(copy, on_network, migrations())) as db:
        db.execute(
            "INSERT INTO expired_jobs SELECT job + 1, ?1, ?2 FROM counters WHERE job < ?1",
            (counters.job, RESTORE),
        )
        db.execute("UPDATE counters SET job = ?, allocation = ?, pilot = ?", counters)
        db.execute("UPDATE jobs SET log_bytes = NULL WHERE log_bytes")
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute("VACUUM")
        return {job for (job,) in db.execute("SELECT id FROM jobs")}


@contextmanager
def _reporting(path: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if damage.is_of_pages(error):
            raise damage.DamagedError.of(path, str(error)) from None
        raise UnavailableError(
            f"cannot copy the database {path}: {error}.", "If a disk is full, make room."
        ) from None
