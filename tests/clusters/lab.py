"""A home with one real cluster as its provider, and a tap on what rota says to the engine."""

import http.server
import os
import shlex
import shutil
import signal
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from rota.client.providers import providers
from rota.model.requests import Selection
from tests.support.looking import asking, client_of, tasks_of
from tests.support.rota import Rota
from tests.support.waiting import until

PYTHON = "/usr/bin/python3"
"""One that every account can run."""
LISTEN = 'listen = "127.0.0.1:0"'

_PROGRAMS = {
    "slurm": {"sbatch": "submit", "squeue": "query", "sinfo": "describe"},
    "htcondor": {"condor_submit": "submit", "condor_q": "query", "condor_ping": "describe"},
}


def pilots(cpus=2, most=2, idle="1s"):
    return f'pilot = {{cpus = {cpus}, max = {most}, idle = "{idle}"}}'


class Lab(Rota):
    def __init__(self, home, cluster):
        super().__init__(home, cluster.folder())
        self.cluster = cluster
        self.dir = cluster.folder()
        self.env |= cluster.env
        self.tap = (NomadTap if cluster.engine == "nomad" else CommandTap)(cluster, self.env)

    def table(self, name, settings="", **replaced):
        lines = {
            "engine": self.cluster.engine,
            "dir": self.dir,
            "python": PYTHON,
            "poll": "1s",
            "address": self.tap.address,
            **replaced,
        }
        keys = "".join(f'{key} = "{value}"\n' for key, value in lines.items() if value)
        return f"[providers.{name}]\n{keys}{settings}\n"

    def use(self, *tables, server="", local="enabled = false"):
        tables = tables or [self.table("hpc")]
        self.configure(f"[server]\n{server}\n[providers.local]\n{local}\n{''.join(tables)}")

    def use_the_usual(self):
        """Only `hpc` takes work that names no provider."""
        memory = (
            '{"slurm.mem" = "512M", "htcondor.request_memory" = "512M", "nomad.memory" = "512"}'
        )
        self.use(
            self.table("hpc", "max_jobs = 6"),
            self.table("pilots", f"default = false\noptions = {memory}\n{pilots()}", mode="pilot"),
            server='lost_after = "6s"',
            local="cpus = 8\ngpus = []\ndefault = false",
        )
        self("server", "start")

    @cached_property
    def client(self):
        return client_of(self)

    def provider(self, name="hpc"):
        return providers(self.client, [name])[0]

    def tasks(self, reference):
        return tasks_of(self, reference)

    def attempts(self, reference):
        return [attempt for task in self.tasks(reference) for attempt in task.attempts]

    def allocations(self, reference):
        return list(self.client.allocations(Selection(ids=[str(reference)])))

    def why(self, reference):
        return self.client.why(self.tasks(reference)[0].id).message

    def finish(self, *jobs):
        """Wait for them, and give the states of their tasks."""
        selection = Selection(ids=list(map(str, jobs)))
        until(lambda: self.client.progress(selection, 10).done, "the jobs to end", 120)
        return {task.state for task in self.client.tasks(selection)}

    def native_id(self, reference):
        """Of its latest allocation, once the engine has that."""
        return asking(
            lambda: [None, *(one.native_id for one in self.allocations(reference))][-1],
            f"the engine to have {reference}",
        )

    def polls(self, count):
        enough = self.tap.count("query") + count
        asking(lambda: self.tap.count("query") >= enough, f"{count} polls")

    def gated(self, name):
        """Shell text that notes each start, and ends once `open` is called."""
        return f"echo $ROTA_ATTEMPT >> {name}.starts; until [ -e {name}.open ]; do sleep 0.2; done"

    def open(self, name):
        self.write(f"{name}.open", "")

    def starts(self, name):
        path = self.work / f"{name}.starts"
        return path.read_text().split() if path.exists() else []

    def await_start(self, name, count=1):
        asking(lambda: len(self.starts(name)) >= count, f"start {count} of {name}")

    def leavings(self):
        """All but the runner itself, which is kept for the next job."""
        found = []
        for _, folders, files in os.walk(self.dir):  # Unlike `rglob`, it bears removals meanwhile.
            found += [*files, *(name for name in folders if "rota-" in name)]
        return [name for name in found if not name.endswith(".pyz")]

    def await_nothing_left(self):
        with suppress(AssertionError):
            until(lambda: not (self.leavings() or self.cluster.jobs()))
        assert self.leavings() == []
        assert self.cluster.jobs() == []

    def close(self):
        try:
            super().close()
        finally:
            self.tap.close()


class Tap:
    """Counts calls, and can kill the server just as the engine has taken a submission."""

    address = None

    def __init__(self, cluster):
        self.folder = cluster.folder()
        self.log = self.folder / "calls"
        self.log.touch()
        self.victim = self.folder / "victim"

    def reset(self):
        self.log.write_text("")
        for path in (*self.folder.glob("*.fault"), *self.folder.glob("pause")):
            path.unlink()

    def count(self, kind):
        return self.log.read_text().split().count(kind)

    def kill_at_next_submission(self, pid):
        self.victim.write_text(str(pid))

    def close(self):
        pass


class CommandTap(Tap):
    def __init__(self, cluster, env):
        super().__init__(cluster)
        self.log.chmod(0o666)
        self.pause = self.folder / "pause"
        for program, kind in _PROGRAMS[cluster.engine].items():
            real = shlex.quote(shutil.which(program, path=env["PATH"]))
            # The command may run as another account, which cannot signal the server.
            hold = f"while [ -e {self.victim} ]; do touch {self.pause}; sleep 0.05; done"
            after = f"s=$?; {hold}; exit $s" if kind == "submit" else ""
            script = self.folder / program
            fault = f"[ ! -e {script}.fault ] || . {script}.fault"
            lines = ("#!/bin/sh", f"echo {kind} >> {self.log}", fault, f'{real} "$@"', after)
            script.write_text("\n".join(lines))
            script.chmod(0o755)
        env["PATH"] = f"{self.folder}{os.pathsep}{env['PATH']}"

    def spoil(self, program, shell_text):
        """Run this before the real program from now on."""
        (self.folder / "draft").write_text(shell_text)
        (self.folder / "draft").replace(self.folder / f"{program}.fault")

    def await_kill(self):
        until(self.pause.exists, "a submission")
        _kill(self.victim)


class NomadTap(Tap):
    def __init__(self, cluster, env):
        super().__init__(cluster)
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder)
        self._server.tap, self._server.upstream = self, cluster.address
        self.address = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def await_kill(self):
        until(lambda: not self.victim.exists(), "a submission")

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Forwarder(http.server.BaseHTTPRequestHandler):
    def forward(self):
        tap, route = self.server.tap, (self.command, self.path.partition("?")[0])
        kinds = {
            ("POST", "/v1/jobs"): "submit",
            ("GET", "/v1/allocations"): "query",
            ("GET", "/v1/nodes"): "describe",
        }
        with tap.log.open("a") as log:
            log.write(kinds.get(route, "other") + "\n")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        request = urllib.request.Request(self.server.upstream + self.path, body, method=route[0])
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            data = reply.read()
        if kinds.get(route) == "submit" and tap.victim.exists():
            _kill(tap.victim)
            return
        with suppress(ConnectionError):  # The server may have stopped waiting.
            self.send_response(reply.status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_DELETE = forward  # noqa: N815

    def log_message(self, *_):
        pass


def _kill(victim: Path):
    os.kill(int(victim.read_text()), signal.SIGKILL)
    victim.unlink()
