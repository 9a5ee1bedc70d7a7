from contextlib import chdir

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.client.prepare import prepare
from rota.model.errors import InputError
from tests.planning.planned import Planned, graph, write

_LAYERS = ("typed", "chain", "task", "step", "job", "workflow", "rules")


def refusal(*args, **options):
    with pytest.raises(InputError) as caught:
        Planned(*args, **options)
    assert caught.value.mend
    return str(caught.value)


@pytest.mark.parametrize("strongest", _LAYERS)
def test_each_layer_beats_the_next(folder, strongest):
    first = _LAYERS.index(strongest)
    own = {name: {} for name in _LAYERS} | {
        name: {"mem": f"{at + 1}G", "cpus": str(at + 1), "time": f"{at + 1}h"}
        for at, name in enumerate(_LAYERS)
        if at >= first
    }
    rules = {
        "defaults": own["rules"],
        "W": {"defaults": own["workflow"], "a": own["task"]},
        "chains": {"c": {"tasks": "a", **own["chain"]}},
    }
    plan = Planned({"a": own["step"]}, rules, job={"defaults": own["job"]}, **own["typed"])
    task = plan.tasks["a:0"]
    assert [task.cpus, task.mem_mib / 1024, task.time_s / 3600] == [first + 1] * 3


@pytest.mark.parametrize(
    ("block", "step", "defaults", "cpus"),
    [
        ({"task_cpus": 4, "cpus": 2}, {}, {}, 4),
        ({"cpus": 16}, {}, {"task_cpus": 1}, 16),
        ({"cpus": 4}, {}, {"task_cpus": 20}, 20),
        ({"task_cpus": 4}, {}, {"task_cpus": 20}, 4),
        ({"task_cpus": 4}, {"cpus": 8}, {"cpus": 20}, 4),
        ({}, {"cpus": 2}, {"task_cpus": 20}, 2),
        ({"task_cpus": None}, {}, {"task_cpus": 20}, 1),
    ],
)
def test_both_keys_reserve_cpus(folder, block, step, defaults, cpus):
    plan = Planned({"a": step}, {"defaults": defaults, "W": {"a": block}})
    assert (plan.tasks["a:0"].cpus, plan.tasks["a:0"].options) == (cpus, {})


def test_keys_become_the_steps_own_and_the_rest_are_carried(folder):
    rules = """
        default_resources: {cpus: 8}
        keep: {W: a}
        :defaults:
          :lua_modules: java/17, samtools
          conda: bio
          singularity_img: /images/a.sif
          env: {TZ: UTC}
          provider: hpc
          retries: 2
          mem: 0
          log: 0
          licenses: [matlab, ansys]
          resources: {IO: 1}
          comment: "false"
          erase: false
    """
    step = Planned({"a": {"env": {"LANG": "C"}}}, rules).steps["a"]
    assert (step.modules, step.conda, step.container) == (
        *(["java/17", "samtools"], "bio", "/images/a.sif"),
    )
    assert step.env == {"TZ": "UTC", "LANG": "C", "ROTA_CONFIG_KEYS": ""}
    assert (step.request.providers, step.retries.attempts) == (("hpc",), 2)
    assert step.options == {
        "mem": "0",
        "log": "0",
        "licenses": ["matlab", "ansys"],
        "resources.IO": "1",
        "comment": "false",
    }


def test_a_null_or_false_value_undoes_a_default(folder):
    defaults = {"time": "1h", "queue": "long", "conda": "bio", "skip": True, "gres": "gpu:1"}
    block = {"time": None, "queue": None, "conda": False, "skip": False, "gres": False}
    plan = Planned(
        graph(a="", b="a"), {"defaults": defaults, "W": {"b": block}, "skip": {"W": "b"}}
    )
    task = plan.tasks["b:0"]
    assert (task.time_s, task.options, task.conda, task.gpus) == (None, {}, None, 0)
    assert plan.members == ["a", "b"]


def test_false_undoes_retries(folder):
    rules = {"defaults": {"retries": 2}, "W": {"a": {"retries": False}}}
    assert Planned({"a": {}}, rules).steps["a"].retries is None


def test_env_names_variables_as_it_does_in_rbbts_scripts(folder, monkeypatch):
    monkeypatch.setenv("TOOLS", "/opt/$x")
    monkeypatch.delenv("ABSENT", raising=False)
    rules = r"""
        defaults:
          mem: 2G
          singularity_img: $TOOLS/a.sif
          env:
            BIN: $TOOLS/bin
            JAVA: -Xmx${MAX_MEMORY}m -p $SLURM_CPUS_PER_TASK $BIN ${ABSENT:-none} \$5 5$
            EMPTY: $ABSENT
            HOST: $(touch ran)
    """
    plan = Planned({"a": {}}, rules)
    task = plan.tasks["a:0"]
    assert task.container == "/opt/$x/a.sif"
    assert task.env["JAVA"] == "-Xmx2048m -p 1 /opt/$x/bin none $5 5$"
    assert (task.env["EMPTY"], task.env["HOST"]) == ("", "$(touch ran)")
    assert [warning.partition(": ")[0] for warning in plan.warnings] == [
        *("rules.yaml:7", "rules.yaml:8")
    ]
    (unsized,) = Planned({"a": {}}, "defaults: {env: {J: $MAX_MEMORY}}").warnings
    assert 'states no "mem"' in unsized


def test_config_keys_are_text_and_a_list_command_may_use_them(folder):
    rules = {"defaults": {"config_keys": "dir $HOME, a 1"}, "chains": {"c": {"tasks": "a"}}}
    rules["chains"]["c"]["config_keys"] = "dir $HOME"
    task = Planned({"a": {"run": ["x", "$ROTA_CONFIG_KEYS"]}}, rules).tasks["a:0"]
    assert task.argv[1] == task.env["ROTA_CONFIG_KEYS"] == "a 1,dir $HOME"


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("1h 30", 3630), ("1mo", 31 * 86400), ("1y 1d", 366 * 86400), ("1' 30''", 90)],
)
def test_rbbts_own_units(folder, written, seconds):
    assert Planned({"a": {}}, {"defaults": {"time": written}}).tasks["a:0"].time_s == seconds


def test_importers_and_earlier_files_win(folder):
    write(
        "site/first.yaml",
        """
        import: base
        defaults: {queue: first, account: first, config_keys: first 1}
        W: {a: {mem: 9G, log: 1}, defaults: {partition: first}}
        chains: {c: {tasks: "a, b"}}
        """,
    )
    write("site/base.yml", "defaults: {nodes: 2, account: base}\nW: {b: {cpus: 3}}")
    write("etc/batch/second", "import: site/base\nW: {defaults: {partition: second, x: y}}")
    rules = """
        import: [site/first.yaml, second]
        defaults: {queue: own, config_keys: own 1}
        W: {a: {mem: 1G}}
        chains: {c: {tasks: a}}
    """
    plan = Planned(graph(a="", b="a"), rules)
    assert plan.members == ["a", "b"]
    assert (plan.tasks["a:0"].mem_mib, plan.tasks["b:0"].cpus) == (1024, 3)
    assert plan.tasks["a:0"].options == {
        "queue": "own",
        "account": "first",
        "nodes": "2",
        "partition": "first",
        "x": "y",
    }
    assert plan.config_keys("a") == ["first 1", "own 1"]


def test_a_job_files_rules_start_from_its_folder_and_an_option_replaces_them(folder):
    write("work/job.yaml", "rules: r.yaml\nsteps: {a: {run: x}}")
    write("work/r.yaml", "job: {a: {cpus: 2}}")
    write("r.yaml", "job: {a: {cpus: 3}}\nnightly: {a: {cpus: 4}}")

    def cpus(**options):
        return prepare(["work/job.yaml"], options).job.steps[0].request.cpus

    assert (cpus(), cpus(name="run7")) == (2, 2)
    write("work/r.yaml", "[")
    assert (cpus(rules=["r.yaml"]), cpus(rules=["r.yaml"], name="nightly")) == (3, 4)


def test_a_step_is_known_by_its_rule_or_by_a_name_like_one(folder):
    steps = {"a": {"rule": "X#t"}, "X#u": {}, "b": {"rule": "t"}}
    rules = {"X": {"t": {"cpus": 2}, "u": {"cpus": 3}}, "W": {"t": {"cpus": 4}}}
    assert [task.cpus for task in Planned(steps, rules).tasks.values()] == [2, 3, 4]


@pytest.mark.parametrize("written", ["mapp", "mp", "mpa", "Map", "nap", "W#mapp", "mapping"])
def test_a_misspelt_step_in_a_chain_is_refused(folder, written):
    rules = f"chains:\n  c:\n    workflow: W\n    tasks:\n    - trim\n    - {written}"
    said = refusal(graph(trim="", map="trim"), rules)
    assert said.startswith("rules.yaml:6: ")
    assert 'Did you mean "map"?' in said


def test_a_near_name_in_another_jobs_chain_is_not_refused(folder):
    rules = {"chains": {"snv": {"tasks": "call_snv, filter_snv"}}}
    (warning,) = Planned(graph(call_cnv="", plot="call_cnv"), rules).warnings
    assert 'Did you mean "W#call_cnv"?' in warning
    rules = {"chains": {"c": {"tasks": "trim, map_qc"}}}
    (warning,) = Planned(graph(trim="", map="trim"), rules).warnings
    assert "goes on without it" in warning


def test_a_workflows_own_chain_beats_one_of_its_name_in_any_order(folder):
    common = "chains: {c: {tasks: 'a, b', queue: common}}\n"
    own = "W: {chains: {c: {tasks: 'a, b', queue: own}}}\n"
    for rules in (common + own, own + common):
        plan = Planned(graph(a="", b="a"), rules)
        assert plan.batches[0].options == {"queue": "own"}
        assert 'there is a chain "c" at rules.yaml:' in plan.warnings[0]


def test_null_undoes_one_variable_and_a_symbol_is_its_name(folder):
    rules = "defaults: {env: {A: x, B: x}}\nW:\n  a:\n    env: {A: null}\n    :queue: :normal"
    step = Planned({"a": {}}, rules).steps["a"]
    assert (step.env, step.options) == ({"B": "x", "ROTA_CONFIG_KEYS": ""}, {"queue": "normal"})


def test_variables_may_not_expand_without_end(folder):
    env = {"A0": "x" * 10} | {f"A{at}": f"$A{at - 1}" * 10 for at in range(1, 12)}
    assert "limit of 128 KiB" in refusal({"a": {}}, {"defaults": {"env": env}})
    (warning,) = Planned({"a": {}}, {"Other": {"t": {"env": env}}}).warnings
    assert "limit of 128 KiB" in warning
    large = {"env": dict(list(env.items())[:5])}
    assert "limit of 64 MiB" in refusal({"a": {}}, {"X": {f"t{at}": large for at in range(700)}})


def test_a_job_may_hold_only_part_of_a_workflow(folder):
    rules = """
        chains:
          c: {workflow: W, tasks: "trim, pass1, pass2"}
          unused: {workflow: W, tasks: "call, filter"}
          known: {workflow: W, tasks: "mip, sort"}
          other: {workflow: Other, tasks: "trimm, mapp"}
        W: {mip: {}, map: {}}
    """
    plan = Planned(graph(trim="", pass1="trim", pass3="pass1", map=""), rules)
    assert plan.members == ["map", "trim pass1", "pass3"]
    (warning,) = plan.warnings
    assert warning.startswith('rules.yaml:2: chain "c" lists "W#pass2"')
    assert plan.remarks[0] == 'rules.yaml:3: chain "unused" lists no step of this job.'


def test_the_plan_says_when_the_rules_are_for_other_workflows(folder):
    plan = Planned({"map": {}}, {"Align": {"map": {"cpus": 2}}})
    assert plan.warnings == []
    assert plan.remarks[0].startswith("The rules are for Align, and not for W.")


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ("W:\n  mapp: {cpus: 2}", 'rules.yaml:2: no step has the rule "W#mapp". Did you mean'),
        ("w:\n  map: {cpus: 2}", 'Did you mean "W#map"?'),
        ("chains:\n  c: {tasks: w#map}", 'Did you mean "W#map"?'),
        ("chains:\n  c: {tasks: map, sort, time: 3h}", '2: "sort" is read as a key with no value'),
        ("defaults: {lua_modules: samtools, htslib}", '"htslib" is read as a key with no value'),
        ("defaults: {env: {LIST: a,b}}", '"b" is read as a key with no value'),
        ("chain: {c: {workflow: W}}", 'Did you mean "chains"?'),
        ("W: {default: {cpus: 2}}", 'Did you mean "defaults"?'),
        ("defaults: {tiem: 4h}", 'Did you mean "time"?'),
        ("defaults: {memory: 4G}", 'Did you mean "mem"?'),
        ("defaults: {task_cpu: 4}", 'Did you mean "task_cpus"?'),
        ("defaults: {env: {CUDA_VISIBLE_DEVICES: 3}}", "CUDA_VISIBLE_DEVICES is ignored"),
        ("Other: {chains: {c: {time: 1h}}}", 'has no "tasks"'),
        ("# Nothing yet", "holds no rules"),
        ("time: 1h", 'goes under "defaults"'),
        ("Other:\n  x: {time: soon}\n  y: {time: 5}", "rules.yaml:2: expected a time"),
        ("W:\n  map: {cpus: 9}\n  map: {cpus: 1}", 'rules.yaml:3: "map" is given twice'),
    ],
)
def test_what_does_this_job_no_harm_is_a_warning(folder, rules, said):
    plan = Planned({"map": {}}, rules)
    (warning,) = plan.warnings
    assert said in warning
    assert plan.tasks["map:0"].cpus == 1


@pytest.mark.parametrize(
    ("rules", "line", "said"),
    [
        ("W:\n  absent:\n    time: soon", 3, "expected a time"),
        ("chains:\n  c:\n    tasks: a\n    mem: lots", 4, "not a size"),
        ("defaults:\n  task_cpus: many", 2, "a whole number"),
        ("defaults:\n  skip: maybe", 2, "true or false"),
        ("defaults:\n  env: A=1", 2, "a mapping"),
        ("defaults:\n  gres: gpu:-1:x", 2, "not a number of GPUs"),
        ("\nchains:\n  c: {time: 1h}", 2, 'has no "tasks"'),
        ("chains:\n  c:\n    tasks:", 2, 'has no "tasks"'),
        ("chains:\n  c:\n    tasks: a b", 3, "a name with a space"),
        ('defaults:\n  queue: "a\\n#SBATCH --x"', 2, "line break"),
        ("defaults:\n  mem_per_cpu: lots", 2, "not a size"),
        ("W:\n  a: 4", 2, "a mapping"),
        ("- a", 1, "a mapping"),
        ("defaults: {}\nimport: rules.yaml", 2, "loop"),
        ("import: .", 1, "is a folder"),
    ],
)
def test_mistakes_are_refused_with_their_line(folder, rules, line, said):
    found = refusal({"a": {}}, rules)
    assert found.startswith(f"rules.yaml:{line}: ")
    assert said in found


def test_there_is_a_limit_on_imports(folder):
    for at in range(120):
        write(f"r{at}.yaml", f"import: r{at + 1}")
    assert "limit of 100" in refusal({"a": {}}, "import: r0")


@pytest.mark.parametrize(
    ("step", "options", "gpus", "kind", "gres"),
    [
        ({}, {"gres": "gpu:2"}, 2, None, "gpu:2"),
        ({"gpus": 1}, {"gres": "tmp:9G,gpu:a100:4"}, 4, "a100", "tmp:9G,gpu:a100:4"),
        ({}, {"option": ["gres=gpu"]}, 1, None, "gpu"),
        ({"gpus": 1}, {"gres": "tmp:9G"}, 1, None, "tmp:9G"),
        ({"options": {"gres": ["gpu:4", "tmp:9G"]}}, {"gpus": "1"}, 1, None, ["tmp:9G"]),
        ({"options": {"gres": "gpu:4"}}, {"gpus": "0"}, 0, None, None),
        ({"options": {"gres": "gpu:a100:2"}}, {"set": ["gpu_type=T4"]}, 2, "T4", None),
    ],
)
def test_gres_reserves_gpus_and_never_contradicts_them(folder, step, options, gpus, kind, gres):
    found = Planned({"a": step}, **options).steps["a"]
    assert (found.request.gpus, found.request.gpu_type) == (gpus, kind)
    assert found.options.get("gres") == gres


def test_options_for_the_engine(folder):
    step = {"options": {"partition": "long", "exclusive": True, "qos": "high"}}
    typed = {"partition": "short", "account": "007", "option": ["exclusive=false", "x=a=b"]}
    assert Planned({"a": step}, **typed).batches[0].options == {
        "partition": "short",
        "account": "007",
        "qos": "high",
        "x": "a=b",
    }


def test_a_container_option_starts_from_the_current_folder(folder):
    write("work/job.yaml", "steps: {a: {run: x, container: own.sif}}")

    def image(**options):
        return prepare(["work/job.yaml"], options).job.steps[0].container

    assert (image(), image(container="a.sif")) == ("own.sif", str(folder.path / "a.sif"))
    assert image(container="docker://debian:12") == "docker://debian:12"


_KEYS = st.sampled_from(
    [
        *("defaults", "chains", "skip", "import", "W", "a", "tasks", "workflow", "time", "env"),
        *("config_keys", "gres", "pack", "conda", "lua_modules", "options", "cpus", "mem", ""),
    ]
)
_WORDS = st.sampled_from(["a", "a, b", "W#", "#", "", " ", "1h", "$", "${", "gpu:", "rules", "\0"])
_TREES = st.recursive(
    st.one_of(_WORDS, st.none(), st.booleans(), st.integers(-1, 10**12)),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(_TREES, st.sampled_from(["", "defaults", "W", "W a", "chains c"]))
def test_any_rules_give_a_plan_or_an_error_with_a_line(tmp_path_factory, tree, path):
    for key in reversed(path.split()):
        tree = {key: tree}
    with chdir(tmp_path_factory.mktemp("rules")):
        try:
            plan = Planned(graph(a="", b="a"), tree or {}, done={})
        except InputError as error:
            assert error.origin.line, error
        else:
            assert " ".join(plan.members) == "a b"
