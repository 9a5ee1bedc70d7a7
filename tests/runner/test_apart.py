"""Copies of one task that race, each in a stand-in for the job's folder."""

import json

SCRIPT = """#!/bin/sh
echo "$1 read $(cat data/in ../outside | tr -d '\\n')"
echo $1 > data/out; mkdir -p tree; echo $1 > tree/leaf; touch litter
echo $$ > "$2/$1.pid"
until [ -e "$2/$1.go" ]; do sleep 0.01; done
exit ${3-0}
"""


def copy(runner, folder, name, claim="job/0.0.1", *more):
    outputs = ["data/out", "tree"]
    note = {"keys": outputs, "digest": "d", "inputs": [], "scripts": [], "outputs": outputs}
    launch = runner.launch(
        ["./work.sh", name, str(folder), *more],
        dir=str(folder),
        stdout=f"{folder}/said",
        outputs=[f"{folder}/{output}" for output in outputs],
        fingerprint={"folder": str(folder), **note},
        apart={"folder": str(folder), "claim": claim, "shown": ["work.sh", "data", "../outside"]},
    )
    return runner.assign(launch)


def prepare(runner):
    for name, text in {
        "data/in": "a",
        "../outside": "b",
        "tree/old": "",
        "data/out": "old",
    }.items():
        runner.script(name, text)
    return runner.script("work.sh", SCRIPT).parent


def test_the_first_to_finish_wins_whichever_runner_it_is_on(start):
    one, two = start(), start()
    folder = prepare(one)
    slow, quick = copy(one, folder, "slow"), copy(two, folder, "quick")
    one.pid_in("slow.pid"), one.pid_in("quick.pid")
    assert (folder / "data/out").read_text() == "old"

    (folder / "quick.go").touch()
    assert two.record("ended", quick)["outcome"] == "succeeded"
    (folder / "slow.go").touch()
    late = one.record("ended", slow)
    assert (late["outcome"], late["message"]) == ("cancelled", "Another copy of it finished first.")

    assert [(folder / name).read_text() for name in ("data/out", "tree/leaf", "said")] == [
        *("quick\n", "quick\n", "quick read ab\n")
    ]
    assert sorted(path.name for path in (folder / "tree").iterdir()) == ["leaf", "old"]
    assert not [*folder.glob("litter"), *folder.rglob(".rota-*"), *one.temp.glob("*.apart")]
    notes = [path.read_text() for path in (folder / ".rota/fingerprints").glob("*.jsonl")]
    events = [json.loads(line)["event"] for line in "".join(notes).splitlines()]
    assert events == ["started", "succeeded"]


def test_a_copy_that_fails_leaves_what_it_printed_and_the_race_open(runner):
    folder = prepare(runner)
    (folder / "bad.go").touch(), (folder / "good.go").touch()
    assert runner.record("ended", copy(runner, folder, "bad", "j/1", "3"))["outcome"] == "exit"
    assert (folder / "said").read_text() == "bad read ab\n"
    assert (folder / "data/out").read_text() == "old"
    assert runner.record("ended", copy(runner, folder, "good", "j/1"))["outcome"] == "succeeded"
