"""Routes for consumers' shares."""

from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from rota.api.context import Ctx
from rota.model.sharing import DAY_S, SampleView, ShareView
from rota.service.shares import share_views


@get("/shares")
async def shares(ctx: Ctx) -> list[ShareView]:
    """Each user's, group's and peer's weight, deserved share, use and balance."""
    service = ctx.desk.service
    return share_views(service.state, service.clock())


@get("/shares/samples")
async def samples(
    ctx: Ctx, last_s: Annotated[int, QueryParameter(ge=0, le=366 * DAY_S)] = DAY_S
) -> list[SampleView]:
    """Deserved against used shares over time, oldest first. A week is kept."""
    service = ctx.desk.service
    return [SampleView(*one) for one in service.store.share_samples(service.clock() - last_s)]


HANDLERS = [shares, samples]
