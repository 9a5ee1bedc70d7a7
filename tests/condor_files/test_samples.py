"""Real files, against what HTCondor made of them."""

import json
import os
import shlex

import pytest

from tests.support import needs


def test_every_submit_file_expands_as_in_htcondor(plan, monkeypatch):
    folder = needs.shared("data/jobfiles/submit")
    expected = json.loads((folder / "expected.json").read_text())
    for name in [name for name in os.environ if name.startswith("CONDOR")]:
        monkeypatch.delenv(name)
    for name, value in expected["environment"].items():
        monkeypatch.setenv(name, value)
    assert len(expected["files"]) == 16
    for name, wanted in expected["files"].items():
        planned = plan(folder / name)
        assert len(planned.tasks) == wanted["count"], name
        assert all("container" in refusal for refusal in planned.refusals), name
        for task, job in zip(planned.tasks, wanted["jobs"], strict=True):
            step = planned.steps[task.step]
            assert as_an_ad(task, step, folder) == as_expected(job, folder), name


def as_an_ad(task, step, folder):
    def cluster_1(text):
        return text.replace("${ROTA_JOB}", "1")

    own = step.env.keys() - {"_CONDOR_SCRATCH_DIR"}
    return {
        "argv": [str(folder / task.argv[0]), *task.argv[1:]],
        "env": {name: cluster_1(task.env[name]) for name in own},
        "requests": (task.cpus, task.mem_mib, step.request.disk_mib, task.gpus),
        "streams": [cluster_1(path or "/dev/null") for path in (task.stdout, task.stderr)],
        "stdin": task.params.get("input", "/dev/null") if step.stdin else "/dev/null",
        "priority": step.priority or 0,
        "attributes": step.attributes,
    }


def as_expected(job, folder):
    memory, disk = (
        job[k] if isinstance(job[k], int) else None for k in ("RequestMemory", "RequestDisk")
    )
    return {
        "argv": [str(folder / job["Cmd"]), *job["argv"]],
        "env": dict(word.split("=", 1) for word in shlex.split(job["Environment"])),
        "requests": (job["RequestCpus"], memory, disk and disk / 1024, job.get("RequestGPUs", 0)),
        "streams": [str(folder / job[key]) for key in ("Out", "Err")],
        "stdin": job["In"],
        "priority": job["JobPrio"],
        "attributes": job.get("custom", {}),
    }


@pytest.mark.parametrize(
    ("name", "tasks", "node", "parents"),
    [
        ("intro/my-first.dag", 2, "B", ["A"]),
        ("vars/diamond.dag", 8, "job3", ["job2a", "job2b"]),
        ("retry/retry.dag", 1, "fragile", []),
        ("splice/spliced.dag", 12, "crossLEFT+A2", ["TOP"]),
        ("dirs/diamond.dag", 4, "BOTTOM", ["LEFT", "RIGHT"]),
        ("vars-quoting/job_dagman_vars.dag", 7, "NodeD", ["NodeB", "NodeC"]),
    ],
)
def test_every_dag_plans(plan, name, tasks, node, parents):
    planned = plan(needs.shared(f"data/jobfiles/dag/{name}"))
    assert (len(planned.tasks), planned.order[node], planned.refusals) == (tasks, parents, [])


def test_vars_are_unquoted_once_for_the_dag_and_once_for_the_submit_file(plan):
    found = plan(needs.shared("data/jobfiles/dag/vars-quoting/job_dagman_vars.dag")).arguments
    assert found[1] == ["NodeBY", "NodeA", 'India"_Kilo', "\\Lima_November", "Golf_Hotel", ""]
    assert found[3][:4] == ["NodeD", "NodeB,NodeC", "Echo_Foxtrot", 'Papa"_Quebec']
    assert found[4] == ["NodeE", "NodeD", "bob", "X0"]
    assert found[6] == ["Xray 'The Shark' Yankee", 'Zulu "The Badger" Zero']
