"""Playing the server's part by hand, against the real archive in a real folder."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rota.runner import archive
from rota.runner.relay import folder
from tests.support.waiting import alive, until


def launch(script, name="task", **more):
    return {
        "argv": ["sh", "-c", script],
        "dir": ".",
        "env": {},
        "log": name,
        "cpus": 1,
        "grace_s": 30,
        **more,
    }


def python39():
    python = os.environ.get("ROTA_TEST_PYTHON39")
    if not python:
        pytest.skip("needs Python 3.9 in ROTA_TEST_PYTHON39")
    return python


class Box:
    def __init__(self, root, name="job.0", **terms):
        self.root = Path(root)
        self.path = self.root / name
        self.temp = self.root / "temp"
        self.path.mkdir(parents=True)
        self.temp.mkdir(exist_ok=True)
        self.archive = self.root / archive.build().name
        self.archive.write_bytes(archive.build().data)
        (self.path / folder.TERMS).write_text(json.dumps(terms))
        self.relays = []
        self.segment = 0
        self.say({"type": "greeting", "session": "first"})

    def start(self, python=sys.executable, **env):
        tag, _, index = str(self.path).rpartition(".")
        env = {"PATH": os.defpath, "TMPDIR": str(self.temp), "ROTA_ELEMENT": index, **env}
        argv = [python, "-I", "-S", self.archive, tag]
        self.relays.append(subprocess.Popen(argv, env=env, stderr=subprocess.PIPE, text=True))
        return self.relays[-1]

    def write(self, data):
        with open(folder.orders_file(self.path, self.segment), "ab") as file:
            file.write(data)

    def say(self, *orders):
        self.write(b"".join(json.dumps(order).encode() + b"\n" for order in orders))

    def assign(self, number, *members, **more):
        members = [{**member, "dir": str(self.root)} for member in members]
        order = {"type": "assign", "allocation": number, "shape": 1, "members": members, **more}
        self.say(order)
        return order

    def notices(self, kind=None, **having):
        files = sorted(self.path.glob("notices.*"), key=lambda path: int(path.suffix[1:]))
        *lines, _ = b"".join(path.read_bytes() for path in files).lstrip(b"\0").split(b"\n")
        found = map(json.loads, lines)
        return [n for n in found if kind in (None, n["type"]) and having.items() <= n.items()]

    def wait_for(self, kind, **having):
        return until(lambda: self.notices(kind, **having), f"a notice of type {kind}")[-1]

    def log(self, number, writer=0, stream="out"):
        data = b""
        for chunk in self.notices("chunk", allocation=number, writer=writer, stream=stream):
            if (chunk["offset"], chunk["data"]) == (0, ""):
                data = b""
            assert chunk["offset"] == len(data)
            data += base64.b64decode(chunk["data"])
        return data

    def pid_in(self, name):
        path = self.root / name
        return int(until(lambda: path.exists() and path.read_text().strip(), f"the file {name}"))

    def processes(self):
        """The relay, its keeper, runner and slots, and their tasks."""
        mark, found = f"TMPDIR={self.temp}".encode(), []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if mark in (entry / "environ").read_bytes().split(b"\0") and alive(entry.name):
                    found.append(int(entry.name))
            except OSError:
                pass
        return found

    def is_clear(self):
        return not self.processes() and not any(self.temp.iterdir())

    def close(self):
        for relay in self.relays:
            with relay:
                relay.kill()
        until(lambda: not self.processes(), "the relay's processes to end")
