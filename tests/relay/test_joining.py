"""`rota runner`, with a real server."""

import json
import os
import signal
import subprocess

import pytest

from rota.runner import protocol
from rota.runner.relay.https import Line
from tests.relay.driver import python39
from tests.support import accounts
from tests.support.looking import asking, client_of, stdout_of, tasks_of
from tests.support.rota import Rota
from tests.support.waiting import alive, until

WAITS = "echo $$ > pid.$ROTA_ATTEMPT; echo begun; until [ -e go ]; do sleep 0.1; done; echo done"


def config(rota, server=""):
    return (
        f'[server]\nlisten = "127.0.0.1:0"\n{server}\n[providers.local]\nenabled = false\n'
        f'[providers.near]\nengine = "runner"\ndir = "{rota.work}/shared"\n'
    )


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    top = tmp_path_factory.mktemp("joining")
    rota = Rota(top / "home", top / "work")
    rota.configure(config(rota, 'output_limit = "7M"'))
    rota("server", "start")
    yield rota
    rota.close()


def join(rota, *options, **env):
    machine = rota.popen("runner", *options, env=env)
    machine.greeting = machine.stderr.readline()
    assert machine.greeting.startswith("Joined as"), machine.greeting + machine.stderr.read()
    return machine


def by_https(rota):
    issued = rota.json("token", "create", "--runner", "spare")
    return {"ROTA_SERVER": issued["url"], "ROTA_TOKEN": issued["token"]}


def pid_of(folder, attempt):
    path = folder / f"pid.{attempt}"
    return int(until(lambda: path.exists() and path.read_text(), f"attempt {attempt} to start"))


def outcomes(rota, *jobs):
    return [[one.outcome for one in task.attempts] for task in tasks_of(rota, *jobs)]


def test_machines_that_call_or_use_a_folder_work_through_a_crash_of_the_server(served, tmp_path):
    rota, size = served, ("--name", "box", "--cpus", 3, "--mem", "1G")
    machines = {
        "runners": join(rota, *size, **by_https(rota)),
        "near": join(rota, *size, "--dir", "shared"),
    }
    (tmp_path / "noise").write_bytes(noise := os.urandom(5 * 2**20))
    count = "echo $ROTA_JOB $ROTA_INDEX >> count; test -z ${ROTA_TOKEN-}"
    long, many = [], []
    for name, machine in machines.items():
        assert "/box with 3 CPUs, 1G." in machine.greeting
        long.append(rota.submit("--provider", name, "--wrap", f"{WAITS}; cat noise", cwd=tmp_path))
        asking(lambda: stdout_of(rota, long[-1]) == b"begun\n", "the log of a running task")
    server = client_of(rota).server().pid
    for name in machines:
        many.append(
            rota.submit("--provider", name, "--array", "1-60", "--wrap", count, cwd=tmp_path)
        )
    until((tmp_path / "count").exists)
    os.kill(server, signal.SIGKILL)
    (tmp_path / "go").touch()
    rota("wait", *long, *many)

    ran = sorted((tmp_path / "count").read_text().splitlines())
    assert ran == sorted(f"{job} {index}" for job in many for index in range(1, 61))
    assert outcomes(rota, *long, *many) == [["succeeded"]] * 122
    for job in long:
        assert rota("logs", job, text=False).stdout == b"begun\ndone\n" + noise

    for machine in machines.values():
        machine.send_signal(signal.SIGINT)
        assert machine.wait() == 0
    until(lambda: not any((rota.work / "shared/mail").iterdir()), "the mailbox to go")


def test_companions_and_cut_logs_come_home(served, tmp_path):
    rota, machine = served, join(served)
    (tmp_path / "job.yaml").write_text(
        "steps:\n  flood:\n    setup: echo ready\n    cleanup: echo tidy >&2\n"
        "    run: head -c 9000000 /dev/zero\n"
    )
    job = rota.submit("job.yaml", cwd=tmp_path)
    rota("wait", job)
    cut = bytes(7 * 2**20) + b"\n[rota: output past 7 MiB was cut]\n"
    assert rota("logs", job, text=False).stdout == cut
    companions = (rota.home / f"logs/{job}/companions").iterdir()
    assert {path.name.partition(".")[2]: path.read_text() for path in companions} == {
        "setup.out": "ready\n",
        "cleanup.err": "tidy\n",
    }
    machine.terminate()
    machine.wait()


def test_ctrl_c_gives_tasks_back_at_no_cost(served, tmp_path):
    rota, first = served, join(served, "--name", "twin", "--cpus", 1)
    job = rota.submit("--wrap", f"trap 'touch warned' TERM; set +e; {WAITS}", cwd=tmp_path)
    task = pid_of(tmp_path, 1)
    second = join(rota, "--name", "twin", "--cpus", 1)
    assert "runners/twin-2" in second.greeting

    first.send_signal(signal.SIGINT)
    until((tmp_path / "warned").exists, "the task to be warned")
    assert alive(task)
    first.send_signal(signal.SIGINT)
    assert first.wait() == 0
    assert "Stopping 1 task" in first.stderr.read() and not alive(task)
    (tmp_path / "go").touch()
    rota("wait", job)
    assert outcomes(rota, job) == [["preempted", "succeeded"]]
    second.terminate()
    assert second.wait() == 0


def test_an_idle_machine_leaves_when_asked_to(served):
    assert "It had no work" in served("runner", "--idle", "1s").stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--name", "a/b"], "cannot be the name of a machine"),
        (["--mem", "lots"], "--mem"),
        (["--time", "0"], "more than 0"),
        (["--provider", "naer"], '"near"'),
        (["--dir", "nowhere"], "cannot leave a mailbox in nowhere/mail"),
    ],
)
def test_bad_options_are_explained(served, options, words):
    assert words in served("runner", *options, expect=2).stderr


def test_a_pilot_whose_server_is_away_leaves_its_last_notices_in_its_folder(rota, make_box):
    python = python39()
    rota.configure(config(rota))
    env = by_https(rota)
    line = Line({"server": env["ROTA_SERVER"], "token": env["ROTA_TOKEN"]})
    application = json.dumps({"name": "p", "version": protocol.VERSION, "nonce": "0" * 16})
    for _ in "ab":  # The first answer is lost.
        line.request(
            "POST", "/v1/runners", application, {"Authorization": f"Bearer {env['ROTA_TOKEN']}"}
        )
        token = json.load(line.getresponse())["token"]
    line.close()
    box = make_box(callback={"server": env["ROTA_SERVER"], "token": token})
    pilot = box.start(python)
    job = rota.submit("--wrap", WAITS)
    task = pid_of(rota.work, 1)
    asking(lambda: stdout_of(rota, job), "its log")
    assert not box.notices()

    os.kill(rota.server_pid(), signal.SIGKILL)
    pilot.terminate()
    assert pilot.wait() == 128 + signal.SIGTERM and not alive(task)
    assert box.log(1) == b"begun\n"
    assert box.notices()[-1]["reason"] == "signal"


def test_a_lost_machine_ends_its_stale_task_before_it_takes_work_again(rota):
    rota.configure(config(rota, 'lost_after = "3s"'))
    env = by_https(rota)
    machine = join(rota, "--cpus", 2, **env)
    job = rota.submit("--wrap", WAITS)
    stale = pid_of(rota.work, 1)

    machine.send_signal(signal.SIGSTOP)
    asking(lambda: outcomes(rota, job) == [["lost"]], "the machine to be lost")
    assert alive(stale)
    machine.send_signal(signal.SIGCONT)
    fresh = pid_of(rota.work, 2)
    assert not alive(stale)

    rota("token", "revoke", env["ROTA_TOKEN"].split("_")[1])
    assert machine.wait() == 3
    assert not alive(fresh)


def test_on_a_shared_server_a_machine_serves_only_whoever_joined_it():
    with accounts.Lab(tables="[providers.local]\nenabled = false\n") as lab:
        ana, ben = lab.user("ana"), lab.user("ben")
        hers = join(ana, "--cpus", 1)
        assert "for the work of" in hers.greeting
        waiting = ben.submit("--", "id", "-un")
        ana("run", "--", "true")
        assert ben.json("tasks", waiting)[0]["attempts"] == []

        join(lab.admin, "--name", "for-all")
        ben("wait", waiting)
        name = subprocess.check_output(["id", "-un", str(accounts.account("ben").uid)], text=True)
        assert ben("logs", waiting).stdout == name
