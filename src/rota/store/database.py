"""Opening the database: its settings, its version, and the migrations that bring it up to date."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from rota.model.errors import UnavailableError
from rota.store import damage
from rota.store.connections import close_untouched, connect, connect_to_read

APPLICATION_ID = int.from_bytes(b"rota")
PAGE_BYTES = 2048
"""A commit changes a row or two in each of some eight pages, and writes each page whole."""
_WAL_KEPT_BYTES = 16 * 2**20


def migrations() -> list[str]:
    """The scripts in order. A database's version is how many of them it has had."""
    return [path.read_text() for path in sorted(Path(__file__).parent.glob("migrations/*.sql"))]


def open_database(path: str, on_network: bool, scripts: Sequence[str]) -> sqlite3.Connection:
    """The caller must hold the home's lock."""
    if path != ":memory:":
        damage.check_files(path)
        # It holds captured environments. SQLite gives its side files the same mode.
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    connection = connect(path, on_network)
    try:
        if on_network:
            # So a database that was last on a local disk can leave WAL mode without shared memory.
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = check_version(connection, path, len(scripts))
        if version == 0:
            connection.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        elif version < len(scripts):
            damage.check_pages(connection, path)
        damage.check_mended(connection, path)
        connection.execute(f"PRAGMA journal_mode = {'TRUNCATE' if on_network else 'WAL'}")
        connection.execute(f"PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}")
        connection.execute("PRAGMA synchronous = FULL")
        for number, script in enumerate(scripts[version:], version + 1):
            connection.executescript(
                f"BEGIN; {script}\nPRAGMA application_id = {APPLICATION_ID};"
                f"PRAGMA user_version = {number}; COMMIT;"
            )
    except sqlite3.Error as error:
        close_untouched(connection, path, on_network)
        if damage.is_of_pages(error):
            raise damage.DamagedError.of(path, str(error)) from None
        raise UnavailableError(
            f"cannot open the database {path}: {error}.",
            "It has been left as it was. If the disk is full, make room.",
        ) from None
    except UnavailableError:
        close_untouched(connection, path, on_network)
        raise
    return connection


def check_version(connection: sqlite3.Connection, path: str, newest: int) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    ours = connection.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
    if not ours and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise UnavailableError(
            f"{path} is some other program's database.", "Set ROTA_HOME to another folder."
        )
    if version > newest:
        raise UnavailableError(
            f"the database {path} is from a newer rota: it has format {version}, "
            f"and this rota reads up to {newest}.",
            "It has been left as it was. Upgrade rota, or set ROTA_HOME to another folder.",
        )
    return version


def open_to_read(path: str) -> sqlite3.Connection:
    db = connect_to_read(path)
    db.execute("BEGIN")
    return db
