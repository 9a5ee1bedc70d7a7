"""What a healthy Nomad will not show, from a scripted server."""

import json
import re
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from rota.engines.interface import BusyError, Element, Phase, RefusedError
from rota.engines.nomad import nodes, status
from rota.engines.shell import UnreachableError
from rota.model.description import Cause, NodeShape, Unit
from tests.engines.driving import Driven
from tests.support import needs


@contextmanager
def serving(*replies, tls=None):
    """Gives its address, and the paths that were asked for."""
    left, asked = list(replies), []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append(self.path)
            code, text = left.pop(0)
            self.send_response(code)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_POST = do_DELETE = answer  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("replies", "error"),
    [
        ([(500, "No cluster leader")], UnreachableError),
        ([(307, "moved")], UnreachableError),
        ([(429, "Too many connections")], BusyError),
        ([(500, "rpc error: 1 error occurred: * quota exceeded")], RefusedError),
        ([(200, "{}"), (429, "Too many connections")], UnreachableError),
    ],
)
def test_a_failed_submission_is_unknown_back_pressure_or_refused(replies, error):
    with serving(*replies) as (address, asked), pytest.raises(error) as raised:
        Driven("nomad", "/shared", address=address).submit(count=2)
    assert replies[-1][1] in raised.value.cause
    assert len(asked) == len(replies)


def test_one_query_covers_thousands_of_placed_jobs():
    elements = [Element(f"rota-{tag}", n) for tag in range(500) for n in range(2)]
    listed = [{"JobID": f"{tag}.{n}", "ClientStatus": "running"} for tag, n in elements]
    with serving((200, json.dumps(listed))) as (address, asked):
        seen = Driven("nomad", "/shared", address=address).call("observe", elements)
    assert [seen[element].phase for element in elements] == [Phase.RUNNING] * 1000
    (path,) = asked
    assert parse_qs(urlsplit(path).query)["filter"] == ['JobID matches "^rota-"']


def test_a_bad_address_token_or_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("NOMAD_ADDR", raising=False)
    (tmp_path / "two").write_text("secret\nlines\n")
    with serving((200, "<html>")) as (address, asked):
        for settings, words in [
            ({}, "give the provider an address"),
            ({"address": address, "token_file": f"{tmp_path}/none"}, "none cannot be read"),
            ({"address": address, "token_file": f"{tmp_path}/two"}, "not one line"),
            ({"address": address}, "not an answer of Nomad's"),
        ]:
            with pytest.raises(UnreachableError, match=words) as raised:
                Driven("nomad", "/shared", **settings).call("observe", [Element("t")])
            assert "secret" not in str(raised.value)
    assert len(asked) == 1


def test_a_server_is_trusted_only_by_the_authority_given(tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    made = "req -x509 -nodes -newkey ed25519 -subj /CN=nomad -addext subjectAltName=IP:127.0.0.1"
    argv = [needs.program("openssl"), *made.split(), "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving((200, "{}"), tls=tls) as (address, asked):
        with pytest.raises(UnreachableError, match="CERTIFICATE_VERIFY_FAILED"):
            Driven("nomad", "/shared", address=address).submit()
        Driven("nomad", "/shared", address=address, ca_file=str(certificate)).submit()
    assert len(asked) == 1


def allocation(state, *events, **more):
    return {"JobID": "t.0", "ClientStatus": state, "TaskStates": {"t": {"Events": events}}} | more


@pytest.mark.parametrize(
    ("listed", "phase", "cause"),
    [
        (allocation("lost", DesiredStatus="stop"), Phase.ENDED, Cause.NODE_FAILED),
        (allocation("unknown"), Phase.RUNNING, None),
        (allocation("failed", {"Type": "Driver Failure"}), Phase.ENDED, Cause.FAILED_TO_START),
        (
            allocation("failed", {"Type": "Terminated", "Details": {"oom_killed": "true"}}),
            Phase.ENDED,
            Cause.OUT_OF_MEMORY,
        ),
        (allocation("complete", {"Type": "Terminated"}, DesiredStatus="stop"), Phase.ENDED, None),
    ],
)
def test_an_allocations_end_has_its_cause(listed, phase, cause):
    seen = status.placed([listed])
    assert (seen.phase, seen.cause) == (phase, cause)


def test_gpus_and_reserved_amounts_are_counted_by_pool():
    node = {
        "ID": "a",
        "NodePool": "gpu",
        "Datacenter": "east",
        "Status": "ready",
        "SchedulingEligibility": "eligible",
        "NodeResources": {
            "Cpu": {"CpuShares": 26000},
            "Memory": {"MemoryMB": 9000},
            "Devices": [{"Type": "gpu", "Name": "A100", "Instances": [{}, {}]}],
        },
        "ReservedResources": {"Cpu": {"CpuShares": 2000}, "Memory": {"MemoryMB": 1000}},
    }
    task = {"Cpu": {"CpuShares": 100}, "Devices": [{"Type": "gpu", "DeviceIDs": ["x"]}]}
    live = {"NodeID": "a", "AllocatedResources": {"Tasks": {"t": task}}}
    described = nodes.description([node], [live], [{"NodePool": "gpu"}], "gpu", 3000)
    assert described.nodes == [NodeShape(count=1, cpus=8, mem_mib=8000, gpus=2, gpu_type="A100")]
    assert described.units["gpus"] == Unit(total=2, used=1, free=1)
    assert [(q.name, q.default, q.waiting, q.running) for q in described.queues] == [
        ("gpu", True, 1, 1)
    ]

    def misfit(mem_mib, **job):
        groups = [{"Tasks": [{"Resources": {"MemoryMB": mem_mib}}]}]
        return nodes.misfit({"TaskGroups": groups, "NodePool": "gpu"} | job, {}, [node])

    assert misfit(8000) is None
    assert misfit(8001) == "no node has 8001 MiB of memory (the most is 8000)"
    assert re.search("no node in .* west", misfit(1, Datacenters=["west"]))
