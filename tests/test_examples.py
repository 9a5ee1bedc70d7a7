import shutil

import pytest

from tests.support.needs import ROOT


@pytest.fixture
def example(rota):
    def copy(name):
        leftovers = shutil.ignore_patterns("work", "results", ".rota")
        return shutil.copytree(ROOT / "examples" / name, rota.work / name, ignore=leftovers)

    return copy


def test_the_pipeline_finds_the_planted_mutations(rota, example):
    folder = example("pipeline")
    rota("run", folder / "job.yaml")
    header, *rows = map(str.split, (folder / "results/report.txt").read_text().splitlines())
    assert (header[0], len(rows)) == ("sample", 12)
    assert rows[-1] == ["hazel", "5", "100", "100%", "100%"]


def test_the_sweep_ranks_its_runs(rota, example):
    folder = example("sweep")
    rota("run", folder / "job.yaml")
    losses = [float(line.split()[0]) for line in rota("logs", "last/best").stdout.splitlines()]
    everything = sorted(float(path.read_text().split()[0]) for path in folder.glob("results/*"))
    assert (len(everything), losses) == (24, everything[:5])


def test_the_flaky_job_recovers_from_all_that_it_can(rota, example):
    rota("run", example("flaky") / "job.yaml", expect=1)
    stories = [[attempt["outcome"] for attempt in task["attempts"]] for task in rota.json("tasks")]
    assert stories == [
        ["succeeded"],
        ["exit", "succeeded"],
        ["exit", "exit", "succeeded"],
        ["out_of_memory", "succeeded"],
        ["exit"],
        ["succeeded"],
    ]
