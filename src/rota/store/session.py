"""The named queries of `queries.sql` on one connection, with SQLite's errors put in our words."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from msgspec import json

from rota.model.errors import UnavailableError
from rota.store import damage
from rota.store.connections import close_untouched
from rota.store.damage import DamagedError

T = TypeVar("T")
Row = tuple[Any, ...]
Write = Callable[[str, Sequence[Any]], None]
"""Runs each of a query's statements for each of the rows."""


@cache
def statements() -> dict[str, list[str]]:
    """Those under each `-- name:` line."""
    source = Path(__file__).with_name("queries.sql").read_text()
    _, *parts = re.split(r"^-- name: (\w+)\n", source, flags=re.MULTILINE)
    return {
        name: body.split(";\n")[:-1] for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


class Session:
    """A damaged page ends it for good. A damaged record fails only what reads that record."""

    def __init__(self, connection: sqlite3.Connection, path: str, on_network: bool) -> None:
        self.connection = connection
        self.damage: DamagedError | None = None
        self.on_damage: Callable[[], object] = lambda: None
        self._path = path
        self._on_network = on_network

    def close(self) -> None:
        if self.damage:
            close_untouched(self.connection, self._path, self._on_network)
        else:
            self.connection.close()

    def rows(self, query: str, *values: object) -> list[Row]:
        return list(self.each(query, values))

    def each(self, query: str, values: Sequence[object] | Mapping[str, object]) -> Iterator[Row]:
        self.check()
        try:
            yield from self.connection.execute(statements()[query][0], values)
        except sqlite3.DatabaseError as error:
            self._raise_if_damage(error)
            raise

    def records(self, kind: type[T], rows: Iterable[Row]) -> Iterator[T]:
        for (data,) in rows:
            try:
                record = json.decode(data, type=kind)
            except damage.UNDECODABLE as error:
                subject = kind.__name__.removesuffix("Record").removesuffix("Spec").lower()
                raise self.bad_record(f"one {subject}'s record is unreadable ({error})") from None
            yield record

    def bad_record(self, finding: str) -> DamagedError:
        return DamagedError.of(self._path, finding)

    @contextmanager
    def transaction(self) -> Iterator[Write]:
        """Once it is left, all is on disk. On UnavailableError nothing is."""
        self.check()
        try:
            self.connection.execute("BEGIN IMMEDIATE")
            yield self._write
            self.connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            self._raise_if_damage(error)
            if not isinstance(error, sqlite3.OperationalError):
                raise
            raise UnavailableError(
                f"cannot write to {self._path}: {error}.",
                "Nothing was changed. Running tasks carry on, and their results are recorded "
                "once there is room; `rota purge` deletes old jobs' logs.",
            ) from None
        finally:
            if self.connection.in_transaction:
                self.connection.rollback()

    def _write(self, query: str, rows: Sequence[Any]) -> None:
        for statement in statements()[query]:
            self.connection.executemany(statement, rows)

    def check(self) -> None:
        """Raises if a damaged page has been met."""
        if self.damage:
            raise DamagedError.of(self._path, self.damage.finding)

    def _raise_if_damage(self, error: sqlite3.DatabaseError) -> None:
        if damage.is_of_pages(error):
            self.damage = DamagedError.of(self._path, str(error))
            damage.mark(self._path, str(error))
            self.on_damage()
            raise self.damage from None
        if damage.is_of_a_record(error):
            raise self.bad_record(f"a record is unreadable ({str(error)[:40]})") from None
