"""A real server that can run nothing: it has no provider but a machine that exists only here."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

from rota.model.home import Home
from rota.runner.protocol import VERSION
from rota.runner.relay.messages import SESSION_HEADER
from tests.fuzz.targets import HERE, samples
from tests.support.waiting import until

_CONFIG = """
[providers.local]
enabled = false

[providers.runners]
engine = "runner"
stage = "never"

[peers.lab]
account = "no-such-account"
sandbox = false
dir = "{scratch}"
"""
_PATIENCE_S = 60


class Request(NamedTuple):
    method: str
    path: str
    query: tuple = ()
    body: str | None = None
    token: str | None = None

    @property
    def address(self):
        query = urlencode(self.query, errors="replace")
        return quote(self.path, errors="replace") + (query and f"?{query}")

    def __str__(self):
        return f"{self.method} {self.address} {json.dumps(self.body)}"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Server:
    def __init__(self, scratch):
        self._scratch = scratch
        self.home = Path(scratch, "home")
        self.home.mkdir()
        (self.home / "config.toml").write_text(_CONFIG.format(scratch=scratch))
        self._log = self.home / "output"
        self._read = 0

    def __enter__(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.fuzz.fence", self._scratch, "server", "run"],
                env={"ROTA_HOME": str(self.home), "HOME": self._scratch, "PATH": os.defpath}
                | {"PYTHONPATH": str(HERE.parents[1]), "TMPDIR": self._scratch},
                cwd=self._scratch,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        until(lambda: self._process.poll() is not None or self._listens(), "the server")
        assert self._process.poll() is None, self._log.read_text()
        return self

    def __exit__(self, *_):
        """With no goodbye, so that the next start has only what was committed."""
        self._process.kill()
        self._process.wait()

    def _connect(self):
        peer = socket.socket(socket.AF_UNIX)
        peer.settimeout(_PATIENCE_S)
        if peer.connect_ex(Home(str(self.home), "").socket):
            peer.close()
            return None
        return peer

    def _listens(self):
        return bool(peer := self._connect()) and not peer.close()

    def send(self, request):
        connection = http.client.HTTPConnection("rota")
        connection.auto_open, connection.sock = False, self._connect()
        headers = {"Content-Type": "application/json"}
        if request.token:
            headers["Authorization"] = f"Bearer {request.token}"
        body = request.body and request.body.encode(errors="surrogatepass")
        try:
            connection.request(request.method, request.address, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def ask(self, path, body=None):
        """A request that must succeed."""
        request = (
            Request("GET", path) if body is None else Request("POST", path, (), json.dumps(body))
        )
        reply = self.send(request)
        assert reply.status < 300, f"{request}: {reply.body}"
        return json.loads(reply.body)

    def bugs(self):
        """What it has logged since the last call, if any of that is an error."""
        with self._log.open(errors="replace") as log:
            log.seek(self._read)
            news, self._read = log.read(), log.tell()
        return news if "Traceback" in news or " ERROR " in news else ""


class PaperMachine:
    """It joins as a runner would, and says that it has run what it is given."""

    def __init__(self, server, nonce):
        self._server = server
        application = {"name": "paper", "version": VERSION, "nonce": f"{nonce:016x}"}
        self.token = server.ask("/v1/runners", application)["token"]
        self._session, self._taken, self._said = "", 0, 0
        self._assigned, self._started = [], 0
        self.pick_up()

    def pick_up(self):
        """It owns up to none of its orders, so it never has to wait for more."""
        query = (("session", self._session), ("offset", 0))
        reply = self._server.send(Request("POST", "/v1/mailbox/orders", query, token=self.token))
        if reply.status == 200:
            self._session = reply.headers[SESSION_HEADER]
            orders = map(json.loads, reply.body[self._taken :].splitlines())
            self._assigned += [one["allocation"] for one in orders if one["type"] == "assign"]
            self._taken = len(reply.body)
        return reply.status == 200

    def fitted(self, sample):
        """A sample of notices, made to be about this session and the next allocation."""
        allocation = self._assigned[0] if self._assigned else 1
        if "released" in sample:
            self._assigned = self._assigned[1:]
        return (
            sample.replace('"allocation":1', f'"allocation":{allocation}')
            .replace('"session":"s"', f'"session":"{self._session}"')
            .replace("1700000000.", f"{int(time.time())}.")
        )

    def saying(self, notices):
        query = (("offset", self._said),)
        self._said += len(f"{notices}\n".encode(errors="surrogatepass"))
        return Request("POST", "/v1/mailbox/notices", query, f"{notices}\n", self.token)

    def start_all(self):
        """An action on work that has been assigned and has not started would wait for its word."""
        if self.pick_up() and (waiting := [n for n in self._assigned if n > self._started]):
            notices = (
                {"type": "started", "allocation": n, "member": 0, "time": time.time()}
                for n in waiting
            )
            self._server.send(self.saying("\n".join(map(json.dumps, notices))))
            self._started = max(waiting)

    def work(self, count):
        here, *stories = samples("notices")
        self._server.send(self.saying(self.fitted(here)))
        for at in range(count):
            until(lambda: self.pick_up() and self._assigned, "work for the machine")
            self._server.send(self.saying(self.fitted(stories[at % len(stories)])))
