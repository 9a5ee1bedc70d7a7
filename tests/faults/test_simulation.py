"""A quick set of seeds. `scripts/faults` runs as many as one likes."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.faults.scenario import simulate, sweep
from tests.faults.truth import SITUATIONS
from tests.faults.world import Fault

SMALL = {"local": 97, "direct": 5, "pilots": 30, "runners": 100}
"""For each kind of provider, a seed with little work. A sweep costs the square of that."""


def test_promises_are_kept_through_every_kind_of_fault():
    fired, reached = Counter(), Counter()
    for seed in range(300):
        result = simulate(seed)
        assert not result.breach, str(result)
        fired += result.fired
        reached += result.reached
        if seed >= 35 and len(fired) == len(Fault) and len(reached) == len(SITUATIONS):
            break
    assert set(fired) == set(Fault), "an injector is dead"
    assert set(reached) == set(SITUATIONS)


@pytest.mark.parametrize("seed", SMALL.values(), ids=SMALL)
def test_a_crash_or_a_failure_at_any_commit_does_no_harm(seed):
    results = list(sweep(seed))
    for result in results:
        assert not result.breach, str(result)
        assert result.fired.total() == 1
    assert len(results) >= 15
    assert "recorded as succeeded" in str(results[-1])


def test_the_command_that_a_failure_names_tells_the_same_story():
    result = simulate(11)  # It has every kind of provider.
    assert result.fired
    *_, seed = str(result).split()
    printed = subprocess.run(
        [sys.executable, "-m", "tests.faults", seed],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert printed.startswith(str(result))
