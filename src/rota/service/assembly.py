"""A real service for a home: its lock, store, hooks and providers, opened and closed in order."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from rota.core.machine import STARTING
from rota.hooks.host import HookHost
from rota.model.config import Config
from rota.model.errors import InputError, UnavailableError
from rota.model.home import Home
from rota.service.desk import Desk
from rota.service.endpoint import Endpoint
from rota.service.hook_calls import HookCalls
from rota.service.local import LocalProvider, remove_forgotten_spools
from rota.service.lock import HomeLock
from rota.service.service import Service
from rota.service.tokens import Tokens
from rota.store.filesystem import on_network
from rota.store.store import Store

_RUNNERS_WITHIN_S = 20


def lock_home(home: Home) -> HomeLock:
    if not home.dir.isprintable():
        raise InputError(
            f"the home {home.dir!a} is not plain text.", "Set ROTA_HOME to another folder."
        )
    try:
        os.makedirs(home.dir, mode=0o700, exist_ok=True)
        lock = HomeLock(home.lock, on_network(home.dir))
        for folder in (os.path.dirname(home.socket), home.runners, home.logs):
            os.makedirs(folder, exist_ok=True)
            os.chmod(folder, 0o700)
    except OSError as error:
        raise UnavailableError(
            f"cannot use {error.filename or home.dir}: {error.strerror}.",
            "Set ROTA_HOME to a folder of your own that has room.",
        ) from None
    return lock


@asynccontextmanager
async def running_service(home: Home, config: Config) -> AsyncIterator[Desk]:
    """The caller must hold the home's lock. Yields once the machines are known."""
    async with AsyncExitStack() as stack:
        store = Store(home.database, on_network(home.dir))
        stack.callback(store.close)
        endpoint = Endpoint(home, config.access)
        stack.callback(endpoint.close)
        host = HookHost(config.hooks, config.hook_timeout_s)
        stack.push_async_callback(host.close)
        points = await host.start()

        runners = store.runners()
        remove_forgotten_spools(home, runners.values())
        providers = {
            name: LocalProvider(name, home, retired=name not in config.providers)
            for name in {**config.providers, **runners}
        }
        hooks = HookCalls(host)
        service = Service(config, store, providers, points, hooks, time.time)
        tokens = Tokens(service, endpoint)
        loop = asyncio.create_task(service.run())
        try:
            await asyncio.sleep(0)
            await service.until(lambda: _described(service), _RUNNERS_WITHIN_S)
            yield Desk(service, hooks, home.logs, tokens)
        finally:
            loop.cancel()
            with suppress(asyncio.CancelledError):
                await loop
            await asyncio.gather(*(provider.close() for provider in providers.values()))


def _described(service: Service) -> bool:
    """Until then, nobody could be told for sure that their work will never run."""
    return all(
        service.providers[name].runner_pid and service.state.machines[name].problem != STARTING
        for name in service.config.providers
    ) or bool(service.problem)
