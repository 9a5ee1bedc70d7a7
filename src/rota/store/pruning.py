"""Removing finished jobs from the database. Each call is one short transaction."""

import sqlite3
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from rota.model.records import HistoryRecord
from rota.store.session import Session, statements

RESTORE = "restore"
"""In place of a setting, for ids that came after a backup."""
ROWS_PER_SLICE = 2000
JOBS_PER_SLICE = 100
_PAGES_PER_SLICE = 200
_FREE_PAGES_KEPT = 256
"""New rows would soon need them again."""


class Finished(NamedTuple):
    job: int
    time: float
    log_bytes: int


class LogExpiry(NamedTuple):
    time: float
    setting: str

    @property
    def reason(self) -> str:
        return by_setting(self.setting)


def by_setting(setting: str) -> str:
    return f"under the setting {setting} in [retention]"


class Pruning:
    def __init__(self, session: Session) -> None:
        self._session = session

    def oldest(self, spared: Container[int], *, with_logs: bool) -> list[Finished]:
        """A slice's worth, by when they finished."""
        rows = self._session.each("logged_jobs_by_age" if with_logs else "finished_jobs_by_age", ())
        found = (Finished(job, time, size or 0) for job, time, size in rows if job not in spared)
        return list(islice(found, JOBS_PER_SLICE))

    def unweighed(self, since: float) -> dict[int, float]:
        """The oldest jobs whose logs have no known size, each with when it finished."""
        return dict(self._session.rows("unweighed_jobs", since, JOBS_PER_SLICE))

    def set_log_bytes(self, sizes: Mapping[int, int]) -> None:
        with self._session.transaction() as write:
            write("set_log_bytes", list(sizes.items()))

    def log_bytes(self) -> int:
        """Of the finished jobs that have been weighed."""
        return int(self._session.rows("log_bytes")[0][0])

    def used_bytes(self) -> int:
        [(size, pages, free, _)] = self._session.rows("page_usage")
        return int(size * (pages - free))

    def note_expired_logs(self, jobs: list[int], expiry: LogExpiry) -> None:
        with self._session.transaction() as write:
            write("note_expired_logs", [(job, *expiry) for job in jobs])
            write("set_log_bytes", [(job, 0) for job in jobs])
            said = expiry.time, "logs_expired", f"its logs were deleted, {expiry.reason}"
            write("add_history", [HistoryRecord(job, None, None, *said) for job in jobs])

    def expire(self, jobs: Iterable[int], setting: str, down_to_bytes: int = 0) -> None:
        """As many of the first as fit a slice, or as bring the database down to that size."""
        with self._session.transaction() as write:
            rows = ROWS_PER_SLICE
            for job in jobs:
                if rows <= 0 or (down_to_bytes and self.used_bytes() <= down_to_bytes):
                    break
                write("drop_job", [(job,)])
                write("note_expired_job", [(job, setting)])
                rows = self._delete_rows(job, rows)

    def remains(self) -> list[int]:
        """Some jobs that have been purged or have expired, and may have left logs and rows."""
        return [job for (job,) in self._session.rows("remains", JOBS_PER_SLICE)]

    def sweep(self, jobs: Iterable[int]) -> None:
        """Delete a slice of the rows that they have left. Their logs must have gone."""
        with self._session.transaction() as write:
            rows = ROWS_PER_SLICE
            for job in jobs:
                if (rows := self._delete_rows(job, rows)) <= 0:
                    break
                write("drop_remains", [(job,)])

    def _delete_rows(self, job: int, rows: int) -> int:
        """Gives how many more could have been deleted. If any, the job has none left."""
        for statement in statements()["sweep_job"]:
            if rows > 0:
                rows -= self._session.connection.execute(statement, (job, rows)).rowcount
        return rows

    def shrink(self) -> bool:
        """Give some free pages back to the filesystem, and say whether there were any.

        A database that was made before format 3 cannot, and reuses them.
        """
        [(_, _, free, can)] = self._session.rows("page_usage")
        if not can or free <= _FREE_PAGES_KEPT:
            return False
        with self._session.transaction():
            for _ in range(min(free, _PAGES_PER_SLICE)):
                self._session.rows("return_page")
        if free - _PAGES_PER_SLICE <= _FREE_PAGES_KEPT:
            # Only this shortens the file. If the disk is too full for it, a later one does.
            with suppress(sqlite3.OperationalError):
                self._session.rows("checkpoint")
        return True

    def fate(self, job: int) -> str:
        """In words, of a job that there once was."""
        found = self._session.rows("job_expiry", job)
        if not found:
            return "has been purged"
        if found[0][0] == RESTORE:
            return "is not in the backup that was restored"
        return f"has expired, {by_setting(found[0][0])}"

    def log_expiry(self, job: int) -> LogExpiry | None:
        return next((LogExpiry(*row) for row in self._session.rows("log_expiry", job)), None)
