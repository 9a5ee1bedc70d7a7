"""Records in and out of the database, through the named queries in `queries.sql`."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import json

from rota.model.access import TokenRecord
from rota.model.commit import Commit, Counters, RunnerRecord, Snapshot, StoredJob
from rota.model.errors import UnavailableError
from rota.model.failures import HARMLESS, Failures
from rota.model.job import JobSpec
from rota.model.machine_records import MachineRecord
from rota.model.mailbox import MailboxRecord
from rota.model.ranges import RangeSet, Span
from rota.model.records import (
    AllocationRecord,
    AttemptRecord,
    ChunkRecord,
    HistoryRecord,
    JobRecord,
    Member,
    StepRecord,
    TaskRecord,
    VersionRecord,
)
from rota.model.sharing import ConsumerRecord, ShareSample
from rota.model.states import JobState, Outcome
from rota.store.database import migrations, open_database, open_to_read

T = TypeVar("T")
ALL = -1
"""As a limit."""
NEWEST = 2**62
"""As the id that a page of the latest comes before."""
SAMPLES_KEPT_S = 7 * 86400
_encode = json.Encoder().encode


@cache
def _queries() -> dict[str, list[str]]:
    """The statements under each `-- name:` line."""
    source = Path(__file__).with_name("queries.sql").read_text()
    _, *parts = re.split(r"^-- name: (\w+)\n", source, flags=re.MULTILINE)
    return {
        name: body.split(";\n")[:-1] for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


class Store:
    def __init__(self, path: str, on_network: bool = False, *, reading: bool = False) -> None:
        """With `reading`, it is another process's view of the database at its first query."""
        self._path = path
        self._db = open_to_read(path) if reading else open_database(path, on_network, migrations())

    def close(self) -> None:
        self._db.close()

    def commit(self, commit: Commit) -> None:
        """On return it is on disk. On UnavailableError none of it is."""
        try:
            self._db.execute("BEGIN IMMEDIATE")
            for name, rows in _writes(commit):
                for statement in _queries()[name] if rows else ():
                    self._db.executemany(statement, rows)
            self._db.execute("COMMIT")
        except sqlite3.OperationalError as error:
            raise UnavailableError(
                f"cannot write to {self._path}: {error}.",
                "Nothing was changed. Running tasks carry on, and their results are recorded "
                "once there is room; `rota purge` deletes old jobs' logs.",
            ) from None
        finally:
            if self._db.in_transaction:
                self._db.rollback()

    def snapshot(self) -> Snapshot:
        return Snapshot(
            Counters(*self._rows("counters").fetchone()),
            [self.whole_job(record) for record in self.unfinished_jobs()],
            [*map(self._with_progress, self._all(AllocationRecord, "unfinished_allocations"))],
            self._all(MachineRecord, "machines"),
            self._all(ConsumerRecord, "consumers"),
        )

    def _with_progress(self, allocation: AllocationRecord) -> AllocationRecord:
        if allocation.finished is not None:
            return allocation
        members = {(member.step, member.position): member for member in allocation.members}
        for step in {step for step, _ in members}:
            for span in RangeSet.each(at for its, at in members if its == step).spans():
                for attempt in self.attempts(allocation.job, step, span):
                    if attempt.allocation == allocation.id:
                        member = members[step, attempt.position]
                        member.started, member.outcome = attempt.started, attempt.outcome
        return allocation

    def whole_job(self, record: JobRecord, *, to_read: bool = False) -> StoredJob:
        """`to_read` leaves out the tasks' own records, of which there may be a million."""
        return StoredJob(
            record,
            self._all(JobSpec, "spec", record.id)[0],
            self._all(StepRecord, "steps", record.id),
            self._all(ChunkRecord, "chunks", record.id),
            [] if to_read else self._all(TaskRecord, "tasks", record.id),
        )

    def job(self, job: int) -> JobRecord | None:
        return self._one(JobRecord, "job", job)

    def job_by_token(self, owner: str, token: str) -> JobRecord | None:
        return self._one(JobRecord, "job_by_token", owner, token)

    def unfinished_jobs(self) -> list[JobRecord]:
        return self._all(JobRecord, "unfinished_jobs")

    def latest_finished_jobs(
        self, states: Iterable[JobState], limit: int = ALL, namespace: str | None = None
    ) -> list[JobRecord]:
        return self._all(JobRecord, "latest_finished_jobs", " ".join(states), namespace, limit)

    def matching_jobs(
        self,
        words: Sequence[str],
        states: Iterable[JobState],
        owner: str | None,
        namespace: str | None,
        before: int,
        limit: int,
    ) -> list[JobRecord]:
        """Newest first."""
        wanted = {"words": _encode(words).decode(), "states": " ".join(states), "owner": owner}
        bounds = {"namespace": namespace, "before": before, "limit": limit}
        rows = self._db.execute(_queries()["matching_jobs"][0], {**wanted, **bounds})
        return [json.decode(data, type=JobRecord) for (data,) in rows]

    def latest_jobs_of(self, owner: str, limit: int = ALL) -> list[JobRecord]:
        return self._all(JobRecord, "latest_jobs_of", owner, limit)

    def jobs_named(self, owner: str, name: str) -> list[JobRecord]:
        return self._all(JobRecord, "jobs_named", owner, name)

    def jobs_blocked_by(self, job: int) -> list[JobRecord]:
        return self._all(JobRecord, "jobs_blocked_by", job)

    def steps_of_latest_namesakes(self, owner: str, name: str, jobs: int) -> list[StepRecord]:
        return self._all(StepRecord, "steps_of_latest_namesakes", owner, name, jobs)

    def task(self, job: int, step: int, position: int) -> TaskRecord | None:
        return self._one(TaskRecord, "task", job, step, position)

    def attempts(self, job: int, step: int, positions: Span) -> list[AttemptRecord]:
        return self._all(AttemptRecord, "attempts", job, step, *positions)

    def attempts_at(self, job: int, step: int, position: int) -> list[AttemptRecord]:
        """One task's attempts, oldest first."""
        return self.attempts(job, step, (position, position + 1))

    def failures_of(self, job: int, limit: int) -> list[Failures]:
        """The commonest first."""
        return [Failures(*row) for row in self._rows("failures_of", job, limit)]

    def latest_failures(self, since: float, limit: int) -> list[Failures]:
        return [Failures(*row) for row in self._rows("latest_failures", since, limit)]

    def member_of(self, attempt: AttemptRecord) -> Member:
        """How an attempt was run. An allocation in which one began is kept as long as its job."""
        allocation = self.allocation(attempt.allocation)
        assert allocation is not None
        return allocation.member(attempt.step, attempt.position)

    def allocation(self, number: int) -> AllocationRecord | None:
        found = self._one(AllocationRecord, "allocation", number)
        return found and self._with_progress(found)

    def allocations(self, job: int) -> Iterator[AllocationRecord]:
        for (data,) in self._rows("allocations", job):
            yield self._with_progress(json.decode(data, type=AllocationRecord))

    def latest_allocations(self, job: int, before: int, limit: int) -> Iterator[AllocationRecord]:
        """Newest first. Each is decoded only when it is reached, since a batch can be large."""
        for (data,) in self._rows("latest_allocations", job, before, limit).fetchall():
            yield self._with_progress(json.decode(data, type=AllocationRecord))

    def history(
        self, job: int, steps: Span, position: int | None = None, limit: int = 500
    ) -> list[HistoryRecord]:
        """The latest entries about a job, these steps, and one task of the first, oldest first."""
        wanted = {"job": job, "position": position, "limit": limit}
        wanted |= {"first_step": steps[0], "last_step": steps[1] - 1}
        return [HistoryRecord(*row) for row in self._db.execute(_queries()["history"][0], wanted)]

    def runners(self) -> dict[str, RunnerRecord]:
        return {row[0]: RunnerRecord(*row) for row in self._rows("runners")}

    def hooks_due(self) -> list[int]:
        return [job for (job,) in self._rows("hooks_due")]

    def identity(self) -> str:
        """Random, and the same for as long as the home lasts."""
        return str(self._rows("identity").fetchone()[0])

    def later_allocation(self, number: int, kind: Literal["next", "preempted_by"]) -> int | None:
        later: int | None = self._rows("later_allocation", number, kind).fetchone()[0]
        return later

    def versions(self, job: int) -> list[VersionRecord]:
        return self._all(VersionRecord, "versions", job)

    def share_samples(self, since: float) -> list[ShareSample]:
        return [ShareSample(*row) for row in self._rows("share_samples", since)]

    def mean_share_samples(self, since: float, bucket_s: float) -> list[ShareSample]:
        return [ShareSample(*row) for row in self._rows("mean_share_samples", since, bucket_s)]

    def mailboxes(self, provider: str) -> list[MailboxRecord]:
        return self._all(MailboxRecord, "mailboxes", provider)

    def providers_with_mailboxes(self) -> list[str]:
        return [name for (name,) in self._rows("providers_with_mailboxes")]

    def tokens(self) -> list[TokenRecord]:
        return self._all(TokenRecord, "tokens")

    def _rows(self, query: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(_queries()[query][0], values)

    def _all(self, kind: type[T], query: str, *values: object) -> list[T]:
        return [json.decode(data, type=kind) for (data,) in self._rows(query, *values)]

    def _one(self, kind: type[T], query: str, *values: object) -> T | None:
        return next(iter(self._all(kind, query, *values)), None)


def _writes(c: Commit) -> Iterator[tuple[str, Sequence[Any]]]:
    yield "set_counters", [c.counters] if c.counters else []
    yield "put_spec", [(job, _encode(spec)) for job, spec in c.specs.items()]
    yield (
        "put_job",
        [
            (j.id, j.owner, j.name, j.token, j.state.value, j.finished, j.blocked_by, _encode(j))
            for j in c.jobs
        ],
    )
    yield "put_step", [(s.job, s.step, s.name, _encode(s)) for s in c.steps]
    yield "put_chunk", [(k.job, k.step, k.chunk, _encode(k)) for k in c.chunks]
    yield "put_task", [(t.job, t.step, t.position, _encode(t)) for t in c.tasks]
    yield "count_failure", [_failure(a) for a in c.attempts if a.outcome not in HARMLESS]
    yield "put_attempt", [(a.job, a.step, a.position, a.number, _encode(a)) for a in c.attempts]
    yield "put_allocation", [(a.id, a.job, a.finished, _encode(a)) for a in c.allocations]
    yield "drop_allocation", [(number,) for number in c.unused_allocations]
    yield "put_machine", [(m.name, _encode(m)) for m in c.machines]
    yield "drop_machine", [(name,) for name in c.gone_machines]
    yield "add_allocation_link", [*_links(c.allocations)]
    yield "add_history", c.history
    yield "put_version", [(v.job, v.version, _encode(v)) for v in c.versions]
    yield "put_consumer", [(u.name, _encode(u)) for u in c.consumers]
    yield "add_share_sample", c.share_samples
    yield "drop_share_samples_before", [(s.time - SAMPLES_KEPT_S,) for s in c.share_samples[:1]]
    yield "put_mailbox", [(m.name, m.provider, _encode(m)) for m in c.mailboxes]
    yield "drop_mailbox", [(name,) for name in c.gone_mailboxes]
    yield "put_token", [(t.id, _encode(t)) for t in c.tokens]
    yield "drop_token", [(token,) for token in c.revoked_tokens]
    yield "put_runner", c.runners
    yield "drop_runner", [(machine,) for machine in c.gone_runners]
    yield "drop_hook_due", [(job,) for job in c.hooks_done]
    yield "add_hook_due", [(job,) for job in c.hooks_due]
    yield "purge_job", [(job,) for job in c.purged_jobs]


def _failure(a: AttemptRecord) -> Failures:
    code = a.exit_code if a.outcome is Outcome.EXIT else a.outcome is Outcome.SIGNAL and a.signal
    ended = a.finished or a.started
    return Failures(a.job, a.step, str(a.outcome), code or 0, 1, ended, a.position, a.number)


def _links(allocations: Iterable[AllocationRecord]) -> Iterator[tuple[int, str, int]]:
    for allocation in allocations:
        if allocation.previous is not None:
            yield allocation.previous, "next", allocation.id
        for victim in allocation.preempted:
            yield victim, "preempted_by", allocation.id
