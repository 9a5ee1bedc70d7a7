"""Reaching a database's file."""

import os
import sqlite3
from contextlib import ExitStack, closing, suppress
from urllib.parse import quote

SUFFIXES = ("", "-wal", "-shm", "-journal", "-damaged")
"""Of the database's file, and of those that belong with it."""


def connect(path: str, on_network: bool = False) -> sqlite3.Connection:
    return _connect(path, "?vfs=unix-none" if on_network else "")


def connect_to_read(path: str, on_network: bool = False) -> sqlite3.Connection:
    return _connect(path, "?immutable=1" if on_network else "?mode=ro")


def _connect(path: str, query: str) -> sqlite3.Connection:
    address = f"file:{quote(os.fsencode(path))}{query}"
    return sqlite3.connect(address, uri=True, isolation_level=None)


def close_untouched(connection: sqlite3.Connection, path: str, on_network: bool) -> None:
    """The last connection to close folds the WAL into the file, unless it may only read."""
    with ExitStack() as stack:
        if not on_network:
            with suppress(sqlite3.Error):
                stack.enter_context(closing(connect_to_read(path))).execute("PRAGMA user_version")
        connection.close()
