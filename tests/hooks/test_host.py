"""Whatever a hook does to its process, the host answers and nothing is left running."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import pytest

from rota.hooks import pool
from rota.hooks.host import AT_ONCE
from rota.model.hooks import Answer, HookPoints
from tests.hooks.questions import before, end, submit
from tests.support.waiting import alive, until

# Starts a daemon that has left the process group, says who is who, and hangs holding the GIL.
HANGS = """
    import os, re, subprocess

    def on_submit(step):
        if step.name == "hang":
            daemon = subprocess.check_output(
                "setsid sleep 600 >/dev/null & echo $!", shell=True, text=True
            )
            with open("pids.tmp", "w") as file:
                print(os.getppid(), os.getpid(), daemon, file=file)
            os.rename("pids.tmp", "pids")
            re.match("(a+)+b", "a" * 99)
"""
SAYS_PID = "import os\ndef on_submit(step): step.warn(str(os.getpid()))"


def pids(site):
    path = site.folder / "pids"
    until(path.exists, "the hook to start")
    return [int(pid) for pid in path.read_text().split()]


def test_without_hooks_there_is_no_process_and_no_slow_import():
    program = """if True:
        import asyncio, os, sys
        from rota.hooks.host import HookHost
        print(asyncio.run(HookHost([], 1).start()))
        slow = {"importlib.metadata", "rota.classad", "rota.hooks.subjects"}
        print(sorted(slow & set(sys.modules)))
        print(sum(os.times()[2:4]), open(f"/proc/self/task/{os.getpid()}/children").read())
    """
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.splitlines() == [repr(HookPoints()), "[]", "0.0 "]


def test_a_hung_hook_is_killed_with_all_that_it_started(site):
    site.start(HANGS, timeout_s=3)
    answer = site.ask(submit(name="hang"))
    assert answer.error == (
        f"{site.folder}/hook.py:3: on_submit took longer than 3s, and was killed."
    )
    assert not any(map(alive, pids(site)))
    assert site.ask(submit()) == Answer()


def test_hooks_die_with_a_server_that_is_killed(site):
    program = """if True:
        import asyncio, sys
        from rota.hooks.host import HookHost
        from tests.hooks.questions import submit
        async def serve():
            host = HookHost([sys.argv[1]], 600)
            await host.start()
            await host.ask(submit(name="hang"))
        asyncio.run(serve())
    """
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    with subprocess.Popen([sys.executable, "-c", program, site.write(HANGS)], cwd=root) as server:
        try:
            started = pids(site)
            assert all(map(alive, started))
        finally:
            server.kill()
    until(lambda: not any(map(alive, started)), "the hook's processes to end")


@pytest.mark.parametrize("how", ["close", "cancel"])
def test_giving_up_on_a_question_ends_its_hook(site, how):
    site.start(HANGS)

    async def scenario():
        asking = asyncio.create_task(site.host.ask(submit(name="hang")))
        started = await asyncio.to_thread(pids, site)
        if how == "close":
            await site.host.close()
            assert not any(map(alive, started))
            assert "the server stopped" in (await asking).error
        else:
            asking.cancel()
            await asyncio.to_thread(until, lambda: not any(map(alive, started)))
            assert await site.host.ask(submit()) == Answer()

    site.run(scenario())


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("{}['gone']", "hook.py:4: on_submit raised KeyError: 'gone'"),
        ("json.loads('')", "hook.py:4: on_submit raised JSONDecodeError: Expecting value"),
        ("sys.exit(3)", "hook.py:4: on_submit called sys.exit(3)."),
        ("input()", "hook.py:4: on_submit raised EOFError"),
        ("raise OSError('\\x1b[2J\\ud800' + 'x' * 10**6)", r"raised OSError: \x1b[2J\ud800xxx"),
        ("os._exit(0)", "hook.py:2: on_submit ended its process with exit code 0."),
        ("ctypes.string_at(0)", "hook.py:2: on_submit ended its process with signal 11 (Segm"),
        ("os.killpg(0, 9)", "hook.py:2: on_submit ended its process with signal 9"),
        ("os.closerange(0, 100)", "hook.py:2: on_submit ended its process with exit code 1"),
    ],
)
def test_a_fault_is_an_answer_and_the_next_question_is_fine(site, statement, error):
    site.start(f"""
        import ctypes, json, os, sys
        def on_submit(step):
            if step.name == "bad":
                {statement}
    """)
    answer = site.ask(submit(name="bad"))
    assert error in answer.error
    assert len(answer.error) < 3000
    assert site.ask(submit()) == Answer()


def test_printing_and_forking_cannot_corrupt_the_channel(site, capfd):
    site.start("""
        import os, subprocess, sys
        print("loading")
        def on_submit(step):
            print('{"type": "Reply"}')
            os.write(1, b"raw\\n")
            subprocess.run("cat; echo from a program", shell=True)
            if child := os.fork():
                os.waitpid(child, 0)
            step.priority = step.tasks + len(sys.stdin.read())
    """)
    assert [site.ask(submit(tasks=n)).step.priority for n in (1, 2)] == [1, 2]
    output = capfd.readouterr()
    assert output.out == ""
    assert output.err == "loading\n" + '{"type": "Reply"}\nraw\nfrom a program\n' * 2


def test_hung_notifiers_do_not_stall_other_points(site):
    site.start(
        """
        import os, time
        def on_job_end(job):
            open(f"in.{os.getpid()}", "w").close()
            time.sleep(600)
        def before_attempt(task, machine):
            task.env["SEEN"] = "yes"
        """,
        timeout_s=600,
    )

    async def scenario():
        hung = [asyncio.create_task(site.host.ask(end())) for _ in range(3 * AT_ONCE)]
        await asyncio.to_thread(until, lambda: len([*site.folder.glob("in.*")]) == AT_ONCE)
        assert (await site.host.ask(before())).amendment.env == {"SEEN": "yes"}
        assert not any(task.done() for task in hung)
        await site.host.close()
        assert all(answer.error for answer in await asyncio.gather(*hung))

    site.run(scenario())


def test_many_askers_share_a_few_processes_and_queueing_is_not_timed(site):
    site.start(
        """
        import os, time
        def on_submit(step):
            time.sleep(0.01)
            step.warn(f"{step.tasks} {os.getpid()}")
        """,
        timeout_s=2,
    )

    async def scenario():
        return await asyncio.gather(*(site.host.ask(submit(tasks=n)) for n in range(1000)))

    answers = site.run(scenario())
    assert {answer.error for answer in answers} == {None}
    numbers, processes = zip(*(answer.warnings[0].split() for answer in answers), strict=True)
    assert [*map(int, numbers)] == [*range(1000)]
    assert len(set(processes)) <= AT_ONCE


def test_a_stalled_server_does_not_blame_the_hook(site):
    site.start(
        """
        import os, time
        def on_submit(step):
            open("in", "w").close()
            while not os.path.exists("go"):
                time.sleep(0.01)
        """,
        timeout_s=2,
    )

    async def scenario():
        asking = asyncio.create_task(site.host.ask(submit()))
        await asyncio.to_thread(until, (site.folder / "in").exists)
        await asyncio.sleep(0.05)
        (site.folder / "go").touch()
        time.sleep(2.2)  # The stall itself.
        return await asking

    assert site.run(scenario()) == Answer()


def test_a_process_that_died_while_idle_is_replaced_quietly(site):
    site.start(SAYS_PID)
    first = int(site.ask(submit()).warnings[0])
    os.kill(first, signal.SIGKILL)
    until(lambda: not alive(first))
    assert int(site.ask(submit()).warnings[0]) != first


def test_idle_processes_end(site, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_S", 0.01)
    site.start(SAYS_PID)
    first = int(site.ask(submit()).warnings[0])
    site.run(asyncio.to_thread(until, lambda: not alive(first)))
    assert site.ask(submit()).error is None


def test_a_python_that_cannot_start_is_an_answer(site, monkeypatch):
    site.start("import os\ndef on_submit(step): os._exit(1)")
    site.ask(submit())
    for program in ("/bin/false", str(site.folder / "missing")):
        monkeypatch.setattr(sys, "executable", program)
        assert "no process for hooks could start" in site.ask(submit()).error


def test_every_notifier_runs_whatever_the_others_do(site):
    site.start(
        "def on_job_end(job): raise OSError('down')",
        "import os\ndef on_job_end(job): os._exit(9)",
        "def on_job_end(job): open('told', 'w').close()",
    )
    first, second = site.ask(end()).error.splitlines()
    assert first.endswith("hook.py:1: on_job_end raised OSError: down")
    assert second.endswith("hook2.py:2: on_job_end ended its process with exit code 9.")
    assert (site.folder / "told").exists()
