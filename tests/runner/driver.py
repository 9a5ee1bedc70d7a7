"""Plays the server's part towards a real runner."""

import json
import os
import signal
import sys
from itertools import count
from pathlib import Path

from rota.runner.protocol import VERSION
from rota.runner.spool import Spool
from tests.support.waiting import until


class Driver:
    def __init__(self, folder, python=None, spool=None, logs=None):
        self.dir = folder / "work"
        self.dir.mkdir(parents=True)
        self.temp = folder / "tmp"
        self.logs = logs or folder / "logs"
        self.spool = Spool(spool or folder / "spool")
        self.pid = self.spool.start(self.logs, python or sys.executable)
        self.socket = self.stream = self.facts = None
        self.records = []
        self.offset = 0
        self._numbers = count(1)

    def connect(self, offset=None):
        self.disconnect()
        self.socket = self.spool.connect()
        self.socket.settimeout(60)
        self.stream = self.socket.makefile("rb")
        self.send("hello", version=VERSION, offset=self.offset if offset is None else offset)
        assert self.receive()["type"] == "facts"

    def disconnect(self):
        if self.socket:
            self.stream.close()
            self.socket.close()
            self.socket = None

    def send(self, kind, **keys):
        self.socket.sendall(json.dumps({"type": kind, **keys}).encode() + b"\n")

    def receive(self):
        notice = json.loads(self.stream.readline())
        if notice["type"] == "facts":
            self.facts = notice
        else:
            self.records += notice["records"]
            self.offset = notice["offset"]
        return notice

    def until(self, condition):
        while not (found := condition()):
            self.receive()
        return found

    def launch(self, command, **keys):
        """A string is run as a job file would run it."""
        if isinstance(command, str):
            command = ["bash", "-eu", "-o", "pipefail", "-c", command]
        least = {"argv": command, "dir": str(self.dir), "env": {}, "cpus": 1, "grace_s": 60}
        return {**least, "log": f"1/{next(self._numbers)}", **keys}

    def assign(self, *members, **keys):
        keys = {"allocation": next(self._numbers), "shape": 1, **keys}
        self.send("assign", members=members, **keys)
        return keys["allocation"]

    def story(self, allocation):
        return [record for record in self.records if record["allocation"] == allocation]

    def record(self, kind, allocation):
        return self.until(lambda: [r for r in self.story(allocation) if r["type"] == kind])[0]

    def run(self, command, gpus=(), **keys):
        """Run one task, and give its `Ended` with what it wrote as `out` and `err`."""
        launch = self.launch(command, **keys)
        ended = dict(self.record("ended", self.assign(launch, gpus=gpus)))
        for stream in ("out", "err"):
            path = self.logs / f"{launch['log']}.{stream}"
            ended[stream] = path.read_text() if path.exists() else None
        return ended

    def sync(self):
        """Return once the runner has dealt with every order so far."""
        self.send("recall", allocation=(number := next(self._numbers)))
        self.record("released", number)

    def pid_in(self, name):
        """The pid that a task writes to this file."""
        path = self.dir / name
        return int(until(lambda: path.exists() and path.read_text().strip(), name))

    def script(self, name, content):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(0o755)
        return path

    def wait_for_exit(self):
        until(lambda: not self.spool.alive(), "the runner to exit")

    @property
    def complaints(self):
        path = Path(self.spool.dir, "runner.log")
        return path.read_text() if path.exists() else ""

    def close(self):
        self.disconnect()
        if self.spool.alive():
            os.kill(self.pid, signal.SIGKILL)
        self.wait_for_exit()
        self.spool.end_orphans()
