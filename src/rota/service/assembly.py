"""A real service for a home: its lock, store, hooks and providers, opened and closed in order."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from rota.core.front import UNASKED
from rota.core.machine import STARTING
from rota.hooks.host import HookHost
from rota.model.commit import Commit
from rota.model.config import JOINED, LOCAL, PEER, Config, ProviderConfig
from rota.model.errors import InputError, UnavailableError
from rota.model.home import Home
from rota.service.clusters.provider import ClusterProvider
from rota.service.clusters.sites import REACH, reached_by
from rota.service.desk import Desk
from rota.service.endpoint import Endpoint
from rota.service.hook_calls import HookCalls
from rota.service.local import LocalProvider, remove_forgotten_spools
from rota.service.lock import HomeLock
from rota.service.logs import logged_jobs
from rota.service.peers.provider import PeerProvider, has_lent
from rota.service.remote.directory import HasOffice
from rota.service.remote.joined import JoinedMachines
from rota.service.service import Provider, Service
from rota.service.shares import sample_shares
from rota.service.tokens import Tokens
from rota.store.damage import check_not_emptied
from rota.store.filesystem import on_network
from rota.store.store import Store

_RUNNERS_WITHIN_S = 20
_ENGINES_WITHIN_S = 3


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
        _check_is_not_half_restored(home)
        check_not_emptied(home.database, home.logs, home.runners)
        store = Store(home.database, on_network(home.dir))
        stack.callback(store.close)
        _skip_logged_ids(store, home)
        endpoint = Endpoint(home, config.access)
        stack.callback(endpoint.close)
        host = HookHost(config.hooks, config.hook_timeout_s)
        stack.push_async_callback(host.close)
        points = await host.start()

        remove_forgotten_spools(home, store.runners().values())
        providers: dict[str, Provider] = {}
        hooks = HookCalls(host)
        service = Service(config, store, providers, points, hooks, time.time)
        tokens = Tokens(service, endpoint)
        providers.update(_providers(service, home, tokens))
        loop = asyncio.create_task(service.run())
        store.session.on_damage = loop.cancel
        loop.add_done_callback(lambda _: service.dismiss_waiters())
        stack.callback(asyncio.create_task(sample_shares(service)).cancel)
        try:
            await asyncio.sleep(0)
            await service.until(lambda: _described(service), _RUNNERS_WITHIN_S)
            await service.until(lambda: _engines_answered(service), _ENGINES_WITHIN_S)
            store.session.check()
            desk = Desk(service, hooks, home, tokens)
            stack.callback(asyncio.create_task(desk.lending.run()).cancel)
            stack.callback(asyncio.create_task(desk.retention.run()).cancel)
            yield desk
        finally:
            loop.cancel()
            with suppress(asyncio.CancelledError):
                await loop
            store.session.check()
            await asyncio.gather(*(provider.close() for provider in providers.values()))


def _check_is_not_half_restored(home: Home) -> None:
    if os.path.exists(home.half_restored):
        raise UnavailableError(
            f"a restore into {home.dir} was interrupted, and has left it half changed.",
            "Run `rota server restore FILE` again. What it had moved aside is in replaced-* there.",
        )


def _skip_logged_ids(store: Store, home: Home) -> None:
    """In place of a database that was moved away, new jobs must not inherit old jobs' logs."""
    counters = store.counters()
    if not counters.job and (last := max(logged_jobs(home.logs), default=0)):
        store.commit(Commit(counters=counters._replace(job=last)))


def _providers(service: Service, home: Home, tokens: Tokens) -> Iterator[tuple[str, Provider]]:
    """Those of the config, and those that have left it with something still to finish."""
    store, held = service.store, (machine.provider for machine in service.state.everywhere())
    left = (*store.runners(), *held, *store.providers_with_mailboxes())
    for name in dict.fromkeys([*service.config.providers, JOINED, *left]):
        provider = _provider(service, name, home)
        if isinstance(provider, HasOffice):
            provider.office.tokens = tokens
        yield name, provider


def _provider(service: Service, name: str, home: Home) -> Provider:
    config, state = service.config.provider(name), service.state
    engine, mailboxes = config and config.engine, service.store.mailboxes(name)
    reaches = [mailbox.notes[REACH] for mailbox in mailboxes if REACH in mailbox.notes]
    if name in state.machines:
        return LocalProvider(name, home, retired=engine != LOCAL)
    if engine == PEER or (name in state.fronts and not config and has_lent(home, name)):
        return PeerProvider(name, config, home)
    if config and config.queues:
        return ClusterProvider(name, config, home)
    if reaches or name in state.fronts:
        return ClusterProvider(name, reached_by(reaches[0]) if reaches else ProviderConfig(), home)
    if name in service.store.runners():
        return LocalProvider(name, home, retired=True)
    return JoinedMachines(name, home)


def _engines_answered(service: Service) -> bool:
    return all(front.problem != UNASKED for front in service.state.fronts.values() if front.config)


def _described(service: Service) -> bool:
    """Until then, nobody could be told for sure that their work will never run."""
    return all(
        service.providers[name].runner_pid and service.state.machines[name].problem != STARTING
        for name, provider in service.config.providers.items()
        if provider.engine == LOCAL and name in service.state.machines
    ) or bool(service.problem)
