"""`fcfs`, `easy`, and policies of one's own."""

import re
from pathlib import Path

import pytest

from rota.core.core import Core
from rota.model.config import ProviderConfig
from rota.model.errors import InputError
from rota.service.policies import load_policy
from tests.policy.lab import Lab
from tests.support import simulation

DOCS = Path(__file__).parents[2] / "docs" / "sharing.md"


def first_starts(policy):
    lab = Lab(6, policy=policy)
    lab.work("ana", 1, cpus=3, time_s=100)
    lab.work("ana", 1, cpus=5, time_s=100)
    lab.work("ben", 1, cpus=2, time_s=101, priority=9)
    lab.work("ben", 2, time_s=999)
    lab.work("cat", 3, time_s=100)
    return lab


def test_under_fcfs_nothing_passes():
    lab = first_starts("fcfs")
    assert lab.starts == ["1/work:0"]
    why = lab.why("5/work:0")
    assert (why.reason, why.lines[-1]) == ("reservation", "4 queued tasks are ahead of it.")


def test_under_easy_a_task_passes_if_it_ends_in_time_or_uses_what_is_spare():
    assert first_starts("easy").starts == ["1/work:0", "4/work:0", "5/work:0", "5/work:1"]


def test_easy_reserves_the_machine_that_will_be_free_first():
    lab = Lab(machines={"a": ProviderConfig(cpus=2), "b": ProviderConfig(cpus=2)}, policy="easy")
    lab.work("ana", 1, time_s=900, providers=("a",))
    lab.work("ana", 1, time_s=100, providers=("b",))
    lab.work("ben", 1, cpus=2, time_s=100)
    lab.work("cat", 2, time_s=500)
    assert (lab.holding("a"), lab.holding("b")) == ({"ana": 1, "cat": 1}, {"ana": 1})


@pytest.fixture
def under(tmp_path, monkeypatch):
    def lab(source):
        (tmp_path / "own.py").write_text(source)
        policy = load_policy(str(tmp_path / "own.py"))
        monkeypatch.setattr(simulation, "Core", lambda *args: Core(*args, policy))
        return Lab(1)

    return lab


def test_the_policy_in_the_docs_runs(under):
    lab = under(re.search(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[1])
    for owner, time_s in (("ana", 1), ("ana", 900), ("ben", 600), ("cat", 30)):
        lab.work(owner, 1, run_s=1, time_s=time_s)
    lab.run(10)
    assert [task[0] for task in lab.starts] == ["1", "4", "3", "2"]


@pytest.mark.parametrize("fault", ["1 / 0", "None", "float('nan')", "exit()"])
def test_a_policy_that_fails_stops_nothing_and_is_named(under, fault):
    lab = under(f"def rank(task):\n    return {fault} if task.owner == 'ben' else 0\n")
    for owner in ("ana", "ben", "cat"):
        lab.work(owner, 1, run_s=1)
    assert "rank() failed on 2/work" in lab.why("2/work:0").lines[-1]
    lab.run(10)
    assert [task[0] for task in lab.starts] == ["1", "3", "2"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = 1\ndef rank(:\n", r"own.py:2: .*SyntaxError"),
        ("\n\nimport nothing_of_the_kind\n", r"own.py:3: .*ModuleNotFoundError"),
        ("rank = 3\n", "this is not a policy"),
        ("rank = len\nBACKFILL = 'no'\n", "True or False"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(under, source, said):
    with pytest.raises(InputError, match=said):
        under(source)


def test_an_installed_policy_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "newest_first.py").write_text("def rank(task):\n    return -task.job\n")
    info = tmp_path / "newest_first-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: newest-first\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[rota.policies]\nnewest = newest_first\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match='Did you mean "newest"'):
        load_policy("newst")
    monkeypatch.setattr(simulation, "Core", lambda *args: Core(*args, load_policy("newest")))
    lab = Lab(1)
    for owner in ("ana", "ben", "cat"):
        lab.work(owner, 1, run_s=1)
    lab.run(10)
    assert [task[0] for task in lab.starts] == ["1", "3", "2"]


@pytest.mark.parametrize("change", ["limit", "hold", "shrink"])
def test_under_fcfs_others_go_as_soon_as_the_first_no_longer_waits_for_room(change):
    lab = Lab(3, policy="fcfs")
    first = lab.work("ana", 2, cpus=2)
    lab.work("ben", 1)
    assert lab.holding() == {"ana": 1}
    if change == "hold":
        lab.hold("1/work:1")
    else:
        lab.edit(first, **({"max_parallel": 1} if change == "limit" else {"cpus": 1}))
    assert lab.holding() == ({"ana": 2} if change == "shrink" else {"ana": 1, "ben": 1})
