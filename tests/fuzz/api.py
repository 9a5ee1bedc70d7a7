"""Sends a server requests made from its OpenAPI description, and from mutations of sound ones."""

import argparse
import json
import random
import re
import sys
import tempfile
from collections import Counter

from tests.fuzz.description import Description
from tests.fuzz.mutation import Mutator, words_in
from tests.fuzz.server import PaperMachine, Request, Server
from tests.fuzz.targets import samples

LEFT_OUT = ("/v1/server/stop", "/v1/logins", "/v1/mailbox/orders", "/v1/mailbox/notices")
"""One ends the campaign, one opens the port that it is told, and the machine speaks the others."""
_SLOW = ("/v1/report", "/v1/replay", "/v1/forecast")
"""Each starts a process."""
_IDS = ("{}", "last", "sweep", "{}/map", "{}/map:1", "1/map:1", "1/map:2", "{}/a:1", "{}_0", "a{}")
_TEXTS = {
    **dict.fromkeys(("id", "ids", "job", "member"), _IDS),
    **dict.fromkeys(("name", "provider", "providers"), ("runners", "runners/paper", "lab")),
    **dict.fromkeys(("requires", "rank"), ("Memory > 1", "Level")),
    **dict.fromkeys(("jobs key", "wishes key", "page", "before", "offset", "attempt"), ("{}", "1")),
    "where": ("i=1", "s=a", "1", "a"),
    "where key": ("i", "s"),
    "namespace": ("default", "lab"),
    "state": ("queued", "succeeded", "failed"),
    "step": ("map", "a"),
    "period": ("1h", "7d"),
    "stream": ("stdout", "stderr"),
    "digest": ("0" * 64,),
    "loan": ("ab-1",),
    "nonce": ("f" * 16,),
}
_PAGES = {
    "/": (),
    "/jobs": ("q", "state", "owner", "namespace", "before"),
    "/jobs/{}": ("state", "page"),
    "/jobs/{}/tasks": ("state", "step", "where", "page"),
    "/jobs/{}/allocations": ("before",),
    "/jobs/{}/versions": ("page",),
    "/tasks/{}/map:1": ("attempt", "stream", "offset"),
    "/allocations/a{}": ("member", "stream", "offset", "page"),
    "/log": ("id", "stream", "attempt", "offset", "follow"),
    "/providers": ("page",),
    "/shares": ("period", "page"),
    "/static/base.css": (),
    "/metrics": (),
}


class Campaign:
    def __init__(self, server, seed):
        self.server, self._chance = server, random.Random(seed)
        self.description = Description(server.ask("/v1/openapi.json"))
        self.tally, self.findings = Counter(), {}
        self._jobs = Mutator(self._chance, samples("resolved"), words_in("model/job.py"))
        self._notices = Mutator(self._chance, samples("notices"), words_in("model/states.py"))
        self._texts = Mutator(self._chance, [text for some in _TEXTS.values() for text in some])
        for job in samples("resolved"):
            self._newest = server.ask("/v1/jobs", {"job": json.loads(job)})["id"]
        self._machine = PaperMachine(server, 0)
        self._machine.work(4)
        self._peer = server.ask("/v1/tokens", {"kind": "peer", "name": "lab"})["token"]

    def run(self, count, slow):
        operations = [
            one for one in self.description.operations.values() if one.path not in LEFT_OUT
        ]
        for _ in range(count):
            one = self._chance.choice(operations)
            if one.path not in _SLOW or self._chance.random() < slow:
                self.judge("described", self._described(one), one)
            self._chance.choice((self._submit, self._act, self._report, self._browse))()

    def judge(self, kind, request, operation=None):
        if request.path.startswith("/v1/actions/"):
            self._machine.start_all()
        reply = self.server.send(request)
        self.tally[kind] += 1
        self.tally[f"{kind} and accepted"] += reply.status < 300
        breach = operation and self.description.breach(operation, reply)
        if bugs := self.server.bugs():
            place = tuple(re.findall(r'File ".*/rota/.*', bugs)[-1:]) or bugs[24:60]
            self.findings.setdefault(place, f"{request}\n{bugs[-1500:]}")
        elif reply.status >= 500 or breach:
            story = f"{request}\n{reply.status}, {breach}: {reply.body[:500]}"
            self.findings.setdefault((operation and operation.path, reply.status, breach), story)
        return reply

    def _number(self):
        return self._chance.choice((1, 2, self._newest, self._chance.randint(1, self._newest)))

    def _text(self, name):
        text = self._chance.choice(_TEXTS.get(name, ("a",))).format(self._number())
        return self._texts.mutate(text)[:5000] if self._chance.random() < 0.2 else text

    def _example(self, schema, name):
        return self.description.example(schema, self._chance, self._text, name)

    def _described(self, operation):
        path, query, body = operation.path, [], None
        for parameter in operation.details.get("parameters", ()):
            name, value = parameter["name"], self._example(parameter["schema"], parameter["name"])
            if parameter["in"] == "path":
                path = path.replace(f"{{{name}}}", re.sub(r"/|^\.*$", "_", value))
            elif name != "wait_s" and (parameter["required"] or self._chance.random() < 0.4):
                given = value if isinstance(value, list) else [value]
                query += [(name, self._spelled(one)) for one in given if one is not None]
        if content := operation.details.get("requestBody", {}).get("content"):
            body = json.dumps(self._example(content["application/json"]["schema"], ""))
            body = self._jobs.mutate(body) if self._chance.random() < 0.2 else body
        return Request(
            operation.method, path, tuple(query), body and hurried(body), self.token_for(path)
        )

    def _spelled(self, value):
        return self._texts.atom() if self._chance.random() < 0.1 else str(value)

    def token_for(self, path):
        if path.startswith("/v1/blobs/"):
            return self._machine.token
        return self._peer if path.startswith("/v1/peer/") else None

    def _submit(self):
        job = self._jobs.mutate(self._chance.choice(samples("resolved")))
        request = Request("POST", "/v1/jobs", body=f'{{"job": {job}}}')
        reply = self.judge("submissions", request, self.description.operations["POST /v1/jobs"])
        if reply.status < 300:
            older, self._newest = self._newest, json.loads(reply.body)["id"]
            if self._chance.random() < 0.7:  # Or else the queue would stay behind one huge job.
                self._act("cancel", older)

    def _act(self, verb=None, job=None):
        verb = verb or self._chance.choice(("hold", "release", "release", "retry", "edit", "edit"))
        action = {"selection": {"ids": [str(job or self._text("id"))]}}
        if verb in ("retry", "edit"):
            action["changes"] = self._example({"$ref": "Changes"}, "")
        request = Request("POST", f"/v1/actions/{verb}", body=json.dumps(action))
        self.judge("actions", request, self.description.operations["POST /v1/actions/{verb}"])

    def _report(self):
        if not self._machine.pick_up() or self._chance.random() < 0.01:
            self._machine = PaperMachine(self.server, self.tally.total())
        self.server.send(Request("POST", "/v1/resume", body='{"name": "runners"}'))
        self._machine.start_all()
        notices = self._machine.fitted(self._chance.choice(samples("notices")))
        if self._chance.random() < 0.7:
            notices = self._notices.mutate(notices)
        operation = self.description.operations["POST /v1/mailbox/notices"]
        self.judge("notices", self._machine.saying(notices), operation)

    def _browse(self):
        path, names = self._chance.choice(list(_PAGES.items()))
        path = path.format(self._number())
        if self._chance.random() < 0.1:
            path = "/" + self._texts.mutate(path[1:])[:5000]
        query = [(name, self._text(name)) for name in names if self._chance.random() < 0.5]
        self.judge("pages", Request("GET", path, tuple(query)))


def hurried(body):
    """A long poll would hold up the campaign."""
    return re.sub(r'"wait_s": [0-9.]+', '"wait_s": 0', body).replace(
        '"wait": true', '"wait": false'
    )


def fuzz(scratch, seed, count, slow=0.0, examples=0):
    """What was sent, and a story for each kind of fault. The server is then killed and started."""
    server = Server(scratch)
    with server:
        campaign = Campaign(server, seed)
        campaign.run(count, slow)
        if examples:
            from tests.fuzz.schemas import explore

            explore(campaign, seed, examples)
        jobs = len(server.ask("/v1/jobs"))
    with server:
        assert len(server.ask("/v1/jobs")) == jobs
        campaign.judge("pages", Request("GET", "/"))
    return campaign.tally, list(campaign.findings.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=1000, help="of about two requests each")
    parser.add_argument("--examples", type=int, default=0, help="by Schemathesis, for each route")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tally, findings = fuzz(scratch, options.seed, options.rounds, 0.1, options.examples)
    print(*(f"{kind}: {count}" for kind, count in sorted(tally.items())), sep="\n")
    print(*(f"CRASH on {story}\n" for story in findings), sep="\n")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
