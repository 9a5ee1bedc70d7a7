"""The plain listener on loopback, in this process."""

import asyncio

from rota.api import listeners
from rota.api.app import create_app
from rota.api.context import Context
from rota.model.access import Kind
from rota.model.config import Config
from rota.model.home import Home
from rota.service.assembly import lock_home, running_service
from rota.service.roster import Roster


async def reply_to(url, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
    writer.write(request.encode())
    try:
        return await reader.read()
    except ConnectionResetError:
        return b""
    finally:
        writer.close()


def test_loopback_needs_a_token_and_drops_a_request_that_never_ends(tmp_path, monkeypatch):
    home, config = Home(str(tmp_path), ""), Config(providers={})
    head = "GET /v1/jobs HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"

    async def story():
        async with running_service(home, config) as desk:
            roster = Roster(config.access, ())
            server = listeners.Listeners(
                create_app(Context(desk, desk.tokens, roster, *[None] * 3))
            )
            serving = asyncio.create_task(server.serve([]))
            while not server.started:
                await asyncio.sleep(0)
            url = await server.open_loopback(0)
            assert await server.open_loopback(0) == url

            _, token = await desk.tokens.create(roster.owner, Kind.USER)
            assert b" 401 " in await reply_to(url, f"{head}\r\n")
            assert b" 200 " in await reply_to(url, f"{head}Authorization: Bearer {token}\r\n\r\n")
            monkeypatch.setattr(listeners, "_FIRST_REQUEST_WITHIN_S", 0.01)
            assert await reply_to(url, head) == b""
            server.should_exit = True
            await serving

    lock = lock_home(home)
    try:
        asyncio.run(story())
    finally:
        lock.release()
