"""Records in and out of the database, through the named queries in `queries.sql`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypeVar

from msgspec import json

from rota.model.access import TokenRecord
from rota.model.commit import Commit, Counters, RunnerRecord, Snapshot, StoredJob
from rota.model.failures import Failures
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
from rota.model.states import JobState
from rota.store.database import migrations, open_database, open_to_read
from rota.store.pruning import Pruning
from rota.store.session import Session
from rota.store.writes import writes

T = TypeVar("T")
ALL = -1
"""As a limit."""
NEWEST = 2**62
"""As the id that a page of the latest comes before."""
JOBS_PER_PAGE = 500


class Store:
    """Any call may raise DamagedError."""

    def __init__(self, path: str, on_network: bool = False, *, reading: bool = False) -> None:
        """With `reading`, it is another process's view of the database at its first query."""
        db = open_to_read(path) if reading else open_database(path, on_network, migrations())
        self.session = Session(db, path, on_network)
        self.pruning = Pruning(self.session)
        self._rows = self.session.rows

    def close(self) -> None:
        self.session.close()

    def commit(self, commit: Commit) -> None:
        """On return it is on disk. On UnavailableError none of it is."""
        with self.session.transaction() as write:
            for name, rows in writes(commit):
                if rows:
                    write(name, rows)

    def counters(self) -> Counters:
        return Counters(*self._rows("counters")[0])

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.counters(),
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
        if (spec := self._one(JobSpec, "spec", record.id)) is None:
            raise self.session.bad_record(f"job {record.id} has lost its description")
        return StoredJob(
            record,
            spec,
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

    def pages_of_jobs(self, states: Iterable[JobState], last: int) -> Iterator[list[JobRecord]]:
        """Oldest first. Each page is read when it is reached, so commits may come between them."""
        wanted, after = " ".join(states), 0
        while page := self._all(JobRecord, "page_of_jobs", after, last, wanted, JOBS_PER_PAGE):
            after = page[-1].id
            yield page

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
        wanted = {"words": json.encode(words).decode(), "states": " ".join(states), "owner": owner}
        bounds = {"namespace": namespace, "before": before, "limit": limit}
        rows = self.session.each("matching_jobs", wanted | bounds)
        return list(self.session.records(JobRecord, rows))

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
        rows = self.session.each("allocations", (job,))
        return map(self._with_progress, self.session.records(AllocationRecord, rows))

    def latest_allocations(self, job: int, before: int, limit: int) -> Iterator[AllocationRecord]:
        """Newest first. Each is decoded only when it is reached, since a batch can be large."""
        rows = self._rows("latest_allocations", job, before, limit)
        return map(self._with_progress, self.session.records(AllocationRecord, rows))

    def history(
        self, job: int, steps: Span, position: int | None = None, limit: int = 500
    ) -> list[HistoryRecord]:
        """The latest entries about a job, these steps, and one task of the first, oldest first."""
        wanted = {"job": job, "position": position, "limit": limit}
        wanted |= {"first_step": steps[0], "last_step": steps[1] - 1}
        return [HistoryRecord(*row) for row in self.session.each("history", wanted)]

    def runners(self) -> dict[str, RunnerRecord]:
        return {row[0]: RunnerRecord(*row) for row in self._rows("runners")}

    def hooks_due(self) -> list[int]:
        return [job for (job,) in self._rows("hooks_due")]

    def identity(self) -> str:
        """Random, and the same for as long as the home lasts."""
        return str(self._rows("identity")[0][0])

    def later_allocation(self, number: int, kind: Literal["next", "preempted_by"]) -> int | None:
        later: int | None = self._rows("later_allocation", number, kind)[0][0]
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

    def _all(self, kind: type[T], query: str, *values: object) -> list[T]:
        return list(self.session.records(kind, self._rows(query, *values)))

    def _one(self, kind: type[T], query: str, *values: object) -> T | None:
        return next(iter(self._all(kind, query, *values)), None)
