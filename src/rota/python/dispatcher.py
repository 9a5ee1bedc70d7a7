"""The one thread behind an executor: it gathers calls into jobs, and settles their futures."""

import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from rota.client import api
from rota.client.connection import Connection
from rota.model.errors import NotFoundError
from rota.model.ids import task_id
from rota.model.job import JobSpec
from rota.model.requests import Action, Selection, Verb
from rota.model.states import Outcome, TaskState
from rota.model.views import TaskView
from rota.python.client import log
from rota.python.events import LONGEST_WAIT_S, Follower
from rota.python.future import Future, TaskError
from rota.python.parcels import Parcels

Recipe = Callable[[str, list[int]], JobSpec]
"""Gives the job for some calls, from their folder and their numbers."""

_LULL_S = 0.02
_GATHER_S = 1.0
_SHARED_FOLDER_LAG_S = 30
_UNENDED = (TaskState.WAITING, TaskState.QUEUED, TaskState.HELD, TaskState.RUNNING)


@dataclass
class _Call:
    number: int
    recipe: Recipe
    future: Future[Any]
    job: int | None = None


class _WokenError(Exception):
    """There is something to send, so the wait for news is given up."""


class Dispatcher:
    """The thread and the folder exist only while there are calls, so nothing needs closing."""

    def __init__(self, parent_folder: str) -> None:
        self._parent_folder = parent_folder
        self._connection = Connection()
        self._lock = threading.RLock()
        self._numbers = count()
        self._closed = False
        self._parcels: Parcels | None = None
        self._thread: threading.Thread | None = None
        self._calls: dict[Future[Any], _Call] = {}
        """Every call whose task may yet run."""
        self._unsent: list[_Call] = []
        self._unwanted: list[Future[Any]] = []
        self._waiting_on: socket.socket | None = None

    def add(self, recipe: Recipe, parcel: bytes | Exception) -> Future[Any]:
        future: Future[Any] = Future(self._stop)
        with self._lock:
            if self._closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if isinstance(parcel, Exception):
                future.set_exception(parcel)
                return future
            if self._parcels is None:
                self._parcels = Parcels(self._parent_folder)
                self._thread = threading.Thread(
                    target=self._run, args=[self._parcels], name="rota", daemon=False
                )
                self._thread.start()
            call = _Call(next(self._numbers), recipe, future)
            self._parcels.put(call.number, parcel)
            self._calls[future] = call
            self._unsent.append(call)
            self._wake()
        return future

    def close(self) -> list[Future[Any]]:
        """Take no more calls, and give the futures of those that have not ended, last first."""
        with self._lock:
            self._closed = True
            return list(reversed(self._calls))

    def join(self) -> None:
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    def _stop(self, future: Future[Any]) -> None:
        with self._lock:
            if future in self._calls:
                self._unwanted.append(future)
                self._wake()

    def _wake(self) -> None:
        if self._waiting_on:
            with suppress(OSError):
                socket.socket.shutdown(self._waiting_on, socket.SHUT_RDWR)
            self._waiting_on = None

    def _before_waiting(self, peer: socket.socket | None) -> None:
        with self._lock:
            if self._unsent or self._unwanted:
                raise _WokenError
            self._waiting_on = peer

    def _run(self, parcels: Parcels) -> None:
        server = api.Client(self._connection.fork(on_outage=log.warning))
        follower = Follower(server)
        sent: dict[str, _Call] = {}
        while not self._retire(parcels):
            try:
                self._send(server, parcels, follower, sent)
                self._cancel(server)
                if sent:
                    self._listen(server, parcels, follower, sent)
            except Exception as error:  # Whatever it is, nobody may be left waiting for ever.
                for task in list(sent):
                    self._settle(parcels, sent.pop(task), None, error)
                follower.jobs.clear()

    def _retire(self, parcels: Parcels) -> bool:
        with self._lock:
            if self._calls:
                return False
            parcels.close()
            self._parcels = None
            self._unwanted.clear()
            return True

    def _gathered(self) -> list[_Call]:
        """Calls that come in a burst share a job."""
        deadline, known = time.monotonic() + _GATHER_S, 0
        while known < (known := len(self._unsent)) and time.monotonic() < deadline:
            time.sleep(_LULL_S)
        with self._lock:
            calls, self._unsent = self._unsent, []
        return calls

    def _send(
        self, server: api.Client, parcels: Parcels, follower: Follower, sent: dict[str, _Call]
    ) -> None:
        groups: dict[Recipe, list[_Call]] = defaultdict(list)
        for call in self._gathered():
            if call.future.cancelled():
                self._settle(parcels, call, None, None)
            else:
                groups[call.recipe].append(call)
        for recipe, calls in groups.items():
            try:
                job = recipe(parcels.folder, [call.number for call in calls])
                submitted = server.submit(job, refuse_unrunnable=True)
            except Exception as error:
                for call in calls:
                    self._settle(parcels, call, None, error)
                continue
            for warning in submitted.warnings:
                log.warning(warning)
            follower.jobs[submitted.id] = []
            for index, call in enumerate(calls):
                call.job = submitted.id
                call.future.task = task = task_id(submitted.id, job.steps[0].name, index)
                sent[task] = call

    def _cancel(self, server: api.Client) -> None:
        tasks: dict[int, list[str]] = defaultdict(list)
        with self._lock:
            for future in self._unwanted:
                # One that is still unsent is dropped when its turn comes.
                if (call := self._calls.get(future)) and call.job and future.task:
                    tasks[call.job].append(future.task)
            self._unwanted.clear()
        for ids in tasks.values():
            server.connection.start_afresh()
            with suppress(NotFoundError):
                server.act(Verb.CANCEL, Action(selection=Selection(ids=ids)))

    def _listen(
        self, server: api.Client, parcels: Parcels, follower: Follower, sent: dict[str, _Call]
    ) -> None:
        with self._lock:  # Calls that never stop coming must not keep answers from being heard.
            busy = bool(self._unsent or self._unwanted)
        usual = server.connection.on_try
        server.connection.on_try = usual if busy else self._before_waiting
        try:
            found = follower.next(0 if busy else LONGEST_WAIT_S)
        except _WokenError:
            return
        finally:
            server.connection.on_try = usual
            with self._lock:
                self._waiting_on = None
        for task in (change.task for change in found.changes if change.task.id in sent):
            if task.attempts:
                sent[task.id].future._begin()
            if task.state not in _UNENDED:
                self._conclude(parcels, sent[task.id], task)
                del sent[task.id]
        for job in found.missing:
            self._salvage(parcels, job, sent)

    def _salvage(self, parcels: Parcels, purged: int, sent: dict[str, _Call]) -> None:
        for name in [name for name, call in sent.items() if call.job == purged]:
            call = sent.pop(name)
            gone = _task_error(name, None, "was purged, or expired, before its end was seen.")
            answer = parcels.answer(call.number, name) if parcels.has_answer(call.number) else None
            self._settle(parcels, call, *(answer or (None, gone)))

    def _conclude(self, parcels: Parcels, call: _Call, task: TaskView) -> None:
        last = task.attempts[-1] if task.attempts else None
        if call.future.cancelled() or (task.state is TaskState.CANCELLED and call.future.cancel()):
            self._settle(parcels, call, None, None)
            return
        if task.state is TaskState.SUCCEEDED:
            lag_s = 0 if last and last.machine == "local" else _SHARED_FOLDER_LAG_S
            answered = parcels.has_answer(call.number, lag_s)
        else:
            exited = task.state is TaskState.FAILED and last and last.outcome is Outcome.EXIT
            answered = bool(exited) and parcels.has_answer(call.number)
        try:
            value, error = parcels.answer(call.number, task.id) if answered else (None, _lost(task))
        except Exception as unreadable:
            value, error = None, unreadable
        self._settle(parcels, call, value, error)

    def _settle(
        self, parcels: Parcels, call: _Call, value: object, error: BaseException | None
    ) -> None:
        parcels.discard(call.number)
        with self._lock:
            if self._calls.pop(call.future, None) is None:
                return
        if call.future._begin():
            if error is None:
                call.future.set_result(value)
            else:
                call.future.set_exception(error)


def _lost(task: TaskView) -> TaskError:
    if task.state is TaskState.CANCELLED:
        return _task_error(task.id, Outcome.CANCELLED, "was cancelled.")
    last = task.attempts[-1] if task.attempts else None
    if last is None or task.state is TaskState.SUCCEEDED:
        return _task_error(task.id, last.outcome if last else None, "ended without an answer.")
    told = (last.message or str(last.outcome)).rstrip(".")
    return _task_error(task.id, last.outcome, f"failed: {told}.")


def _task_error(task: str, outcome: Outcome | None, what: str) -> TaskError:
    error = TaskError(f"task {task} {what}", f"`rota why {task}` says more.")
    error.task, error.outcome = task, outcome
    return error
