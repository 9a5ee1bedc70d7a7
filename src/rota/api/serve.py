"""A server's process: from taking the home's lock to leaving it."""

import asyncio
import gc
import logging
import os
import socket
import time
from contextlib import ExitStack, suppress

from rota import __version__
from rota.api.app import create_app
from rota.api.cautions import cautions
from rota.api.context import Context
from rota.api.listeners import Listeners
from rota.api.sockets import bind
from rota.model.config import Config
from rota.model.errors import UnavailableError
from rota.model.home import Home
from rota.model.shared_socket import SHARED_SOCKET
from rota.model.views import ServerView
from rota.service.assembly import lock_home, running_service
from rota.service.desk import Desk
from rota.service.lock import AlreadyRunningError, HomeLock
from rota.service.roster import Roster

__all__ = ["AlreadyRunningError", "serve"]

log = logging.getLogger("rota")

_TICK_S = 1
_PORTS_KEPT = 4


def serve(home: Home, config: Config, *, exit_when_idle: bool) -> None:
    """Run in the foreground until stopped. Running tasks outlive it."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    access = config.access
    # Nobody on the network could start it again.
    idle_exit_s = config.idle_exit_s if exit_when_idle and not access.listen else 0
    with ExitStack() as stack:
        lock = lock_home(home)
        stack.callback(lock.release)
        _remove(home.stopped)
        bound = {}
        # The home's own comes last: once that listens, the server counts as started.
        for path in dict.fromkeys((_public_socket(home, config), home.socket)):
            bound[path] = stack.enter_context(bind(path, for_everyone=access.shared))
            # Left there, the machine's socket keeps its users from starting servers of their own.
            if path != SHARED_SOCKET:
                stack.callback(_remove, path)
        asyncio.run(_serve(home, config, lock, list(bound.values()), idle_exit_s))


def _public_socket(home: Home, config: Config) -> str:
    return config.access.socket or (SHARED_SOCKET if config.access.shared else home.socket)


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


async def _serve(
    home: Home, config: Config, lock: HomeLock, unix: list[socket.socket], idle_exit_s: int
) -> None:
    async with running_service(home, config) as desk:
        await _Server(home, desk, lock, idle_exit_s).serve(unix)
    log.info("stopped")


class _Server(Listeners):
    def __init__(self, home: Home, desk: Desk, lock: HomeLock, idle_exit_s: int) -> None:
        self._home = home
        self._service = desk.service
        self._endpoint = desk.tokens.endpoint
        config = desk.service.config
        self._shared = config.access.shared
        self._socket = _public_socket(home, config)
        self._roster = Roster(config.access, config.sharing.users, config.peers.values())
        self._cautions = list(cautions(home, config, self._roster, self._socket))
        self._lock = lock
        self._idle_exit_s = idle_exit_s
        self._started = time.time()
        self._leaving = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._ports_memo = f"{home.dir}/run/page-ports"
        context = Context(
            desk, desk.tokens, self._roster, self._describe, self._stop, self._open_pages
        )
        self._sessions = context.sessions
        super().__init__(create_app(context))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        # What start-up made lives for good, and collections need not visit it again.
        gc.freeze()
        gc.enable()
        log.info("rota %s serves %s, as process %d", __version__, self._home.dir, os.getpid())
        if self._shared:
            log.info("it is shared, at %s", self._socket)
        for caution in self._cautions:
            log.warning("%s", caution)
        if self._endpoint.listener:
            await self.listen(self._endpoint.listener, self._endpoint.tls)
            log.info("it answers tokens at %s", self._endpoint.url)
        if self._sessions.all():  # Open pages are asking for their old port.
            for port in self._former_ports():
                with suppress(UnavailableError):
                    await self.open_loopback(port)
        for listener in sockets or ():
            await self.listen(listener)

    async def _open_pages(self, port: int) -> str:
        if not port and not self.loopback_ports:  # A tunnel may still lead to the last one.
            for former in self._former_ports()[-1:]:
                with suppress(UnavailableError):
                    await self.open_loopback(former)
        url = await self.open_loopback(port)
        with suppress(OSError), open(self._ports_memo, "w") as file:
            print(*self.loopback_ports[-_PORTS_KEPT:], file=file)
        return url

    def _former_ports(self) -> list[int]:
        with suppress(OSError, ValueError), open(self._ports_memo) as file:
            return [port for port in map(int, file.read().split()) if 0 < port < 2**16]
        return []

    def _describe(self) -> ServerView:
        return ServerView(
            running=True,
            pid=os.getpid(),
            version=__version__,
            home=self._home.dir,
            started=self._started,
            problem=self._service.problem,
            shared=self._shared,
            socket=self._socket,
            url=self._endpoint.url,
            fingerprint=self._endpoint.url and self._endpoint.pin[0],
            cautions=self._cautions,
        )

    def _stop(self, restarting: bool) -> None:
        """Leave a mark, so that commands which are waiting do not start another server."""
        with suppress(OSError), open(self._home.stopped, "w"):
            pass
        if self._socket == SHARED_SOCKET and not restarting:
            _remove(self._socket)
        self._leaving.set()

    def handle_exit(self, sig: int, frame: object) -> None:
        self._loop.call_soon_threadsafe(self._leaving.set)

    async def main_loop(self) -> None:
        """uvicorn's own ticks ten times a second, which would be most of an idle server's cost."""
        requests, busy_at = 0, time.monotonic()
        while not self._leaving.is_set() and not self._service.stopped:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_S):
                    await self._leaving.wait()
            web = self.server_state
            if web.total_requests != requests or web.tasks or self._service.state.jobs:
                requests, busy_at = web.total_requests, time.monotonic()
            if not self._lock.beat():
                log.error("its home has been deleted, or another host has taken it")
                break
            if self._idle_exit_s and time.monotonic() - busy_at >= self._idle_exit_s:
                log.info("idle for %d s", self._idle_exit_s)
                break
        self._service.dismiss_waiters()
