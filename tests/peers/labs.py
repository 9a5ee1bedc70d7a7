"""Real servers on loopback that know each other as peers."""

import json
import os
import signal
import socket
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

from rota.client import wire
from rota.model.home import Home
from rota.runner import pinned
from tests.support.rota import Rota
from tests.support.waiting import alive, until

WAITS = 'echo "$HOME"; until [ -e "$HOME/go" ]; do sleep 0.05; done'
"""A guest's command. A sandbox shows it no other folder in which a test could leave word."""


def free_ports(count):
    with ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in taken]


class Lab(Rota):
    """It has one CPU."""

    def __init__(self, top, name, port):
        super().__init__(top / name / "home", top / name / "work")
        self.name, self.url = name, f"https://127.0.0.1:{port}"
        self.peers = {}
        self._port = port

    def borrow_from(self, lender, terms="", alias=None):
        """With an alias, each knows the other by that name, and so on other terms."""
        theirs, ours = alias or lender.name, alias or self.name
        reach = f'url = "{lender.url}"\ntoken_file = "{theirs}.token"\npoll = "1s"\n'
        self.peers[theirs] = self.peers.get(theirs, "") + reach
        lender.peers[ours] = lender.peers.get(ours, "") + terms

    def start(self, server=""):
        peers = "".join(f"[peers.{name}]\n{keys}\n" for name, keys in self.peers.items())
        self.configure(
            f'[server]\nlisten = "127.0.0.1:{self._port}"\n{server}\n'
            f"[providers.local]\ncpus = 1\ngpus = []\n{peers}"
        )
        self("server", "start")

    def invite(self, borrower, alias=None):
        """Gives the token."""
        token = self("token", "create", "--peer", alias or borrower.name).stdout
        (borrower.home / f"{alias or self.name}.token").write_text(token)
        return token.strip()

    def crash(self):
        os.kill(pid := self.ask("server")["pid"], signal.SIGKILL)
        until(lambda: not alive(pid), "the server to die")

    def fetch(self, path, **query):
        """What a route gives, at a small part of a command's cost."""
        time.sleep(0.03)  # Most calls come from a loop, which should not keep the server busy.
        with wire.Local(Home.find(self.env).socket).connect(60) as connection:
            return wire.exchange(connection, wire.target(f"/v1/{path}", query.items()), None)

    def ask(self, path, **query):
        reply = self.fetch(path, **query)
        assert reply.status == 200, reply.body
        return json.loads(reply.body)

    def why(self, subject):
        return self.ask("why", id=subject)["message"]

    def finish(self, job):
        """Gives its story."""
        until(lambda: self.ask("progress", id=job, wait_s=30)["done"], "the job to end")
        return self.story(job)

    def attempts(self, job):
        return [attempt for task in self.ask("tasks", id=job) for attempt in task["attempts"]]

    def story(self, job):
        return [(attempt["provider"], attempt["outcome"]) for attempt in self.attempts(job)]

    def quarters(self, job, attempt=1):
        """The folder of a guest that `WAITS`, from its log, which comes home as it is written."""

        def said():
            return self.fetch("log/data", id=job, attempt=attempt).body.decode().partition("\n")

        return Path(until(lambda: (parts := said())[1] and parts[0], "the guest to start"))

    def guests(self):
        return [job for job in self.ask("jobs") if job["owner"].startswith("peer:")]

    def call(self, token, path, body=None):
        """A request as another server would make it. Gives the status and the answer."""
        connection = HTTPConnection("127.0.0.1")
        connection.sock = pinned.connect(self.url, pinned.Token.parse(token), 60)
        try:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, f"/v1/{path}", data, {"Authorization": f"Bearer {token}"})
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())
        finally:
            connection.close()
