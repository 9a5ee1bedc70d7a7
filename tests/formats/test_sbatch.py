import re

import pytest

from tests.formats.imported import Plan, as_people_save_it, error
from tests.support.clusters import on

pytestmark = pytest.mark.usefixtures("here")

SLURM = '[providers.hpc]\nengine = "slurm"\ndir = "/tmp"\n'


def script(*directives, body="true"):
    return "\n".join(["#!/bin/sh", *(f"#SBATCH {line}" for line in directives), body, ""])


@pytest.mark.parametrize(
    ("directives", "cpus", "mem_mib", "gpus", "time_s"),
    [
        (["--time=7-00:00:00", "--mem=2gb"], 1, 2048, 0, 7 * 86400),
        (["-t 15 # minutes", "-c4", "--mem-per-cpu 500"], 4, 2000, 0, 900),
        (["--time 0-00:30", "--tasks=2", "-c 3", "--mem-per-cpu=1G"], 6, 6144, 0, 1800),
        (["-t\t30:00", "--tasks-per-node=4", "--gpus-per-task=1"], 4, None, 4, 1800),
        (["--gres=gpu", "--TIME='5-0:0'", "--mem=0"], 1, None, 1, 5 * 86400),
        (["--gres=gpu:v100:4", "--cpus-per-gpu=2", "--mem-per-gpu=1G"], 8, 4096, 4, None),
        (["-G a100:2", "-t 5", "-t UNLIMITED", "-N 1-4"], 1, None, 2, None),
        (["-N 2", "--ntasks-per-node=3", "--gpus=4"], 3, None, 2, None),
    ],
)
def test_directives_become_a_request(directives, cpus, mem_mib, gpus, time_s):
    request = Plan(script(*directives)).step.request
    assert (request.cpus, request.mem_mib, request.gpus) == (cpus, mem_mib, gpus)
    assert request.time_s == time_s


@on("slurm")
@pytest.mark.parametrize(
    "header",
    [
        '#SBATCH -J "a #b" -c2 --mem 10 -t 1:00',
        "#SBATCH -J a#b -c 2\n\n  # note\n#SBATCH --out=y --err z",
        "#SBATCH -J 'a \"b' -Hn3\n##SBATCH -c 2\n# SBATCH -c 2\n#sbatch -c 2 file",
        "#SBATCH --job=x\n#SBATCH -J y --tasks=2 -c 2 -o none\ntrue\n#SBATCH -J z",
        "#SBATCH -n4 -O --time=0-0:02 -D /tmp -o out",
        "#SBATCH -J a stray",
        "#SBATCH --cpus=2",
        "#SBATCH -c=2",
        '#SBATCH -J "open',
        "#SBATCH --time = 5",
    ],
)
def test_slurm_reads_a_header_in_the_same_way(slurm, here, header):
    text = f"#!/bin/sh\n#SBATCH -o o -t 3\n{header}\ntrue\n"
    (here / "file").write_text(text)
    submit = f"cd {here} && sbatch --hold --parsable file"
    if not (number := slurm.run("sh", "-c", submit, check=False).strip()):
        assert error(text).startswith("file:3: ")
        return
    shown = slurm.run("scontrol", "show", "job", number)
    slurm.remove(number)
    theirs = dict(re.findall(r"(JobName|StdOut|StdErr|WorkDir)=(.*)", shown))
    plan = Plan(text)
    (task,) = plan.tasks
    ours = plan.job.name, task.stdout, task.stderr, task.dir
    assert ours == tuple(theirs[key] for key in ("JobName", "StdOut", "StdErr", "WorkDir"))
    assert f"NumCPUs={task.cpus} " in shown
    assert f"TimeLimit=00:{task.time_s // 60:02}:00 " in shown


def test_an_array_has_slurms_names_and_variables(here):
    plan = Plan(script("--array=3-9:3%2", "-J fit", "-e logs/%x-%A_%a.%%.err"), "a b", "$c")
    assert plan.job.max_parallel == 2
    assert [task.index for task in plan.tasks] == [3, 6, 9]
    task = plan.tasks[1]
    assert (task.argv[0], task.argv[2:]) == ("/bin/sh", ["a b", "$c"])
    assert task.stdout == f"{here}/slurm-${{ROTA_JOB}}_6.out"
    assert task.stderr == f"{here}/logs/fit-${{ROTA_JOB}}_6.%.err"
    names = ("ID", "COUNT", "MIN", "MAX", "STEP")
    assert [task.env[f"SLURM_ARRAY_TASK_{name}"] for name in names] == ["6", "3", "3", "9", "3"]


def test_the_command_line_beats_the_script(here):
    text = script("-n 2 -c 4 --mem-per-cpu=1G -a 1-9 -J a -o a.out -p long -t 5 -d singleton")
    options = {"cpus": "1", "array": "7", "name": "b", "output": "%x.%3j", "partition": "short"}
    plan = Plan(text, time="1h", dependency=("afterok:3",), **options)
    (task,) = plan.tasks
    assert (task.index, task.cpus, task.mem_mib, task.time_s) == (7, 2, 2048, 3600)
    assert (plan.job.name, task.options["partition"], plan.refusals) == ("b", "short", [])
    assert task.options["cpus-per-task"] == "1"


def test_a_script_can_be_swept_like_any_other():
    tasks = Plan(script("-c 2"), "-i", "{}", ":::", "a", "b", param=("lr=1,2",)).tasks
    assert [(task.params["lr"], task.argv[-1]) for task in tasks] == [
        (lr, word) for lr in "12" for word in "ab"
    ]
    assert len({task.stdout for task in tasks}) == 4


def test_settings_of_the_job_itself():
    plan = Plan(script("--hold --nice=5 -d afterok:4:5 --export=NONE --signal=B:10@90 --tmp=1G"))
    assert (plan.job.held, plan.job.priority) == (True, -5)
    assert [after.job for after in plan.job.after] == ["4", "5"]
    assert "PATH" not in plan.job.environments[plan.step.environment]
    assert (plan.step.checkpoint.signal, plan.step.checkpoint.before_s) == ("USR1", 90)
    assert plan.step.request.disk_mib == 1024
    assert [after.when for after in Plan(script("-d 4")).job.after] == ["always"]


def test_site_options_are_named_as_ignored_unless_slurm_is_sure_to_get_them(here):
    text = script(
        "-A lab -q fast", "--mail-type=begin", "--mail-type=end", "--share", "--exclusive"
    )
    (here / "home/config.toml").write_text(SLURM)
    assert Plan(text).warnings[1] == (
        "file:2: --account is ignored, except by a direct slurm provider."
    )
    plan = Plan(text, provider=("hpc",))
    assert plan.warnings == ["file:5: --share is ignored: Slurm no longer has it."]
    assert plan.step.options == {
        "account": "lab",
        "qos": "fast",
        "mail-type": "begin,end",
        "exclusive": True,
    }


@pytest.mark.parametrize("line", ["--nodes=2", "--begin=16:00", "--gpu_cmode=shared"])
def test_what_only_slurm_can_do_is_refused_or_confines_the_job(here, line):
    (refusal,) = Plan(script("-J x", line)).refusals
    assert refusal.startswith("file:3: ")
    (here / "home/config.toml").write_text(f'{SLURM}mode = "pilot"\n')
    assert Plan(script("-J x", line)).refusals == [refusal]
    (here / "home/config.toml").write_text(SLURM)
    plan = Plan(script("-J x", line))
    assert (plan.refusals, plan.step.request.providers) == ([], ("hpc",))
    assert Plan(script("-J x", line), provider=("local",)).refusals == [refusal]


def test_a_script_for_several_nodes_can_be_tried_on_one():
    plan = Plan(script("-N 4 --ntasks-per-node=2"), option=("nodes=1",))
    assert (plan.refusals, plan.step.request.cpus) == ([], 2)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--partiton=short", 'Did you mean "--partition"?'),
        ("--mem=lots", '"lots" is not a size'),
        ("--time", "--time lacks its value"),
        ("-time=5", "Write --time=5"),
        ("--array=9-1", "9-1"),
        ("-c 0", "too small"),
        ("-n 2000000000 -c 2", "too many"),
    ],
)
def test_a_broken_directive_is_named_with_its_line(line, said):
    message = error(script("-J x", line, "-p y"))
    assert message.startswith("file:3: ")
    assert said in message


def test_how_the_file_was_saved_changes_nothing():
    text = script("-c 2 # two", "-J 'a b'", body="echo é")
    for saved in as_people_save_it(text):
        assert Plan(saved, file="a.sbatch").job == Plan(text, file="a.sbatch").job


def test_a_directive_in_another_case_or_indented_counts_but_a_comment_never(here):
    plan = Plan("#!/bin/sh\n#sbatch -c 2\n\t#SBATCH -t 1 # one\n#SBATCH --mem 9\n #Sbatch --mem 5")
    request = plan.step.request
    assert (request.cpus, request.time_s, request.mem_mib) == (2, 60, 9)
    (warning,) = plan.warnings
    assert warning.startswith("file:2: rota reads this line, but Slurm only")
    assert Plan(b"\t#sbatch -c 2\r\nls\r\n").step.request.cpus == 2
    for comment in ("#sbatch -a 1-9 file", "#sbatch --help", "#sbatch -- it's easy", "#sbatch it"):
        assert Plan(f"#!/bin/sh\n{comment}\nls\n").step.argv == ["/bin/sh", f"{here}/file"]


def test_tasks_may_spread_unless_the_nodes_are_counted():
    headers = ("-n 64", "-n 64 -N 1-4", "-n 64 -N 1", "-c 64")
    spread = [Plan(script(header)).step.request.spread for header in headers]
    assert spread == [True, True, False, False]


def test_a_script_that_only_writes_directives_is_run_as_it_is(here):
    plan = Plan("#!/bin/sh\nsbatch <<END\n#SBATCH -c 4\nEND\n")
    assert (plan.step.argv, plan.step.request.cpus) == (["/bin/sh", f"{here}/file"], 1)
    assert plan.warnings[0].startswith("file:3: #SBATCH after the first command is ignored")
    assert Plan(script("-c 4"), format="script").step.request.cpus == 1
