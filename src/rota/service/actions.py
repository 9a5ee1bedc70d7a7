"""Cancel, hold, release, retry, edit and purge: from a selection to the core's events."""

from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from rota.core import events
from rota.core.job import Job
from rota.core.limits import check_queued
from rota.core.profiles import changed, first_profile, withheld
from rota.model.access import Caller
from rota.model.errors import InputError, UnavailableError
from rota.model.job import Request
from rota.model.records import WENT_WRONG, JobRecord, Phase, Profile
from rota.model.requests import Action, Changes, Selection, Verb
from rota.model.states import TaskState
from rota.model.value_checks import check_request
from rota.model.views import Affected
from rota.service.hook_calls import HookCalls
from rota.service.lookup import Lookup, Picked
from rota.service.retention import Retention
from rota.service.service import Service
from rota.service.submissions import check_expressions, endings
from rota.service.why.mismatch import never_runnable

_RECALL_WITHIN_S = 2


class Actions:
    def __init__(
        self, service: Service, lookup: Lookup, retention: Retention, hooks: HookCalls
    ) -> None:
        self._service = service
        self._lookup = lookup
        self._retention = retention
        self._hooks = hooks

    async def perform(self, caller: Caller, verb: Verb, action: Action) -> list[Affected]:
        owner, selection, changes = caller.name, action.selection, action.changes
        self._lookup.check_manages(selection.ids, caller, f"{verb} it")
        _check_changes(verb, changes)
        if changes != Changes() and self._service.state.hooks.on_submit:
            for pick in self._lookup.pick(selection, owner, unfinished=verb is Verb.EDIT):
                await self._vet_changes(pick, changes)
        if verb is Verb.PURGE:
            return await self._purge(owner, selection)
        if verb is Verb.RETRY:
            async with self._retention.turn:
                return await self._retry(caller, selection, changes)
        picks = self._lookup.pick(selection, owner, unfinished=True)
        match verb:
            case Verb.CANCEL:
                return await self._send(picks, [events.Cancel(p.job.id, p.tasks) for p in picks])
            case Verb.HOLD:
                return await self._send(picks, [events.Hold(p.job.id, p.tasks) for p in picks])
            case Verb.RELEASE:
                return await self._release(picks)
            case _:
                edits = [events.Edit(p.job.id, p.tasks, changes, p.whole) for p in picks]
                return self._warn_of_hopeless(await self._send(picks, edits))

    async def cancel_everything(self, timeout_s: float) -> None:
        """Returns once every task's processes are gone."""
        service = self._service
        jobs = list(service.state.jobs.values())
        await service.request([events.Cancel(job.id, job.everything()) for job in jobs])
        grace_s = max((step.kind.grace_s for job in jobs for step in job.steps), default=0)
        await service.until(lambda: not service.state.allocations, grace_s + timeout_s)

    async def _vet_changes(self, pick: Picked, changes: Changes) -> None:
        """What a site's hook would not let be submitted cannot be had by an edit either."""
        job = pick.job
        for step, positions in pick.by_step():
            for lane in [lane for lane in step.lanes if lane.positions & positions]:
                wanted = changed(lane.profile, changes)
                spec = replace(
                    step.spec,
                    request=wanted.request,
                    priority=wanted.priority,
                    retries=wanted.retries,
                    auto=list(wanted.auto),
                )
                answer = await self._hooks.vet(job.record.owner, job.spec, spec, step.space.size)
                granted = first_profile(job.spec, answer.step or spec)
                if no := answer.error or answer.refusal or withheld(wanted, granted, changes):
                    raise InputError(
                        f"the change to {step.id} was refused: {no}", "Nothing was changed."
                    )

    async def _send(self, picks: list[Picked], batch: Sequence[events.Event]) -> list[Affected]:
        counts = await self._service.request(batch)
        # Whoever is told "held" expects that nothing more starts, so hear from the runner first.
        await self._service.until(lambda: self._recalls_are_answered(picks), _RECALL_WITHIN_S)
        return [Affected(job=p.job.id, tasks=n) for p, n in zip(picks, counts, strict=True)]

    def _recalls_are_answered(self, picks: list[Picked]) -> bool:
        held = self._service.state.allocations
        records = (held[n].record for pick in picks for n in pick.job.allocations if n in held)
        return not any(one.recalled and one.members[0].started is None for one in records)

    async def _release(self, picks: list[Picked]) -> list[Affected]:
        """A step that a broken submit hook held is put to the hooks again."""
        warnings: dict[int, list[str]] = {}
        for pick in picks:
            job = pick.job
            for step, _ in pick.by_step():
                if step.record.hook_error and job.record.finished is None:
                    answer = await self._hooks.vet(
                        job.record.owner, job.spec, step.spec, step.space.size
                    )
                    error = answer.error or answer.refusal
                    vetted = events.StepVetted(job.id, step.index, answer.step or step.spec, error)
                    await self._service.request([vetted])
                    if error:
                        warnings.setdefault(job.id, []).append(f"{step.id} stays held: {error}")
        affected = await self._send(picks, [events.Release(p.job.id, p.tasks) for p in picks])
        for one in affected:
            one.warnings += warnings.get(one.job, [])
        return affected

    async def _retry(
        self, caller: Caller, selection: Selection, changes: Changes
    ) -> list[Affected]:
        store, picks = self._service.store, self._lookup.pick(selection, caller.name)
        affected: dict[int, Affected] = {}
        with_cancelled = TaskState.CANCELLED in selection.states
        self._check_room(picks, with_cancelled)
        todo = deque((p.job.record, _to_retry(p, with_cancelled), changes) for p in picks)
        while todo:
            record, tasks, its_changes = todo.popleft()
            if record.id in affected and affected[record.id].tasks:
                continue
            [count] = await self._service.request([self._retry_event(record, tasks, its_changes)])
            affected[record.id] = Affected(job=record.id, tasks=count)
            if count:
                blocked = store.jobs_blocked_by(record.id)
                todo += ((other, {}, Changes()) for other in blocked if caller.manages(other.owner))
            elif blocker := self._lookup.record(record.id).blocked_by:
                mend = (
                    "retry that one"
                    if store.job(blocker)
                    else "it is no longer kept, so submit afresh"
                )
                warning = f"job {record.id} is skipped because of job {blocker}; {mend}"
                affected[record.id].warnings.append(warning)
        return self._warn_of_hopeless(list(affected.values()))

    def _check_room(self, picks: list[Picked], with_cancelled: bool) -> None:
        """What is retried joins the queue, and counts against `max_queued` as a submission does."""
        added: Counter[tuple[str, str]] = Counter()
        for pick in picks:
            record = pick.job.record
            for step, positions in pick.job.by_step(_to_retry(pick, with_cancelled)):
                added[record.owner, record.namespace] += len(step.among(positions, WENT_WRONG))
        for (owner, namespace), tasks in (+added).items():
            check_queued(self._service.state, owner, namespace, tasks)

    def _retry_event(
        self, record: JobRecord, tasks: events.Tasks, changes: Changes
    ) -> events.Retry:
        store = self._service.store
        # A live job may be just about to end, but it leaves memory only after this event.
        stored = None if record.id in self._service.state.jobs else store.job(record.id)
        whole = store.whole_job(stored) if stored else None
        return events.Retry(record.id, tasks, changes, whole, endings(store, record.awaiting))

    async def _purge(self, owner: str, selection: Selection) -> list[Affected]:
        async with self._retention.turn:
            doomed = self._doomed(owner, selection)
            await self._retention.purge([record.id for record in doomed])
        with suppress(UnavailableError):  # They are purged, and the next sweep takes the rest.
            await self._retention.sweep()
        return [Affected(job=record.id, tasks=sum(record.counts.values())) for record in doomed]

    def _doomed(self, owner: str, selection: Selection) -> list[JobRecord]:
        """`states` are the jobs' own here: one succeeded task must not doom a failed job."""
        if not (selection.ids or selection.where):  # There may be too many to read each whole.
            return [
                record
                for record in reversed(self._service.store.latest_jobs_of(owner))
                if record.finished is not None
                and selection.namespace in (None, record.namespace)
                and (not selection.states or record.state.value in selection.states)
            ]
        doomed = []
        for pick in self._lookup.pick(replace(selection, states=[]), owner):
            job = pick.job
            if selection.states and job.record.state.value not in selection.states:
                continue
            if job.record.finished is not None and pick.tasks == job.everything():
                doomed.append(job.record)
            elif selection.ids or job.record.finished is not None:
                raise _cannot_purge(job)
        return doomed

    def _warn_of_hopeless(self, affected: list[Affected]) -> list[Affected]:
        service = self._service
        for one in affected:
            if one.tasks and (job := service.state.jobs.get(one.job)):
                one.warnings += never_runnable(service.state, job, service.clock())
        return affected


def _check_changes(verb: Verb, changes: Changes) -> None:
    if verb is Verb.EDIT and changes == Changes():
        raise InputError("there is nothing to change.", "Give an option, such as --mem 8G or -j 4.")
    if verb is Verb.RETRY and changes.max_parallel is not None:
        raise InputError("retry cannot change -j.", "Retry, and then use `rota edit -j`.")
    check_request(changed(Profile(request=Request()), changes).request)
    check_expressions(changes)


def _to_retry(pick: Picked, with_cancelled: bool) -> events.Tasks:
    """What failed; and what was cancelled, if asked for, due to `max_fails`, or all there is."""
    failed = {step.index: step.among(some, (Phase.FAILED,)) for step, some in pick.by_step()}
    if with_cancelled or pick.job.halted or not any(failed.values()):
        return pick.tasks
    return failed


def _cannot_purge(job: Job) -> InputError:
    if job.record.finished is None:
        return InputError(
            f"job {job.id} has not finished.", f"Wait for it, or: rota cancel {job.id}"
        )
    return InputError(
        f"only whole jobs can be purged, and this picks a part of job {job.id}.",
        f"For all of it: rota purge {job.id}",
    )
