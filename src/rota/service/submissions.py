"""Accepting a job: checking it, letting the hooks shape it, and saying if it can never run."""

import asyncio
import secrets
from collections.abc import Iterable
from contextlib import nullcontext

from msgspec.structs import replace

from rota.classad import ClassAdSyntaxError, is_name, parse
from rota.core import jobs
from rota.core.events import Submit
from rota.core.limits import check_queued
from rota.model.errors import InputError
from rota.model.job import JobSpec, Request
from rota.model.ranges import RangeSet
from rota.model.records import JobRecord, Usage
from rota.model.requests import Changes, Submission
from rota.model.states import JobState
from rota.model.steps import compact, kinds_of, names_of, samples, sizes_of, up_to_date
from rota.model.validate import validate_job
from rota.model.views import Submitted
from rota.service.hook_calls import HookCalls
from rota.service.lookup import Lookup
from rota.service.service import Service
from rota.service.why.fronts import ignored_options
from rota.service.why.mismatch import never_runnable
from rota.store.store import Store

_JOBS_LEARNED_FROM = 10


class Submissions:
    def __init__(self, service: Service, lookup: Lookup, hooks: HookCalls) -> None:
        self._service = service
        self._lookup = lookup
        self._hooks = hooks
        self._under_way: dict[tuple[str, str], asyncio.Task[Submitted]] = {}
        self._counting = asyncio.Lock()

    async def submit(self, owner: str, submission: Submission) -> Submitted:
        """A token that is known, or is being dealt with, gives the job that it first gave."""
        token = submission.token or secrets.token_hex(16)
        if known := self._service.store.job_by_token(owner, token):
            return Submitted(id=known.id, tasks=sum(known.counts.values()), warnings=[])
        if (owner, token) not in self._under_way:
            task = asyncio.create_task(self._accept(owner, token, submission))
            task.add_done_callback(lambda _: self._under_way.pop((owner, token)))
            self._under_way[owner, token] = task
        return await asyncio.shield(self._under_way[owner, token])

    async def _accept(self, owner: str, token: str, submission: Submission) -> Submitted:
        service = self._service
        spec = self._with_job_ids(owner, submission.job)
        sizes = _validate(spec)
        awaited = [int(on.job) for on in spec.after]
        ended = endings(service.store, awaited)  # One may be purged or expire while hooks run.
        hook_errors: dict[int, str] = {}
        warnings: list[str] = []
        if service.state.hooks.on_submit:
            spec = await self._vet(owner, spec, sizes, hook_errors, warnings)
        tables = [table.compact() for table in spec.tables]
        spec = replace(spec, steps=compact(spec.steps), tables=tables)
        event = Submit(
            spec=spec,
            owner=owner,
            token=token,
            ended_jobs=ended | endings(service.store, awaited),
            past_usage=self._past_usage(owner, spec),
            hook_errors=hook_errors,
        )
        done = {at: len(RangeSet(spans)) for at, spans in up_to_date(spec.steps).items()}
        draft = jobs.build(service.state, _outline(event, sizes, done), service.clock())
        hopeless = never_runnable(service.state, draft, service.clock())
        if hopeless and submission.refuse_unrunnable:
            raise InputError(
                "\n".join(hopeless),
                "Nothing was submitted. `rota providers` shows what there is; "
                "`rota submit` would queue it anyway.",
            )
        warnings += hopeless + ignored_options(service.state, draft)
        job = await self._enqueue(event, sum(sizes) - sum(done.values()))
        return Submitted(id=job, tasks=sum(sizes), warnings=warnings)

    async def _enqueue(self, event: Submit, tasks: int) -> int:
        """Jobs under a `max_queued` take turns, or else several could pass it in one commit."""
        service, spec = self._service, event.spec
        budgets = service.state.accounts.budgets(event.owner, spec.namespace)
        limited = any(budget.limits.queued is not None for budget in budgets)
        async with self._counting if limited else nullcontext():
            check_queued(service.state, event.owner, spec.namespace, tasks)
            [job] = await service.request([event])
        return job

    def _with_job_ids(self, owner: str, spec: JobSpec) -> JobSpec:
        after = [
            replace(dependency, job=str(self._whole_job(owner, dependency.job).id))
            for dependency in spec.after
        ]
        return replace(spec, after=after)

    def _whole_job(self, owner: str, text: str) -> JobRecord:
        records, reference = self._lookup.records(text, owner)
        if reference.step is not None or reference.task_index is not None:
            raise InputError(
                f"a job can depend on a whole job only, and {text} is a part of one.",
                f"Name job {records[-1].id}, or make both steps of one job file.",
            )
        return records[-1]

    async def _vet(
        self,
        owner: str,
        spec: JobSpec,
        sizes: list[int],
        errors: dict[int, str],
        warnings: list[str],
    ) -> JobSpec:
        steps = []
        for at, (step, size) in enumerate(zip(spec.steps, sizes, strict=True)):
            answer = await self._hooks.vet(owner, spec, step, size)
            if answer.refusal:
                raise InputError(
                    f'step "{step.name}" was refused: {answer.refusal}', "Nothing was submitted."
                )
            warnings += answer.warnings
            if broken := answer.error:
                errors[at] = broken
                warnings.append(f'step "{step.name}" is held: {broken}')
            steps.append(answer.step or step)
        vetted = replace(spec, steps=steps)
        _validate(vetted)
        return vetted

    def _past_usage(self, owner: str, spec: JobSpec) -> dict[int, Usage]:
        """The most that each `auto` step took in the latest jobs of this name."""
        names = names_of(spec.steps)
        wanted = {names[at]: at for at, kind in enumerate(kinds_of(spec.steps)) if kind.auto}
        usage: dict[int, Usage] = {}
        if wanted:
            store = self._service.store
            for past in store.steps_of_latest_namesakes(owner, spec.name, _JOBS_LEARNED_FROM):
                if past.name in wanted and past.usage.runs:
                    most = usage.setdefault(wanted[past.name], Usage())
                    most.longest_s = max(most.longest_s, past.usage.longest_s)
                    most.peak_mib = max(most.peak_mib, past.usage.peak_mib)
        return usage


def _validate(spec: JobSpec) -> list[int]:
    """Gives each step's number of tasks."""
    parameters = validate_job(spec)
    kinds = [spec.steps[at] for at in samples(spec.steps)]
    for request in {step.request for step in kinds}:
        check_expressions(request)
    for name in {name for step in kinds for name in step.attributes}:
        if not is_name(name):
            raise InputError(f'"{name}" cannot name an attribute.', "Use letters, digits and _.")
    return sizes_of(spec.steps, parameters)


def _outline(event: Submit, sizes: list[int], done: dict[int, int]) -> Submit:
    """Enough of the job to tell where it can run: a step of each kind that has work to do."""
    spec = event.spec
    idle = {at for at, count in done.items() if count == sizes[at]}
    steps = [replace(spec.steps[at], after=[]) for at in samples(spec.steps, but=idle)]
    return replace(event, spec=replace(spec, steps=steps, batches=[]))


def check_expressions(asked: Request | Changes) -> None:
    for key, source in (("requires", asked.requires), ("rank", asked.rank)):
        try:
            if source:
                parse(source)
        except ClassAdSyntaxError as error:
            raise InputError(f"{key}: {error.cause}", error.mend) from None


def endings(store: Store, job_ids: Iterable[int]) -> dict[int, JobState]:
    """How those of the jobs ended that have."""
    records = filter(None, map(store.job, job_ids))
    return {record.id: record.state for record in records if record.state.ended}
