import json
import tempfile

from tests.fuzz.api import Campaign
from tests.fuzz.server import Reply, Request, Server


def test_any_request_gets_an_answer_that_the_description_allows():
    with tempfile.TemporaryDirectory() as scratch:  # pytest's are too deep for a socket.
        server = Server(scratch)
        with server:
            campaign = Campaign(server, seed=0)
            check_what_campaigns_have_found(campaign)
            campaign.run(120, slow=0)
            jobs = server.ask("/v1/jobs")
        assert not campaign.findings, "\n\n".join(campaign.findings.values())
        with server:
            assert len(server.ask("/v1/jobs")) == len(jobs)
            assert not server.bugs()


def check_what_campaigns_have_found(campaign):
    def ask(route, query=(), body=None, **parts):
        method, path = route.split()
        path = path.format(**parts)
        request = Request(method, path, query, body, campaign.token_for(path))
        return campaign.judge("found before", request, campaign.description.operations[route])

    array = {"name": "a", "dir": "/", "steps": [{"name": "a", "argv": ["a"], "indexed": True}]}
    assert b"an array has one" in ask("POST /v1/jobs", body=json.dumps({"job": array})).body
    assert b"nested too deeply" in ask("POST /v1/changes", body="[" * 100_000).body
    assert ask("GET /v1/log/data", (("id", "1/map:1"),)).body == b"hi\n"
    assert ask("GET /v1/log/data", (("id", "1/map:1"), ("offset", 2**62))).body == b""
    assert ask("POST /v1/blobs/{name}/claim", body="[]", name="a").status == 410
    absent = json.dumps([{"digest": "0" * 64, "offset": 1}])
    assert ask("POST /v1/peer/blobs/get", body=absent).status == 409

    report = ask("GET /v1/report")
    operation = campaign.description.operations["GET /v1/report"]
    assert report.status == 200
    assert campaign.description.breach(operation, Reply(200, report.headers, b'{"report": 1}'))
