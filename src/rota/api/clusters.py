"""Routes about providers."""

from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from rota.api.context import Ctx, Who
from rota.model.provider_views import Check, ProviderView
from rota.service.clusters import checks, views


@get("/providers")
async def providers(
    ctx: Ctx,
    caller: Who,
    fresh: Annotated[bool, QueryParameter()] = False,
    names: Annotated[list[str] | None, QueryParameter(name="name")] = None,
) -> list[ProviderView]:
    """With `fresh`, engines are asked first: those named, or all."""
    if fresh:
        await views.refresh(ctx.desk.service, names or ())
    return views.providers(ctx.desk.service, caller)


@get("/providers/checks")
async def check(ctx: Ctx, caller: Who, name: Annotated[str, QueryParameter()]) -> list[Check]:
    return await checks.check(ctx.desk.service, name, caller)


HANDLERS = [providers, check]
