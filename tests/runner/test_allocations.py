"""Orders, and the records that answer them."""

import json
from pathlib import Path

from tests.support.waiting import until

GATE = "until [ -e go ]; do sleep 0.01; done"


def kinds(records):
    return [record["type"] for record in records]


def test_a_task_is_started_ended_and_released(runner):
    number = runner.assign(runner.launch(["true"]))
    runner.record("released", number)
    started, ended, released = runner.story(number)
    assert kinds([started, ended, released]) == ["started", "ended", "released"]
    assert (ended["outcome"], ended["exit_code"]) == ("succeeded", 0)
    assert started["time"] <= ended["time"] <= released["time"]
    assert runner.spool.read(0) == (runner.records, runner.offset)


def test_members_run_in_order_and_are_passed_over_after_a_failure(runner):
    number = runner.assign(
        runner.launch("echo 0 >> order"),
        runner.launch("echo 1 >> order; false", after=[0]),
        runner.launch("echo 2 >> order", after=[1]),
        runner.launch("echo 3 >> order", after=[2]),
        runner.launch("echo 4 >> order", after=[0]),
    )
    runner.record("released", number)
    assert (runner.dir / "order").read_text().split() == ["0", "1", "4"]
    assert [r["member"] for r in runner.story(number) if r["type"] == "started"] == [0, 1, 4]


def test_an_assignment_is_ignored_until_its_release_is_committed(runner):
    launch = runner.launch("echo x >> runs")
    number = runner.assign(launch)
    runner.assign(launch, allocation=number)
    runner.record("released", number)
    runner.send("committed", offset=runner.offset - 1)
    runner.assign(launch, allocation=number)
    runner.sync()
    assert kinds(runner.story(number)) == ["started", "ended", "released"]
    runner.send("committed", offset=runner.offset)
    runner.assign(launch, allocation=number)
    runner.until(lambda: len(runner.story(number)) == 6)


def test_a_recall_that_overtakes_its_assignment_wins(runner):
    runner.send("recall", allocation=99)
    runner.send("recall", allocation=99)
    runner.assign(runner.launch(["true"]), allocation=99)
    runner.sync()
    assert kinds(runner.story(99)) == ["released"]


def test_a_recall_lets_the_running_member_finish(runner):
    number = runner.assign(runner.launch(GATE), runner.launch(["true"]))
    runner.record("started", number)
    runner.send("stop", allocation=number, member=1)
    runner.sync()
    (runner.dir / "go").touch()
    runner.record("released", number)
    assert [r.get("outcome") for r in runner.story(number)] == [None, None, "succeeded", None]


def test_unstarted_members_are_given_back_while_one_still_runs(runner):
    batch = runner.assign(runner.launch(GATE), runner.launch(["true"]))
    last = runner.assign(runner.launch(["true"]), runner.launch(GATE))
    runner.record("started", batch)
    runner.until(lambda: len(runner.story(last)) == 3)
    for number in (batch, batch, last):
        runner.send("recall", allocation=number)
    runner.sync()
    assert kinds(runner.story(batch)) == ["started", "recalled"]
    assert "recalled" not in kinds(runner.story(last))


def test_a_member_sees_only_as_many_gpus_as_it_asked_for(runner):
    show = 'echo "<$CUDA_VISIBLE_DEVICES>" >> seen'
    members = [runner.launch(show, gpus=count) for count in (1, 0, 2)]
    runner.record("released", runner.assign(*members, gpus=["4", "7"]))
    assert (runner.dir / "seen").read_text().split() == ["<4>", "<>", "<4,7>"]


def test_the_lead_takes_over_resources_in_order(runner):
    # A lead's patience can run out on a loaded machine, and then it is simply assigned again.
    def handed_over():
        first = runner.launch(["true"])
        leads = [runner.launch('echo "$CUDA_VISIBLE_DEVICES"') for _ in range(2)]
        base = 1000 + len(runner.records) * 10
        orders = [{"allocation": base, "members": [first], "gpus": ["3"]}]
        orders += [
            {"allocation": base + n, "members": [leads[n - 1]], "lead": True} for n in (1, 2)
        ]
        lines = [json.dumps({"type": "assign", "shape": 7, **order}) + "\n" for order in orders]
        runner.socket.sendall("".join(lines).encode())
        heirs = [runner.record("released", base + n).get("heir") for n in range(3)]
        return heirs == [base + 1, base + 2, None] and leads

    for launch in until(handed_over):
        assert (runner.logs / f"{launch['log']}.out").read_text() == "3\n"
    assert kinds(runner.records[-9:]) == ["started", "ended", "released"] * 3


def test_a_lead_is_released_unrun_without_a_holder_or_out_of_patience(runner):
    holder = runner.assign(runner.launch(GATE), shape=1)
    stranger = runner.assign(runner.launch(["true"]), shape=2, lead=True)
    impatient = runner.assign(runner.launch(["true"]), shape=1, lead=True)
    recalled = runner.assign(runner.launch(["true"]), shape=1, lead=True)
    runner.send("recall", allocation=recalled)
    for number in (stranger, impatient, recalled):
        runner.record("released", number)
    (runner.dir / "go").touch()
    assert "heir" not in runner.record("released", holder)
    for number in (stranger, impatient, recalled):
        assert kinds(runner.story(number)) == ["released"]


def test_an_allocation_keeps_an_environment_that_is_forgotten(runner):
    runner.send("environment", id="e", variables={"COLOUR": "teal"})
    last = runner.launch('echo "$COLOUR" > colour', environment="e")
    number = runner.assign(runner.launch(GATE), last)
    runner.send("environment", id="e", variables=None)
    assert runner.run(["true"], environment="e")["outcome"] == "launch_error"
    (runner.dir / "go").touch()
    runner.record("released", number)
    assert (runner.dir / "colour").read_text() == "teal\n"
    assert runner.run('echo "${COLOUR-none}"')["out"] == "none\n"


def test_unknown_and_malformed_orders_are_ignored(runner):
    runner.socket.sendall(b'{"type": "dance"}\nnot json\n[1]\n{"type": "assign"}\n')
    assert runner.run(["true"], novelty=1)["outcome"] == "succeeded"


def test_a_new_server_replaces_the_old_and_reads_from_its_own_offset(runner):
    runner.run(["true"])
    runner.sync()
    seen, old = runner.records.copy(), runner.socket.dup()
    with old, runner.spool.connect():  # A connection that says nothing replaces nobody.
        runner.sync()
        runner.records.clear()
        runner.connect(offset=0)
        runner.until(lambda: len(runner.records) > len(seen))
        assert runner.records[: len(seen)] == seen
        assert old.recv(1) == b""


def test_a_server_that_does_not_read_holds_nothing_up_and_misses_nothing(runner):
    total = 60_000
    runner.socket.sendall(
        b"".join(b'{"type":"recall","allocation":%d}\n' % (1000 + n) for n in range(total))
    )
    runner.assign(runner.launch("echo $$ > ran"))
    runner.pid_in("ran")
    journal = Path(runner.spool.dir, "journal")
    assert len(list(journal.iterdir())) > 2
    runner.until(lambda: len(runner.records) == total + 3)
    assert [r["allocation"] for r in runner.records[:total]] == list(range(1000, 1000 + total))
    assert runner.spool.read(0) == (runner.records, runner.offset)
    runner.send("committed", offset=runner.offset)
    until(lambda: len(list(journal.iterdir())) == 1, "committed segments to be deleted")
