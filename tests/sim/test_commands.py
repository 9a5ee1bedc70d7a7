"""`simulate`, `report` and `forecast`, as users run them."""

import csv

import pytest

from rota.cli.simulate import simulate
from rota.model.errors import InputError
from tests.support.waiting import until

PIPELINE = """
name: flow
params: {sample: [a, b]}
steps:
  trim: {each: sample, run: [sleep, "0.2"], time: 1h, mem: 1G}
  merge: {after: trim, run: ["true"], time: 1h}
"""


def test_simulate_compares_policies_and_writes_files_without_a_server(rota):
    arguments = ("simulate", "synthetic", "--jobs", 60, "--seed", 3, "--policy", "fcfs,easy")
    reports = rota.json(*arguments, "--csv", "s.csv", "--html", "s.html")
    assert [(one["policy"], one["tasks"]) for one in reports] == [("fcfs", 60), ("easy", 60)]
    with open(rota.work / "s.csv") as file:
        waits = [float(row["wait_s"]) for row in csv.DictReader(file) if row["policy"] == "easy"]
    assert sum(waits) / 60 == reports[1]["mean_wait_s"]
    assert "<h2>easy</h2>" in (rota.work / "s.html").read_text()
    lines = rota(*arguments).stdout.splitlines()
    slowdowns = next(line for line in lines if line.startswith("Mean bounded")).split()[-2:]
    assert slowdowns == [f"{one['mean_bounded_slowdown']:.2f}" for one in reports]
    assert not rota.processes()


def test_simulate_refuses_bad_input_before_it_runs(rota, lab, monkeypatch):
    assert "does not exist" in rota("simulate", "nothing.swf", expect=2).stderr
    monkeypatch.chdir(lab.folder)
    lab.write("mine.swf", "")
    for arguments, words in {
        "synthetic --policy fair,eazy": 'Did you mean "easy"',
        "synthetic --broker least": "is not a broker",
        "synthetic --config none.toml": "does not exist",
        "synthetic --csv no/folder.csv": "cannot be written",
        "mine.swf --csv ./mine.swf": "is read too",
        "synthetic --csv a --html a": "is written by --csv too",
        "synthetic --since 1d": "only for history",
    }.items():
        with pytest.raises(InputError, match=words):
            simulate(arguments.split())


def test_a_run_is_reported_replayed_and_learned_from(rota):
    rota.write("flow.yaml", PIPELINE)
    rota("run", "flow.yaml")
    report = rota.json("report", "flow", "--swf", "past.swf", "--html", "past.html")
    assert (report["tasks"], len(report["critical_path"])) == (3, 2)
    assert 0.2 <= report["critical_path_s"] <= report["makespan_s"]
    trim = next(use for use in report["steps"] if use["step"] == "trim")
    assert trim["suggested_mem_mib"] < trim["mem_mib"] == 1024
    assert "1/trim:0: waited" in (rota.work / "past.html").read_text()
    assert rota.json("simulate", "past.swf")["tasks"] == 3
    assert 0.2 <= rota.json("simulate", "history")["makespan_s"] <= report["makespan_s"]
    rota.write("more.toml", "[providers.new]\ncpus = 6\n")
    machines = rota.json("simulate", "history", "--config", "more.toml")["machines"]
    assert {name: one["cpus"] for name, one in machines.items()} == {"local": 2, "new": 6}
    assert rota.json("forecast", 1)["basis"] == "fact"

    blocker = rota.submit("-c", 2, "-t", "2h", "--", "sleep", 600)
    until(lambda: rota.json("status", blocker)[0]["started"], "the blocker to start")
    again = rota.submit("flow.yaml")
    forecast, (running,) = rota.json("forecast", again), rota.json("status", blocker)
    assert abs(forecast["start"]["expected"] - running["started"] - 7200) < 1
    assert forecast["finish"]["expected"] - forecast["start"]["expected"] < 600
    assert forecast["basis"] == "history"
    assert f"Job {again} is expected to start in about 2h" in rota("why", again).stdout
    assert rota.json("status", again)[0]["state"] == "queued"
