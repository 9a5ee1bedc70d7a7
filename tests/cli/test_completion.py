import os
import select
import subprocess

import pytest

from tests.support import needs
from tests.support.waiting import until

BASH = """
eval "$(rota completion bash)"
COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
_rota_completion rota
printf '%s\\n' "${COMPREPLY[@]}"
"""


def offers(rota, *words):
    done = subprocess.run(
        [needs.program("bash"), "-c", BASH, "bash", "rota", *words],
        env=rota.env,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stderr == ""
    return done.stdout.split()


def test_commands_options_and_states_complete(rota):
    assert offers(rota, "re") == ["release", "retry", "report", "resume"]
    assert offers(rota, "logs", "--f") == ["--follow"]
    assert offers(rota, "tasks", "--state", "s") == ["succeeded", "skipped"]


def test_completing_never_starts_a_server(rota):
    assert offers(rota, "cancel", "") == []
    assert rota.processes() == []


def test_jobs_and_steps_complete(rota, pipeline):
    rota.submit("--hold", pipeline)
    assert offers(rota, "cancel", "") == ["1", "last"]
    assert offers(rota, "status", "sa") == ["samples"]
    assert offers(rota, "why", "1/") == ["1/check", "1/report"]
    assert offers(rota, "why", "9/") == []


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script_that_calls_back(rota, shell):
    assert f"_ROTA_COMPLETE={shell}_complete" in rota("completion", shell).stdout


@pytest.mark.parametrize("typed", ["run", "submit -c 2", "plan --rules", "run -- cat"])
def test_files_complete_in_a_real_shell(rota, typed):
    rota.write("s.yaml", "")
    start = rota.write("rc", 'eval "$(rota completion bash)"; PS1="ready> "')
    bash = [needs.program("bash"), "--rcfile", start, "-i"]
    master, slave = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    env = rota.env | {"HISTFILE": "", "INPUTRC": os.devnull}
    screen = bytearray()

    def shows(text):
        while select.select([master], [], [], 0)[0]:
            screen.extend(os.read(master, 4096))
        return text in screen

    with subprocess.Popen(bash, cwd=rota.work, env=env, start_new_session=True, **streams) as shell:
        try:
            until(lambda: shows(b"ready> "), "a prompt")
            os.write(master, f"rota {typed} s.\t".encode())
            until(lambda: shows(b"s.yaml"), "the file's name")
        finally:
            shell.kill()
            os.close(master)
            os.close(slave)
