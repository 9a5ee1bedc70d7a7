"""Questions about jobs, tasks, allocations and providers. None of them changes anything."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from itertools import groupby, islice
from operator import attrgetter

from msgspec.structs import asdict

from rota.core.job import Job, Step, shown_counts
from rota.model import command, text
from rota.model.ids import allocation_id
from rota.model.ranges import RangeSet
from rota.model.records import WENT_WRONG, AllocationRecord, HistoryRecord, JobRecord, Member
from rota.model.requests import Selection
from rota.model.states import JobState, Outcome
from rota.model.views import (
    AllocationView,
    CommandView,
    Detail,
    DifferenceView,
    HistoryEntry,
    JobView,
    Progress,
    TaskView,
    VersionView,
)
from rota.service import launch, views
from rota.service.allocation_views import allocation_view
from rota.service.lookup import Lookup, Picked, Subject
from rota.service.service import Service
from rota.store.store import JOBS_PER_PAGE

_INPUTS_SHOWN = 1000
_ALLOCATIONS_SHOWN = 20
_BETWEEN_PAGES_S = 0.001
"""Time for the several turns of the loop that another request takes."""


class Reports:
    def __init__(self, service: Service, lookup: Lookup) -> None:
        self._service = service
        self._store = service.store
        self._lookup = lookup

    async def jobs(
        self,
        owner: str,
        ids: list[str],
        states: Collection[JobState],
        limit: int | None,
        steps: bool,
        namespace: str | None = None,
    ) -> AsyncIterator[JobView]:
        """Oldest first. `limit` is on those that have finished."""
        wanted = states or list(JobState)
        if ids:
            pages: Iterable[list[JobRecord]] = [self._named(owner, ids, namespace)]
        elif limit is None:
            pages = self._store.pages_of_jobs(wanted, self._service.state.counters.job)
        else:
            live = [job.record for job in self._service.state.jobs.values()]
            pages = [live + self._store.latest_finished_jobs(wanted, limit, namespace)]
        for page in pages:
            for _, record in sorted({record.id: record for record in page}.items()):
                if record.state in wanted and namespace in (None, record.namespace):
                    yield views.job_view(record, self._lookup.job(record) if steps else None)
            await asyncio.sleep(_BETWEEN_PAGES_S if len(page) == JOBS_PER_PAGE else 0)

    def _named(self, owner: str, ids: list[str], namespace: str | None) -> list[JobRecord]:
        records: list[JobRecord] = []
        for text_id in ids:
            allocation = self._lookup.allocation(text_id)
            named = str(allocation.job) if allocation else text_id
            records += self._lookup.records(named, owner, namespace)[0]
        return records

    def tasks(self, owner: str, selection: Selection, offset: int, limit: int) -> list[TaskView]:
        page: list[TaskView] = []
        for pick in self._lookup.pick(selection, owner):
            for at in sorted(pick.tasks):
                positions = pick.tasks[at]
                if offset < positions.size:
                    part = positions.slice(offset, limit - len(page))
                    page += self.task_views(pick.job.steps[at], part)
                    if len(page) == limit:
                        return page
                offset = max(0, offset - positions.size)
        return page

    def task_views(self, step: Step, positions: RangeSet) -> list[TaskView]:
        attempts = {
            position: list(its)
            for span in positions.spans()
            for position, its in groupby(
                self._store.attempts(step.job.id, step.index, span), attrgetter("position")
            )
        }
        return [views.task_view(step, at, attempts.get(at, [])) for at in positions]

    def allocations(
        self, owner: str, selection: Selection, offset: int, limit: int
    ) -> list[AllocationView]:
        found = (
            (pick.job, record)
            for pick in self._lookup.pick(selection, owner)
            for record in self._store.allocations(pick.job.id)
            if pick.whole
            or any(
                m.position in pick.tasks.get(m.step, ()) and (record.native_id or not m.returned)
                for m in record.members
            )
        )
        return [allocation_view(self._store, *one) for one in islice(found, offset, offset + limit)]

    async def progress(self, owner: str, selection: Selection, wait_s: float) -> Progress:
        picks = self._lookup.pick(selection, owner, unfinished=True)
        await self._service.until(lambda: all(map(self._is_done, picks)), wait_s)
        # A job may have left memory meanwhile, or come back.
        records = [self._store.job(pick.job.id) for pick in picks]
        picks = [
            pick._replace(job=self._lookup.job(record))
            if record and record != pick.job.record
            else pick
            for pick, record in zip(picks, records, strict=True)
        ]
        done, counts = all(map(self._is_done, picks)), views.phase_counts(picks)
        return Progress(
            done=done,
            succeeded=done and not any(counts[phase] for phase in WENT_WRONG),
            counts=shown_counts(counts),
            jobs=[views.job_view(pick.job.record, pick.job, brief=not done) for pick in picks],
        )

    def _is_done(self, pick: Picked) -> bool:
        live = self._service.state.jobs.get(pick.job.id)
        if live is None or pick.whole:
            return live is None
        return not any(positions - live.steps[at].ended for at, positions in pick.tasks.items())

    def detail(self, owner: str, text_id: str) -> Detail:
        subject = self._lookup.subject(text_id, owner)
        job, step, position = subject
        if record := self._lookup.allocation(text_id):
            history = [
                entry
                for member in record.members
                for entry in self._attempt_history(
                    job.steps[member.step], member.position, record.id
                )
            ]
            return Detail(
                id=allocation_id(record.id),
                kind="allocation",
                job=views.job_view(job.record),
                allocation=allocation_view(self._store, job, record),
                history=history,
            )
        history = self.history(subject)
        detail = Detail(
            id=subject.id,
            kind="step" if step else "job",
            job=views.job_view(job.record, None if step else job),
            step=views.step_view(step) if step else None,
            history=history,
        )
        if step is None:
            detail.versions = self.versions(job.record)
        detail.allocations = self.allocations_of_note(subject)
        if step and position is not None:
            detail.kind = "task"
            detail.task = self.task_views(step, RangeSet.of(position))[0]
            detail.command = self._command(step, position)
            # Attempts first: at equal times, what the server said follows from them.
            detail.history = sorted(
                self._attempt_history(step, position) + history, key=attrgetter("time")
            )
        return detail

    def history(self, subject: Subject) -> list[HistoryEntry]:
        job, step, position = subject
        steps = (step.index, step.index + 1) if step else (0, len(job.steps))
        return [_entry(job, said) for said in self._store.history(job.id, steps, position)]

    def versions(self, job: JobRecord) -> list[VersionView]:
        return [
            VersionView(version=0, time=job.submitted, diff=[]),
            *(
                VersionView(
                    version=record.version,
                    time=record.time,
                    diff=[DifferenceView(**asdict(one)) for one in record.differences],
                )
                for record in self._store.versions(job.id)
            ),
        ]

    def allocations_of_note(self, subject: Subject) -> list[AllocationView]:
        """A task's latest allocations; or those of a job or a step that somebody can connect to."""
        return [allocation_view(self._store, subject.job, one) for one in self._of_note(subject)]

    def _of_note(self, subject: Subject) -> list[AllocationRecord]:
        job, step, position = subject
        live = self._service.state.allocations
        its = [live[number] for number in sorted(job.allocations) if number in live]
        held = [one.record for one in its if step is None or step in one.steps]
        if step is None or position is None:
            return [record for record in held if record.ports][:_ALLOCATIONS_SHOWN]
        task = self._store.task(job.id, step.index, position)
        numbers = {one.allocation for one in self._store.attempts_at(job.id, step.index, position)}
        numbers |= {event.allocation for event in task.reschedules} if task else set()
        numbers |= {
            record.id
            for record in held
            if any((m.step, m.position) == (step.index, position) for m in record.members)
        }
        latest = sorted(numbers)[-_ALLOCATIONS_SHOWN:]
        return list(filter(None, map(self._store.allocation, latest)))

    def _attempt_history(
        self, step: Step, position: int, allocation: int | None = None
    ) -> list[HistoryEntry]:
        entries, task = [], step.task_id(position)
        for attempt in self._store.attempts_at(step.job.id, step.index, position):
            if allocation not in (None, attempt.allocation):
                continue
            name = f"attempt {attempt.number}"
            where = f"{name} on {attempt.machine}, in {allocation_id(attempt.allocation)}"
            entries.append(
                HistoryEntry(time=attempt.started, subject=task, event="started", message=where)
            )
            if attempt.finished is not None and attempt.outcome:
                quiet = attempt.outcome is Outcome.SUCCEEDED or not attempt.message
                message = name if quiet else f"{name}: {attempt.message}"
                entries.append(
                    HistoryEntry(
                        time=attempt.finished, subject=task, event=attempt.outcome, message=message
                    )
                )
        return entries

    def _command(self, step: Step, position: int) -> CommandView:
        """As it last ran, or else as it would run now."""
        if attempts := self._store.attempts_at(step.job.id, step.index, position):
            member = self._store.member_of(attempts[-1])
        else:
            profile = step.lane_of(position).number
            member = Member(step=step.index, position=position, attempt=1, profile=profile)
        resolved = launch.resolve(step, member)
        inputs = command.inputs(step.job.parameters, step.spec, position, resolved.values)
        return CommandView(
            argv=[launch.shown(arg) for arg in resolved.argv],
            dir=resolved.dir,
            inputs=inputs[:_INPUTS_SHOWN],
            outputs=[text.fill(output, resolved.values) for output in step.spec.outputs],
        )


def _entry(job: Job, said: HistoryRecord) -> HistoryEntry:
    subject = Subject(job, None if said.step is None else job.steps[said.step], said.position)
    return HistoryEntry(time=said.time, subject=subject.id, event=said.event, message=said.message)
