"""Ending tasks before their time: on request, or because their job is plainly broken."""

from rota.core import allocations, attempts, dependencies
from rota.core.events import Tasks
from rota.core.job import Job, Step
from rota.core.limits import unstarted
from rota.core.state import State
from rota.model.records import UNSTARTED, Phase
from rota.model.states import Outcome, When


def cancel(state: State, job: Job, tasks: Tasks) -> int:
    count = _cancel_unallocated(state, job, tasks, (*UNSTARTED, Phase.IN_REVIEW))
    for allocation, members in allocations.holding(state, job, tasks):
        if fresh := [member for member in members if not member.cancelled]:
            for member in fresh:
                member.cancelled = True
            count += len(fresh)
            allocations.recall(state, allocation)
    return count


def halt(state: State, job: Job) -> None:
    """Past `max_fails`, cancel what has not started, but for what deals with failure.

    An abort also cancels what is running.
    """
    if not job.unfinished or not (unstarted(job) or job.record.aborted_by):
        return
    spared: set[Step] = set()
    for step in job.order if job.graph.conditions else ():
        if any(link.when is not When.SUCCESS or link.upstream in spared for link in step.links):
            spared.add(step)
    rest = {
        step.index: step.everything() for step in job.steps if not (step.finished or step in spared)
    }
    if job.record.aborted_by:
        cancel(state, job, rest)
    else:
        allocations.recall_unstarted(state, job, rest)
        _cancel_unallocated(state, job, rest, UNSTARTED)


def _cancel_unallocated(state: State, job: Job, tasks: Tasks, phases: tuple[Phase, ...]) -> int:
    """Work that is done keeps its result, though the hooks have not had their say on it."""
    done, doomed = [], {}
    for step, positions in job.by_step(tasks):
        doomed[step.index] = step.among(positions, phases)
        for task in step.records(step.among(doomed[step.index], (Phase.IN_REVIEW, Phase.HELD))):
            if attempt := task.in_review:
                state.task(step, task.position).in_review = None
                if attempt.outcome is Outcome.SUCCEEDED:
                    done.append((step, attempt))
                    doomed[step.index].remove(task.position, task.position + 1)
    count = dependencies.end_together(state, job, doomed, phases, Phase.CANCELLED)
    for step, attempt in done:
        attempts.conclude(state, step, attempt, step.phase_of(attempt.position))
    return count
