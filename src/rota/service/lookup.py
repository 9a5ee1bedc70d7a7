"""From what a user names to jobs and tasks, whether these are in memory or have finished."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from rota.core.events import Tasks
from rota.core.job import Job, Step
from rota.core.restore import restore_job
from rota.model.access import Caller
from rota.model.errors import InputError, NotFoundError, suggest
from rota.model.ids import LAST, Reference, is_id, parse_allocation, parse_reference
from rota.model.ranges import RangeSet
from rota.model.records import AllocationRecord, JobRecord, Phase
from rota.model.requests import Selection
from rota.model.states import Outcome
from rota.model.units import plural
from rota.service.service import Service
from rota.store.store import ALL

_FINISHED_KEPT = 8


class Picked(NamedTuple):
    """Some tasks of one job."""

    job: Job
    tasks: Tasks
    whole: bool
    """Whether the job itself was named, with no filter."""

    def by_step(self) -> list[tuple[Step, RangeSet]]:
        return self.job.by_step(self.tasks)


class Subject(NamedTuple):
    """One job, step or task."""

    job: Job
    step: Step | None = None
    position: int | None = None

    @property
    def id(self) -> str:
        if self.step is None:
            return str(self.job.id)
        return self.step.id if self.position is None else self.step.task_id(self.position)

    @property
    def tasks(self) -> Tasks:
        if self.step is None:
            return self.job.everything()
        one = None if self.position is None else RangeSet.of(self.position)
        return {self.step.index: one or self.step.space.everything()}


class Lookup:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._store = service.store
        self._finished: dict[int, Job] = {}

    def job(self, record: JobRecord) -> Job:
        """A finished job is a copy to read: changing it changes nothing."""
        if live := self._service.state.jobs.get(record.id):
            return live
        job = self._finished.pop(record.id, None)
        if job is None or job.record != record:
            job = restore_job(self._store.whole_job(record, to_read=True))
        self._finished[record.id] = job
        if len(self._finished) > _FINISHED_KEPT:
            del self._finished[next(iter(self._finished))]
        return job

    def record(self, job: int) -> JobRecord:
        live = self._service.state.jobs.get(job)
        record = live.record if live else self._store.job(job)
        if record is None:
            was = 0 < job <= self._service.state.counters.job
            raise NotFoundError(
                f"job {job} {self._store.pruning.fate(job)}." if was else f"there is no job {job}.",
                "`rota status` lists the jobs.",
            )
        return record

    def records(
        self, text: str, owner: str, namespace: str | None = None
    ) -> tuple[list[JobRecord], Reference]:
        """The jobs that an id means, oldest first. A name may mean several."""

        def within(records: list[JobRecord]) -> list[JobRecord]:
            return [record for record in records if namespace in (None, record.namespace)]

        if not is_id(text) and (named := within(self._store.jobs_named(owner, text))):
            return named, Reference(text)
        reference = parse_reference(text)
        there = "" if namespace is None else f' in the namespace "{namespace}"'
        if isinstance(reference.job, int):
            if numbered := within([self.record(reference.job)]):
                return numbered, reference
            raise NotFoundError(f"job {reference.job} is not{there}.", "Leave out --namespace.")
        if reference.job == LAST:
            if latest := within(self._store.latest_jobs_of(owner, ALL if there else 1)):
                return [max(latest, key=lambda record: record.id)], reference
            raise NotFoundError(f"you have no jobs{there} yet.", "Try: rota run -- echo hello")
        if named := within(self._store.jobs_named(owner, reference.job)):
            return named, reference
        names = {record.name for record in within(self._store.latest_jobs_of(owner, 200))}
        raise NotFoundError(
            f'you have no job called "{reference.job}"{there}.',
            suggest(reference.job, names, "`rota status` lists the jobs."),
        )

    def allocation(self, text: str) -> AllocationRecord | None:
        number = parse_allocation(text)
        if number is None:
            return None
        if (record := self._store.allocation(number)) is None:
            raise NotFoundError(f"there is no allocation {text}.", "`rota allocs JOB` lists them.")
        return record

    def subject(self, text: str, owner: str) -> Subject:
        """Of several jobs with one name, the latest. Of an allocation, a task yet to succeed."""
        if allocation := self.allocation(text):
            job = self.job(self.record(allocation.job))
            first = min(
                allocation.members, key=lambda m: m.returned or m.outcome is Outcome.SUCCEEDED
            )
            return Subject(job, job.steps[first.step], first.position)
        records, reference = self.records(text, owner)
        return _narrow(self.job(records[-1]), reference)

    def task(self, text: str, owner: str) -> tuple[Step, int]:
        subject = self.subject(text, owner)
        tasks = subject.tasks
        at, positions = next(iter(tasks.items()))
        step = subject.job.steps[at]
        if len(tasks) > 1 or len(positions) > 1:
            raise InputError(
                f"{subject.id} has {plural(sum(map(len, tasks.values())), 'task')}.",
                f"Name one, such as {step.task_id(positions.first)}.",
            )
        return step, positions.first

    def managed_task(self, text: str, caller: Caller, deed: str) -> tuple[Step, int]:
        """A task that the caller may do more than look at."""
        self.check_manages([text], caller, deed)
        return self.task(text, caller.name)

    def check_manages(self, ids: Iterable[str], caller: Caller, deed: str) -> None:
        """Names, `last`, and a selection with no ids, only ever mean the caller's own jobs."""
        for text in () if caller.admin else ids:
            allocation = self.allocation(text)
            for record in self.records(str(allocation.job) if allocation else text, caller.name)[0]:
                caller.check_manages(record.id, record.owner, deed)

    def owners(self, jobs: Iterable[int]) -> dict[int, str]:
        return {job: self.record(job).owner for job in set(jobs)}

    def pick(self, selection: Selection, owner: str, unfinished: bool = False) -> list[Picked]:
        """With no ids: all of the owner's jobs, or all that are `unfinished`."""
        filtered = bool(selection.states or selection.where)
        found: dict[int, Picked] = {}
        for job, tasks, whole in self._named(selection, owner, unfinished):
            earlier = found.get(job.id, Picked(job, tasks, False))
            for at, positions in tasks.items() if job.id in found else ():
                earlier.tasks[at] = (
                    earlier.tasks[at] | positions if at in earlier.tasks else positions
                )
            found[job.id] = earlier._replace(whole=(whole or earlier.whole) and not filtered)
        picks = [found[job] for job in sorted(found)]
        if not filtered:
            return picks
        for name in selection.where if picks else ():
            known = [known for pick in picks for known in pick.job.parameters]
            if name not in known and not selection.ids:  # Its job may just have finished.
                latest = map(self.job, self._store.latest_jobs_of(owner, _FINISHED_KEPT))
                known += (known for job in latest for known in job.parameters)
            if name not in known:
                otherwise = f"There are: {', '.join(dict.fromkeys(known)) or 'none'}."
                raise InputError(
                    f'there is no parameter "{name}".', suggest(name, known, otherwise)
                )
        return [kept for pick in picks if (kept := _filter(pick, selection)).tasks]

    def _named(self, selection: Selection, owner: str, unfinished: bool) -> Iterator[Picked]:
        for text in selection.ids:
            if allocation := self.allocation(text):
                [record], _ = self.records(str(allocation.job), owner, selection.namespace)
                job = self.job(record)
                for member in (member for member in allocation.members if not member.returned):
                    yield Picked(job, {member.step: RangeSet.of(member.position)}, False)
                continue
            records, reference = self.records(text, owner, selection.namespace)
            for record in records:
                subject = _narrow(self.job(record), reference)
                yield Picked(subject.job, subject.tasks, subject.step is None)
        if not selection.ids:
            store = self._store
            for record in store.unfinished_jobs() if unfinished else store.latest_jobs_of(owner):
                has_state = not selection.states or record.counts.keys() & selection.states
                is_there = selection.namespace in (None, record.namespace)
                if record.owner == owner and has_state and is_there:
                    job = self.job(record)
                    yield Picked(job, job.everything(), True)


def _narrow(job: Job, reference: Reference) -> Subject:
    if reference.step is None and reference.task_index is None:
        return Subject(job)
    if reference.step is None and len(job.steps) > 1:
        example = f"{job.steps[0].id}:{reference.task_index}"
        raise InputError(f"job {job.id} has several steps.", f"Name one, as in {example}.")
    step = job.step_named.get(reference.step or job.steps[0].name)
    if step is None:
        listed = f"Its steps are: {', '.join(islice(job.step_named, 20))}."
        raise NotFoundError(
            f'job {job.id} has no step "{reference.step}".',
            suggest(reference.step or "", job.step_named, listed),
        )
    if reference.task_index is None:
        return Subject(job, step)
    position = step.space.position(reference.task_index)
    if position is None:
        first, last = step.space.index(0), step.space.index(step.space.size - 1)
        raise NotFoundError(
            f"{step.id} has no task {reference.task_index}.",
            f"Its tasks go from {first} to {last}.",
        )
    return Subject(job, step, position)


def _filter(pick: Picked, selection: Selection) -> Picked:
    phases = [phase for phase in Phase if phase.state in selection.states]
    kept = {}
    for step, positions in pick.by_step():
        if phases and step.phases.keys().isdisjoint(phases):
            continue
        left = step.among(positions, phases) if phases else positions
        for name, values in selection.where.items():
            left = left & step.space.where(name, values)
        if left:
            kept[step.index] = left
    return pick._replace(tasks=kept)
