"""The routes. Each reads its request, calls the desk, and returns a view."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from litestar import Router, get, post
from litestar.di import NamedDependency, Provide
from litestar.params import FromPath, QueryParameter

from rota.model.errors import InputError
from rota.model.limits import MAX_SUBMISSION_BYTES
from rota.model.requests import Action, Selection, StopRequest, Submission, Verb
from rota.model.states import JobState, TaskState
from rota.model.views import (
    Affected,
    AllocationView,
    Detail,
    JobView,
    LogView,
    Progress,
    ProviderView,
    ServerView,
    Submitted,
    TaskView,
    WhyView,
)
from rota.service.desk import Desk
from rota.service.logs import Stream

MAX_PAGE = 10_000
_LARGEST = 2**62
_KILLED_WITHIN_S = 10


@dataclass
class Context:
    desk: Desk
    owner: str
    """In personal mode, whoever can reach the socket is the owner."""
    describe: Callable[[], ServerView]
    stop: Callable[[], None]


Ctx = NamedDependency[Context]
Id = Annotated[str, QueryParameter(name="id")]
Ids = Annotated[list[str] | None, QueryParameter(name="id")]
Offset = Annotated[int, QueryParameter(ge=0, le=_LARGEST)]
PageSize = Annotated[int, QueryParameter(ge=1, le=MAX_PAGE)]
Attempt = Annotated[int | None, QueryParameter(ge=1)]
StreamName = Annotated[Stream, QueryParameter()]


async def selection(
    ids: Ids = None,
    states: Annotated[list[TaskState] | None, QueryParameter(name="state")] = None,
    where: Annotated[list[str] | None, QueryParameter()] = None,
) -> Selection:
    values: dict[str, list[str]] = {}
    for condition in where or ():
        name, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f'"{condition}" is not a condition.', "Write it like lr=0.1.")
        values.setdefault(name, []).append(value)
    return Selection(ids=ids or [], states=states or [], where=values)


Selected = NamedDependency[Selection]


@post("/jobs", request_max_body_size=MAX_SUBMISSION_BYTES)
async def submit(ctx: Ctx, data: Submission) -> Submitted:
    return await ctx.desk.submissions.submit(ctx.owner, data)


@get("/jobs")
async def jobs(
    ctx: Ctx,
    ids: Ids = None,
    states: Annotated[list[JobState] | None, QueryParameter(name="state")] = None,
    limit: Annotated[int | None, QueryParameter(ge=0, le=_LARGEST)] = None,
    steps: Annotated[bool, QueryParameter()] = False,
) -> list[JobView]:
    return ctx.desk.reports.jobs(ctx.owner, ids or [], states or [], limit, steps)


@get("/tasks")
async def tasks(
    ctx: Ctx, selected: Selected, offset: Offset = 0, limit: PageSize = MAX_PAGE
) -> list[TaskView]:
    return ctx.desk.reports.tasks(ctx.owner, selected, offset, limit)


@get("/allocations")
async def allocations(
    ctx: Ctx, selected: Selected, offset: Offset = 0, limit: PageSize = MAX_PAGE
) -> list[AllocationView]:
    return ctx.desk.reports.allocations(ctx.owner, selected, offset, limit)


@get("/progress")
async def progress(
    ctx: Ctx, selected: Selected, wait_s: Annotated[float, QueryParameter(ge=0, le=60)] = 0
) -> Progress:
    return await ctx.desk.reports.progress(ctx.owner, selected, wait_s)


@get("/detail")
async def detail(ctx: Ctx, subject: Id) -> Detail:
    return ctx.desk.reports.detail(ctx.owner, subject)


@get("/why")
async def why(ctx: Ctx, subject: Id) -> WhyView:
    return ctx.desk.why.explain(ctx.desk.lookup.subject(subject, ctx.owner))


@get("/log")
async def log(
    ctx: Ctx, task: Id, stream: StreamName = "stdout", attempt: Attempt = None
) -> LogView:
    return ctx.desk.logs.describe(*ctx.desk.lookup.task(task, ctx.owner), stream, attempt)


@get("/log/data", media_type="application/octet-stream")
async def log_data(
    ctx: Ctx, task: Id, stream: StreamName = "stdout", attempt: Attempt = None, offset: Offset = 0
) -> bytes:
    logs, (step, position) = ctx.desk.logs, ctx.desk.lookup.task(task, ctx.owner)
    number = attempt or logs.describe(step, position, stream, None).attempt
    return b"" if number is None else logs.read(step, position, stream, number, offset)


@post("/actions/{verb:str}", status_code=200)
async def act(ctx: Ctx, verb: FromPath[Verb], data: Action) -> list[Affected]:
    return await ctx.desk.actions.perform(ctx.owner, verb, data)


@get("/providers")
async def providers(ctx: Ctx) -> list[ProviderView]:
    return ctx.desk.reports.providers()


@get("/server")
async def server(ctx: Ctx) -> ServerView:
    return ctx.describe()


@post("/server/stop", status_code=200)
async def stop(ctx: Ctx, data: StopRequest) -> ServerView:
    if data.cancel:
        await ctx.desk.actions.cancel_everything(_KILLED_WITHIN_S)
    ctx.stop()
    return ctx.describe()


def version_1(context: Context) -> Router:
    async def provide_context() -> Context:
        return context

    return Router(
        "/v1",
        route_handlers=[
            *(submit, jobs, tasks, allocations, progress, detail, why),
            *(log, log_data, act, providers, server, stop),
        ],
        dependencies={"ctx": Provide(provide_context), "selected": Provide(selection)},
    )
