"""Changes of tasks' states, told from the server's feed."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from rota.client.api import Client
from rota.model.feed import Feed, FeedRequest, Seen, TaskChange
from rota.model.states import Outcome, TaskState
from rota.model.views import AttemptView, TaskView

LONGEST_WAIT_S = 30


@dataclass(frozen=True, kw_only=True)
class Event:
    """A task has entered a state."""

    task: TaskView = field(repr=False)
    """As it was when the event was fetched, which may be further on."""
    state: TaskState
    attempt: AttemptView | None = field(repr=False)
    """The one whose start or end this is, if any."""
    time: float
    """When that attempt started or ended; with none, when the change was noticed."""

    def __repr__(self) -> str:
        return f"<Event {self.task.id} {self.state}>"


class Follower:
    """Some jobs, and how much has been told of each. One request covers them all."""

    def __init__(self, api: Client) -> None:
        self._api = api
        self.jobs: dict[int, list[Seen]] = {}
        """Those with more to tell. Add one with an empty list."""

    def next(self, wait_s: float) -> Feed:
        found = self._api.post(Feed, "/v1/changes", FeedRequest(jobs=self.jobs, wait_s=wait_s))
        self.jobs |= found.seen
        for job in found.ended + found.missing:
            del self.jobs[job]
        return found


def events_of(change: TaskChange) -> Iterator[Event]:
    """However long ago the last look was, the attempts tell what happened since."""
    task, state = change.task, change.was

    def enter(new: TaskState, attempt: AttemptView | None, when: float | None) -> Event:
        nonlocal state
        state = new
        return Event(task=task, state=new, attempt=attempt, time=when or time.time())

    was_running = state is TaskState.RUNNING and change.had > 0
    for at in range(change.had - was_running, len(task.attempts)):
        attempt = task.attempts[at]
        if at >= change.had:
            if state not in (TaskState.QUEUED, TaskState.RUNNING):
                yield enter(TaskState.QUEUED, None, attempt.started)
            yield enter(TaskState.RUNNING, attempt, attempt.started)
        later = task.attempts[at + 1 : at + 2]
        if attempt.finished is None or (later and later[0].started < attempt.finished):
            continue  # It, or a copy that races it, is still running.
        if later:
            yield enter(TaskState.QUEUED, attempt, attempt.finished)
        elif task.state is not TaskState.RUNNING and _explains(attempt, task.state):
            yield enter(task.state, attempt, attempt.finished)
    if state is not task.state:
        yield enter(task.state, None, None)


def _explains(attempt: AttemptView, state: TaskState) -> bool:
    """A task may have been cancelled long after its last attempt failed."""
    return state is not TaskState.CANCELLED or attempt.outcome is Outcome.CANCELLED
