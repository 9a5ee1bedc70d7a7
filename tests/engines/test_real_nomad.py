import asyncio
import json
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from msgspec.structs import replace

from rota.engines.interface import Phase, RefusedError
from rota.engines.nomad import Nomad
from rota.engines.shell import OwnShell, UnreachableError
from rota.engines.ssh import open_shell
from rota.model.description import Cause
from tests.engines.driving import Driven, caused, ended
from tests.support.clusters import only
from tests.support.sshd import HOST, Sshd
from tests.support.waiting import until

pytestmark = pytest.mark.parametrize("cluster", only("nomad"), indirect=True)


def test_a_preempted_job_is_named_and_its_rerun_runs_nothing(cluster, engine):
    low, _ = engine.started(count=2, cpus=4, options={"priority": "10"})
    high, (winner,) = engine.started(cpus=4, options={"priority": "90"})
    seen = engine.call("observe", low)
    (victim,) = (element for element in low if seen[element].cause is Cause.PREEMPTED)
    assert seen[victim].detail.preempted_by == winner.detail.native_id
    assert winner.detail.preempted == [seen[victim].detail.native_id]

    engine.call("cancel", high)
    path = f"job/{seen[victim].native_id}/allocations"
    until(lambda: any(one["ClientStatus"] == "failed" for one in cluster.api(path)), "the rerun")
    assert engine.stdout(victim) == "started\n"
    assert engine.call("observe", [victim])[victim].cause is Cause.PREEMPTED


def test_a_drain_a_timeout_and_a_missing_device_are_named(cluster, engine):
    late, no_gpu = engine.submit(time_s=1), engine.submit(gpus=1, gpu_type="a100", gpu_mem_mib=10)
    assert engine.until(late, ended)[0].cause is Cause.TIMEOUT
    assert "a suitable gpu" in engine.until(no_gpu, caused)[0].reason
    with pytest.raises(RefusedError, match="nonexistent node pool"):
        engine.submit(options={"node_pool": "nowhere"})
    with pytest.raises(RefusedError, match="priority must be between"):
        engine.submit(options={"priority": "999"})

    stopped, (seen,) = engine.started()
    cluster.api(f"allocation/{seen.detail.native_id}/stop", {})
    assert engine.until(stopped, ended)[0].cause is Cause.REMOVED

    drained, (seen,) = engine.started(mem_mib=64, disk_mib=20)
    assert (seen.detail.cpu_mhz, seen.detail.mem_mib, seen.detail.disk_mib) == (1000, 64, 20)
    node = next(node["ID"] for node in cluster.api("nodes") if node["Name"] == seen.host)
    cluster.api(f"node/{node}/drain", {"DrainSpec": {"Deadline": -1}})
    try:
        (seen,) = engine.until(drained, ended)
        assert (seen.cause, seen.detail.migrating) == (Cause.NODE_FAILED, True)
        assert engine.call("describe").units["cpus"].free == 4
    finally:
        cluster.api(f"node/{node}/drain", {"DrainSpec": None, "MarkEligible": True})


def test_a_job_runs_as_its_owner_and_only_once_however_often_it_is_sent(cluster, engine):
    shell = OwnShell()
    shell.account = "nobody"
    submission = engine.submission(["id", "-un"], options={"drop": "user"})
    asyncio.run(Nomad(engine.config, shell).submit(submission))
    (seen,) = engine.until(submission.elements, ended)
    assert seen.exit_code == 0, seen.reason
    assert engine.stdout(submission.elements[0]) == "nobody\n"

    (native_id,) = engine.call("submit", replace(submission, argv=["true"]))
    assert cluster.api(f"job/{native_id}")["Version"] == 0
    with pytest.raises(RefusedError, match='cannot choose its own "user"'):
        engine.submit(options={"user": "root"})


@pytest.fixture
def guarded(cluster, tmp_path):
    """A server with ACLs and no nodes, and a token for nothing but the namespace `lab`."""
    with (
        socket.create_server(("127.0.0.1", 0)) as http,
        socket.create_server(("127.0.0.1", 0)) as rpc,
        socket.create_server(("127.0.0.1", 0)) as serf,
    ):
        ports = {"http": http, "rpc": rpc, "serf": serf}
        ports = {name: one.getsockname()[1] for name, one in ports.items()}
    settings = {
        "data_dir": str(tmp_path / "data"),
        "bind_addr": "127.0.0.1",
        "advertise": dict.fromkeys(ports, "127.0.0.1"),
        "ports": ports,
        "disable_update_check": True,
        "consul": {
            "address": f"unix://{tmp_path}/none",
            **dict.fromkeys(("auto_advertise", "server_auto_join", "client_auto_join"), False),
        },
        "acl": {"enabled": True},
        "server": {"enabled": True, "bootstrap_expect": 1},
    }
    (tmp_path / "server.json").write_text(json.dumps(settings))
    address = f"http://127.0.0.1:{ports['http']}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(path, body, token=""):
        data, headers = json.dumps(body).encode(), {"X-Nomad-Token": token}
        with opener.open(urllib.request.Request(f"{address}/v1/{path}", data, headers)) as reply:
            return json.loads(reply.read() or "null")

    def bootstrap():
        with suppress(OSError):
            return post("acl/bootstrap", {})["SecretID"]

    argv = ["nomad", "agent", "-config", tmp_path / "server.json"]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as server:
        try:
            admin = until(bootstrap, "a leader")
            post("namespace/lab", {"Name": "lab"}, admin)
            rules = 'namespace "lab" { policy = "write" }'
            post("acl/policy/lab", {"Name": "lab", "Rules": rules}, admin)
            yield address, post("acl/token", {"Type": "client", "Policies": ["lab"]}, admin)
        finally:
            server.kill()


def test_a_token_and_a_namespace_work_here_and_over_ssh(guarded, tmp_path):
    address, token = guarded
    (tmp_path / "token").write_text(f"\ufeff{token['SecretID']}\r\n")
    engine = Driven("nomad", tmp_path, address=address, namespace="lab")
    with pytest.raises(RefusedError, match="Permission denied"):
        engine.submit()
    with pytest.raises(UnreachableError, match="token_file"):
        engine.call("observe", engine.submission().elements)

    engine.config = replace(engine.config, token_file=str(tmp_path / "token"))
    submission = engine.submission(count=2)

    async def far_away(sshd):
        config = replace(
            engine.config, ssh=HOST, ssh_command=sshd.command, python="/usr/bin/python3"
        )
        shell = open_shell(config)
        try:
            nomad = Nomad(config, shell)
            await nomad.submit(submission)
            await nomad.cancel(submission.elements[:1])
            return await nomad.explain(submission.elements), await nomad.describe()
        finally:
            await shell.close()

    with Sshd() as sshd:
        seen, described = asyncio.run(far_away(sshd))
        assert sshd.logins() == 1
    assert {key.number: (one.phase, one.cause) for key, one in seen.items()} == {
        1: (Phase.PENDING, None)
    }
    assert described.nodes == []
    assert list(engine.call("observe", submission.elements)) == submission.elements[1:]
