"""Setup, sidecars and cleanup around an allocation's members, and its ports."""

import socket

import pytest

from tests.support import needs
from tests.support.waiting import alive, until


def around(setup=None, cleanup=None, **sidecars):
    def argv(script):
        return ["bash", "-euc", script] if script else []

    return {
        "setup": argv(setup),
        "cleanup": argv(cleanup),
        "sidecars": {name: argv(script) for name, script in sidecars.items()},
        "logs": "1/companions",
    }


def told(runner, number):
    """The allocation's whole story, in words."""
    runner.record("released", number)
    return [
        f"{r.get('name', r.get('member'))} {r.get('outcome', 'started')}"
        for r in runner.story(number)
        if r["type"] in ("started", "ended", "companion")
    ]


def test_members_in_a_row_share_one_run_and_its_scratch(runner):
    companions = around(
        setup='echo "$both $(env | grep ^ow.= || echo unset)" > $ROTA_SCRATCH/notes',
        watch="echo $$ > $ROTA_SCRATCH/pid; exec sleep 1000",
        cleanup="cat $ROTA_SCRATCH/notes; cp $ROTA_SCRATCH/pid .",
    )
    task = "until [ -s $ROTA_SCRATCH/pid ]; do sleep 0.01; done; echo $own >> $ROTA_SCRATCH/notes"
    members = [
        runner.launch(task, companions=companions, env={"both": "x", "own": own}) for own in "ab"
    ]
    number = runner.assign(*members, runner.launch("ls $ROTA_SCRATCH | grep -q notes"))
    assert told(runner, number) == [
        *("0 started", "setup started", "setup succeeded", "watch started", "0 succeeded"),
        *("1 started", "watch cancelled", "cleanup started", "cleanup succeeded", "1 succeeded"),
        *("2 started", "2 exit"),
    ]
    assert (runner.logs / f"1/companions/{number}.cleanup.out").read_text() == "x unset\na\nb\n"
    assert not alive(runner.pid_in("pid"))
    until(lambda: not list(runner.temp.iterdir()), "scratch to go")


def test_a_companion_that_names_a_parameter_runs_for_each_member(runner):
    companions = around(setup="echo $own")
    members = [runner.launch("true", companions=companions, env={"own": own}) for own in "aab"]
    number = runner.assign(*members)
    runner.record("released", number)
    assert (runner.logs / f"1/companions/{number}.setup.out").read_text() == "a\nb\n"


def test_a_failed_setup_fails_the_attempt_and_is_cleaned_up_after(runner):
    companions = around(setup="exit 3", cleanup="exit 4", watch="touch ran")
    number = runner.assign(runner.launch("touch ran", companions=companions))
    assert told(runner, number)[2:] == [
        *("setup exit", "cleanup started", "cleanup exit", "0 launch_error")
    ]
    message = runner.record("ended", number)["message"]
    assert message.startswith("Its setup failed: it exited with code 3. See `rota logs --stderr a")
    assert "Its cleanup failed: it exited with code 4." in message
    assert not (runner.dir / "ran").exists()


def test_a_sidecar_is_restarted_ever_more_slowly(runner):
    task = "until [ -e stop ]; do sleep 0.01; done"
    number = runner.assign(runner.launch(task, companions=around(flaky="echo again")))

    def pauses():
        return [r["restart_in_s"] for r in runner.story(number) if "restart_in_s" in r]

    runner.until(lambda: len(pauses()) == 2)
    (runner.dir / "stop").touch()
    assert told(runner, number)[-1] == "0 succeeded"
    assert pauses()[:2] == [0.25, 0.5]
    log = runner.logs / f"1/companions/{number}.flaky.out"
    assert log.read_text().startswith("again\nagain\n")


@pytest.mark.parametrize("outcome", ["cancelled", "preempted"])
def test_cleanup_follows_a_stop_in_the_setup_or_in_the_task(runner, outcome):
    hang = "echo $$ > pid; exec sleep 1000"
    for setup, task in ((hang, "touch ran"), ("true", hang)):
        (runner.dir / "pid").unlink(missing_ok=True)
        number = runner.assign(runner.launch(task, companions=around(setup, cleanup="true")))
        pid = runner.pid_in("pid")
        runner.send("stop", allocation=number, member=0, outcome=outcome)
        assert told(runner, number)[-2:] == ["cleanup succeeded", f"0 {outcome}"]
        assert not alive(pid)
    assert not (runner.dir / "ran").exists()


def test_a_deadline_ends_a_cleanup_and_the_task_keeps_its_result(runner):
    companions = around(cleanup="trap '' TERM; echo $$ > pid; sleep 1000")
    number = runner.assign(runner.launch("true", companions=companions))
    runner.pid_in("pid")
    runner.send("stop", allocation=number, member=0, outcome="preempted", within_s=0.05)
    assert told(runner, number)[-2:] == ["cleanup preempted", "0 succeeded"]


def test_a_guest_has_one_grace_for_all_that_it_runs_even_when_cancelled(runner):
    needs.root("to run as a guest account")
    stubborn = "trap '' TERM; sleep 1000"
    companions = around(cleanup=stubborn, watch=stubborn)
    guest = {"guest": True, "account": "nobody", "dir": "/", "grace_s": 1}
    number = runner.assign(runner.launch(stubborn, companions=companions, **guest))
    runner.record("companion", number)
    runner.send("stop", allocation=number, member=0)
    assert told(runner, number)[-1] == "0 cancelled"


def test_a_port_is_given_once_among_runners_and_again_after_its_release(start):
    one, two = start(), start()
    show = ["echo", ["", "ROTA_PORT_web", ""]]
    first = one.assign(one.launch(["sleep", "1000"]), ports={"web": 0, "db": 0})
    bound = one.record("bound", first)
    port = bound["ports"]["web"]
    assert bound["host"] == socket.gethostname()
    assert port != bound["ports"]["db"]

    other = two.assign(two.launch(show), ports={"web": 0}, preferred_ports={"web": port})
    assert two.record("bound", other)["ports"]["web"] != port
    refused = two.record("ended", two.assign(two.launch(show), ports={"web": port}))
    assert refused["message"].startswith(f'Port {port} ("web") is in use on ')

    one.send("stop", allocation=first, member=0)
    one.record("released", first)
    launch = two.launch(show)
    two.record("ended", two.assign(launch, ports={"web": 0}, preferred_ports={"web": port}))
    assert (two.logs / f"{launch['log']}.out").read_text() == f"{port}\n"


def test_a_port_that_another_program_listens_on_is_passed_over(runner):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken = listener.getsockname()[1]
        number = runner.assign(runner.launch("true"), ports={"a": 0}, preferred_ports={"a": taken})
        assert runner.record("bound", number)["ports"]["a"] != taken
