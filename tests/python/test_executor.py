import concurrent.futures as futures
import os
import signal
import stat
import subprocess
import sys
import threading
import time
import traceback

import pytest

import rota
from tests.support.needs import ROOT
from tests.support.waiting import until


@pytest.fixture
def executor(lab):
    made = rota.Executor()
    yield made
    made.__exit__(KeyboardInterrupt, KeyboardInterrupt(), None)
    assert list(lab.work.glob(".rota-calls-*")) == []


def gated(path):
    def call():
        while not os.path.exists(path):
            time.sleep(0.02)
        return "through"

    return call


def test_closures_run_with_their_own_resources(executor):
    offset = 10

    def look(x, *, by):
        return x * by + offset, os.environ["ROTA_CPUS"], os.environ.get("TAG")

    wide = executor.with_resources(cpus=2, env={"TAG": "wide"})
    calls = [executor.submit(look, 1, by=2), wide.submit(look, 2, by=2)]
    assert set(futures.as_completed(calls)) == set(calls)
    assert [call.result() for call in calls] == [(12, "1", None), (14, "2", "wide")]
    assert rota.Client().tasks(calls[1].task)[0].cpus == 2


def test_map_keeps_order_and_calls_share_jobs(executor):
    client = rota.Client()
    before = len(client.status())
    results = executor.map(lambda a, b: a + b, range(3000), range(3000), chunksize=700)
    assert list(results) == list(range(0, 6000, 2))
    jobs = client.status()[before:]
    assert sum(job.tasks for job in jobs) == 5 > len(jobs)
    assert list(executor.map(abs, [])) == []


def test_what_is_raised_comes_back_with_its_traceback(executor):
    class OwnError(Exception):
        pass

    class FussyError(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def throw(make):
        raise make()

    own, fussy, locked, leaving, result, argument = (
        executor.submit(throw, lambda: OwnError("mine")),
        executor.submit(throw, lambda: FussyError(1, 2)),
        executor.submit(throw, lambda: ValueError(threading.Lock())),
        executor.submit(sys.exit, 3),
        executor.submit(lambda: threading.Lock()),  # noqa: PLW0108
        executor.submit(print, threading.Lock()),
    )
    assert (type(own.exception()), own.exception().args) == (OwnError, ("mine",))
    for call in (own, fussy, locked):
        assert "raise make()" in "".join(traceback.format_exception(call.exception()))
    assert {type(call.exception()) for call in (fussy, locked, result)} == {rota.RemoteError}
    assert "FussyError: 1 and 2" in str(fussy.exception())
    assert "result cannot be sent back" in str(result.exception())
    assert leaving.exception().code == 3
    assert (type(argument.exception()), argument.task) == (TypeError, None)
    assert rota.Client().tasks(own.task)[0].state == "failed"


def test_a_task_that_dies_says_how(executor):
    def hog():
        held = b"x" * 300 * 2**20
        time.sleep(60)
        return len(held)

    calls = {
        "timeout": executor.with_resources(time="1s").submit(time.sleep, 60),
        "out_of_memory": executor.with_resources(mem="100M").submit(hog),
        "signal": executor.submit(lambda: os.kill(os.getpid(), signal.SIGKILL)),
        "exit": executor.submit(os._exit, 7),
        "succeeded": executor.submit(os._exit, 0),
    }
    for outcome, call in calls.items():
        error = call.exception()
        assert (type(error), error.outcome, error.task) == (rota.TaskError, outcome, call.task)
    assert "memory" in str(calls["out_of_memory"].exception())
    with pytest.raises(rota.InputError, match="CPUs"):
        executor.with_resources(cpus=999).submit(int).result()
    second_time = executor.with_resources(retries=1)
    assert second_time.submit(lambda: 1 / (int(os.environ["ROTA_ATTEMPT"]) - 1)).result() == 1


def test_cancelling_timing_out_and_shutting_down(lab, executor):
    client, whole = rota.Client(), executor.with_resources(cpus=2)
    first, second, third, fourth, fifth = (whole.submit(gated("open")) for _ in range(5))
    until(first.running)
    [folder] = lab.work.glob(".rota-calls-*")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())} == {
        0o700,
        0o600,
    }
    until(lambda: fifth.task)
    assert (first.cancel(), third.cancel()) == (False, True)
    client.cancel(fourth.task)
    assert not futures.wait([third, fourth], timeout=60).not_done
    assert fourth.cancelled()
    with pytest.raises(TimeoutError):
        next(whole.map(abs, [1], timeout=0.05))

    first.terminate()
    assert first.exception().outcome == "cancelled"
    until(second.running)
    executor.shutdown(wait=False, cancel_futures=True)
    with pytest.raises(RuntimeError):
        whole.submit(int)
    until(lambda: client.tasks(fifth.task)[0].state == "cancelled")
    lab.write("open", "")
    executor.shutdown()
    assert second.result(0) == "through"
    assert [client.tasks(call.task)[0].attempts for call in (third, fourth, fifth)] == [[]] * 3


def test_calls_outlive_the_server(lab, executor):
    call = executor.submit(gated("later"))
    until(call.running)
    os.kill(lab.server_pid(), signal.SIGKILL)
    lab.write("later", "")
    assert (executor.submit(pow, 2, 5).result(), call.result()) == (32, "through")


def test_a_scripts_own_modules_are_found_and_ctrl_c_stops_its_calls(lab):
    lab.write("helper.py", "def double(x): return 2 * x")
    script = lab.write(
        "main.py",
        "import signal, time, helper, rota\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "print(rota.Executor().submit(helper.double, 21).result(), flush=True)\n"
        "with rota.Executor(name='sleepers') as executor:\n"
        "    list(executor.map(time.sleep, [600] * 4))\n",
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], **pipes) as child:
        assert child.stdout.readline() == "42\n"
        client = rota.Client()
        until(lambda: any(j.name == "sleepers" and j.started for j in client.status()))
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.communicate()[1]
    assert {task.state for task in client.tasks("sleepers")} == {"cancelled"}
    assert list(lab.work.glob(".rota-calls-*")) == []


def test_the_example(lab):
    said = subprocess.check_output([sys.executable, ROOT / "examples/python/pi.py"], text=True)
    assert said.startswith("pi is about 3.14")
