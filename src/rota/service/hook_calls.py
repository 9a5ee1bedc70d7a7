"""Puts the core's questions to the hooks, and brings their answers back as events."""

import asyncio
import logging
import uuid
from typing import Protocol

from msgspec.structs import replace

from rota.core import events
from rota.core.ads import job_ad
from rota.core.effects import Effect, JobEnded, Prepare, Review
from rota.core.job import Step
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
from rota.model.job import JobSpec, StepSpec
from rota.model.records import AllocationRecord, AttemptRecord, Commit, HistoryRecord, Member
from rota.service import launch
from rota.service.service import Service
from rota.service.views import job_view

log = logging.getLogger("rota")

_DESCRIBED_WITHIN_S = 10


class Hooks(Protocol):
    async def ask(self, question: Question) -> Answer:
        """Never raises: a hook's fault comes back in the answer."""


class HookCalls:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._service: Service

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

    async def _prepare(self, record: AllocationRecord) -> None:
        answers = []
        if self._service.state.hooks.before_attempt:
            machine = await self._machine_facts(record)
            if (allocation := self._service.state.allocations.get(record.id)) is None:
                return
            tasks = [_task_facts(allocation.job.steps[m.step], m) for m in record.members]
            questions = (BeforeQuestion(task=task, machine=machine) for task in tasks)
            answers = await asyncio.gather(*map(self._hooks.ask, questions))
        self._service.post(
            [events.Prepared(record.id, answers or [Answer()] * len(record.members))]
        )

    async def _review(self, attempt: AttemptRecord) -> None:
        service, answer = self._service, Answer()
        record = service.store.allocation(attempt.allocation)
        if service.state.hooks.after_attempt and record:
            machine = await self._machine_facts(record)
            if (job := service.state.jobs.get(attempt.job)) is None:
                return
            task = _task_facts(
                job.steps[attempt.step], record.member(attempt.step, attempt.position)
            )
            answer = await self._hooks.ask(
                AfterQuestion(task=task, machine=machine, attempt=attempt)
            )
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

    async def _machine_facts(self, record: AllocationRecord) -> MachineFacts:
        machine = self._service.state.machines.get(record.machine)
        if machine and machine.config:
            # Just after a restart, the runner has yet to describe it.
            await self._service.until(lambda: machine.ad is not None, _DESCRIBED_WITHIN_S)
        return MachineFacts(
            name=record.machine,
            provider=record.machine,
            slot=record.slot,
            gpus=list(record.gpus),
            ad=machine.ad.to_old_text() if machine and machine.ad else "",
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
