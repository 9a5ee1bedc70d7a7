"""What a relay makes of the engine's variables."""

import time

import pytest

from rota.runner.relay.inbox import Inbox
from rota.runner.relay.node import Node

GPUS = [
    {"id": str(at), "uuid": f"GPU-{at}bcd-ef", "type": "A100", "mem_mib": 40, "foreign": False}
    for at in range(4)
]
FACTS = {"cpus": 32, "mem_mib": 64000, "disk_mib": 900, "gpus": GPUS}


def offered(terms, env, gpus=GPUS, **more):
    offer = Node(terms, env=env, **more).offer({**FACTS, "gpus": gpus})
    return offer["cpus"], offer["mem_mib"], [gpu["id"] for gpu in offer["gpus"]]


@pytest.mark.parametrize(
    ("terms", "env", "expected"),
    [
        ({"cpus": 8, "mem_mib": 4000, "gpus": 0}, {}, (8, 4000, [])),
        ({"cpus": 64, "mem_mib": 99000, "gpus": 1}, {}, (32, 64000, ["0"])),
        ({"gpus": 0}, {"SLURM_CPUS_ON_NODE": "24(x2)", "SLURM_MEM_PER_CPU": "10"}, (24, 240, [])),
        ({"gpus": 0}, {"SLURM_MEM_PER_NODE": "0", "SLURM_CPUS_ON_NODE": "x"}, (32, 64000, [])),
        ({"gpus": 2}, {"CUDA_VISIBLE_DEVICES": "3,1"}, (32, 64000, ["3", "1"])),
        ({"gpus": 1}, {"_CONDOR_AssignedGPUs": "GPU-2bcd"}, (32, 64000, ["2"])),
        ({"gpus": 1}, {"CUDA_VISIBLE_DEVICES": "MIG-77"}, (32, 64000, ["MIG-77"])),
        ({}, {"CUDA_VISIBLE_DEVICES": "10000", "NOMAD_MEMORY_LIMIT": "300"}, (32, 300, [])),
    ],
)
def test_a_pilot_offers_the_least_of_what_it_finds_and_was_granted(terms, env, expected):
    assert offered(terms, env) == expected


def test_htcondors_grant_is_read_from_the_slots_ad(tmp_path):
    (tmp_path / "ad").write_text("TotalCpus = 64.0\nCpus = 2\nTotalMemory = 9\nMemory = 512\n")
    assert offered({}, {"_CONDOR_MACHINE_AD": str(tmp_path / "ad")}, []) == (2, 512, [])


def test_a_joined_machine_offers_what_its_owner_states():
    assert offered({"cpus": 64, "gpus": 2}, {}, [], as_stated=True) == (64, 64000, ["0", "1"])


def test_a_pilot_believes_an_earlier_end_from_slurm():
    env = {"SLURM_JOB_END_TIME": str(int(time.time()) + 500)}
    assert 400 < Node({"time_s": 3600}, env=env).lifetime_s() <= 500
    assert Node({"time_s": 60}, env=env).lifetime_s() == 60


@pytest.mark.parametrize(
    ("asked", "env", "seen"),
    [
        (1, {"CUDA_VISIBLE_DEVICES": "3,1"}, ["3"]),
        (0, {"CUDA_VISIBLE_DEVICES": "3,1"}, []),
        (0, {"CUDA_VISIBLE_DEVICES": "0", "SLURM_JOB_GPUS": "3"}, ["0"]),
    ],
)
def test_a_direct_job_uses_the_gpus_that_the_engine_chose(asked, env, seen):
    order = {"type": "assign", "allocation": 1, "members": [{"gpus": asked}], "gpus": []}
    (fitted,) = Inbox(Node({}, env=env), direct=True).adapt(order)
    assert fitted["gpus"][: fitted["members"][0]["gpus"]] == seen


def test_the_jobs_variables_replace_those_of_an_enclosing_job(tmp_path):
    node = {"PATH": "/slurm/bin", "_CONDOR_SLOT": "1", "NOMAD_TOKEN": "its", "ROTA_TOKEN": "x"}
    captured = {"SLURM_NTASKS": "4", "SLURM_CONF": "/c", "NOMAD_DC": "a", "TMPDIR": str(tmp_path)}
    assert Node({}, env=node).environment(captured) == {
        "PATH": "/slurm/bin",
        "_CONDOR_SLOT": "1",
        "SLURM_CONF": "/c",
        "TMPDIR": str(tmp_path),
    }
    assert Node({}, env=node).environment({"PATH": "/mine"})["PATH"] == "/mine"
