"""GPUs, through a scripted nvidia-smi."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.runner import nvidia
from rota.runner.nvidia import Suspects

A = "GPU-6f1d2c3b-0a11-4e52-9c7d-1b2a3c4d5e6f"
B = "GPU-91b7e0aa-5d23-47c8-8e10-f0e1d2c3b4a5"
DEVICES = f"""\
0, {A}, 81559, 0, 580.95.05, 9.0, NVIDIA H100 80GB HBM3
1, {B}, [N/A], [N/A], 580.95.05, 12.1, NVIDIA GB10
"""
ANSWER = 'case $1 in --query-gpu=*) cat "$here/devices";; *) cat "$here/apps";; esac'


@pytest.fixture
def start_with(start, tmp_path):
    def start_with(script=ANSWER, visible=None):
        (tmp_path / "devices").write_text(DEVICES)
        (tmp_path / "apps").write_text("")
        (tmp_path / "nvidia-smi").write_text(f'#!/bin/sh\nhere=$(dirname "$0")\n{script}\n')
        (tmp_path / "nvidia-smi").chmod(0o755)
        return start(PATH=f"{tmp_path}:{os.environ['PATH']}", CUDA_VISIBLE_DEVICES=visible)

    return start_with


def foreign(runner):
    return [gpu["id"] for gpu in runner.until(lambda: runner.facts["gpus"]) if gpu["foreign"]]


def test_gpus_are_detected(start_with):
    runner = start_with()
    first, second = runner.until(lambda: runner.facts["gpus"])
    name = "NVIDIA H100 80GB HBM3"
    assert first == {"id": "0", "uuid": A, "type": name, "mem_mib": 81559, "foreign": False}
    assert second["mem_mib"] is None
    found = runner.facts["attributes"]
    assert (found["CUDA0Capability"], found["CUDANvidiaDriver"]) == (9.0, "580.95.05")


def test_an_old_driver_and_an_inherited_choice(start_with):
    refusal = """case $1 in *compute_cap*)
        echo 'Field "compute_cap" is not a valid field to query.'; exit 2;; esac"""
    runner = start_with(f"{refusal}\n{ANSWER}", visible="1")
    assert [gpu["uuid"] for gpu in runner.until(lambda: runner.facts["gpus"])] == [B]


def test_a_stranger_makes_a_gpu_foreign_and_our_task_does_not(start_with, tmp_path):
    runner = start_with()
    runner.assign(runner.launch("echo $$ > pid; sleep 600"), gpus=["0"])
    (tmp_path / "apps").write_text(f"{A}, {runner.pid_in('pid')}\n{B}, {os.getpid()}\n")
    assert runner.until(lambda: foreign(runner)) == ["1"]
    (tmp_path / "apps").write_text("")
    runner.until(lambda: not foreign(runner))


@pytest.mark.parametrize("script", ["echo 'NVIDIA-SMI has failed'; exit 9", "exec sleep 20", "yes"])
def test_a_sick_nvidia_smi_stalls_nothing(start_with, script):
    runner = start_with(script)
    assert runner.run(["true"])["outcome"] == "succeeded"
    assert runner.facts["gpus"] == []
    runner.send("exit")
    runner.wait_for_exit()


@pytest.mark.parametrize(
    ("setting", "ids"),
    [("1,0", "10"), ("", ""), ("0,-1,1", "0"), (f"{B[:8]}, 0", "10"), ("GPU-", ""), ("2", "")],
)
def test_visible_devices(setting, ids):
    assert "".join(d.id for d in nvidia.visible(nvidia.devices(DEVICES), setting)) == ids


@pytest.mark.parametrize(
    ("on_host", "pids", "used_mib", "assigned", "expected"),
    [
        (True, [10], 500, False, False),
        (True, [10, 20], 500, True, True),
        (True, [30], 500, True, False),  # Our task has just ended.
        (True, [30], 500, False, True),  # Another user's, and /proc hides it.
        (False, [4711], 500, True, False),
        (False, [10], 500, False, True),  # The host's pid 10 is not ours.
        (False, [], 30000, False, True),
        (False, [], 30000, True, False),
        (False, [], 400, False, False),
    ],
)
def test_whose_use_it_is(on_host, pids, used_mib, assigned, expected):
    device = nvidia.devices(DEVICES)[0]._replace(used_mib=used_mib)
    suspects = Suspects(ours={10}, alive={10, 20}, comparable=on_host)
    assert nvidia.is_foreign(device, pids, suspects, assigned) == expected


@given(st.text())
def test_noise_around_an_answer_is_ignored(noise):
    assert nvidia.devices(f"{noise}\n{DEVICES}{noise}") == nvidia.devices(DEVICES)
    assert nvidia.users(f"{noise}\n{A}, 12\n{A}, [N/A]\n")[A] == [12, 0]
