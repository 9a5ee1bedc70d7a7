"""Seeded random expressions must give what HTCondor gives.

For a long run: ROTA_CLASSAD_ROUNDS=50 pytest tests/classad/test_against_htcondor.py
"""

import importlib.util
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rota.classad import ERROR, evaluate, parse, parse_ad
from rota.classad.registry import BUILTINS
from tests.classad.grammar import MY, SIGNATURES, TARGET, Grammar

# The wheel's conversion to Python loses types, so both sides reduce a value to one string.
PROBE = """
    isUndefined(Subject) ? "undefined" : isError(Subject) ? "error" :
    strcat(isString(Subject) ? "string " : "", Subject)
"""
OVERFLOWED = "-24855+"  # How HTCondor shows any length of time past 32 bits.


def ask_htcondor(expressions):
    """None stands for each expression on which HTCondor gives up or crashes."""
    if importlib.util.find_spec("classad2") is None:
        pytest.skip("needs the htcondor wheel")
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("oracle.py")],
        input=json.dumps({"my": MY, "target": TARGET, "probe": PROBE, "expressions": expressions}),
        env=os.environ | {"CONDOR_CONFIG": "ONLY_ENV"},
        capture_output=True,
        text=True,
        check=False,
    )
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    if done.returncode == -signal.SIGSEGV and answers:
        return [*answers, None, *ask_htcondor(expressions[len(answers) + 1 :])]
    assert done.returncode == 0, done.stderr
    return answers


@pytest.mark.parametrize("seed", range(int(os.environ.get("ROTA_CLASSAD_ROUNDS", "1"))))
def test_random_expressions_agree(seed):
    grammar = Grammar(seed)
    expressions = [grammar.call(name, depth) for name in SIGNATURES for depth in [1, 1, 2] * 10]
    expressions += [grammar.any(depth) for depth in [1, 2, 3] * 700]
    my, target = parse_ad(MY), parse_ad(TARGET)

    answers = zip(expressions, ask_htcondor(expressions), strict=True)
    usable = [(text, theirs) for text, theirs in answers if theirs and OVERFLOWED not in theirs]
    assert len(usable) > 0.99 * len(expressions)

    wrong = []
    for text, theirs in usable:
        ours = evaluate(parse(PROBE), my.updated({"Subject": parse(text)}), target, now=0)
        if theirs != ("error" if ours is ERROR else ours):
            wrong.append(f"{text} is {theirs!r} in HTCondor, not {ours!r}")
    assert not wrong, "\n".join(sorted(wrong, key=len)[:20])


def test_the_grammar_calls_every_repeatable_function():
    unrepeatable = {"time", "currenttime", "daytime", "timezoneoffset", "random"}
    assert set(BUILTINS) - {name.lower() for name in SIGNATURES} == unrepeatable
