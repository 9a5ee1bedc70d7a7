import signal
import subprocess
import sys
from contextlib import contextmanager

from snakemake_executor_plugin_rota.resources import settings_of
from tests.support.waiting import until

WORKFLOW = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)

rule all:
    input: "made.txt", "broken.txt", "huge.txt"

rule make:
    output: "made.txt"
    threads: 2
    resources: mem_mib=1500, runtime="2h", gpu=1
    shell: "echo {threads} $ROTA_CPUS $CUDA_VISIBLE_DEVICES > {output}"

rule broken:
    input: "made.txt"
    output: "broken.txt"
    shell: "echo the genome is $((40 + 2)) bases short >&2; exit 3"

rule huge:
    output: "huge.txt"
    resources: gpu=8
    shell: "touch {output}"

rule endless:
    output: "endless.txt"
    shell: "touch started; sleep 600"
"""


@contextmanager
def snakemake(lab, *words):
    lab.write("Snakefile", WORKFLOW)
    run = subprocess.Popen(
        [sys.executable, "-m", "snakemake", *words, "--executor", "rota", "--jobs", "4"],
        cwd=lab.work,
        env=lab.env | {"XDG_CACHE_HOME": str(lab.work / "cache")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    with run:
        try:
            yield run
        finally:
            run.kill()


def test_a_workflow_runs_and_says_why_rules_failed(lab):
    with snakemake(lab, "--keep-going") as run:
        said = run.communicate()[0]
    assert run.returncode == 1, said
    assert (lab.work / "made.txt").read_text() == "2 2 0\n"
    [made] = lab.json("tasks", "make")
    assert [made[key] for key in ("cpus", "mem_mib", "time_s", "gpus")] == [2, 1500, 7200, 1]
    assert "the genome is 42 bases short" in said
    assert "rota did not take the job" in said
    assert {job["name"]: job["state"] for job in lab.json("status", "make", "broken")} == {
        "make": "succeeded",
        "broken": "failed",
    }


def test_ctrl_c_cancels(lab):
    with snakemake(lab, "endless") as run:
        until((lab.work / "started").exists)
        run.send_signal(signal.SIGINT)
        assert "Terminating processes" in run.communicate(timeout=60)[0]
    until(lambda: lab.json("status", "endless")[0]["state"] == "cancelled")


def test_resources_become_settings():
    resources = {"mem_mb": 1000, "gpu": 0, "disk_mb": 9, "tmpdir": "/tmp", "rota_provider": "hpc"}
    assert settings_of(0, resources) == {"cpus": 1, "mem": 954, "provider": "hpc"}
