"""Which format a file has, lists of commands, and what every reader promises."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota.client.prepare import prepare
from rota.formats.detect import recognise
from rota.model.errors import InputError
from tests.formats.imported import (
    Plan,
    as_people_save_it,
    check_gives_a_job_or_an_error,
    error,
    texts,
)
from tests.formats.test_nomad import job, task
from tests.support import needs

pytestmark = pytest.mark.usefixtures("anywhere")


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a", "#SBATCH -c 2\nsteps:\n  a: {run: x}\n", "job"),
        ("a", "step:\n  a: {run: x}\n", "job"),
        ("a.json", '{"steps": {}}', "job"),
        ("a.sub", "#!/bin/bash\n\n#SBATCH -c 2\nx\n", "sbatch"),
        ("a", "Executable = x\nQUEUE\n", "condor"),
        ("a", "universe = vanilla\n", "condor"),
        ("a", "#!/usr/bin/env condor_submit\nif true\n", "condor"),
        ("a", "#!/bin/bash\nexecutable=x\ncat >a.sub <<END\nuniverse=x\nqueue\nEND\n", "script"),
        ("a", "# first\nJob A a.sub\n", "dag"),
        ("a", "PARENT A CHILD B\n", "dag"),
        ("a", "# first\nJOB:\nTASK:\n", "jdf"),
        ("a.json", '{"job": {"taskgroups": []}}', "nomad"),
        ("a", "node a.js 1\nA=1 ./run\n", "commands"),
    ],
)
def test_content_tells_the_format(name, text, kind):
    assert recognise(text, name) == kind


def test_every_real_file_is_recognised_and_plans():
    folder = Path(needs.shared("data/jobfiles"))
    counts = {}
    for kind, pattern in (("jdf", "ourgrid/*"), ("nomad", "nomad/*")):
        for path in folder.glob(pattern):
            assert recognise(path.read_text(), "file") == kind
            counts[path.stem] = len(Plan(path.read_bytes()).tasks)
    assert (len(counts), counts["FatoraJob"], counts["multi-group"]) == (7, 3, 6)


def test_a_submit_file_that_looks_like_a_script_is_not_run_as_one():
    text = "#!/bin/bash\nexecutable = /bin/echo\narguments = a \\\n  b\n\nQueue 2\n"
    for saved in (text, text.replace("\n", "\r\n")):
        plan = Plan(saved.encode(), file="job.sh")
        assert [task.argv for task in plan.tasks] == [["/bin/echo", "a", "b"]] * 2


def test_each_line_of_a_list_is_a_task():
    text = "# all\necho $a # one\n\n\techo 'b # c' \\\n  d#\necho $a # one\n"
    for saved in (text, *as_people_save_it(text)):
        plan = Plan(saved)
        assert [task.argv for task in plan.tasks] == [
            ["bash", "-c", line] for line in ("echo $a", "echo 'b # c'   d#", "echo $a")
        ]
        assert plan.warnings == plan.refusals == []


def test_a_file_that_is_hardly_a_list_of_commands_is_not_run_unasked():
    assert "--format commands" in Plan("sample,depth\ns1,10\n").refusals[0]
    assert Plan("not-installed-here 1\n", format="commands").refusals == []
    assert error("for i in 1 2\ndo\n  echo $i\ndone\n").startswith('file:2: "do" starts a line')
    assert Plan("cd data\nls\n").warnings[0].startswith("file:1: this line is a task of its own")
    assert error("# nothing\n").startswith("file: the list has no commands")
    assert error(f"true\necho {'x' * 2**17}\n").startswith("file:2: this command is longer")


SBATCH = texts(
    *(
        "#SBATCH ",
        "\n#SBATCH ",
        "-n ",
        "-N",
        "-c ",
        "-a ",
        "-t ",
        "-o ",
        "-D ",
        "-J ",
        "-G ",
        "-d ",
    ),
    *("--mem=", "--mem-per-cpu=", "--gres=", "--signal=", "--export=", "--nice=", "--x", "gpu:"),
    *("2 ", "0", "1-3", "%", "%9j", "2000000000 ", ":", ",", "'", '"', "\\", "#", "$", "${", "G "),
)
JDF = texts(
    *("task :", "\ninit :", "\nremote : x", "\nfinal :", "\ncheck :", "label :", "requirements :"),
    *(" put a b", " get $JOB $PLAYPEN", " store ", " if ", " then ", " else ", " endif ", "none"),
    *("(", ")", "a == b", " && ", "!", " < ", "1", '"', "'", "$", "${", "#", "IN_PATH ", "\\"),
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 2, 1e30, 10**12, "", "${", "${a}", "\0", "docker", "x/gpu"])
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)
FULL = job(
    task(
        Env={"A": "b"},
        Resources={"CPU": 1, "MemoryMB": 1, "Cores": 1, "Devices": [{"Name": "gpu", "Count": 1}]},
        Templates=[{"DestPath": "a", "EmbeddedTmpl": "A=b", "Perms": "644", "Envvars": True}],
        KillTimeout=1,
    ),
    task("side", Lifecycle={"Hook": "prestart", "Sidecar": True}),
    Count=2,
    Constraints=[{"LTarget": "${meta.a}", "Operand": "<", "RTarget": "b"}],
    Affinities=[{"LTarget": "a", "RTarget": "b", "Weight": 5}],
    Networks=[{"ReservedPorts": [{"Label": "a", "Value": 80, "To": 0}]}],
    RestartPolicy={"Attempts": 0, "Delay": 1, "Interval": 1, "Mode": "fail"},
    ReschedulePolicy={"Attempts": 1, "Delay": 1, "MaxDelay": 1, "DelayFunction": "constant"},
    EphemeralDisk={"SizeMB": 1},
    top={"Name": "a", "Namespace": "a", "Priority": 1, "Meta": {"a": "b"}},
)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(max_examples=100)
@given(SBATCH)
def test_any_slurm_script_gives_a_job_or_an_error(text):
    check_gives_a_job_or_an_error(f"#SBATCH {text}", "sbatch")


@settings(max_examples=100)
@given(JDF)
def test_any_ourgrid_file_gives_a_job_or_an_error(text):
    check_gives_a_job_or_an_error(f"job :\n{text}\ntask :\nremote : x", "jdf")


@settings(max_examples=100)
@given(st.integers(0, 1000), VALUES)
def test_a_nomad_job_with_any_value_anywhere_gives_a_job_or_an_error(at, value):
    spec = json.loads(FULL)
    found = list(places(spec))
    holder, key = found[at % len(found)]
    holder[key] = value
    check_gives_a_job_or_an_error(json.dumps(spec), "nomad")


@given(texts("{", "}", "[", "]", ":", ",", '"', '"Job"', "\\u", "d800", "//", "/*", "null", "-1"))
def test_any_text_gives_a_nomad_job_or_an_error(text):
    check_gives_a_job_or_an_error(text, "nomad")


@given(texts("echo ", "\\", "#", "done", "cd a", "$", "${", "\t"))
def test_any_list_of_commands_gives_a_job_or_an_error(text):
    check_gives_a_job_or_an_error(text, "commands")


def test_a_command_pasted_with_no_break_spaces_gives_a_warning():
    [warning] = Plan("echo a\xa0b\necho\xa0c\n").warnings
    assert warning.startswith("file:2: ")
    assert "no-break space" in warning


def test_shell_text_in_place_of_a_file_is_pointed_to_wrap():
    with pytest.raises(InputError, match="use --wrap"):
        prepare(["echo hi | wc"], {})
