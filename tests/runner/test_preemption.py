"""Stopping a member to make room."""

RULE = {"signal": "USR1", "before_s": 1, "exit_code": 85}
IDLE = "echo $$ > pid; while :; do sleep 1000 & wait || :; done"


def preempted(runner, script, **keys):
    (runner.dir / "pid").unlink(missing_ok=True)
    number = runner.assign(runner.launch(script, **keys), runner.launch("touch second"))
    runner.pid_in("pid")
    runner.send("stop", allocation=number, member=0, outcome="preempted", message="Ben needs it.")
    return number


def test_the_checkpoint_signal_takes_the_place_of_term(runner):
    traps = "trap 'exit 85' USR1; trap 'exit 1' TERM"
    number = preempted(runner, f"{traps}; {IDLE}", checkpoint=RULE, grace_s=1000)
    runner.record("released", number)  # What the shell left behind did not get the whole grace.
    ended = runner.record("ended", number)
    assert (ended["outcome"], ended["exit_code"]) == ("preempted", 85)
    assert ended["message"] == "Ben needs it. It saved its state."
    assert not (runner.dir / "second").exists()


def test_term_is_sent_if_there_is_no_such_signal_or_nothing_listens(runner):
    for keys in ({}, {"checkpoint": RULE}):
        ended = runner.record("ended", preempted(runner, f"trap 'exit 0' TERM; {IDLE}", **keys))
        assert (ended["outcome"], ended["exit_code"]) == ("preempted", 0)
        assert ended["message"] == "Ben needs it."


def test_kill_follows_the_grace_or_a_nearer_deadline(runner):
    deaf = f"trap : USR1 TERM; {IDLE}"
    ended = runner.record("ended", preempted(runner, deaf, checkpoint=RULE, grace_s=0.05))
    assert (ended["outcome"], ended["signal"]) == ("preempted", 9)
    number = preempted(runner, deaf, grace_s=1000)
    runner.send("stop", allocation=number, member=0, outcome="lost", within_s=0.05)
    assert runner.record("ended", number)["signal"] == 9
