"""Attempts' output, as the runner left it in the logs folder. An empty log is not kept."""

import os
import re
import shutil
from collections.abc import Iterable
from typing import Literal, NamedTuple

from rota.core.companions import declared
from rota.core.job import Step
from rota.model.access import Caller
from rota.model.companions import parse_companion
from rota.model.disk import size_of, sizes_within
from rota.model.errors import NotFoundError, suggest
from rota.model.ids import allocation_id
from rota.model.records import AttemptRecord, telling_attempt
from rota.model.units import plural
from rota.model.views import LogView
from rota.runner.logs import ends_in_a_cut
from rota.runner.protocol import companion_log
from rota.service import launch
from rota.service.lookup import Lookup
from rota.store.store import Store

Stream = Literal["stdout", "stderr"]
MAX_READ = 2**20


class CompanionLog(NamedTuple):
    """One stream of a companion, over all of its runs in an allocation."""

    id: str
    path: str
    finished: bool
    expired: str | None

    def describe(self) -> LogView:
        size = size_of(self.path)
        return LogView(
            task=self.id,
            attempt=1,
            finished=self.finished,
            task_ended=self.finished,
            size=size,
            path=None,
            cut=self.finished and size > 0 and ends_in_a_cut(self.path),
            expired=self.expired,
        )

    def read(self, offset: int) -> bytes:
        return _read(self.path, offset, MAX_READ)


class Logs:
    def __init__(self, store: Store, folder: str) -> None:
        self._store = store
        self._folder = folder

    def companion(
        self, lookup: Lookup, caller: Caller, text: str, stream: Stream
    ) -> CompanionLog | None:
        """None unless the text is an id like `a57/setup`."""
        if (parsed := parse_companion(text)) is None:
            return None
        allocation, name = allocation_id(parsed[0]), parsed[1]
        lookup.check_manages([allocation], caller, "read its logs")
        record = lookup.allocation(allocation)
        assert record is not None
        names = declared(lookup.job(lookup.record(record.job)), record)
        if name not in names:
            raise NotFoundError(
                f'{allocation} has no setup, cleanup or sidecar called "{name}".',
                suggest(name, names, f"It has: {', '.join(names) or 'none'}."),
            )
        log = companion_log(launch.companion_logs(record.job), record.id, name)
        path = self._file(log, stream)
        expired = self._expired(record.job, record.finished, path)
        return CompanionLog(text, path, record.finished is not None, expired)

    def describe(self, step: Step, position: int, stream: Stream, attempt: int | None) -> LogView:
        task, ended = step.task_id(position), position in step.ended
        records = self._store.attempts_at(step.job.id, step.index, position)
        if attempt is None and records:
            wanted: AttemptRecord | None = telling_attempt(records)
        else:
            wanted = next((record for record in records if record.number == attempt), None)
        if wanted is None:
            if attempt is not None and ended:
                had = plural(len(records), "attempt")
                raise NotFoundError(f"{task} has no attempt {attempt}.", f"It has had {had}.")
            return LogView(
                task=task, attempt=None, finished=ended, task_ended=ended, size=0, path=None
            )
        member = self._store.member_of(wanted)
        kept = self._path(step, position, stream, member.attempt)
        size = size_of(kept)
        finished = member.outcome is not None
        path = getattr(launch.resolve(step, member), stream)
        later = (record for record in records if path and record.number > member.attempt)
        return LogView(
            task=task,
            attempt=member.attempt,
            finished=finished,
            task_ended=ended,
            size=size,
            path=path,
            ended=wanted.finished,
            overwritten_by=next((r.number for r in later if path in self._files(step, r)), None),
            cut=finished and size > 0 and ends_in_a_cut(kept),
            expired=None if path else self._expired(step.job.id, wanted.finished, kept),
        )

    def _expired(self, job: int, ended: float | None, path: str) -> str | None:
        """What a retry has written since the job's logs expired is still there."""
        expiry = self._store.pruning.log_expiry(job)
        if expiry is None or ended is None or ended > expiry.time or size_of(path):
            return None
        return f"The logs of job {job} have expired, {expiry.reason}."

    def _files(self, step: Step, record: AttemptRecord) -> tuple[str | None, ...]:
        command = launch.resolve(step, self._store.member_of(record))
        return command.stdout, command.stderr

    def read(
        self,
        step: Step,
        position: int,
        stream: Stream,
        attempt: int,
        offset: int,
        size: int = MAX_READ,
    ) -> bytes:
        return _read(self._path(step, position, stream, attempt), offset, size)

    def weigh(self, jobs: Iterable[int]) -> dict[int, int]:
        """In bytes of the disk. Like `remove`, it is for a thread."""
        return {job: sum(sizes_within(f"{self._folder}/{job}")) for job in jobs}

    def remove(self, jobs: Iterable[int]) -> None:
        for job in jobs:
            shutil.rmtree(f"{self._folder}/{job}", ignore_errors=True)

    def _path(self, step: Step, position: int, stream: Stream, attempt: int) -> str:
        return self._file(launch.log_name(step.job.id, step.index, position, attempt), stream)

    def _file(self, log: str, stream: Stream) -> str:
        return f"{self._folder}/{log}.{stream.removeprefix('std')}"


def logged_jobs(folder: str) -> list[int]:
    names = os.listdir(folder)
    return [int(name) for name in names if re.fullmatch(r"[1-9][0-9]{0,8}", name)]


def _read(path: str, offset: int, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(min(offset, os.fstat(file.fileno()).st_size))
            return file.read(size)
    except FileNotFoundError:
        return b""
