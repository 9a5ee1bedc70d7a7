import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rota.client.prepare import prepare
from rota.formats.command_line import read_command_line
from rota.formats.settings import STEP_KEYS
from rota.model.errors import InputError, Origin
from rota.model.job import Checkpoint, Request, Retries
from rota.planning.resolve import resolve

LAYERED = """
    defaults:
      time: 10m
      mem: 1G
      env: {A: default, B: default}
      retries: {attempts: 1, delay: 5s}
      checkpoint: {signal: SIGUSR2}
    steps:
      plain: {run: x}
      own.v2:
        run: x
        mem: 2G
        time: null
        priority: 3
        env: {B: own}
        retries: 4
        checkpoint: false
"""


def test_a_step_beats_the_defaults_value_by_value(folder):
    plain, own = folder.steps(LAYERED).values()
    assert plain.request == Request(mem_mib=1024, time_s=600)
    assert plain.checkpoint == Checkpoint(signal="USR2")
    assert own.request == Request(mem_mib=2048)
    assert own.env == {"A": "default", "B": "own"}
    assert own.retries == Retries(attempts=4, delay_s=5)
    assert own.checkpoint is None


def test_options_beat_the_step_and_set_beats_other_options(folder):
    changes = [
        "own.v2.mem=8G",
        "own.v2.retries.backoff=fibonacci",
        "cpus=3",
        "plain.modules=[a, b]",
    ]
    job = folder.prepare(LAYERED, mem="4G", retries="9", priority="-2", set=changes).job
    plain, own = job.steps
    assert (plain.request.mem_mib, own.request.mem_mib) == (4096, 8192)
    assert (plain.request.cpus, own.request.cpus) == (3, 3)
    assert own.retries == Retries(attempts=9, delay_s=5, backoff="fibonacci")
    assert (job.priority, own.priority) == (-2, None)
    assert plain.modules == ["a", "b"]


def test_every_value_that_holds_keeps_its_origin(folder):
    folder.write("job.yaml", LAYERED)
    own = resolve(*read_command_line(["job.yaml"], False, {"cpus": "2"}), {}).settings["own.v2"]
    assert own["cpus"].origin == Origin("--cpus")
    assert own["mem"].origin == Origin("job.yaml", 11)
    assert own["retries.delay"].origin == Origin("job.yaml", 5)
    assert own["time"].value == "unlimited"


def test_every_key_reaches_the_job(folder):
    folder.write("in.txt")
    job = folder.prepare("""
        name: all
        namespace: lab-1
        priority: 5
        max_parallel: 4
        max_fails: 2
        steps:
          a:
            run: [x, 007, no, 10:30]
            cpus: 2
            mem: auto
            time: 1:30
            disk: 1G
            gpu_mem: 8G
            gpu_type: A100
            resources: {matlab: 1, idl: 2, unused: 0}
            provider: [big, small]
            requires: Memory > 1
            rank: Cpus
            attributes: {Group: vision, Size: 3, Id: "3", Fast: true, Tags: [a, 1.5]}
            retries: {attempts: 3, interval: 9h, delay: 2h, delay_function: exponential,
                      final_exit_codes: [2, 3], elsewhere: yes, grow: 1.5}
            checkpoint: {before: 30s, exit_code: 3, max: 5}
            grace: 0
            max_parallel: 2
            dir: work
            stdin: in.txt
            stdout: out
            stderr: err
            conda: bio
            venv: .venv
            modules: gcc/12 cuda
    """).job
    assert (job.name, job.namespace, job.priority) == ("all", "lab-1", 5)
    assert (job.max_parallel, job.max_fails, job.dir) == (4, 2, str(folder.path))
    (step,) = job.steps
    assert step.argv == ["x", "007", "no", "10:30"]
    assert step.request == Request(
        cpus=2,
        time_s=90,
        disk_mib=1024,
        gpus=1,
        gpu_mem_mib=8192,
        gpu_type="A100",
        resources=(("idl", 2), ("matlab", 1)),
        providers=("big", "small"),
        requires="Memory > 1",
        rank="Cpus",
    )
    assert step.retries == Retries(
        attempts=3,
        window_s=32400,
        delay_s=7200,
        max_delay_s=7200,
        backoff="exponential",
        final_exit_codes=(2, 3),
        elsewhere=True,
        grow=1.5,
    )
    assert step.checkpoint == Checkpoint(before_s=30, exit_code=3, max=5)
    assert step.attributes == {
        "Group": "vision",
        "Size": 3,
        "Id": "3",
        "Fast": True,
        "Tags": ["a", 1.5],
    }
    assert (step.auto, step.grace_s, step.max_parallel) == (["mem"], 0, 2)
    assert (step.dir, step.stdin, step.stdout, step.stderr) == ("work", "in.txt", "out", "err")
    assert (step.conda, step.venv, step.modules) == ("bio", ".venv", ["gcc/12", "cuda"])


def test_a_step_without_gpus_drops_the_defaults_kind(folder):
    steps = folder.steps("defaults: {gpu_type: A100}\nsteps: {a: {run: x}, b: {run: x, gpus: 0}}")
    assert (steps["a"].request.gpus, steps["b"].request) == (1, Request())


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("cpu: 2", 'Did you mean "cpus"?'),
        ("memory: 2G", 'Did you mean "mem"?'),
        ("replicas: 0", "too small"),
        ("pack: lots", "a count or a time"),
        ("pack: {tasks: 3}", 'not a key of "pack"'),
        ("options: {--qos: long}", "no dashes in front"),
        ("options: {gres: 'gpu:a:b'}", "not a number of GPUs"),
        ("rule: A#b#c", "a workflow and a task"),
        ("mem: 4X", '"4X" is not a size'),
        ("mem: 0", "cannot be zero"),
        ("time: soon", '"soon" is not a time'),
        ("cpus: 1.5", "a whole number"),
        ("cpus: 0", "too small"),
        ("gpus: 1.5", "neither a whole number nor a share"),
        ("requires: Memory >=", "in the expression"),
        ("requires: !HasGPU", "quotes"),
        ("retries: {atempts: 1}", 'Did you mean "attempts"?'),
        ("retries: {window: 1h, interval: 2h}", "twice"),
        ("retries: {attempts: 1, window: 1m, delay: 1m}", "would never end"),
        ("checkpoint: {signal: KILL}", "a signal that a task can catch"),
        ("attributes: {a b: 1}", "cannot be an attribute's name"),
        ("resources: {gpus: 1}", "a setting of its own"),
        ("after: frist", 'Did you mean "first"?'),
        ("after: second", "cycle: second -> second"),
        ("after: {step: first, when: sucess}", 'Did you mean "success"?'),
        ("each: sampel", 'Did you mean "sample"?'),
        ("outputs: [$sample]", 'not in its "each"'),
        ("outputs: [$sample_1.fq]", "${sample}_1"),
        ("outputs: [$ROTA_SCRATCH/x]", "once a task has started"),
        ("outputs: [out/${sample}]", 'like "${sample}"'),
        ("inputs: [absent.txt]", "does not exist"),
        ("stdin: absent.txt", "does not exist"),
        ('dir: "a\\0"', "NUL"),
        ("run: again", "given twice, first on line 5"),
    ],
)
def test_a_bad_step_is_refused_with_its_line(folder, line, said):
    message = folder.refusal(f"""
        params: {{sample: [a, b]}}
        steps:
          first: {{run: x}}
          second:
            run: x
            {line}
    """)
    assert message.startswith("job.yaml:6: ")
    assert said in message


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "job.yaml:1: the job has no steps"),
        ("steps:\n  a: {cpus: 1}", 'job.yaml:2: step "a" has no command'),
        ("steps:\n  a b: {run: x}", 'job.yaml:2: "a b" cannot be a step'),
        ("steps:\n  a: {run: x}\n  a: {run: y}", 'job.yaml:3: "a" is given twice'),
        ("steps:\n  a: {run: x, after: b}\n  b: {run: x, after: a}", "job.yaml:2: steps wait"),
        ("steps: {a: {run: x}}\nrules: r.yaml", 'job.yaml:2: "r.yaml" does not exist'),
        ("steps: {a: {run: x}}\nmem: 1G", 'job.yaml:2: "mem" is a key of a step'),
        ("steps: {a: {run: x}}\nname: last", 'job.yaml:2: a job called "last"'),
        ("steps: {a: {run: [x, $HOME]}}", 'job.yaml:1: "$HOME" is not a parameter'),
    ],
)
def test_a_bad_job_is_refused_with_its_line(folder, text, said):
    assert folder.refusal(text).startswith(said)


def test_env_is_plain_text_and_warns_when_it_seems_not_to_expect_that(folder):
    text = "steps: {a: {run: x, env: {PATH: 'bin:$PATH', PRICE: 5$ or $no_such_name}}}"
    assert folder.tasks(text)["a:0"].env["PATH"] == "bin:$PATH"
    (warning,) = folder.prepare(text).warnings
    assert "$PATH in PATH is not replaced" in warning


def test_each_environment_is_captured_once_without_an_enclosing_job(folder):
    folder.write(
        "job.yaml",
        """
        steps:
          a: {run: x}
          b: {run: x, export: none}
          c: {run: x, export: ALL}
          d: {run: x, export: [SECRET, ABSENT]}
        """,
    )
    always = {"HOME": "/home/ana", "USER": "ana", "LOGNAME": "ana"}
    kept = {"SECRET": "s", "SLURM_CONF": "c", "ROTA_HOME": "h", "ROTA_SERVER": "r"}
    stale = {"SLURM_JOB_ID": "1", "ROTA_CPUS": "2", "OMP_NUM_THREADS": "2", "ROTA_PORT_web": "3"}
    environ = always | kept | stale | {"LATIN": "caf\udce9"}
    job, _, warnings, *_ = resolve(*read_command_line(["job.yaml"], False, {}), environ)
    assert job.environments == [always | kept, always, always | {"SECRET": "s"}]
    assert [step.environment for step in job.steps] == [0, 1, 0, 2]
    assert ["LATIN" in warnings[0], "ABSENT" in warnings[1]] == [True, True]


def test_paths_start_from_the_job_file_but_options_from_the_current_folder(folder):
    folder.write("sub/job.yaml", "params: {f: {glob: '*.in'}}\nsteps: {a: {each: f, run: x}}")
    folder.write("sub/1.in")
    job = prepare(["sub/job.yaml"], {"output": "%x.log"}).job
    assert (job.dir, job.tables[0].columns) == (str(folder.path / "sub"), [["1.in"]])
    assert job.steps[0].stdout == str(folder.path / "job.log")


_WORDS = st.sampled_from(
    [
        *STEP_KEYS,
        *("range", "glob", "match", "csv", "lines", "step", "when", "attempts", "signal"),
        *("a", "p", "$p", '"${p"', '"{p}"', "1-3", "0", "-1", "1e99", "4G", "auto", "~", '""'),
    ]
)
_VALUES = st.recursive(
    _WORDS,
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(_WORDS, inner).map(lambda pair: f"{{{pair[0]}: {pair[1]}}}")
    ),
    max_leaves=3,
)


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(st.just("[1, 2]") | _VALUES, st.sampled_from(STEP_KEYS), _VALUES)
def test_any_value_gives_a_job_or_an_error_with_a_line(folder, param, key, value):
    text = f"params:\n  p: {param}\ndefaults: {{run: x}}\nsteps:\n  a:\n    {key}: {value}\n"
    try:
        assert folder.prepare(text).job.steps[0].name == "a"
    except InputError as error:
        assert error.origin.line
        assert error.mend


def test_env_may_not_hide_a_parameter_that_has_one_value(folder):
    said = folder.refusal("params: {ref: hg38}\nsteps:\n  a: {run: x, env: {ref: other}}")
    assert said.startswith('job.yaml:3: "ref" is set here, and is a parameter')


def test_an_array_cannot_lose_its_indices(folder):
    with pytest.raises(InputError, match=r"^--set: an array"):
        prepare(["echo"], {"array": "1-3", "set": ["each=null"]}, True)


def test_too_many_tasks_are_refused_before_rules_are_applied(folder):
    names = [f"p{at}" for at in range(45)]
    params = ", ".join(f"{name}: {{range: 1-40000000}}" for name in names)
    folder.write("r.yaml", "chains: {c: {tasks: 'a, b'}}")
    steps = f"a: {{run: x, each: [{', '.join(names)}]}}, b: {{run: x, after: a}}"
    said = folder.refusal(f"rules: r.yaml\nparams: {{{params}}}\nsteps: {{{steps}}}")
    assert "the limit is 50,000,000" in said
