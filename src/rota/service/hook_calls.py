"""Puts the core's questions to the hooks, and brings their answers back as events."""

import asyncio
import logging
import uuid
from collections.abc import Iterable
from typing import Protocol
from weakref import WeakValueDictionary

from msgspec.structs import replace

from rota.core import events
from rota.core.ads import job_ad
from rota.core.effects import Effect, JobEnded, Prepare, Review
from rota.core.job import Step
from rota.model.commit import Commit
from rota.model.hooks import (
    AfterQuestion,
    Answer,
    BeforeQuestion,
    EndQuestion,
    MachineFacts,
    Question,
    SubmitQuestion,
    TaskFacts,
)
from rota.model.ids import provider_of
from rota.model.job import JobSpec, StepSpec
from rota.model.records import AllocationRecord, AttemptRecord, HistoryRecord, Member
from rota.service import launch
from rota.service.service import Service
from rota.service.views import job_view

log = logging.getLogger("rota")

_AT_ONCE_PER_JOB = 2


class Hooks(Protocol):
    async def ask(self, question: Question) -> Answer:
        """Never raises: a hook's fault comes back in the answer."""


class HookCalls:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._service: Service
        self._turns: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()

    def resume(self, service: Service) -> None:
        self._service = service
        for effect in (*service.core.open_questions(), *map(JobEnded, service.store.hooks_due())):
            self.perform(effect)

    def perform(self, effect: Effect) -> None:
        match effect:
            case Prepare(allocation):
                self._service.spawn(self._prepare(allocation))
            case Review(attempt):
                self._service.spawn(self._review(attempt))
            case JobEnded(job) if self._service.state.hooks.on_job_end:
                self._service.spawn(self._announce(job))

    async def vet(self, owner: str, job: JobSpec, step: StepSpec, tasks: int) -> Answer:
        if not self._service.state.hooks.on_submit:
            return Answer()
        bare = replace(job, steps=[], tables=[], environments=[])
        return await self._hooks.ask(SubmitQuestion(owner=owner, job=bare, step=step, tasks=tasks))

    async def _ask(self, job: int, question: Question) -> Answer:
        """One job whose hooks hang must not take every hook process."""
        async with self._turns.setdefault(job, asyncio.Semaphore(_AT_ONCE_PER_JOB)):
            return await self._hooks.ask(question)

    async def _ask_each(self, job: int, questions: Iterable[Question]) -> list[Answer]:
        return [await self._ask(job, question) for question in questions]

    async def _prepare(self, record: AllocationRecord) -> None:
        state = self._service.state
        answers = [Answer()] * len(record.members)
        if state.hooks.before_attempt and record.id in state.allocations:
            steps, machine = state.jobs[record.job].steps, self._machine_facts(record)
            tasks = [_task_facts(steps[member.step], member) for member in record.members]
            questions = (BeforeQuestion(task=task, machine=machine) for task in tasks)
            asking = asyncio.create_task(self._ask_each(record.job, questions))
            gone = asyncio.create_task(self._service.until(lambda: bool(record.finished), None))
            try:
                await asyncio.wait([asking, gone], return_when=asyncio.FIRST_COMPLETED)
            finally:
                gone.cancel()
                abandoned = asking.cancel()
            if abandoned:
                return
            answers = asking.result()
        self._service.post([events.Prepared(record.id, answers)])

    async def _review(self, attempt: AttemptRecord) -> None:
        service, answer = self._service, Answer()
        job, live = (
            service.state.jobs.get(attempt.job),
            service.state.allocations.get(attempt.allocation),
        )
        record = live.record if live else service.store.allocation(attempt.allocation)
        if service.state.hooks.after_attempt and job and record:
            step = job.steps[attempt.step]
            task = _task_facts(step, _for_review(step, record.member(step.index, attempt.position)))
            question = AfterQuestion(
                task=task, machine=self._machine_facts(record), attempt=attempt
            )
            answer = await self._ask(attempt.job, question)
        service.post(
            [events.Reviewed(attempt.job, attempt.step, attempt.position, attempt.number, answer)]
        )

    async def _announce(self, job: int) -> None:
        record = self._service.store.job(job)
        if record is None or record.finished is None:
            return
        answer = await self._hooks.ask(EndQuestion(job=job_view(record)))
        if answer.error:
            log.warning("job %d: %s", job, answer.error)
        now = self._service.clock()
        notes = [*answer.warnings, *filter(None, [answer.error])]

        def write(commit: Commit) -> None:
            commit.hooks_done.append(job)
            if self._service.store.job(job):
                commit.history += (HistoryRecord(job, None, None, now, "warning", n) for n in notes)

        self._service.post([], write)

    def _machine_facts(self, record: AllocationRecord) -> MachineFacts:
        machine = self._service.state.machine(record.machine)
        return MachineFacts(
            name=record.machine,
            provider=provider_of(record.machine),
            slot=record.slot,
            gpus=list(record.gpus),
            ad=machine.ad.to_old_text() if machine and machine.ad else "",
        )


def _for_review(step: Step, member: Member) -> Member:
    """As it ran, but for a command that was changed for one attempt and must not be kept."""
    if member.amendment is None:
        return member
    lasting = step.tasks[member.position].amendment
    return replace(
        member, amendment=replace(member.amendment, argv=lasting.argv if lasting else None)
    )


def _task_facts(step: Step, member: Member) -> TaskFacts:
    job, position = step.job, member.position
    resolved, profile = launch.resolve(step, member), step.lanes[member.profile].profile
    task = step.tasks.get(position)
    return TaskFacts(
        id=step.task_id(position),
        uuid=str(
            uuid.uuid5(uuid.NAMESPACE_URL, f"rota:{job.record.token}/{step.index}/{position}")
        ),
        job=job.id,
        job_name=job.record.name,
        owner=job.record.owner,
        submit_host=job.spec.submit_host,
        step=step.spec.name,
        index=step.space.index(position),
        attempt=member.attempt,
        failures=len(task.failures) if task else 0,
        params=step.space.params(position),
        request=profile.request,
        priority=profile.priority,
        argv=[launch.shown(arg) for arg in resolved.argv],
        dir=resolved.dir,
        env={name: launch.shown(value) for name, value in resolved.env.items()},
        stdin=resolved.stdin,
        stdout=resolved.stdout,
        stderr=resolved.stderr,
        ad=job_ad(step, profile).to_old_text(),
        attributes=member.amendment.attributes if member.amendment else {},
    )
