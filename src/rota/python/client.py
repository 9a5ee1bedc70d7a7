"""`rota.Client`."""

import logging
import math
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Unpack

from rota.client import api
from rota.client.connection import Connection, DeadlineError
from rota.client.logs import LogReader
from rota.model.errors import InputError, NotFoundError, suggest
from rota.model.ids import is_id
from rota.model.requests import Action, Selection, Verb
from rota.model.states import TaskState
from rota.model.views import JobView, Progress, TaskView, WhyView
from rota.python.events import LONGEST_WAIT_S, Event, Follower, events_of
from rota.python.settings import caller, text
from rota.python.work import Edits, Submission, Work, changes, prepare_work

Id = int | str
"""As on the command line: `12`, `"12/map"`, `"12/map:3"`, `"last"`, or a job's name."""
States = str | Sequence[str]
Where = Mapping[str, object]

log = logging.getLogger("rota")
_IDS_AT_ONCE = 1000
_QUICKEST_POLL_S, _SLOWEST_POLL_S = 0.02, 1.0


class Client:
    """What the `rota` command does, for programs. Threads may share one.

    It finds its server as the command does, when it is made, and starts a personal one on first
    use. Bad input raises `InputError`, and a server that cannot be had `UnavailableError`.
    Where a method takes `state` and `where`, they narrow the ids to some of their tasks.
    """

    def __init__(self) -> None:
        self._connection = Connection()

    def submit(self, work: Work, /, **options: Unpack[Submission]) -> int:
        """Submit a `Job`, the path of a job file or script, or a command as a list. Gives its id.

        A step's keys apply to every step. The other options are those of `rota submit`, but that
        `params` is a dict like a job file's, and `args` holds a script's arguments.
        """
        prepared = prepare_work(work, options)
        _warn(prepared.warnings)  # Before, since warnings may be set to raise.
        submitted = self._api().submit(prepared.job)
        if any("times" in step.skip_grounds for step in prepared.job.steps):
            from rota.client.freshness import adopt

            adopt(prepared.job)
        _warn(submitted.warnings)
        return submitted.id

    def status(self, *ids: Id) -> list[JobView]:
        """These jobs, or with none named all jobs, oldest first."""
        server, named = self._api(), _texts(ids)
        starts = range(0, len(named) or 1, _IDS_AT_ONCE)
        found = {job.id: job for at in starts for job in server.jobs(named[at : at + _IDS_AT_ONCE])}
        return [found[number] for number in sorted(found)]

    def tasks(self, *ids: Id, state: States = (), where: Where | None = None) -> list[TaskView]:
        """Tasks in order, each with its attempts."""
        return list(self._api().tasks(_selection(ids, state, where)))

    def why(self, subject: Id, /) -> WhyView:
        """Why a job, step or task waits, failed or was skipped, and what would help."""
        return self._api().why(str(subject))

    def wait(self, *ids: Id, timeout: float | None = None) -> Progress:
        """Return when all of this work has ended, however it ended: see `succeeded`.

        After `timeout` seconds it raises `TimeoutError`, and the work carries on.
        """
        with self._patient(timeout) as server:
            selection = server.pin(_selection(ids))
            progress = server.progress(selection)
            while not progress.done:
                progress = server.progress(selection, _time_left(server))
            return progress

    def events(self, *jobs: Id, timeout: float | None = None) -> Iterator[Event]:
        """Each task's changes of state, in order and from its first attempt, until the jobs end.

        No start or end of an attempt is missed, however slowly they are read. After `timeout`
        seconds in all it raises `TimeoutError`.
        """
        with self._patient(timeout) as server:
            named = server.pin(_selection(jobs)).ids
            if part := next((one for one in named if is_id(one) and not one.isdigit()), None):
                raise InputError(f"{part} is not a whole job.", "Follow its job.", caller())
            follower = Follower(server)
            follower.jobs = {job.id: [] for job in self.status(*named)}
            wait_s = 0.0
            while follower.jobs:
                found = follower.next(wait_s)
                if found.missing:
                    raise NotFoundError(f"job {found.missing[0]} was purged, or has expired.")
                for change in found.changes:
                    yield from events_of(change)
                wait_s = _time_left(server) if follower.jobs else 0

    def logs(self, task: Id, /, *, stderr: bool = False, attempt: int | None = None) -> bytes:
        """What a task has written so far, in its latest attempt unless another is named."""
        reader = LogReader(self._api(), str(task), "stderr" if stderr else "stdout", only=attempt)
        data = b"".join(reader.read())
        _warn(filter(None, [reader.problem]))
        return data

    def follow(self, task: Id, /, *, stderr: bool = False) -> Iterator[bytes]:
        """A task's output as it is written, from its first attempt until it has ended."""
        with self._patient(None) as server:
            stream: api.Stream = "stderr" if stderr else "stdout"
            its = Selection(ids=[server.log(str(task), stream).task])
            reader, wait_s = LogReader(server, its.ids[0], stream, first=1), 0.0
            while not reader.ended:
                server.progress(its, wait_s)
                wait_s = min(max(wait_s * 1.5, _QUICKEST_POLL_S), _SLOWEST_POLL_S)
                for data in reader.read():
                    wait_s = _QUICKEST_POLL_S
                    yield data
            _warn(filter(None, [reader.problem]))

    def cancel(self, *ids: Id, state: States = (), where: Where | None = None) -> int:
        """Stop tasks for good. Like each method below, it gives the number that it changed."""
        return self._act(Verb.CANCEL, _selection(ids, state, where), {})

    def hold(self, *ids: Id, state: States = (), where: Where | None = None) -> int:
        """Keep tasks from starting."""
        return self._act(Verb.HOLD, _selection(ids, state, where), {})

    def release(self, *ids: Id, state: States = (), where: Where | None = None) -> int:
        """Let held tasks start."""
        return self._act(Verb.RELEASE, _selection(ids, state, where), {})

    def retry(
        self, *ids: Id, state: States = (), where: Where | None = None, **edits: Unpack[Edits]
    ) -> int:
        """Run again what failed and what it blocked, perhaps with more: `retry(12, mem="32G")`."""
        return self._act(Verb.RETRY, _selection(ids, state, where), edits)

    def edit(
        self, *ids: Id, state: States = (), where: Where | None = None, **edits: Unpack[Edits]
    ) -> int:
        """Change the requests or priority of tasks that have not started."""
        return self._act(Verb.EDIT, _selection(ids, state, where), edits)

    def purge(self, *jobs: Id) -> int:
        """Forget finished jobs, and delete the logs that rota kept of them."""
        return self._act(Verb.PURGE, _selection(jobs), {})

    def _act(self, verb: Verb, selection: Selection, edits: Mapping[str, object]) -> int:
        affected = self._api().act(verb, Action(selection=selection, changes=changes(edits)))
        _warn(warning for one in affected for warning in one.warnings)
        return sum(one.tasks for one in affected)

    def _api(self) -> api.Client:
        return api.Client(self._connection.fork())

    @contextmanager
    def _patient(self, timeout: float | None) -> Iterator[api.Client]:
        """It sits out a server's absence, as `rota wait` does."""
        connection = self._connection.fork(on_outage=log.warning)
        connection.deadline = math.inf if timeout is None else time.monotonic() + timeout
        try:
            yield api.Client(connection)
        except DeadlineError:
            raise TimeoutError(f"the work has not ended after {timeout:g} seconds.") from None


def _time_left(server: api.Client) -> float:
    if (left := server.connection.deadline - time.monotonic()) <= 0:
        raise DeadlineError("the time ran out.")
    return min(left, LONGEST_WAIT_S)


def _texts(ids: Iterable[Id]) -> list[str]:
    origin = caller()
    return [text(one, origin) for one in ids]


def _selection(ids: Sequence[Id], state: States = (), where: Where | None = None) -> Selection:
    origin = caller()
    if not ids:  # To the server that means every job, which `cancel(*[])` surely does not.
        raise InputError("no job is named.", 'Give an id, a name or "last".', origin)
    states = [state] if isinstance(state, str) else state
    known = [one.value for one in TaskState]
    for name in states:
        if name not in known:
            mend = suggest(str(name), known, f"The states are {', '.join(known)}.")
            raise InputError(f'"{name}" is not a state.', mend, origin)
    values = {
        name: [text(one, origin) for one in (its if isinstance(its, _MANY) else [its])]
        for name, its in (where or {}).items()
    }
    if empty := next((name for name, its in values.items() if not its), None):
        raise InputError(f'"{empty}" is given no values.', "Give at least one.", origin)
    return Selection(ids=_texts(ids), states=list(map(TaskState, states)), where=values)


_MANY = (list, tuple, set, frozenset, range)


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        file, line = caller()
        warnings.warn_explicit(message, UserWarning, file, line or 0)
