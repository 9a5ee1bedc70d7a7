"""What has changed in some jobs since a client last looked."""

from collections import defaultdict

from rota.core.job import Job, Step
from rota.model.errors import NotFoundError
from rota.model.feed import Feed, FeedRequest, Seen, TaskChange
from rota.model.ranges import RangeSet
from rota.model.records import Phase
from rota.model.states import TaskState
from rota.service.desk import Desk

PAGE = 2000

_Marks = dict[tuple[TaskState, int], RangeSet]
"""One step's tasks, by the state and the number of attempts that they were seen with."""


async def feed(desk: Desk, request: FeedRequest) -> Feed:
    """Answers at once if there is news, and else when one of the jobs stirs or the time is up."""
    found = _look(desk, request)
    if found.changes or found.ended or found.missing:
        return found
    service = desk.service
    before = [(job, dict(job.counts), set(job.allocations)) for job in _live(desk, request)]

    def stirred() -> bool:  # It runs after every commit, so it only compares totals.
        live = service.state.jobs
        return any(
            live.get(job.id) is not job or job.counts != counts or job.allocations != allocations
            for job, counts, allocations in before
        )

    await service.until(stirred, request.wait_s)
    return _look(desk, request)


def _live(desk: Desk, request: FeedRequest) -> list[Job]:
    live = desk.service.state.jobs
    return [live[number] for number in request.jobs if number in live]


def _look(desk: Desk, request: FeedRequest) -> Feed:
    found = Feed(changes=[], seen={}, ended=[], missing=[])
    for number, seen in request.jobs.items():
        if len(found.changes) == PAGE:
            break
        try:
            job = desk.lookup.job(desk.lookup.record(number))
        except NotFoundError:
            found.missing.append(number)
            continue
        marks: dict[int, _Marks] = defaultdict(dict)
        for one in seen:
            marks[one.step][one.state, one.attempts] = RangeSet(one.spans)
        earlier = len(found.changes)
        for step in job.order:
            found.changes += _changes(desk, step, marks[step.index], PAGE - len(found.changes))
        if len(found.changes) > earlier:
            found.seen[number] = [
                Seen(step=at, state=state, attempts=attempts, spans=list(positions.spans()))
                for at, its in marks.items()
                for (state, attempts), positions in its.items()
                if positions
            ]
        if len(found.changes) < PAGE and job.record.finished is not None:
            found.ended.append(number)
    return found


def _changes(desk: Desk, step: Step, marks: _Marks, room: int) -> list[TaskChange]:
    """Up to `room` of them, which are marked as seen."""
    changes: list[TaskChange] = []
    doubtful = _doubtful(step, marks) if room else RangeSet()
    for offset in range(0, len(doubtful), PAGE):
        page = doubtful.slice(offset, PAGE)
        for position, task in zip(page, desk.reports.task_views(step, page), strict=True):
            now = task.state, len(task.attempts)
            then = next((mark for mark, some in marks.items() if position in some), None)
            if then == now:
                continue
            if then:
                marks[then].remove(position, position + 1)
            marks.setdefault(now, RangeSet()).add(position, position + 1)
            was, had = then or (None, 0)
            changes.append(TaskChange(task=task, was=was, had=had))
            if len(changes) == room:
                return changes
    return changes


def _doubtful(step: Step, marks: _Marks) -> RangeSet:
    """The tasks that are in another state, or may have come back to it by another attempt."""
    doubtful = step.space.everything()
    for (state, attempts), positions in marks.items():
        same = step.among(positions, [phase for phase in Phase if phase.state is state])
        doubtful -= same
        if state is not TaskState.SUCCEEDED:
            over = attempts - (state is TaskState.RUNNING)
            retried = (task for task in step.records(same) if task.attempts != over)
            doubtful |= RangeSet.each(task.position for task in retried)
    return doubtful
