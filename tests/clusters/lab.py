"""A home with one real cluster as its provider, and a tap on what rota says to the engine."""

import http.server
import os
import shlex
import shutil
import signal
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.support.rota import Rota
from tests.support.waiting import until

PYTHON = "/usr/bin/python3"
"""One that every account can run."""

_PROGRAMS = {
    "slurm": {"sbatch": "submit", "squeue": "query", "sinfo": "describe"},
    "htcondor": {"condor_submit": "submit", "condor_q": "query", "condor_ping": "describe"},
}


def asking(question, what):
    """`until`, for a question that costs a command each time."""
    return until(lambda: question() or time.sleep(0.4), what)


class Lab(Rota):
    def __init__(self, home, cluster):
        super().__init__(home, cluster.folder())
        self.cluster = cluster
        self.dir = cluster.folder()
        self.env |= cluster.env
        self.tap = (NomadTap if cluster.engine == "nomad" else CommandTap)(cluster, self.env)

    def use(self, settings="", server="", local=False, **replaced):
        lines = {
            "engine": self.cluster.engine,
            "dir": self.dir,
            "python": PYTHON,
            "poll": "1s",
            "address": self.tap.address,
            **replaced,
        }
        provider = "".join(f'{key} = "{value}"\n' for key, value in lines.items() if value)
        own = "cpus = 8\ngpus = []\ndefault = false" if local else "enabled = false"
        self.configure(
            f"[server]\n{server}\n[providers.local]\n{own}\n[providers.hpc]\n{provider}{settings}\n"
        )

    def provider(self):
        return self.json("providers", "hpc")[0]

    def attempts(self, reference):
        return [attempt for task in self.json("tasks", reference) for attempt in task["attempts"]]

    def native_id(self, reference):
        """Of its latest allocation, once the engine has that."""
        return asking(
            lambda: [None, *(one["native_id"] for one in self.json("allocs", reference))][-1],
            f"the engine to have {reference}",
        )

    def gated(self, name):
        """Shell text that notes each start, and ends once `open` is called."""
        return f"echo $ROTA_ATTEMPT >> {name}.starts; until [ -e {name}.open ]; do sleep 0.2; done"

    def open(self, name):
        self.write(f"{name}.open", "")

    def starts(self, name):
        path = self.work / f"{name}.starts"
        return path.read_text().split() if path.exists() else []

    def await_start(self, name, count=1):
        until(lambda: len(self.starts(name)) >= count, f"start {count} of {name}", 120)

    def leavings(self):
        """All but the runner itself, which is kept for the next job."""
        files = (path for path in self.dir.rglob("*") if path.is_file() or "rota-" in path.name)
        return [path for path in files if path.suffix != ".pyz"]

    def await_nothing_left(self):
        until(lambda: not self.leavings(), "the provider's folder to be emptied")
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
