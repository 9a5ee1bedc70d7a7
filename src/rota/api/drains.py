"""The routes for maintenance."""

from typing import Annotated

from litestar import get, post
from litestar.params import QueryParameter

from rota.api.context import ADMINS, Ctx
from rota.model.requests import DrainRequest, ResumeRequest
from rota.model.views import DrainView


@post("/drain", status_code=200, opt=ADMINS)
async def drain(ctx: Ctx, data: DrainRequest) -> DrainView:
    """Give a provider or a machine no more work, and move what is left at the deadline."""
    return await ctx.desk.drains.start(data.name, data.within_s)


@get("/drain")
async def drain_progress(
    ctx: Ctx,
    name: Annotated[str, QueryParameter()],
    wait_s: Annotated[float, QueryParameter(ge=0, le=60)] = 0,
) -> DrainView:
    """How far a drain has come. Answers when that changes, or after `wait_s`."""
    return await ctx.desk.drains.change(name, wait_s)


@post("/resume", status_code=200, opt=ADMINS)
async def resume(ctx: Ctx, data: ResumeRequest) -> DrainView:
    """End a drain, or a time on the bench."""
    return await ctx.desk.drains.resume(data.name)


HANDLERS = [drain, drain_progress, resume]
