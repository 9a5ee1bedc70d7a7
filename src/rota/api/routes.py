"""The routes. Each reads its request, calls the desk, and returns a view."""

from typing import Annotated

from litestar import get, post
from litestar.di import NamedDependency
from litestar.params import FromPath, JSONBody, QueryParameter
from msgspec.structs import replace

from rota.api.context import ADMINS, Ctx, Who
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
    ServerView,
    Submitted,
    TaskView,
    WhyView,
)
from rota.service.logs import Stream
from rota.service.outlooks import progress_with_outlook, why_with_outlook
from rota.service.privacy import shown_to

MAX_PAGE = 10_000
_LARGEST = 2**62
_KILLED_WITHIN_S = 10

Id = Annotated[str, QueryParameter(name="id")]
Ids = Annotated[list[str] | None, QueryParameter(name="id")]
Offset = Annotated[int, QueryParameter(ge=0, le=_LARGEST)]
PageSize = Annotated[int, QueryParameter(ge=1, le=MAX_PAGE)]
Attempt = Annotated[int | None, QueryParameter(ge=1)]
Namespace = Annotated[str | None, QueryParameter()]
StreamName = Annotated[Stream, QueryParameter()]


async def selection(
    ctx: Ctx,
    caller: Who,
    ids: Ids = None,
    states: Annotated[list[TaskState] | None, QueryParameter(name="state")] = None,
    where: Annotated[list[str] | None, QueryParameter()] = None,
    namespace: Namespace = None,
) -> Selection:
    values: dict[str, list[str]] = {}
    for condition in where or ():
        name, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f'"{condition}" is not a condition.', "Write it like lr=0.1.")
        values.setdefault(name, []).append(value)
    if values:  # Otherwise anyone could guess at the values of another's parameters.
        ctx.desk.lookup.check_manages(ids or [], caller, "search it by its parameters")
    return Selection(ids=ids or [], states=states or [], where=values, namespace=namespace)


Selected = NamedDependency[Selection]


@post("/jobs", request_max_body_size=MAX_SUBMISSION_BYTES)
async def submit(ctx: Ctx, caller: Who, data: JSONBody[Submission]) -> Submitted:
    """Submit a resolved job. The same `token` gives the same job."""
    return await ctx.desk.submissions.submit(caller.name, data)


@get("/jobs")
async def jobs(
    ctx: Ctx,
    caller: Who,
    ids: Ids = None,
    states: Annotated[list[JobState] | None, QueryParameter(name="state")] = None,
    limit: Annotated[int | None, QueryParameter(ge=0, le=_LARGEST)] = None,
    steps: Annotated[bool, QueryParameter()] = False,
    namespace: Namespace = None,
) -> list[JobView]:
    """List jobs, oldest first."""
    found = ctx.desk.reports.jobs(caller.name, ids or [], states or [], limit, steps, namespace)
    return [shown_to(caller, job.owner, job) async for job in found]


@get("/tasks")
async def tasks(
    ctx: Ctx, caller: Who, selected: Selected, offset: Offset = 0, limit: PageSize = MAX_PAGE
) -> list[TaskView]:
    """List the tasks of a selection."""
    found = ctx.desk.reports.tasks(caller.name, selected, offset, limit)
    owners = ctx.desk.lookup.owners(task.job for task in found)
    return [shown_to(caller, owners[task.job], task) for task in found]


@get("/allocations")
async def allocations(
    ctx: Ctx, caller: Who, selected: Selected, offset: Offset = 0, limit: PageSize = MAX_PAGE
) -> list[AllocationView]:
    """List the allocations of a selection."""
    found = ctx.desk.reports.allocations(caller.name, selected, offset, limit)
    owners = ctx.desk.lookup.owners(one.job for one in found)
    return [shown_to(caller, owners[one.job], one) for one in found]


@get("/progress")
async def progress(
    ctx: Ctx,
    caller: Who,
    selected: Selected,
    wait_s: Annotated[float, QueryParameter(ge=0, le=60)] = 0,
) -> Progress:
    """Answer when a selection is done, or after `wait_s`."""
    found = await ctx.desk.reports.progress(caller.name, selected, wait_s)
    if not found.done:
        ctx.desk.retention.spare(job.id for job in found.jobs)
    found = progress_with_outlook(ctx.desk.analyses, found)
    return replace(found, jobs=[shown_to(caller, job.owner, job) for job in found.jobs])


@get("/detail")
async def detail(ctx: Ctx, caller: Who, subject: Id) -> Detail:
    """Show a job, step, task or allocation, with its history."""
    found = ctx.desk.reports.detail(caller.name, subject)
    return shown_to(caller, found.job.owner, found)


@get("/why")
async def why(ctx: Ctx, caller: Who, text: Id) -> WhyView:
    """Say why work waits, failed or was skipped."""
    subject = ctx.desk.lookup.subject(text, caller.name)
    answer = shown_to(caller, subject.job.record.owner, ctx.desk.why.explain(subject))
    return await why_with_outlook(ctx.desk.analyses, subject, answer)


@get("/log")
async def log(
    ctx: Ctx, caller: Who, task: Id, stream: StreamName = "stdout", attempt: Attempt = None
) -> LogView:
    """Describe one stream of an attempt."""
    if companion := ctx.desk.logs.companion(ctx.desk.lookup, caller, task, stream):
        return companion.describe()
    step, position = ctx.desk.lookup.managed_task(task, caller, "read its logs")
    return ctx.desk.logs.describe(step, position, stream, attempt)


@get("/log/data", media_type="application/octet-stream")
async def log_data(
    ctx: Ctx,
    caller: Who,
    task: Id,
    stream: StreamName = "stdout",
    attempt: Attempt = None,
    offset: Offset = 0,
) -> bytes:
    """Read a stream from an offset, at most 1 MiB at a time."""
    logs = ctx.desk.logs
    if companion := logs.companion(ctx.desk.lookup, caller, task, stream):
        return companion.read(offset)
    step, position = ctx.desk.lookup.managed_task(task, caller, "read its logs")
    number = attempt or logs.describe(step, position, stream, None).attempt
    return b"" if number is None else logs.read(step, position, stream, number, offset)


@post("/actions/{verb:str}", status_code=200)
async def act(
    ctx: Ctx, caller: Who, verb: FromPath[Verb], data: JSONBody[Action]
) -> list[Affected]:
    """Cancel, hold, release, retry, edit or purge a selection."""
    return await ctx.desk.actions.perform(caller, verb, data)


@get("/server")
async def server(ctx: Ctx, caller: Who) -> ServerView:
    """Describe the server, and whom it takes the caller for."""
    view = replace(ctx.describe(), user=caller.name, admin=caller.admin)
    return view if caller.admin else replace(view, cautions=[])


@post("/server/stop", status_code=200, opt=ADMINS)
async def stop(
    ctx: Ctx, data: JSONBody[StopRequest], restarting: Annotated[bool, QueryParameter()] = False
) -> ServerView:
    """Stop the server."""
    if data.cancel:
        await ctx.desk.actions.cancel_everything(_KILLED_WITHIN_S)
    ctx.stop(restarting)
    return ctx.describe()


HANDLERS = [
    *(submit, jobs, tasks, allocations, progress, detail, why),
    *(log, log_data, act, server, stop),
]
