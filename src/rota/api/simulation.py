"""Routes for what happened and what will."""

from typing import Annotated, Any

from litestar import get
from litestar.openapi import ResponseSpec
from litestar.params import QueryParameter

from rota.api.context import Ctx, Who
from rota.model.analyses import AskReplay, AskReport
from rota.model.errors import InputError
from rota.model.limits import MAX_NUMBER
from rota.model.statistics import Export, Forecast, Reported
from rota.service.desk import Desk

Seconds = Annotated[int | None, QueryParameter(ge=1, le=MAX_NUMBER)]


def _giving(kind: type, meaning: str) -> dict[str, Any]:
    """For a route whose answer comes from a child process, as JSON that is passed on unread."""
    answer = ResponseSpec(kind, generate_examples=False, description=meaning)
    return {"media_type": "application/json", "responses": {200: answer}}


@get("/report", **_giving(Reported, "The figures, and the exports that were asked for."))
async def report(
    ctx: Ctx,
    caller: Who,
    text: Annotated[str | None, QueryParameter(name="id")] = None,
    since_s: Seconds = None,
    deadline_s: Seconds = None,
    exports: Annotated[list[Export] | None, QueryParameter(name="export")] = None,
) -> bytes:
    """Say what happened to one job, or to all."""
    desk = ctx.desk
    job = None if text is None else _job(desk, text, caller.name)
    wanted = tuple(dict.fromkeys(exports or ()))
    return await desk.analyses.report(AskReport(job, _since(desk, since_s), deadline_s, wanted))


@get("/replay", **_giving(dict, "The workload and the platform, for `rota simulate history`."))
async def replay(ctx: Ctx, caller: Who, since_s: Seconds = None) -> bytes:
    """Give the server's history as work to simulate."""
    viewer = None if caller.admin else caller.name
    return await ctx.desk.analyses.report(AskReplay(_since(ctx.desk, since_s), viewer))


@get("/forecast")
async def forecast(
    ctx: Ctx, caller: Who, text: Annotated[str, QueryParameter(name="id")]
) -> Forecast:
    """Say when a job is likely to start and to finish."""
    return await ctx.desk.analyses.forecast(_job(ctx.desk, text, caller.name))


def _job(desk: Desk, text: str, owner: str) -> int:
    records, reference = desk.lookup.records(text, owner)
    if reference.step is not None or reference.task_index is not None:
        raise InputError(f'"{text}" is a part of a job.', f"Name the whole job: {records[-1].id}.")
    return records[-1].id


def _since(desk: Desk, ago_s: int | None) -> float:
    return desk.service.clock() - ago_s if ago_s else 0


HANDLERS = [report, replay, forecast]
