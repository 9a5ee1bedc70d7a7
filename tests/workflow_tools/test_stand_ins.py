import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.clusters import only

SUBMITIT = """
import json, time, submitit

executor = submitit.AutoExecutor("logs")
executor.update_parameters(timeout_min=5, cpus_per_task=2, mem_gb=1, slurm_partition="dev")
one = executor.submit(lambda a, b: a + b, 5, 7)
broken = executor.submit(lambda: 1 / 0)
array = executor.map_array(pow, [2, 3], [3, 2])
endless = executor.submit(time.sleep, 600)
while endless.get_info(mode="force").get("State") != "RUNNING":
    time.sleep(0.2)
endless.cancel()
while endless.get_info(mode="force")["State"] == "RUNNING":
    time.sleep(0.2)
results = [job.result() for job in (one, *array)]
print(json.dumps([executor.cluster, results, str(broken.exception()), endless.state]))
"""


@pytest.fixture(scope="module")
def folder(lab):
    return lab.json("stand-ins", lab.work / "a bin")["folder"]


@pytest.fixture
def run(lab, folder):
    def run(*argv, expect=0, **options):
        env = lab.env | {"PATH": f"{folder}:{lab.env['PATH']}"}
        done = subprocess.run(
            argv, cwd=lab.work, env=env, capture_output=True, text=True, check=False, **options
        )
        assert done.returncode == expect, done.stderr
        return done.stderr if expect else done.stdout

    return run


def test_no_other_program_is_replaced_or_hidden(lab, folder):
    lab("stand-ins", folder)
    for name in ("squeue", "sinfo"):
        real = lab.write(f"with-{name}/{name}", "#!/bin/sh\n")
        assert str(real) in lab("stand-ins", real.parent, expect=2).stderr
        assert (os.listdir(real.parent), real.read_text()) == ([name], "#!/bin/sh\n")


def test_submitit_runs_a_function_an_array_a_failure_and_a_cancel(lab, run):
    cluster, results, error, state = json.loads(run(sys.executable, "-c", SUBMITIT))
    assert (cluster, results, state) == ("slurm", [12, 8, 9], "CANCELLED")
    assert "ZeroDivisionError" in error
    assert {(t["cpus"], t["mem_mib"]) for t in lab.json("tasks", "submitit")} == {(2, 1024)}


def test_what_other_tools_ask(lab, run):
    script = "#!/bin/sh\n#SBATCH -J nf-a_(1)\n#SBATCH --no-requeue\n#SBATCH -o out\nexit 3\n"
    lab.write(".command.run", script)
    job = re.fullmatch(r"Submitted batch job (\d+)\n", run("sbatch", ".command.run"))[1]
    nextflow = ("squeue", "--noheader", "-o", "%i %t", "-t", "all", "-p", "long", "--me")
    lab("wait", job, expect=1)
    assert f"{job} F" in run(*nextflow).splitlines()
    snakemake = "sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State"
    window = ("--starttime", "now-2days", "--endtime", "now", "--name", "nf-a_(1)")
    assert run(*snakemake.split(), *window) == f"{job}|FAILED\n"
    assert run("sacct", "-j", f"{job},999", "-o", "jobid,jobname%6,state,exitcode") == (
        "JobID        JobNa+      State ExitCode \n"
        "------------ ------ ---------- -------- \n"
        f"{job:<12} nf-a_+     FAILED      3:0 \n"
    )
    run("sbatch", "--wait", input="#!/bin/sh\nexit 5\n", expect=5)
    assert run("srun", "-n1", "-c2", "printenv", "ROTA_CPUS") == "2\n"

    array = run("sbatch", "--parsable", "-H", "-a", "0-3", "--wrap", "true").strip()
    run("scancel", f"{array}_0", f"{array}00002")  # The second is that task's SLURM_JOB_ID.
    assert run("sacct", "-nP", "-j", array, "-o", "JobID,State").split() == [
        f"{array}_[1,3]|PENDING",
        f"{array}_0|CANCELLED",
        f"{array}_2|CANCELLED",
    ]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("scancel", "No job identification"),
        ("scancel --name=", "No job identification"),
        ("scancel 1_[x]", "Invalid job id"),
        ("squeue -j 999", "Invalid job id specified"),
        ("sacct -o Nonsense", "Invalid field"),
        ("sbatch -c 999 --wrap true", "CPUs"),
    ],
)
def test_mistakes_fail_as_slurms_do(run, line, said):
    error = run(*line.split(), expect=1)
    assert error.startswith(f"{line.split()[0]}: error: ") and said in error


@pytest.mark.parametrize("cluster", only("slurm"), indirect=True)
def test_they_print_what_the_real_slurm_prints(cluster, run):
    def story(command):
        held = ("sbatch", "-H", "-J", "oracle-of-delphi", "-t", "5", "--mem", "2G", "-c", "2")
        said = command(*held, "-o", "/dev/null", "--wrap", "true")
        array = command(*held, "--parsable", "-a", "1-5,9%2", "--wrap", "true").strip()
        one, mine = said.split()[-1], ("squeue", "-n", "oracle-of-delphi")
        said += command(*mine, "-o", "<%.4D|%9j|%.8u|%t|%T|%M|%l|%L|%C|%m|%N|%r|%R|%S|%e|%K|%a")
        said += command(*mine, "-r", "-j", array, "-O", "state:10,name:.8,ArrayTaskID:|,timeused")
        command("scancel", one, f"{array}_[1-2]")
        said += command(*mine, "-h", "-o", "%i") + command("squeue", "-j", "99998,99999")
        said += command("squeue", "-h", "-j", one, "-t", "all", "-o", "%t %T")
        command("scancel", "--name", "oracle-of-delphi")
        said += command(*mine, "-h")
        said = said.replace(f"job {one}\n", "job ONE\n").replace(f"\n{array}_", "\nARRAY_")
        return sorted(said.splitlines())  # Slurm lists jobs of equal priority in no set order.

    assert story(run) == story(cluster.run)


@pytest.mark.parametrize("cluster", only("slurm"), indirect=True)
def test_a_slurm_provider_reaches_the_real_slurm_past_them(cluster, rota):
    shared = Path(cluster.folder())
    folder = rota.json("stand-ins", rota.work / "bin")["folder"]
    rota.env |= cluster.env
    rota.env["PATH"] = f"{folder}:{rota.env['PATH']}"
    rota.configure(
        "[providers.local]\nenabled = false\n"
        f'[providers.hpc]\nengine = "slurm"\ndir = "{shared}/rota"\npoll = "1s"\n'
    )
    wrap = ("-o", f"{shared}/out", "--wrap", "srun printenv SLURM_JOB_ID")
    subprocess.run(["sbatch", "--wait", *wrap], env=rota.env, cwd=shared, check=True, timeout=120)
    [job] = rota.json("status")  # A stand-in that the provider had used would have made another.
    [allocation] = rota.json("allocs", job["id"])
    assert (allocation["provider"], (shared / "out").read_text().strip()) == (
        "hpc",
        allocation["native_id"],
    )
