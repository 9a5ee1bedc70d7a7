"""What every adapter does, against its real engine."""

import os
import pwd
from pathlib import Path

import pytest

from rota.engines import commands
from rota.engines.interface import Element, Phase
from rota.engines.shell import UnreachableError
from rota.model.description import Cause
from tests.engines.driving import caused, ended
from tests.support.looking import asking
from tests.support.waiting import alive, until

AWKWARD = [
    "two\nlines\r\n#PBS -q nowhere\n#SBATCH --hold\nqueue 5",
    """it's "quoted" \\ \\n \\0101""",
    "$HOME $(touch x) $$(Name) $(Process) ${NOMAD_JOB_ID} %j %{if} `id`",
    "é\udcff",
    "",
    "x" * 50_000,
]


def test_an_array_runs_once_each_and_its_text_arrives_as_written(cluster, engine):
    folder = cluster.folder() / """a %j $(x) ${y} 'b" é#"""
    folder.mkdir()
    folder.chmod(0o777)
    engine.folder = str(folder)
    script = (
        'printf "%s|" "$(id -un)" "$PWD" "$A" "$@"; echo "to $ROTA_ELEMENT" >&2; exit $ROTA_ELEMENT'
    )
    submission = engine.submission(
        ["sh", "-c", script, "sh", *AWKWARD], count=2, env={"A": AWKWARD[0]}, mem_mib=64, time_s=300
    )
    native_ids = engine.call("submit", submission)
    missing = engine.submit(["no-such-program"])

    seen = engine.until(submission.elements, ended)
    assert [one.native_id for one in seen] == native_ids
    assert [(one.exit_code, one.cause) for one in seen] == [(0, None), (1, None)]
    assert all(one.host for one in seen)
    account = engine.call("describe").account or pwd.getpwuid(os.geteuid()).pw_name
    for element in submission.elements:
        assert engine.stdout(element).split("|") == [account, str(folder), AWKWARD[0], *AWKWARD, ""]
        assert engine.stderr(element) == f"to {element.number}\n"

    assert engine.until(missing, ended)[0].cause is Cause.FAILED_TO_START
    assert "no-such-program" in engine.stderr(missing[0])
    assert engine.call("explain", [Element("never-sent"), Element(submission.tag, 2)]) == {}
    engine.call("purge", [*submission.elements, *missing])
    until(lambda: not cluster.jobs(), "an empty queue")


def test_jobs_are_counted_removed_and_cancelled_singly(cluster, engine):
    assert {(n.count, n.cpus, n.mem_mib) for n in engine.call("describe").nodes} == {(2, 4, 4096)}
    sleeper = ["sh", "-c", "echo $$ >pid.$ROTA_ELEMENT; exec sleep 600"]
    (removed, cancelled, kept), seen = engine.started(sleeper, count=3, cpus=2, mem_mib=512)
    waiting = engine.submit(cpus=4)
    impossible = engine.submit(cpus=64)

    (never,) = engine.until(impossible, caused)
    assert never.cause is Cause.REFUSED
    assert never.reason
    (queued,) = engine.call("explain", waiting).values()
    assert (queued.phase, queued.cause) == (Phase.PENDING, None)
    described = asking(lambda: (d := engine.call("describe")).units["cpus"].used == 6 and d)
    assert (described.units["cpus"].total, described.units["cpus"].free) == (8, 2)
    assert described.units["mem_mib"].used == 3 * 512
    assert sum(queue.default for queue in described.queues) == 1

    engine.call("cancel", [*waiting, *impossible, cancelled])
    cluster.remove(seen[0].native_id)
    assert engine.until([removed], ended)[0].cause is Cause.REMOVED
    assert engine.call("observe", [kept])[kept].phase is Phase.RUNNING

    pids = [int(Path(engine.folder, f"pid.{n}").read_text()) for n in range(3)]
    for _ in range(2):
        engine.call("cancel", [removed, cancelled, kept, *waiting, Element("never-sent")])
    until(lambda: not any(map(alive, pids)), "their processes to end")
    until(lambda: not cluster.jobs(), "an empty queue")


def test_a_silent_controller_means_unknown_and_costs_no_job(cluster, engine, monkeypatch):
    running, _ = engine.started()
    unanswered = engine.submission(["true"])
    with cluster.paused(), monkeypatch.context() as patch:
        patch.setattr(commands, "TIMEOUT_S", 0.4)
        for call in ("observe", running), ("submit", unanswered), ("describe",):
            with pytest.raises(UnreachableError):
                engine.call(*call)
    (seen,) = engine.call("observe", running).values()
    assert (seen.phase, seen.cause) == (Phase.RUNNING, None)
