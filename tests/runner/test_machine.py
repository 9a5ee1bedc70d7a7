"""Capacity, attributes and control groups. The kernel's trees are stood in for by folders."""

import os
import socket

import pytest

from rota.runner import cgroups, machine


def tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return str(root / "proc")


def version_2(root, files):
    mounts = f"36 27 0:32 / {root}/c\\040g rw shared:4 - cgroup2 cgroup2 rw\n"
    files = {f"c g/{name}": content for name, content in files.items()}
    return tree(root, {"proc/cgroup": "0::/a/b\n", "proc/mountinfo": mounts, **files})


def test_facts_describe_this_machine(runner):
    facts = runner.facts
    assert 1 <= facts["cpus"] <= len(os.sched_getaffinity(0))
    assert 0 < facts["mem_mib"] <= facts["attributes"]["DetectedMemory"]
    assert facts["disk_mib"] == pytest.approx(machine.disk_mib(runner.temp), rel=0.2)
    assert facts["attributes"]["Machine"] == socket.gethostname()
    assert (facts["gpus"], facts["problem"]) == ([], None)


def test_affinity_bounds_the_cpus():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert machine.cpus() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_the_least_limit_up_a_version_2_tree_holds(tmp_path):
    files = {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "150000 100000\n"}
    files |= {"a/b/memory.max": f"{2**29}\n", "a/memory.max": "max\n", "memory.max": f"{2**28}\n"}
    proc = version_2(tmp_path, files)
    assert (cgroups.cpu_limit(proc), machine.cpus(proc), machine.mem_mib(proc)) == (1.5, 1, 256)


def test_version_1_limits_as_a_container_sees_them(tmp_path):
    proc = tree(
        tmp_path,
        {
            "proc/cgroup": "4:memory:/docker/x/job\n2:cpu,cpuacct:/docker/x\n0::/\n",
            "proc/mountinfo": f"1 0 0:1 /docker/x {tmp_path}/m rw - cgroup cgroup rw,memory\n"
            f"2 0 0:2 /docker/x {tmp_path}/c rw - cgroup cgroup rw,cpu,cpuacct\n",
            "m/job/memory.limit_in_bytes": "9223372036854771712\n",
            "m/memory.limit_in_bytes": f"{2**27}\n",
            "c/cpu.cfs_quota_us": "50000\n",
            "c/cpu.cfs_period_us": "100000\n",
        },
    )
    assert (cgroups.cpu_limit(proc), machine.cpus(proc), machine.mem_mib(proc)) == (0.5, 1, 128)


def test_only_a_delegated_group_is_touched(tmp_path, monkeypatch):
    monkeypatch.delenv("ROTA_CGROUP", raising=False)
    proc = version_2(
        tmp_path, {"a/b/cgroup.controllers": "cpu memory\n", "a/b/cgroup.procs": "7\n"}
    )
    group = tmp_path / "c g/a/b"
    assert cgroups.claim(proc) is None
    monkeypatch.setattr(cgroups, "_is_delegated", lambda folder: folder == str(group))
    delegation = cgroups.claim(proc)
    assert (group / "rota/cgroup.procs").read_text() == "7"
    assert (group / "cgroup.subtree_control").read_text() == "+memory"
    with delegation.confine("task", 64):
        assert (group / "task/cgroup.procs").read_text() == "0"
        assert not (group / "task/memory.max").exists()
    assert (group / "rota/cgroup.procs").read_text() == "0"
    assert (group / "task/memory.max").read_text() == str(64 * 2**20)


def test_a_kill_by_the_kernel_is_out_of_memory(start, tmp_path):
    tree(tmp_path, {"group/cgroup.controllers": "memory\n"})
    runner = start(ROTA_CGROUP=tmp_path / "group")
    script = f"""cd "{tmp_path}/group/${{ROTA_SCRATCH##*/}}"
        printf 'oom %s\\noom_kill 1\\n' "$OOM" > memory.events; kill -KILL $$"""
    ended = runner.run(script, mem_mib=64, env={"OOM": "1"})
    assert ended["outcome"] == "out_of_memory"
    assert ended["message"] == "It needed more than its 64M of memory."
    assert runner.run(script, mem_mib=64, env={"OOM": "0"})["outcome"] == "signal"


def test_distributions_and_processors():
    ubuntu = machine.distribution('ID=ubuntu\nVERSION_ID="22.04"\n')
    assert (ubuntu["OpSysAndVer"], ubuntu["OpSysVer"]) == ("Ubuntu22", 2204)
    assert machine.distribution("")["OpSysAndVer"] == "Linux"
    old = machine.processor({"flags": "lm cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3 avx"})
    assert (old["Microarch"], old["has_avx"], "has_avx2" in old) == ("x86_64-v2", True, False)
    assert machine.processor({"Features": "fp asimd"}) == {}
