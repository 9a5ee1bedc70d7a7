"""The server's own machine: spools whose runners are on paper, behind real sockets."""

import os
import socket
from contextlib import suppress
from contextvars import Context

from msgspec import json

from rota.runner import protocol
from tests.faults.clock import require_life
from tests.faults.runner import Runner
from tests.faults.world import Fault

_RECORD_BYTES = 20_000
"""So large that a few of them make the server acknowledge the journal."""
_LONELY_S = 3


class OwnMachine:
    def __init__(self, world, truth, server, host):
        self.spools = {}
        self._world, self._truth, self._server, self._host = world, truth, server, host
        server.on_death.append(self._hang_up)

    def spool(self, folder):
        """In place of `rota.runner.spool.Spool`."""
        require_life()
        if folder not in self.spools:
            self.spools[folder] = Spool(self._world, self._truth, self._host, folder)
        return self.spools[folder]

    def _hang_up(self):
        for spool in self.spools.values():
            spool.hang_up()

    def suffer(self):
        for spool in self.spools.values():
            if spool.alive() and self._world.strikes(Fault.RUNNER_DIES, self._host.name):
                spool.die()
                if self._world.strikes(Fault.TORN_JOURNAL):
                    spool.tear()
        if self._world.strikes(Fault.REBOOT):
            self._server.kill()
            for spool in self.spools.values():
                spool.lose_power()


class Spool:
    def __init__(self, world, truth, host, folder):
        self.dir = folder
        self._world, self._truth, self._host = world, truth, host
        self._runner = self._line = None
        self._journal = []
        self._sent = None
        self._rebooted = self._torn = self._exit_asked = False

    def start(self, logs):
        require_life()
        os.mkdir(self.dir)
        self._runner = Runner(self._world, self._truth, self._host, self._append)

    def alive(self):
        return bool(self._runner and self._runner.alive)

    def connect(self):
        require_life()
        if not self.alive():
            raise ConnectionRefusedError
        self.hang_up()
        ours, theirs = socket.socketpair()
        self._line = _Line(self._world, ours, self._obey, self.hang_up)
        return theirs

    def version(self):
        return protocol.VERSION

    def rebooted(self):
        return self._rebooted

    def read(self, offset):
        return self._journal[offset // _RECORD_BYTES :], len(self._journal) * _RECORD_BYTES

    def ends_at(self, offset):
        return not self._torn

    def end_orphans(self):
        require_life()
        if self._runner:
            self._runner.end_orphans()

    def remove(self):
        require_life()
        self._journal.clear()
        with suppress(FileNotFoundError):
            os.rmdir(self.dir)

    def hang_up(self):
        if line := self._line:
            self._line, self._sent = None, None
            line.close()
            self._world.after(_LONELY_S, self._perhaps_exit)

    def die(self):
        self._runner.die()
        self.hang_up()

    def lose_power(self):
        if self._runner:
            self.die()
            self._runner.end_orphans()
            self._rebooted = True
            self._lose_tail()

    def tear(self):
        self._torn = True
        self._lose_tail()

    def _lose_tail(self):
        del self._journal[-self._world.chance.randint(1, 5) :]

    def _perhaps_exit(self):
        if self.alive() and not self._runner.held and (self._exit_asked or not self._line):
            self._world.tell("the local runner exits")
            self.die()

    def _obey(self, order):
        if order["type"] == "hello":
            self._sent, self._exit_asked = order["offset"] // _RECORD_BYTES, False
            self._line.send(self._host.facts())
            self._stream()
        elif order["type"] == "exit":
            self._exit_asked = True
            self._perhaps_exit()
        else:
            self._runner.obey(order)
            if self.alive() and self._world.strikes(Fault.REPEATED_MESSAGE, "an order"):
                self._runner.obey(order)

    def _append(self, record):
        self._journal.append(record)
        self._world.after(0, self._stream)
        if record["type"] == "released":
            self._world.after(0 if self._exit_asked else _LONELY_S, self._perhaps_exit)
        return len(self._journal) * _RECORD_BYTES

    def _stream(self):
        if self._line and self._sent is not None and self._sent < len(self._journal):
            if self._world.strikes(Fault.REPEATED_MESSAGE, "records"):
                self._sent = max(self._sent - self._world.chance.randint(1, 5), 0)
            records, offset = self.read(self._sent * _RECORD_BYTES)
            self._sent = len(self._journal)
            self._line.send({"type": "records", "records": records, "offset": offset})


class _Line:
    """The runner's end of a connection. As on any stream, a loss takes the connection with it."""

    def __init__(self, world, end, obey, hang_up):
        self._world, self._end, self._obey, self._hang_up = world, end, obey, hang_up
        self._partial = b""
        self._due = {"orders": 0.0, "notices": 0.0}
        Context().run(world.loop.add_reader, end, self._receive)

    def send(self, notice):
        self._carry("notices", self._write, json.encode(notice) + b"\n")

    def close(self):
        if not self._world.loop.is_closed():
            self._world.loop.remove_reader(self._end)
        self._end.close()

    def _carry(self, what, deliver, data):
        world = self._world
        late = world.strikes(Fault.LATE_MESSAGE, what)
        due = world.now + world.between(*(0.01, 3) if late else (0.0001, 0.001))
        self._due[what] = max(due, self._due[what] + 1e-6)
        world.after(self._due[what] - world.now, self._arrive, what, deliver, data)

    def _arrive(self, what, deliver, data):
        if self._end.fileno() < 0:
            return
        if data and not self._world.strikes(Fault.LOST_MESSAGE, what):
            deliver(data)
            return
        if data:
            deliver(data[: int(self._world.chance.random() * len(data))])
        if self._end.fileno() >= 0:
            self._hang_up()

    def _write(self, data):
        with suppress(ConnectionError):
            self._end.sendall(data)

    def _receive(self):
        data = b""
        with suppress(ConnectionError):
            data = self._end.recv(2**16)
        if not data:
            self._world.loop.remove_reader(self._end)
        self._carry("orders", self._read, data)

    def _read(self, data):
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            if self._end.fileno() >= 0:
                self._obey(json.decode(line))
