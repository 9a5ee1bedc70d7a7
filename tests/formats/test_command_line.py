import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.client.prepare import prepare
from rota.formats.numbers import number_table
from rota.formats.options import read_changes
from rota.formats.shell import stretches
from rota.model.errors import InputError
from rota.model.job import JobDependency
from rota.model.requests import Changes
from rota.model.space import Numbers
from rota.planning.preview import Preview


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tasks(words, is_command=True, **options):
    job, parameters, *_ = prepare(words, options, is_command)
    return list(Preview(job, parameters).tasks())


def output(task):
    run = subprocess.run(task.argv, env=os.environ | task.env, capture_output=True, check=True)
    return run.stdout.decode()


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("x $HOME ${y} $$ {}", ["x $HOME ${y} $$ {}"]),
        ("x ::: a $b", ["x a", "x $b"]),
        ("x {.} {/} {//} {/.} <{}> ::: d/f.a.b", ["x d/f.a f.a.b d f.a <d/f.a.b>"]),
        ("x {2.}-{1} ::: a b ::: c.1 d.2", ["x c-a", "x d-a", "x c-b", "x d-b"]),
        ("x {} y ::: a ::: b", ["x a b y"]),
        ("x ::: a a a :::+ 1 2 1 9 ::: z", ["x a 1 z", "x a 2 z", "x a 1 z"]),
        ("x ${1} a{3} {} ::: {.}", ["x ${1} a{3} {.}"]),
    ],
)
def test_placeholders(line, commands):
    assert [task.argv for task in tasks(line.split())] == [c.split() for c in commands]


@pytest.mark.parametrize(
    ("script", "form"),
    [
        ("printf %s {}", "@"),
        ("printf %s", "@"),
        ("printf %s $arg1 >/dev/null; printf %s {/}", "@"),
        ('printf %s "<{}>"', "<@>"),
        ("printf %s '<{}>'", "<@>"),
        ("printf %s $'\\'{}\\t'", "'@\t"),
        ("""printf %s "it's $(printf %s '{}' {}) {}" # don't {}""", "it's @@ @"),
        ('printf %s "`printf %s {}`"', "@"),
        ("printf %s \\'{} \\{}", "'@{}"),
        ("cat <<END\nit's {}\nEND\nprintf %s $((1<<2)) '{}'", "it's @\n4@"),
        ('printf %s "$(case a in a) printf %s {};; (b) :;; esac) {}"', "@ @"),
        ('printf %s "$(echo case) {}"', "case @"),
        ('cat <<END\n"$(printf %s {})" {}\nEND', '"@" @\n'),
        ("printf %s $(( $(printf %s {} | wc -l) + (1) )) {}", "1@"),
        ("[[ 1 -eq 1 && -n {} ]] && printf %s ${x:-{}}", "@"),
        ("true; A=$(echo 1; echo 2) printf 2>&1 %s", "@"),
    ],
)
def test_a_value_stays_text_in_shell_text_whatever_the_quotes(script, form):
    value = """a  * '$(echo ran)' "`echo ran`"; $HOME \\"""
    (task,) = tasks([":::", value], wrap=script)
    assert "ran" not in task.argv[-1]
    assert output(task) == form.replace("@", value)


@pytest.mark.parametrize(
    ("name", "text", "mode"),
    [
        ("job.sh", '#!/bin/sh\necho "$@"', 0o755),
        ("job", '#!/usr/bin/env sh\necho "$@"', 0o644),
        ("job.sh", 'echo "$@"', 0o644),
        ("job", 'echo "$@"', 0o755),
    ],
)
def test_a_script_runs_with_its_arguments(tmp_path, name, text, mode):
    (tmp_path / name).write_text(text)
    (tmp_path / name).chmod(mode)
    (task,) = tasks([name, "--mem", "$x"], is_command=False)
    assert output(task) == "--mem $x\n"


def test_a_shell_script_with_windows_line_endings_is_refused(tmp_path):
    (tmp_path / "a.sh").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    with pytest.raises(InputError, match="Windows line endings"):
        prepare(["a.sh"], {})


def test_an_array_has_its_own_indices_and_limit():
    assert [task.id for task in tasks(["x"], array="7,1-5:2%2")] == ["x:1", "x:3", "x:5", "x:7"]
    assert prepare(["x"], {"array": "1-9%2"}, True).job.max_parallel == 2


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9), st.integers(1, 4)), min_size=1))
def test_ranges_give_each_number_once_in_order(runs):
    table = number_table("i", ",".join(f"{a}-{a + more}:{by}" for a, more, by in runs))
    numbers = Numbers(table.numbers)
    expected = {n for a, more, by in runs for n in range(a, a + more + 1, by)}
    assert [numbers.number(row) for row in range(len(numbers))] == sorted(expected)


def test_param_sweeps_a_plain_command():
    swept = tasks(["printenv", "lr"], param=["lr=0.1,0.2", "seed=1,2"])
    assert [output(task) for task in swept] == ["0.1\n", "0.1\n", "0.2\n", "0.2\n"]
    (warning,) = prepare(["x", "--lr=$lr"], {"param": ["lr=1"]}, True).warnings
    assert "passed as it is" in warning


def test_output_names(tmp_path):
    (tmp_path / "d").mkdir()
    (lone,) = tasks(["x"], output="%x-%j-100%%", name="a$b", chdir="d")
    assert lone.stdout == lone.stderr == f"{tmp_path}/d/a$b-${{ROTA_JOB}}-100%"
    (member,) = tasks(["x"], array="4", output="/%A_%a", error="/%j.err")
    assert (member.stdout, member.stderr) == ("/${ROTA_JOB}_4", "/${ROTA_JOB}_4.err")
    assert tasks(["x", ":::", "d/f.txt"], output="/{/.}.log")[0].stdout == "/f.log"


def test_dependencies_on_jobs():
    job = prepare(["x"], {"dependency": ["afterok:12:13,afterany:14", "afternotok:last"]}, True).job
    wanted = {"12": "success", "13": "success", "14": "always", "last": "failure"}
    assert job.after == [JobDependency(job=name, when=when) for name, when in wanted.items()]


@pytest.mark.parametrize(
    ("words", "options", "names"),
    [
        (["/bin/gzip", "x"], {}, ("gzip", "gzip")),
        (["python3", "-u", "src/train.py"], {}, ("train.py", "train")),
        (["last"], {}, ("job-last", "last")),
        (["[", "x"], {}, ("job", "main")),
        ([], {"wrap": "cd x && A=1 make all"}, ("make", "make")),
        ([], {"wrap": "for a in b; do c; done"}, ("wrap", "wrap")),
    ],
)
def test_one_step_jobs_are_named_after_what_they_run(words, options, names):
    job = prepare(words, options, True).job
    assert (job.name, job.steps[0].name) == names


@pytest.mark.parametrize(
    ("line", "options", "said"),
    [
        ("", {}, "nothing to run"),
        ("x :::", {}, 'command line: nothing follows ":::".'),
        ("x {#} ::: a", {}, "{#} is not supported"),
        ("::: a", {"wrap": "x {%} {}"}, "{%} is not supported"),
        ("::: date", {"wrap": "cd . ;"}, 'ends with ";"'),
        ("::: date", {"wrap": "true && "}, 'ends with "&"'),
        ("::: date", {"wrap": "true |\n"}, 'ends with "|"'),
        ("::: date", {"wrap": "cd .; A='b c'"}, "ends with no command"),
        ("::: a", {"wrap": "gzip -k # c"}, "ends with a comment"),
        ("::: a", {"wrap": "cat <<E\nx\nE\n"}, "ends with a here-document"),
        ("x", {"output": "$HOME/out"}, "a variable of your shell"),
        ("x", {"param": ["OPTIND=1"]}, "would replace"),
        ("x :::+ a", {}, "no earlier list"),
        ("x :::: absent", {}, "does not exist"),
        ("x caf\udce9", {}, "caf\\xe9"),
        ("x", {"wrap": "y"}, "as well as shell text"),
        ("::: a", {"wrap": "cat <<'E'\n{}\nE"}, "quoted here-document"),
        ("x ::: a", {"array": "1-2"}, "--array: an array cannot"),
        ("x", {"array": "1-2", "param": ["p=1,2"]}, "--param p: an array cannot"),
        ("x", {"array": "1-"}, "not a range"),
        ("x", {"array": "1-5:0"}, "stride of 0"),
        ("x", {"dependency": ["afterko:1"]}, 'Did you mean "afterok"?'),
        ("x", {"dependency": ["afterok:1/map"]}, "part of a job"),
        ("x", {"output": "%N.out"}, '"%N" is not supported'),
        ("x", {"chdir": "absent"}, "not a folder"),
        ("x", {"param": ["PATH=a"]}, "would replace"),
        ("x", {"env": ["A"]}, "NAME=VALUE"),
        ("x", {"set": ["y.cpus=1"]}, 'no step called "y"'),
        ("x", {"mem": "lots"}, '--mem: "lots" is not a size'),
    ],
)
def test_bad_command_lines(line, options, said):
    with pytest.raises(InputError) as caught:
        prepare(line.split(), options, True)
    assert said in str(caught.value)


def test_changes_hold_only_what_was_given():
    assert read_changes({}) == Changes()
    options = {"mem": "32G", "retries": "0", "max_parallel": "0", "resource": ["b=1", "a=2"]}
    assert read_changes(options) == Changes(
        mem_mib=32768, retries=0, max_parallel=0, resources=(("a", 2), ("b", 1))
    )
    engine = read_changes({"partition": "long", "option": ["qos=high"]})
    assert engine == Changes(options={"partition": "long", "qos": "high"})
    lifted = read_changes({"mem": "0G", "time": "unlimited", "disk": "None"})
    assert lifted == Changes(mem_mib=0, time_s=0, disk_mib=0)
    with pytest.raises(InputError, match="only at submission"):
        read_changes({"time": "auto"})


@pytest.mark.parametrize(
    "script",
    [
        "echo $(( {} + 1 ))",
        'echo "$(( ("{}" + 1) * 1 ))"',
        "(( n = {} + 1 )); echo $n",
        "cat <<E\n$(( {.} + 1 ))\nE",
        "[[ {} -gt 1 ]] && echo 3",
        '[[ 1 -lt "{}" ]] && echo 3',
        "let n={}+1; echo $n",
        "s=123; echo ${s:{}}",
    ],
)
def test_only_whole_numbers_reach_arithmetic(script):
    assert [output(task) for task in tasks([":::", "2"], wrap=script)] == ["3\n"]
    with pytest.raises(InputError, match="not a whole number"):
        tasks([":::", "2", "x[$(touch ran)]"], wrap=script)


@pytest.mark.parametrize(
    ("words", "options", "said"),
    [
        (["sh", "-c", "echo {}", ":::", "a"], {}, "second shell"),
        ([":::", "a"], {"wrap": "bash -ec 'echo {} {}'"}, "second shell"),
        (["sh", "-c", 'echo "$1"', "sh", "{}", ":::", "a"], {}, None),
        ([":::", "a"], {"wrap": "sh -c 'echo \"$1\"' sh {}"}, None),
        (["x", ":::", "*.nomatch"], {}, "matches no file"),
        (["x", ":::", "data/*"], {}, "matches no file"),
        (["x", ":::", "2*3", "a.*"], {}, None),
    ],
)
def test_likely_mistakes_with_lists_are_warned_of(words, options, said):
    warnings = prepare(words, options, True).warnings
    assert [said in warning for warning in warnings] == ([True] if said else [])


@given(st.lists(st.sampled_from([*"()\"'`\\$#\n; ", "$(", "((", "<<E", "E", "case ", "esac"])))
def test_any_shell_text_is_cut_without_gaps(tokens):
    script = "".join(tokens)
    assert "".join(script[part.start : part.stop] for part in stretches(script)) == script
