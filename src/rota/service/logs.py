"""Attempts' output, as the runner left it in the logs folder."""

import os
import shutil
from typing import Literal

from rota.core.job import Step
from rota.model.errors import NotFoundError
from rota.model.records import AttemptRecord
from rota.model.units import plural
from rota.model.views import LogView
from rota.runner.logs import ends_in_a_cut
from rota.service import launch
from rota.store.store import Store

Stream = Literal["stdout", "stderr"]
MAX_READ = 2**20


class Logs:
    def __init__(self, store: Store, folder: str) -> None:
        self._store = store
        self._folder = folder

    def describe(self, step: Step, position: int, stream: Stream, attempt: int | None) -> LogView:
        task, ended = step.task_id(position), position in step.ended
        records = self._store.attempts_at(step.job.id, step.index, position)
        wanted = next((r for r in reversed(records) if attempt in (None, r.number)), None)
        if wanted is None:
            if attempt is not None and ended:
                had = plural(len(records), "attempt")
                raise NotFoundError(f"{task} has no attempt {attempt}.", f"It has had {had}.")
            return LogView(
                task=task, attempt=None, finished=ended, task_ended=ended, size=0, path=None
            )
        member = self._store.member_of(wanted)
        kept = self._path(step, position, stream, member.attempt)
        try:
            size = os.stat(kept).st_size
        except FileNotFoundError:
            size = 0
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
        )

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
        """An empty log is not kept, so one that is missing is empty."""
        try:
            with open(self._path(step, position, stream, attempt), "rb") as file:
                file.seek(offset)
                return file.read(size)
        except FileNotFoundError:
            return b""

    def remove(self, job: int) -> None:
        shutil.rmtree(os.path.join(self._folder, str(job)), ignore_errors=True)

    def _path(self, step: Step, position: int, stream: Stream, attempt: int) -> str:
        name = launch.log_name(step.job.id, step.index, position, attempt)
        return f"{self._folder}/{name}.{stream.removeprefix('std')}"
