"""Real private clusters: two nodes of 4 CPUs and 4 GiB each, on loopback.

`slurm`, `htcondor` and `nomad` last for the session. A test that takes one carries
`@on("slurm")`, so that one worker starts each engine once. `cluster` is each of them in turn.
"""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.waiting import until

ENGINES = ("slurm", "htcondor", "nomad")

_SETTINGS = {
    "slurm": "Licenses=matlab:2\n",
    "htcondor": "MACHINE_RESOURCE_matlab = 2\n",
    # A paused server must not wake to find that its nodes have missed their heartbeats.
    "nomad": 'server {\n  heartbeat_grace = "10m"\n}\n',
}


def on(engine):
    return pytest.mark.xdist_group(engine)


class Cluster:
    def __init__(self, engine, root):
        self.engine = engine
        self.root = root
        self.env = {}
        """What a client needs on top of its own environment: give it to a server."""

    @property
    def address(self):
        return self.env.get("NOMAD_ADDR")

    @property
    def account(self):
        """The account that jobs run as, where that is not the caller's."""
        return self.env.get("ENGINES_CONDOR_USER")

    def folder(self):
        """A new folder that jobs can reach and write to, unlike any below `tmp_path`."""
        path = Path(tempfile.mkdtemp(dir=self.root, prefix="d"))
        path.chmod(0o777)
        return path

    def run(self, *argv, check=True, stdin=""):
        """One of the engine's own commands, behind rota's back."""
        env = os.environ | self.env
        done = subprocess.run(
            argv, env=env, cwd="/", input=stdin, capture_output=True, text=True, check=False
        )
        assert not check or done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    def api(self, path, body=None, method=None):
        """Nomad's HTTP API, as in `api("jobs")`."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.address}/v1/{path}", data, method=method)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def jobs(self):
        """The native ids of all that is in the queue. Nomad lists a job until it is purged."""
        if self.engine == "slurm":
            return self.run("squeue", "-h", "-r", "-o", "%i").split()
        if self.engine == "htcondor":
            return self.run("condor_q", "-allusers", "-af:j", "JobStatus").split()[::2]
        return [job["ID"] for job in self.api("jobs?namespace=*")]

    def remove(self, native_id):
        """As an admin would."""
        if self.engine == "nomad":
            self.api(f"job/{native_id}", method="DELETE")
        else:
            self.run("scancel" if self.engine == "slurm" else "condor_rm", native_id, check=False)

    def clear(self):
        for native_id in self.jobs():
            if self.engine == "nomad":
                self.api(f"job/{native_id}?purge=true", method="DELETE")
            else:
                self.remove(native_id)

    @contextmanager
    def paused(self):
        """The controller answers nothing meanwhile. It may act on requests once it wakes."""
        pid = self._controller()
        os.kill(pid, signal.SIGSTOP)
        try:
            # Each thread stops only when it next runs, which on a busy machine is not at once.
            until(lambda: _thread_states(pid) <= {"T"}, "the controller to stop")
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def _controller(self):
        name = {"slurm": "slurmctld", "htcondor": "condor_master", "nomad": "server"}[self.engine]
        pid = int((self.root / f"{self.engine}-state/pids/{name}").read_text().split()[0])
        if self.engine != "htcondor":
            return pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return next(
            int(child)
            for child in children
            if b"condor_schedd" in Path(f"/proc/{child}/cmdline").read_bytes()
        )


def _thread_states(pid):
    states = set()
    for path in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            states.add((path / "stat").read_text().rpartition(")")[2].split()[0])
    return states


@contextmanager
def started(engine, settings=""):
    """A cluster of one's own, with more of the engine's `settings`. It takes a few seconds."""
    script = needs.shared("engines/engines")
    needs.root("to start a private cluster")
    if engine == "slurm":
        installed = shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin")
    else:
        prefix = os.environ.get("ENGINES_PREFIX") or Path.home() / ".cache/engines"
        installed = Path(prefix, engine).exists()
    if not installed:
        pytest.skip(f"needs {engine}: run ../shared/engines/engines install")
    # Short, for the sockets in it, and open, for the account that HTCondor runs as.
    root = Path(tempfile.mkdtemp(prefix=f"rota-{engine}-", dir="/tmp"))
    root.chmod(0o755)
    extra = "extra.hcl" if engine == "nomad" else "extra.conf"
    (root / extra).write_text(_SETTINGS[engine] + settings)
    cluster = Cluster(engine, root)
    try:
        cluster.run(script, "up", engine, root)
        exported = cluster.run("env", "-i", f"PATH={os.environ['PATH']}", *_exports(root / "env"))
        cluster.env = dict(pair.split("=", 1) for pair in exported.split("\0") if pair)
        yield cluster
    finally:
        cluster.run(script, "down", engine, root)
        shutil.rmtree(root, ignore_errors=True)


def _exports(path):
    return "bash", "-c", '. "$0" && env -0 -u PWD -u SHLVL -u _', path


@pytest.fixture(scope="session")
def slurm():
    with started("slurm") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def htcondor():
    with started("htcondor") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def nomad():
    with started("nomad") as cluster:
        yield cluster


@contextmanager
def entered(cluster):
    """This process and its children reach the cluster, whose queue is cleared afterwards."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cluster.env.items():
            patch.setenv(name, value)
        cluster.clear()  # A controller that was paused may have taken a job late.
        try:
            yield cluster
        finally:
            cluster.clear()


@pytest.fixture(params=[pytest.param(engine, marks=on(engine)) for engine in ENGINES])
def cluster(request):
    """Each engine, `entered`. `parametrize("cluster", only("slurm"), indirect=True)` picks."""
    with entered(request.getfixturevalue(request.param)) as cluster:
        yield cluster


def only(*engines):
    return [pytest.param(engine, marks=on(engine)) for engine in engines]
