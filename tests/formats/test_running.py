"""A file of each format, run as a user would."""

import json
import os

import pytest

from tests.clusters.lab import Lab
from tests.formats.test_nomad import job, task
from tests.support.clusters import only
from tests.support.rota import Rota

HOST = os.uname().nodename.partition(".")[0]


@pytest.fixture(scope="module")
def rota(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    driver = Rota(folder / "home", folder / "a $work")
    yield driver
    driver.close()


def test_a_slurm_script_finds_what_it_would_under_slurm(rota):
    rota.write(
        "scripts/a.sbatch",
        """#!/bin/bash -l
#SBATCH -n 2 --mem-per-cpu=200 -p short
echo "$PWD" "$SLURM_SUBMIT_DIR" "$SLURM_JOB_NAME" "$@"
scontrol show job "$SLURM_JOB_ID" | sed -n 's/ *Command=//p'
echo $SLURM_NTASKS $SLURM_CPUS_PER_TASK $SLURM_NNODES $SLURM_JOB_PARTITION $OMP_NUM_THREADS
scontrol show hostnames "$SLURM_JOB_NODELIST"
srun -l --cpu-bind none sh -c 'echo $SLURM_PROCID; exit $SLURM_PROCID' | sort
echo "worst ${PIPESTATUS[0]}" >&2
srun -n1 -o "rank-%j-%t" echo alone && cat rank-$SLURM_JOB_ID-0
""".replace("\n", "\r\n"),
    )
    said = rota("run", "scripts/a.sbatch", "--mem", "$x y").stdout
    expected = [f"{rota.work} {rota.work} a.sbatch --mem $x y", f"{rota.work}/scripts/a.sbatch"]
    expected += ["2 1 1 short 1", HOST]
    assert said.splitlines()[-8:] == [*expected, "0: 0", "1: 1", "worst 1", "alone"]
    (written,) = rota.work.glob("slurm-*.out")
    assert written.read_text() == said


def test_an_array_runs_the_script_as_it_was_when_submitted(rota):
    script = rota.write(
        "b.py",
        "#!/usr/bin/env python3\n#SBATCH -a 4,11 -H -o logs/%3a.%N --open-mode=append\n"
        "import os; print(os.environ['SLURM_ARRAY_TASK_ID'], int(os.environ['SLURM_JOB_ID']))\n"
        f"# {'long ' * 40_000}\n",
    )
    rota.write(f"logs/004.{HOST}", "before\n")
    number = rota.submit("b.py")
    script.unlink()
    rota("release", number)
    rota("wait", number)
    assert (rota.work / f"logs/004.{HOST}").read_text() == f"before\n4 {number}00004\n"
    assert (rota.work / f"logs/011.{HOST}").read_text() == f"11 {number}000011\n"


def test_what_cannot_be_honoured_is_planned_and_never_submitted(rota):
    rota.write("wide.sh", "#!/bin/sh\n#SBATCH -N 2\n#SBATCH --uid=7\ntrue\n")
    before = rota.json("status")
    plan = json.loads(rota("plan", "--json", "wide.sh").stdout)
    assert len(plan["tasks"]) == 1
    assert [(one["file"], one["line"]) for one in plan["refusals"]] == [
        ("wide.sh", 2),
        ("wide.sh", 3),
    ]
    for command in ("run", "submit"):
        said = rota(command, "wide.sh", expect=2).stderr
        assert "error: wide.sh:2: the script asks for 2 nodes" in said
        assert "wide.sh:3: --uid cannot be honoured" in said
    assert len(rota.json("status")) == len(before)


@pytest.mark.parametrize("cluster", only("slurm"), indirect=True)
def test_under_slurm_a_script_has_its_nodes_and_its_own_array(tmp_path, cluster):
    lab = Lab(tmp_path / "home", cluster)
    try:
        lab.use()
        lab.write(
            "a.sh",
            "#!/bin/sh\n#SBATCH -N 2 -p long -J fit -a 5,9 -o %x.%a --mem-per-cpu=200\n"
            "echo $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_MAX $SLURM_JOB_NAME $SLURM_JOB_PARTITION\n"
            "srun printenv SLURMD_NODENAME | sort\n",
        )
        lab("run", "a.sh")
        for index in (5, 9):
            assert (lab.work / f"fit.{index}").read_text() == f"{index} 9 fit long\nn1\nn2\n"
    finally:
        lab.close()


def test_an_ourgrid_job_runs_in_playpens(rota):
    rota.write("grid/in put", "data\n")
    rota.write("grid/tool", "#!/bin/sh\necho tool $TASK\n").chmod(0o755)
    text = """\
job :
init : put "in put" in
       store tool tool
remote : (cat in; tool; ls) > $PLAYPEN/out; touch litter
final : get out results/$TASK
check : grep -q tool results/$TASK
task :
task :
"""
    rota.write("grid/a.jdf", text)
    for _ in range(2):
        assert rota.json("run", "grid/a.jdf")["counts"] == {"succeeded": 2}
    assert (rota.work / "grid/results/2").read_text() == "data\ntool 2\nin\nout\n"
    assert not (rota.work / "grid/litter").exists()
    rota.write("grid/a.jdf", f"{text}check : false\ntask :\nremote : true\n")
    assert rota.json("run", "grid/a.jdf", expect=1)["counts"] == {"succeeded": 1, "failed": 2}


def test_a_nomad_group_runs_its_tasks_together(rota):
    def until(name):
        return f"until [ -e alloc/{name} ]; do sleep 0.02; done"

    template = {"DestPath": "local/go", "Perms": "755"}
    template["EmbeddedTmpl"] = '#!/bin/sh\necho {{ env "NOMAD_TASK_NAME" }} "$1" $OWN\n'
    tasks = [
        task("before", "echo made > alloc/data/a", Lifecycle={"Hook": "prestart"}),
        task("side", "touch alloc/up; sleep 600", Lifecycle={"Hook": "prestart", "Sidecar": True}),
        task("other", "touch alloc/met; sleep 600", Env={"OWN": "theirs"}),
        task(
            "main",
            f'{until("up")}; {until("met")}; go "$(cat $NOMAD_ALLOC_DIR/data/a)" | tee alloc/said',
            Leader=True,
            Templates=[template],
        ),
        task(
            "after",
            'cp alloc/said "$TO"',
            Lifecycle={"Hook": "poststop"},
            Env={"TO": f"{rota.work}/said"},
        ),
    ]
    never = {"RestartPolicy": {"Attempts": 0}, "ReschedulePolicy": {"Attempts": 0}}
    rota.write("n.json", job(*tasks, **never))
    assert rota("run", "n.json").stdout == "main made\n" == (rota.work / "said").read_text()

    never["RestartPolicy"] = {"Attempts": 1, "Delay": 0}
    rota.write("n.json", job(task("slow", "sleep 600"), task("bad", "exit 3"), **never))
    rota("run", "n.json", expect=1)
    (failed,) = rota.json("tasks", "last")
    assert [attempt["exit_code"] for attempt in failed["attempts"]] == [3, 3]


def test_a_list_of_commands_can_be_piped(rota):
    listed = "echo $ROTA_INDEX > one\nexit 4\n"
    rota("run", "-", "-j", "1", input=listed, expect=1)
    assert [task["state"] for task in rota.json("tasks", "last")] == ["succeeded", "failed"]
    assert (rota.work / "one").read_text() == "0\n"
