"""The route for following jobs."""

from litestar import post
from litestar.params import JSONBody

from rota.api.context import Ctx, Who
from rota.model.feed import Feed, FeedRequest
from rota.service.feed import feed
from rota.service.privacy import shown_to


@post("/changes", status_code=200)
async def changes(ctx: Ctx, caller: Who, data: JSONBody[FeedRequest]) -> Feed:
    """List the tasks that differ from what was last seen, waiting up to `wait_s` for one."""
    found = await feed(ctx.desk, data)
    owners = ctx.desk.lookup.owners(found.seen)
    found.changes = [shown_to(caller, owners[one.task.job], one) for one in found.changes]
    return found


HANDLERS = [changes]
