"""A large job is read by kinds of step. It must come out as if each step had been read in full."""

import json
import random
from pathlib import Path

import pytest
import yaml

from rota.formats import repeats
from rota.formats.command_line import read_command_line
from rota.formats.condor import alike, dag
from rota.model.draft import Repeat
from rota.model.errors import InputError
from rota.planning import likeness
from rota.planning.resolve import resolve

SEEDS = (*range(25), 10653, 11490)
"""The last have repeats that the reader finds, beside others that only planning does."""
WORDS = ["a", "x1.dat", "--in", "007", "no", "10:30", "a b", "-", "--k=v", "é", "d/e", "a:b", "$n"]
ODD = [*"~#&*!|>%@`,:[]{}'\"\\\t$", "null", ": ", " #", "${n}", "$$", "$ref", "$no", "\n", "\xa0"]
SHARED = [
    *("cpus: 2", "mem: 1G", "each: n", "<<: *base", "env: {run: x}", "retries: {delay: 5}"),
    *("sidecars: {m: {run: top}}", "# run: gone", "time: &t 5m", "rule: other", "replicas: 2"),
]
HEAD = "x-base: &base {cpus: 3, run: base}\nparams: {n: [1, 2], ref: hg38}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outcome(name, options):
    """All that planning makes of a file, and how many of its steps were repeats."""
    try:
        draft, overrides = read_command_line([name], False, options)
        job, _, warnings, settings, *_, refusals = resolve(draft, overrides, {})
    except InputError as error:
        return str(error), 0
    explained = {step: dict(settings[step]) for step in settings}
    quick = sum(isinstance(step, Repeat) for step in draft.steps)
    return (job, warnings, explained, refusals), quick


def agree(monkeypatch, text, name="job.yaml", options=None):
    Path(name).write_text(text)
    found = []
    for fewest, alike_after in ((2, 2), (10**9, 10**9), (10**9, 2)):
        monkeypatch.setattr(likeness, "FEWEST_STEPS", alike_after)
        monkeypatch.setattr(repeats, "FEWEST_STEPS", fewest)
        monkeypatch.setattr(dag, "FEWEST_NODES", fewest)
        monkeypatch.setattr(alike, "_WORTH_TRIALS", 1)
        found.append(outcome(name, options or {}))
    assert found[0][0] == found[1][0] == found[2][0], text
    return found[0]


def random_file(rng):
    oddness = rng.choice([0, 0, 0.01, 0.05])

    def word(words):
        text = rng.choice(words)
        if rng.random() < oddness:
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice(ODD) + text[at:]
        return rng.choice([text, text, text, json.dumps(text, ensure_ascii=False), f"'{text}'"])

    def value(words, in_braces):
        items = [word(words) for _ in range(rng.randint(1, 3))]
        forms = [f" [{', '.join(items)}]", f" [ {','.join(items)} ]", f" {items[0]}"]
        if not in_braces:
            forms += ["".join(f"\n    - {item}" for item in items), f" {items[0]}  # why"]
            if words is plain:
                forms += [" |\n" + "\n\n".join(f"      {item}" for item in items)]
        return rng.choice(forms)

    shared = rng.sample(SHARED, rng.randint(0, 2))
    plain = [one for one in WORDS if one != "-" and ("$" not in one or "each: n" in shared)]
    keys = rng.sample(["after", "after", "outputs", "stdout"], 2)
    lines, in_braces = [HEAD + "steps:"], rng.random() < 0.5 and "# run: gone" not in shared
    for at in range(10):
        entries = [f"run:{value(plain, in_braces)}", *shared]
        if at and "after" in keys:
            entries.append(f"after:{value([f's{n}' for n in range(at)], in_braces)}")
        entries += [f"{key}: {word([f'{key}/{at}'])}" for key in keys if key != "after"]
        if in_braces:
            lines.append(f"  s{at}: {{{', '.join(entries)}}}")
        else:
            lines += [f"  s{at}:", *(f"    {entry}" for entry in entries)]
        if rng.random() < oddness * 2:
            lines.append(
                rng.choice(["", "# note", "      more", "  s1: {run: a}", "name: x", "---"])
            )
    return "\n".join(lines) + rng.choice(["", "\n", "\nmax_fails: 2\n"])


def test_random_files_are_read_as_the_yaml_parser_reads_them(monkeypatch):
    quick = [agree(monkeypatch, random_file(random.Random(seed)))[1] for seed in SEEDS]
    assert sum(count > 0 for count in quick) > len(SEEDS) / 4


STEPS = {
    f"s{at}": {"run": ["echo", f'"{at}"', "$ref"], "after": [f"s{at // 2}"] * bool(at), "cpus": 2}
    for at in range(12)
}
JOB = {"params": {"ref": "hg38"}, "steps": STEPS}


@pytest.mark.parametrize("write", [yaml.dump, lambda job: json.dumps(job, indent=2), json.dumps])
def test_what_libraries_write_is_read_by_kinds(monkeypatch, write):
    (job, *_), quick = agree(monkeypatch, write(JOB))
    assert quick >= 8
    assert {step.name: step.argv for step in job.steps}["s7"] == ["echo", '"7"', "hg38"]


@pytest.mark.parametrize(
    "options",
    [
        {"set": ["s1.mem=2G", "s5.after=s0", "s6.run=other"]},
        {"set": ["run=same", "after=null"]},
        {"rules": ["rules.yaml"]},
    ],
)
def test_options_and_rules_can_set_a_repeat_apart(monkeypatch, options):
    Path("rules.yaml").write_text("job: {s4: {mem: 3G}}\nchains: {c: {tasks: 's3, s7'}}")
    (job, *_), _ = agree(monkeypatch, yaml.dump(JOB), options=options)
    assert len(job.steps) == len(STEPS)


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        ("after: [s2, s77]", 'job.yaml:9: step "s7" runs after "s77"'),
        ("after: [s8]", "steps wait for each other in a cycle: s7 -> s8 -> s7"),
        ("after: [s6], inputs: [gone]", 'job.yaml:9: step "s7" reads "gone"'),
        ("after: [s6], mem: lots", "job.yaml:9: "),
        ("after: [s6", "job.yaml:9: this is not valid YAML"),
    ],
)
def test_a_fault_in_one_of_many_steps_is_placed(monkeypatch, wrong, error):
    steps = [f"  s{at}: {{run: a, outputs: o{at}, after: [s{at - 1}]}}" for at in range(1, 12)]
    steps[6] = f"  s7: {{run: a, outputs: o7, {wrong}}}"
    text = "\n".join(["steps:", "  s0: {run: a, outputs: o0}", *steps])
    assert error in agree(monkeypatch, text)[0]


@pytest.mark.parametrize(
    ("description", "more", "is_quick"),
    [
        ("arguments = --in $(x) $(JOB)\noutput = out/$(y).$(Cluster)", "", True),
        ("input = $(z)", "", True),
        ("transfer_input_files = $(x)\nrequest_memory = $(m)", "RETRY ALL_NODES 2", True),
        ("arguments = $Fn(x) $INT(m)", "", True),
        ("arguments = $SUBSTR(y, 1)", "", False),
        ("arguments = $(DAG_PARENT_NAMES)", "", False),
        ("executable = $(y)", "", False),
        ("+Size = $(y)\nenvironment = A=$(y)", "", False),
        ("arguments = $(x)", "SCRIPT POST ALL_NODES check $JOB $RETURN\nFINAL end n.sub", True),
    ],
)
def test_a_dags_nodes_are_read_by_kinds(monkeypatch, description, more, is_quick):
    Path("n.sub").write_text(f"executable = /bin/echo\n{description}\nqueue\n")
    lines = [more]
    for at in range(12):
        path = f"data/x{at}.fq" if at != 9 else "/a b"
        lines += [f"JOB n{at} n.sub", f'VARS n{at} x="{path}" y="y{at}" m="{at // 6 + 1}00"']
        lines += [f'VARS n{at} z="{"/dev/null" if at == 8 else "/in/z"}"']
        lines += [f"PARENT n{at // 2} CHILD n{at}"] * bool(at)
    (job, *_), quick = agree(monkeypatch, "\n".join(lines), "job.dag")
    assert len(job.steps) >= 12
    assert (quick > 5) is is_quick
