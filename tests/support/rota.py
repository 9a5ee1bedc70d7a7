"""Driving the installed `rota` command as a user would, in a scratch home."""

import json
import os
import signal
import subprocess
import sysconfig
from contextlib import closing, suppress
from pathlib import Path

from rota.runner.procs import read
from tests.support import nursery
from tests.support.waiting import alive, until

COMMAND = Path(sysconfig.get_path("scripts")) / "rota"
# Two CPUs and no GPU whatever the machine, so that tests see the same queue everywhere.
DEFAULT_CONFIG = "[providers.local]\ncpus = 2\ngpus = []\n"
_NOT_A_USERS = ("ROTA_", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "NO_COLOR", "FORCE_COLOR")


def _word(arg):
    return os.fsdecode(arg) if isinstance(arg, bytes) else str(arg)


class Rota:
    """Commands run in `work`, with `env`, which a test may change."""

    may_fork = True
    """False starts the installed command each time, for tests of how it starts."""

    def __init__(self, home, work, config=DEFAULT_CONFIG):
        self.home = Path(home)
        self.work = Path(work)
        self.work.mkdir(parents=True, exist_ok=True)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_A_USERS)}
        self.env["ROTA_HOME"] = str(self.home)
        self.env["PATH"] = f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"
        self._children = []
        if config is not None:
            self.configure(config)

    @classmethod
    def inside(cls, folder, config=DEFAULT_CONFIG):
        """A context manager, with the home and the work both in this folder."""
        return closing(cls(folder / "home", folder / "work", config))

    def __call__(self, *args, expect=0, env=None, **options):
        """Run a command to its end. `expect=None` takes any exit status."""
        options = {"text": True, "timeout": 120, "cwd": self.work, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        words, env = list(map(_word, args)), self.env | (env or {})
        if self.may_fork and nursery.can_run(env, options):
            done = nursery.run(words, env, **options)
        else:
            command = [COMMAND, *words]
            done = subprocess.run(command, env=env, capture_output=True, check=False, **options)
        assert expect in (None, done.returncode), (
            f"rota {' '.join(map(str, args))} exited {done.returncode}, not {expect}\n"
            f"stdout: {done.stdout[-2000:]}\nstderr: {done.stderr[-4000:]}\n"
            f"server log: {self.server_log()[-4000:]}"
        )
        return done

    def json(self, *args, **options):
        """What a command prints with `--json`, which goes before any `--`."""
        at = args.index("--") if "--" in args else len(args)
        return json.loads(self(*args[:at], "--json", *args[at:], **options).stdout)

    def submit(self, *args, **options):
        return int(self("submit", *args, **options).stdout)

    def popen(self, *args, env=None, **options):
        """Start a command and return at once. If it outlives the test, it is killed."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"text": True, "cwd": self.work, **pipes, **options}
        words, env = list(map(_word, args)), self.env | (env or {})
        if self.may_fork and nursery.can_run(env, options):
            child = nursery.Child(words, env, **options)
        else:
            if options.pop("terminal", False):
                options["preexec_fn"] = nursery.take_terminal
            child = subprocess.Popen([COMMAND, *words], env=env, **options)
        self._children.append(child)
        return child

    def configure(self, toml_text):
        """Replace the settings. A server reads them as it starts."""
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / "config.toml").write_text(toml_text)

    def write(self, name, text):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def server_pid(self):
        """None if no server is running."""
        return self.json("server", "status")["pid"]

    def server_log(self):
        log = self.home / "server.log"
        return log.read_text(errors="replace") if log.exists() else ""

    def processes(self):
        """The ids of the live processes that this home gave rise to: server, runners and tasks."""
        variable = f"ROTA_HOME={self.home}\0".encode()
        inside = f"{self.home}/".encode()
        return [
            pid
            for pid in map(int, filter(str.isdecimal, os.listdir("/proc")))
            if (variable in read(f"/proc/{pid}/environ") or inside in read(f"/proc/{pid}/cmdline"))
            and alive(pid)
            and pid != os.getpid()
        ]

    def close(self):
        """Cancel all work, and leave no process behind."""
        for child in self._children:
            with child:
                child.kill()
        try:
            if self.processes():
                self("server", "stop", "--cancel", expect=None, env={"ROTA_SERVER": ""}, timeout=30)
        finally:
            until(lambda: not self._kill_the_rest(), "the home's processes to end")

    def _kill_the_rest(self):
        left = self.processes()
        for pid in left:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return left
