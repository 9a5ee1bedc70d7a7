"""Telling that a database is damaged, so that nothing is ever written to one that is."""

import os
import sqlite3
from contextlib import suppress
from typing import Self

import msgspec

from rota.model.access import TokenRecord
from rota.model.disk import size_of
from rota.model.errors import UnavailableError
from rota.model.job import JobSpec
from rota.model.machine_records import MachineRecord
from rota.model.mailbox import MailboxRecord
from rota.model.records import (
    AllocationRecord,
    AttemptRecord,
    ChunkRecord,
    JobRecord,
    StepRecord,
    TaskRecord,
    VersionRecord,
)
from rota.model.sharing import ConsumerRecord

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, TypeError)
_MAGIC = b"SQLite format 3\0"
_SMALLEST_PAGE = 512
_RECORDS: dict[str, type] = {
    "jobs": JobRecord,
    "specs": JobSpec,
    "steps": StepRecord,
    "chunks": ChunkRecord,
    "tasks": TaskRecord,
    "attempts": AttemptRecord,
    "allocations": AllocationRecord,
    "versions": VersionRecord,
    "machines": MachineRecord,
    "consumers": ConsumerRecord,
    "mailboxes": MailboxRecord,
    "tokens": TokenRecord,
}


class DamagedError(UnavailableError):
    """The database does not hold what was written to it."""

    finding = ""

    @classmethod
    def of(cls, path: str, finding: str) -> Self:
        error = cls(
            f"the database {path} is damaged: {finding}.",
            "It has been left as it was. Restore a backup with `rota server restore FILE`, "
            f"or move {os.path.basename(path)}* away to start with an empty queue.",
        )
        error.finding = finding
        return error


def is_of_pages(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_of_a_record(error: sqlite3.Error) -> bool:
    return str(error).startswith(("malformed JSON", "Could not decode"))


def check_files(path: str) -> None:
    """What SQLite would take for a new database, or pad with zeros, or read from its WAL alone."""
    size, pending = size_of(path), size_of(f"{path}-wal")
    if not size:
        if pending:
            state = "empty" if os.path.exists(path) else "missing"
            raise DamagedError.of(path, f"it is {state}, though its WAL holds changes")
        return
    if size_of(f"{path}-journal"):  # A crash interrupted a commit, which SQLite will undo.
        return
    with open(path, "rb") as file:
        header = file.read(18)
    if not header.startswith(_MAGIC):
        raise DamagedError.of(path, "it does not begin as a database does")
    if size % max(int.from_bytes(header[16:]), _SMALLEST_PAGE) and not pending:
        raise DamagedError.of(path, "it has been cut short")


def check_not_emptied(path: str, *signs_of_use: str) -> None:
    """An empty file is a new database only if the folders that a server fills are empty too."""
    if os.path.exists(path) and not size_of(path):
        for folder in signs_of_use:
            with os.scandir(folder) as entries:
                if any(entries):
                    raise DamagedError.of(path, f"it is empty, though {folder} shows past work")


def check_pages(connection: sqlite3.Connection, path: str, indexes: bool = False) -> None:
    check = "integrity_check" if indexes else "quick_check"
    if (verdict := connection.execute(f"PRAGMA {check}(1)").fetchone()[0]) != "ok":
        raise DamagedError.of(path, verdict.rpartition("\n")[2])


def check_everything(connection: sqlite3.Connection, path: str) -> None:
    """Read every page and record, in whichever format it has."""
    try:
        check_pages(connection, path, indexes=True)
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        for table in filter(tables.__contains__, _RECORDS):
            decoder: msgspec.json.Decoder[object] = msgspec.json.Decoder(_RECORDS[table])
            try:
                for (data,) in connection.execute(f"SELECT data FROM {table}"):
                    decoder.decode(data)
            except UNDECODABLE as error:
                raise DamagedError.of(path, f"one of its {table} is unreadable ({error})") from None
    except sqlite3.Error as error:
        if is_of_pages(error) or is_of_a_record(error):
            raise DamagedError.of(path, str(error)) from None
        raise


def mark(path: str, finding: str) -> None:
    """For the next server, which might write for days before it came upon the same page."""
    with suppress(OSError), open(f"{path}-damaged", "w") as file:
        print(finding, file=file)


def check_mended(connection: sqlite3.Connection, path: str) -> None:
    """A database that was marked is read in full, since the fault may have been a passing one."""
    if os.path.exists(f"{path}-damaged"):
        check_everything(connection, path)
        os.unlink(f"{path}-damaged")
