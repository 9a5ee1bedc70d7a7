import subprocess

import pytest

from tests.support import needs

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
    assert offers(rota, "re") == ["release", "retry"]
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
