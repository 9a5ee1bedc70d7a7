"""Following jobs: a client says what it has seen of them, and is told what differs.

The server keeps nothing for a follower, so a lost reply or a restart loses no change.
"""

from typing import Annotated

from msgspec import Meta

from rota.model.job import Count, Spec
from rota.model.states import TaskState
from rota.model.views import TaskView, View


class Seen(Spec, frozen=True, kw_only=True):
    """Tasks of one step that were last seen in one state, after as many attempts."""

    step: Count
    state: TaskState
    attempts: Count
    spans: list[tuple[Count, Count]]


class FeedRequest(Spec, frozen=True, kw_only=True):
    jobs: dict[Count, list[Seen]]
    """For each job, the `seen` of the last reply; at first, nothing."""
    wait_s: Annotated[float, Meta(ge=0, le=60)] = 0


class TaskChange(View, kw_only=True):
    task: TaskView
    was: TaskState | None
    had: int
    """How many attempts it had then."""


class Feed(View, kw_only=True):
    changes: list[TaskChange]
    seen: dict[int, list[Seen]]
    """Of the jobs that have changes."""
    ended: list[int]
    """Jobs that are over, and of which nothing is left to tell."""
    missing: list[int]
    """Jobs that were purged, or never were."""
