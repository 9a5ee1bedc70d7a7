"""A server's process: from taking the home's lock to leaving it."""

import asyncio
import gc
import logging
import os
import pwd
import socket
import time
from contextlib import suppress

import uvicorn

from rota import __version__
from rota.api.app import create_app
from rota.api.routes import Context
from rota.model.config import Config
from rota.model.home import Home, socket_address
from rota.model.views import ServerView
from rota.service.assembly import lock_home, running_service
from rota.service.desk import Desk
from rota.service.lock import AlreadyRunningError, HomeLock

__all__ = ["AlreadyRunningError", "serve"]

log = logging.getLogger("rota")

_TICK_S = 1


def serve(home: Home, config: Config, *, exit_when_idle: bool) -> None:
    """Run in the foreground until stopped. Running tasks outlive it."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    lock = lock_home(home)
    try:
        for left_over in (home.socket, home.stopped):
            with suppress(FileNotFoundError):
                os.unlink(left_over)
        asyncio.run(_serve(home, config, lock, config.idle_exit_s if exit_when_idle else 0))
    finally:
        lock.release()


async def _serve(home: Home, config: Config, lock: HomeLock, idle_exit_s: int) -> None:
    async with running_service(home, config) as desk:
        server = _Server(home, desk, lock, idle_exit_s)
        with socket.socket(socket.AF_UNIX) as listener:
            with socket_address(home.socket) as address:
                listener.bind(address)
            # What start-up made lives for good, and collections need not visit it again.
            gc.freeze()
            log.info("rota %s serves %s, as process %d", __version__, home.dir, os.getpid())
            try:
                await server.serve([listener])
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(home.socket)
    log.info("stopped")


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())  # Containers often run as a user with no name.


class _Server(uvicorn.Server):
    def __init__(self, home: Home, desk: Desk, lock: HomeLock, idle_exit_s: int) -> None:
        self._home = home
        self._service = desk.service
        self._lock = lock
        self._idle_exit_s = idle_exit_s
        self._started = time.time()
        self._leaving = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        app = create_app(Context(desk, _user_name(), self._describe, self._stop_for_good))
        settings = uvicorn.Config(
            app,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(settings)

    def _describe(self) -> ServerView:
        return ServerView(
            running=True,
            pid=os.getpid(),
            version=__version__,
            home=self._home.dir,
            started=self._started,
            problem=self._service.problem,
        )

    def _stop_for_good(self) -> None:
        """Leave a mark, so that commands which are waiting do not start another server."""
        with suppress(OSError), open(self._home.stopped, "w"):
            pass
        self._leaving.set()

    def handle_exit(self, sig: int, frame: object) -> None:
        self._loop.call_soon_threadsafe(self._leaving.set)

    async def main_loop(self) -> None:
        """uvicorn's own ticks ten times a second, which would be most of an idle server's cost."""
        requests, busy_at = 0, time.monotonic()
        while not self._leaving.is_set() and not self._service.stopped:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._leaving.wait(), _TICK_S)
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
