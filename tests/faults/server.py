"""The real server, from `running_service` down, started again whenever it is killed."""

import asyncio
import sqlite3
from contextvars import Context
from types import SimpleNamespace

from rota.model.errors import UnavailableError
from rota.model.hooks import AfterQuestion, Answer
from rota.model.requests import Changes
from rota.service.assembly import running_service
from rota.store.store import Store
from tests.faults.clock import PROCESS, Process, require_life
from tests.faults.world import Fault

_MOST_COMMITS = 2000


class AwayError(Exception):
    """No reply came. The request may or may not have been carried out."""


class _FullDisk:
    """A connection that takes every statement of a transaction but the last."""

    def __init__(self, connection):
        self._connection = connection

    def __getattr__(self, name):
        return getattr(self._connection, name)

    def execute(self, statement, *values):
        if statement == "COMMIT":
            raise sqlite3.OperationalError("database or disk is full")
        return self._connection.execute(statement, *values)


class Server:
    def __init__(self, world, truth, home, config, strike=None):
        """`strike` is the number of a commit, and the fault that is to strike it."""
        self.desk = None
        self.commits = 0
        self.on_death = []
        self._world, self._truth, self._home, self._config = world, truth, home, config
        self._strike = strike
        self._full_until = 0.0
        self._process = self._context = self._main = None

    def start(self):
        self._world.tell("the server starts")
        self._truth.started_at = self._world.now
        self._process, self._context = Process(), Context()
        self._context.run(PROCESS.set, self._process)
        self._main = self._world.loop.create_task(self._serve(), context=self._context.copy())
        self._main.add_done_callback(self._ended)

    async def _serve(self):
        async with running_service(self._home, self._config) as desk:
            require_life()
            self.desk = desk
            self._truth.server_is_up(desk.service)
            try:
                await asyncio.Future()
            finally:
                self._hang_up()

    def _hang_up(self):
        self.desk = self._truth.service = None

    def _ended(self, main):
        self.kill()
        self._world.require(main.cancelled(), f"the server ends: {main!r}")
        if not self._world.breach.done():
            long = self._world.sometimes(0.1)
            self._world.after(self._world.between(*(5, 50) if long else (0.01, 2)), self.start)

    def kill(self):
        if not self._process.dead:
            self._hang_up()
            self._process.kill()
            for callback in self.on_death:
                callback()

    def suffer(self):
        world = self._world
        if world.strikes(Fault.FULL_DISK):
            self._full_until = world.now + world.between(1, 8)
        if self.desk and world.strikes(Fault.RESTART):
            self._main.cancel()

    def open_store(self, *args, **settings):
        store = Store(*args, **settings)
        store.commit = lambda commit: self._commit(store, commit)
        return store

    def _commit(self, store, commit):
        require_life()
        self.commits += 1
        self._world.require(self.commits < _MOST_COMMITS, "the server never stops committing")
        self._perhaps_crash(Fault.CRASH_BEFORE_COMMIT)
        connection = store.session.connection
        if self._world.now < self._full_until or self._strikes(Fault.FAILED_COMMIT):
            store.session.connection = _FullDisk(connection)
        try:
            Store.commit(store, commit)
        finally:
            store.session.connection = connection
        self._truth.committed(commit, store)
        self._perhaps_crash(Fault.CRASH_AFTER_COMMIT)

    def _strikes(self, fault):
        if self._strike == (self.commits, fault):
            self._world.note(fault, f"commit {self.commits}")
            return True
        return self._world.strikes(fault, f"commit {self.commits}")

    def _perhaps_crash(self, fault):
        if self._strikes(fault):
            self.kill()
            require_life()

    async def call(self, request, who, repeatable=True, on_fault=lambda: None):
        """Await `request(desk)` in the server, across a network. Raises AwayError."""
        world = self._world

        def strikes(fault):
            if struck := world.strikes(fault, who):
                on_fault()
            return struck

        await world.pause(*(0.1, 3) if strikes(Fault.LATE_MESSAGE) else (0.0005, 0.005))
        if self.desk is None or strikes(Fault.LOST_MESSAGE):
            raise AwayError
        if repeatable and strikes(Fault.REPEATED_MESSAGE):
            world.after(world.between(0.0001, 5), self._repeat, request)
        handler, process = self._handle(request), self._process
        await asyncio.wait([handler])
        if process.dead or handler.cancelled() or strikes(Fault.LOST_REPLY):
            raise AwayError
        try:
            return handler.result()
        except UnavailableError:
            raise AwayError from None

    def _repeat(self, request):
        if self.desk:
            self._handle(request)

    def _handle(self, request):
        handler = self._world.loop.create_task(request(self.desk), context=self._context.copy())
        handler.add_done_callback(lambda _: handler.cancelled() or handler.exception())
        return handler


class Hooks:
    """In place of the processes that hooks run in."""

    def __init__(self, world, points):
        self._world, self._points = world, points

    async def start(self):
        return self._points

    async def ask(self, question):
        await self._world.pause(0.001, 0.5)
        if self._world.strikes(Fault.BROKEN_HOOK):
            return Answer(error="it raised")
        failed = isinstance(question, AfterQuestion) and question.attempt.outcome == "exit"
        if failed and self._world.sometimes(0.3):
            return Answer(retry=True, changes=Changes(mem_mib=100))
        return Answer()

    async def close(self):
        pass


ENDPOINT = SimpleNamespace(url="https://server", pin=("0" * 64, ""), close=lambda: None)
