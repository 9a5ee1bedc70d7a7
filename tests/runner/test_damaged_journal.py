"""What a server makes of a journal that it cannot read to the end."""

import os
import signal

import pytest

from tests.support.waiting import alive, until

GATED = 'echo >> "ran.$ROTA_INDEX"; until [ -e "go.$ROTA_INDEX" ]; do sleep 0.02; done'


@pytest.mark.parametrize(
    ("spoilt", "runner_lives"), [(b'"succeedeD"', False), (b'"succeeded\0', True)]
)
def test_every_rerun_is_explained_by_a_lost_attempt(rota, spoilt, runner_lives):
    job = rota.submit("--array", "0-1", "--wrap", GATED)
    until(lambda: rota.json("status", job)[0]["counts"].get("running") == 2)
    runner = rota.json("providers")[0]["runner_pid"]
    rota("server", "stop")
    rota.write("go.0", "")
    [segment] = rota.home.glob("runners/*/journal/*")
    until(lambda: b"released" in segment.read_bytes(), "the first task's end")
    with segment.open("r+b") as file:
        file.seek(segment.read_bytes().index(b'"succeeded"'))
        file.write(spoilt)

    if runner_lives:
        until(lambda: "damaged" in (rota.json("providers")[0]["message"] or ""))
    else:
        os.kill(runner, signal.SIGKILL)
        until(lambda: not alive(runner))
    rota.write("go.1", "")
    rota("wait", job)

    for task in rota.json("tasks", job):
        assert [attempt["outcome"] for attempt in task["attempts"]] == ["lost", "succeeded"]
        assert (rota.work / f"ran.{task['index']}").read_text() == "\n\n"
