"""The server's routes as typed calls."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal, TypeVar

import msgspec
from msgspec.structs import replace

from rota.client.connection import Connection
from rota.client.jobs import encoded_jobs
from rota.client.wire import Query, Tunnel
from rota.model import views
from rota.model.errors import InputError, UnavailableError
from rota.model.job import JobSpec
from rota.model.limits import check_submission_size
from rota.model.requests import Action, Selection, StopRequest, Submission, Verb
from rota.model.steps import compact

Stream = Literal["stdout", "stderr"]
T = TypeVar("T")

_PAGE = 5000
_WANTS_LISTS = "Expected `array`, got `object`"
"""How a server that is older than tables of steps and packed columns refuses them."""


class Client:
    def __init__(self, connection: Connection | None = None) -> None:
        self.connection = connection or Connection()

    def submit(self, job: JobSpec, *, refuse_unrunnable: bool = False) -> views.Submitted:
        token = os.urandom(16).hex()

        def send(job: JobSpec) -> views.Submitted:
            submission = Submission(job=job, token=token, refuse_unrunnable=refuse_unrunnable)
            return self.post(views.Submitted, "/v1/jobs", submission)

        try:
            submitted = send(replace(job, steps=compact(job.steps)))
        except InputError as error:
            if not error.cause.endswith(_WANTS_LISTS):
                raise
            submitted = send(_written_out(job))
        if isinstance(route := self.connection.route, Tunnel):
            from rota.client.ssh import folder_warnings

            submitted.warnings += folder_warnings(route.url, job)
        return submitted

    def jobs(
        self,
        ids: Sequence[str] = (),
        states: Sequence[str] = (),
        limit: int | None = None,
        *,
        steps: bool = False,
        namespace: str | None = None,
    ) -> list[views.JobView]:
        encoded = encoded_jobs(
            self.connection, ids, states, limit, steps=steps, namespace=namespace
        )
        return _decode(list[views.JobView], encoded)

    def tasks(self, selection: Selection, limit: int | None = None) -> Iterator[views.TaskView]:
        return self._pages(list[views.TaskView], "/v1/tasks", selection, limit)

    def allocations(
        self, selection: Selection, limit: int | None = None
    ) -> Iterator[views.AllocationView]:
        return self._pages(list[views.AllocationView], "/v1/allocations", selection, limit)

    def progress(self, selection: Selection, wait_s: float = 0) -> views.Progress:
        """Answers as soon as the selection is done, or else after `wait_s`."""
        query = [*_query(selection), ("wait_s", f"{wait_s:.3f}")]
        return self.get(views.Progress, "/v1/progress", query)

    def detail(self, reference: str) -> views.Detail:
        return self.get(views.Detail, "/v1/detail", [("id", reference)])

    def why(self, reference: str) -> views.WhyView:
        answer = self.get(views.WhyView, "/v1/why", [("id", reference)])
        if answer.stderr_files:
            from rota.client.logs import quote_own_files

            answer.message = quote_own_files(answer.message, answer.stderr_files)
        return answer

    def log(self, task: str, stream: Stream, attempt: int | None = None) -> views.LogView:
        query = [("id", task), ("stream", stream), ("attempt", attempt)]
        return self.get(views.LogView, "/v1/log", query)

    def log_data(self, task: str, stream: Stream, attempt: int, offset: int) -> bytes:
        query = [("id", task), ("stream", stream), ("attempt", attempt), ("offset", offset)]
        return self.connection.send("/v1/log/data", query)

    def act(self, verb: Verb, action: Action) -> list[views.Affected]:
        # If it had to be sent again, `last` could by then mean another job.
        pinned = msgspec.structs.replace(action, selection=self.pin(action.selection))
        return self.post(list[views.Affected], f"/v1/actions/{verb}", pinned)

    def server(self) -> views.ServerView:
        return self.get(views.ServerView, "/v1/server")

    def stop_server(self, *, cancel: bool, restarting: bool = False) -> views.ServerView:
        path = "/v1/server/stop?restarting=true" if restarting else "/v1/server/stop"
        return self.post(views.ServerView, path, StopRequest(cancel=cancel))

    def pin(self, selection: Selection) -> Selection:
        """The same selection, with numbers in place of `last` and names, whose meaning can move."""
        ids = [pinned for text in selection.ids for pinned in self._pin(text, selection.namespace)]
        return msgspec.structs.replace(selection, ids=ids)

    def _pin(self, text: str, namespace: str | None) -> list[str]:
        name = re.split("[/:]", text)[0]
        if re.fullmatch("a?[0-9]+|[0-9]+_[0-9]+", name):
            return [text]
        # A name may itself hold a slash or a colon.
        pinned = [
            str(job.id) + ("" if job.name == text else text.removeprefix(name))
            for job in self.jobs([text], namespace=namespace)
        ]
        return pinned or [text]  # Never dropped: a selection with no ids means every job.

    def _pages(
        self, kind: type[list[T]], path: str, selection: Selection, limit: int | None
    ) -> Iterator[T]:
        query, offset = _query(self.pin(selection)), 0
        while size := _PAGE if limit is None else min(_PAGE, limit - offset):
            page = self.get(kind, path, [*query, ("offset", offset), ("limit", size)])
            yield from page
            if len(page) < size:
                return
            offset += size

    def get(self, kind: type[T], path: str, query: Query = ()) -> T:
        return _decode(kind, self.connection.send(path, query))

    def post(self, kind: type[T], path: str, request: msgspec.Struct) -> T:
        try:
            body = msgspec.json.encode(request)
        except UnicodeEncodeError as error:
            near = error.object[max(error.start - 40, 0) : error.end + 40]
            raise InputError(f"{near!a} is not valid UTF-8.") from None
        check_submission_size(len(body))
        return _decode(kind, self.connection.send(path, body=body))


def _written_out(job: JobSpec) -> JobSpec:
    tables = [replace(table, columns=[*map(list, table.columns)]) for table in job.tables]
    return replace(job, steps=list(job.steps), tables=tables)


def _decode(kind: type[T], body: bytes) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError as error:
        raise UnavailableError(
            f"the server's answer makes no sense to this version of rota: {error}.",
            "After an upgrade, `rota server stop` lets the new version take over.",
        ) from None


def _query(selection: Selection) -> list[tuple[str, object]]:
    where = [f"{name}={value}" for name, values in selection.where.items() for value in values]
    return [
        *(("id", text) for text in selection.ids),
        *(("state", state) for state in selection.states),
        *(("where", pair) for pair in where),
        ("namespace", selection.namespace),
    ]
