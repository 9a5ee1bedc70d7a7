"""An adapter as tests drive it: with plain calls, against a real engine or scripted commands."""

import asyncio
import os
import shlex
import time
import uuid
from pathlib import Path

from rota.engines.interface import Phase, Submission, output
from rota.engines.registry import adapter
from rota.engines.shell import OwnShell
from rota.model.config import ProviderConfig
from rota.model.job import Request

SLEEP = ["sleep", "600"]


class Driven:
    """Each call makes a new adapter, as if the server had been restarted since the last."""

    def __init__(self, engine, folder, **settings):
        self.config = ProviderConfig(engine=engine, **settings)
        self.folder = str(folder)

    def call(self, method, *arguments):
        engine = adapter(self.config.engine)(self.config, OwnShell())
        return asyncio.run(getattr(engine, method)(*arguments))

    def submission(self, argv=SLEEP, count=1, env=None, options=None, tag=None, **request):
        return Submission(
            tag=tag or f"rota-{uuid.uuid4().hex[:12]}",
            argv=argv,
            folder=self.folder,
            count=count,
            env=env or {},
            options=self.config.options | (options or {}),
            request=Request(**request),
        )

    def submit(self, *arguments, **more):
        submission = self.submission(*arguments, **more)
        self.call("submit", submission)
        return submission.elements

    def until(self, elements, condition, method="explain"):
        """Their sightings, once each meets the condition."""
        deadline = time.monotonic() + 90
        while True:
            seen = self.call(method, elements)
            if all(element in seen and condition(seen[element]) for element in elements):
                return [seen[element] for element in elements]
            assert time.monotonic() < deadline, f"gave up waiting, at {seen}"
            time.sleep(0.25)

    def started(self, argv=SLEEP, **more):
        """Elements whose commands are under way, and their sightings."""
        elements = self.submit(["sh", "-c", 'echo started; exec "$@"', "sh", *argv], **more)

        def under_way(seen):
            return seen.phase is Phase.RUNNING and all(map(self.stdout, elements))

        return elements, self.until(elements, under_way, "observe")

    def stdout(self, element):
        path = Path(output(self.folder, element)[0])
        return os.fsdecode(path.read_bytes()) if path.exists() else ""

    def stderr(self, element):
        return Path(output(self.folder, element)[1]).read_text()


def ended(seen):
    return seen.phase is Phase.ENDED


def caused(seen):
    return seen.cause is not None


class Scripted:
    """A folder of stand-in commands that say what they are told to, and note how they were run."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def says(self, name, stdout="", stderr="", status=0, then=""):
        stem = shlex.quote(str(self.folder / name))
        (self.folder / f"{name}.out").write_text(stdout)
        (self.folder / f"{name}.err").write_text(stderr)
        (self.folder / name).write_text(
            f'#!/bin/sh\necho "$*" >>{stem}.calls; env >{stem}.env; cat >{stem}.in\n'
            f"cat {stem}.out; cat {stem}.err >&2\n{then}\nexit {status}\n"
        )
        (self.folder / name).chmod(0o755)

    def calls(self, name):
        path = self.folder / f"{name}.calls"
        return path.read_text().splitlines() if path.exists() else []

    def environment(self, name):
        lines = (self.folder / f"{name}.env").read_text().splitlines()
        return dict(line.partition("=")[::2] for line in lines)
