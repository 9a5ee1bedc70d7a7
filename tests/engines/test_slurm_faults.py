"""What a healthy Slurm will not show, from scripted commands."""

import asyncio
import os

import pytest

from rota.engines import commands
from rota.engines.guard import Guarded
from rota.engines.interface import BusyError, Element, Phase, RefusedError
from rota.engines.shell import OwnShell, UnreachableError
from rota.engines.slurm import Slurm
from rota.model.description import Cause, NodeShape, Unit
from tests.engines.driving import Driven, Scripted

JOB = Element("t")
FAILED = "sbatch: error: Batch job submission failed: "
POLICY = (
    f"{FAILED}Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)


@pytest.fixture
def slurm(scripted):
    return Driven("slurm", "/shared")


def row(state, reason="None", *, job=7, tasks="N/A", status=0, restarts=0, names="t|t"):
    return f"{job}|{tasks}|{state}|{status}|{restarts}|n1|{reason}|{names}\n"


@pytest.mark.parametrize(
    ("stdout", "native_id"),
    [
        ("7\n", "7"),
        ("7;east\n", "7;east"),
        ("Submitted batch job 7 on cluster east\n", "7;east"),
        ("Project 42 has 1000 hours left\n7\nThank you 2\n", "7"),
        ("Balance:\n1000\nSubmitted batch job 7\n", "7"),
    ],
)
def test_the_id_is_read_from_a_whole_line_of_stdout(slurm, scripted, stdout, native_id):
    scripted.says("sbatch", stdout, stderr="99\n")
    assert slurm.call("submit", slurm.submission()) == [native_id]


def test_an_adapter_that_trips_has_given_no_answer(slurm, monkeypatch):
    monkeypatch.setattr(Slurm, "_clusters", lambda _: {}["oops"])
    with pytest.raises(UnreachableError, match="KeyError"):
        asyncio.run(Guarded(Slurm(slurm.config, OwnShell())).observe([JOB]))


def test_the_cluster_that_took_a_job_is_the_one_asked_about_it(slurm, scripted):
    scripted.says("sbatch", "7;east\n")
    scripted.says("squeue", "CLUSTER: east\n" + row("RUNNING"))
    scripted.says("scancel")

    async def story():
        engine = Slurm(slurm.config, OwnShell())
        await engine.submit(slurm.submission(tag="t"))
        await engine.cancel([JOB])

    asyncio.run(story())
    assert scripted.calls("scancel") == ["--clusters=east --quiet 7"]
    restarted = Driven("slurm", "/shared", options={"clusters": "east"})
    assert restarted.call("observe", [JOB])[JOB].native_id == "7;east"
    with pytest.raises(RefusedError, match='cannot choose its own "clusters"'):
        restarted.submit(options={"clusters": "west"})


@pytest.mark.parametrize(
    ("stdout", "stderr", "status", "error"),
    [
        ("Your job will cost 12 units\n", "", 0, UnreachableError),
        ("12\n7\n", "", 0, UnreachableError),
        ("", f"{FAILED}Socket timed out on send/recv operation", 1, UnreachableError),
        ("", f"{FAILED}Unable to contact slurm controller (connect failure)", 1, UnreachableError),
        ("", "Segmentation fault", 139, UnreachableError),
        ("", f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{POLICY}", 1, BusyError),
        ("", f"sbatch: error: AssocGrpSubmitJobsLimit\n{POLICY}", 1, BusyError),
        ("", f"{FAILED}Resource temporarily unavailable", 1, BusyError),
        ("", f"sbatch: error: QOSMaxWallDurationPerJobLimit\n{POLICY}", 1, RefusedError),
        ("", f"sbatch: error: Name an account and try again\n{FAILED}Unspecified", 1, RefusedError),
    ],
)
def test_a_failed_submission_is_unknown_back_pressure_or_refused(
    slurm, scripted, stdout, stderr, status, error
):
    scripted.says("sbatch", stdout, stderr, status)
    with pytest.raises(error) as raised:
        slurm.submit()
    assert (stderr or stdout.strip()) in raised.value.cause
    assert len(scripted.calls("sbatch")) == 1


@pytest.mark.parametrize(("queue", "error"), [("5\n", BusyError), ("", RefusedError)])
def test_a_policy_that_names_no_limit_is_judged_by_the_queue(slurm, scripted, queue, error):
    scripted.says("sbatch", stderr=POLICY, status=1)
    scripted.says("squeue", queue)
    with pytest.raises(error, match="QOS policy"):
        slurm.submit()


def test_a_job_whose_sbatch_hung_is_found_and_so_is_its_double(slurm, scripted, monkeypatch):
    scripted.says("sbatch", then="sleep 600")
    with monkeypatch.context() as patch, pytest.raises(UnreachableError, match="sbatch gave no"):
        patch.setattr(commands, "TIMEOUT_S", 0.1)
        slurm.submit(tag="t")

    scripted.says("squeue", row("RUNNING") + row("COMPLETED", job=8) + row("PENDING", job=9))
    scripted.says("scancel")
    assert slurm.call("observe", [JOB])[JOB].native_id == "7"
    slurm.call("cancel", [JOB])
    assert scripted.calls("scancel") == ["--quiet 7 9"]


def test_one_query_finds_thousands_in_folded_rows_among_other_jobs(slurm, scripted):
    scripted.says(
        "squeue",
        "Welcome to the cluster\n"
        + row("PENDING", "JobArrayTaskLimit", tasks="[1,4-998:2%500]")
        + row("RUNNING", tasks="0")
        + row("RUNNING", job=8, names="my|own\njob|(null)")
        + row("PENDING", job=9, tasks="0-999", names="a|name|u"),
    )
    seen = slurm.call("observe", [Element(tag, n) for tag in "tuv" for n in range(1000)])
    assert sorted(n for tag, n in seen if tag == "t") == [0, 1, *range(4, 999, 2)]
    assert (len(seen), seen["u", 999].native_id) == (1500, "9_999")
    assert (len(scripted.calls("squeue")), scripted.calls("sacct")) == (1, [])
    assert "--clusters" not in scripted.calls("squeue")[0]


def test_each_state_has_its_phase_and_cause(slurm, scripted):
    pending, running, ended = Phase
    cases = [
        ("PENDING", "Resources", {}, pending, None),
        ("PENDING", "QOSMaxJobsPerUserLimit", {}, pending, None),
        ("PENDING", "ReqNodeNotAvail, Reserved for maintenance", {}, pending, None),
        ("PENDING", "QOSMaxCpuPerJobLimit", {}, pending, Cause.REFUSED),
        ("PENDING", "JobHeldAdmin", {}, pending, Cause.HELD),
        ("PENDING", "launch failed requeued held", {"restarts": 1}, pending, Cause.FAILED_TO_START),
        ("PENDING", "BeginTime", {"restarts": 1}, pending, Cause.PREEMPTED),
        ("COMPLETING", "None", {}, running, None),
        ("NEWLY_INVENTED", "None", {"status": "?"}, running, None),
        ("TIMEOUT", "TimeLimit", {}, ended, Cause.TIMEOUT),
        ("PREEMPTED", "None", {"status": 15}, ended, Cause.PREEMPTED),
        ("CANCELLED", "None", {"status": 15}, ended, Cause.REMOVED),
        ("OUT_OF_MEMORY", "OutOfMemory", {"status": 253}, ended, Cause.OUT_OF_MEMORY),
        ("FAILED", "RaisedSignal", {"status": 53}, ended, Cause.FAILED_TO_START),
        ("FAILED", "JobLaunchFailure", {"status": 9}, ended, None),
        ("FAILED", "NonZeroExitCode", {"status": 768}, ended, None),
    ]
    rows = (row(state, why, tasks=n, **more) for n, (state, why, more, _, _) in enumerate(cases))
    scripted.says("squeue", "".join(rows))
    elements = [Element("t", n) for n in range(len(cases))]
    seen = list(map(slurm.call("observe", elements).get, elements))
    assert [(one.phase, one.cause) for one in seen] == [case[3:] for case in cases]
    assert (seen[-2].reason, seen[-1].exit_code) == ("killed by SIGKILL", 3)


def test_a_forgotten_job_is_told_apart_from_a_controller_that_is_down(slurm, scripted):
    scripted.says("squeue")
    scripted.says("sacct", stderr="Slurm accounting storage is disabled", status=1)
    assert slurm.call("explain", [JOB]) == {}

    scripted.says("squeue", stderr="slurm_load_jobs error: Unable to contact slurm", status=1)
    for method in "observe", "explain", "cancel":
        with pytest.raises(UnreachableError, match="Unable to contact"):
            slurm.call(method, [JOB])


def test_accounts_explain_only_what_the_queue_has_forgotten(slurm, scripted):
    scripted.says("squeue", row("PENDING", tasks="0"))
    scripted.says(
        "sacct",
        "7_0|FAILED|1:0|n1|t\n7_1|TIMEOUT|0:0|n1|t\n7_1.batch|CANCELLED|0:15|n1|t\n"
        "7_[2-3%2]|CANCELLED by 1000|0:0|None assigned|t\n7_4|RUNNING|0:0|n1|t\n",
    )
    seen = slurm.call("explain", [Element("t", n) for n in range(6)])
    causes = {number: one.cause for (_, number), one in seen.items()}
    assert causes == {0: None, 1: Cause.TIMEOUT, 2: Cause.REMOVED, 3: Cause.REMOVED}
    assert seen["t", 2].reason == "CANCELLED by 1000"
    assert "--starttime=now-7days" in scripted.calls("sacct")[0]


def test_an_enclosing_job_leaves_no_variable_but_the_users_defaults_stay(
    slurm, scripted, monkeypatch
):
    kept = {"SLURM_CONF": "/etc/x", "SBATCH_ACCOUNT": "lab", "NOT_SLURM_": "1"}
    dropped = ("SLURM_MEM_PER_CPU", "SLURM_MEM_PER_NODE", "SLURMD_NODENAME", "SBATCH_PARTITION")
    for name, value in (kept | dict.fromkeys(dropped, "a b\nc")).items():
        monkeypatch.setenv(name, value)
    scripted.says("sbatch", "7\n")
    slurm.submit(options={"partition": "long"})
    environment = scripted.environment("sbatch")
    assert {name: environment.get(name) for name in kept} == kept
    assert not environment.keys() & dropped


def test_rotas_own_stand_ins_are_never_taken_for_slurm(slurm, scripted, tmp_path, monkeypatch):
    stand_ins = Scripted(tmp_path / "stand *ins")
    stand_ins.says("sbatch", "1\n")
    (stand_ins.folder / commands.STAND_INS).touch()
    scripted.says("sbatch", "7\n")
    monkeypatch.setenv("PATH", f"{stand_ins.folder}:{os.environ['PATH']}")
    assert slurm.call("submit", slurm.submission()) == ["7"]

    monkeypatch.setenv("PATH", str(stand_ins.folder))
    with pytest.raises(UnreachableError, match="sbatch is not found"):
        slurm.submit()
    assert stand_ins.calls("sbatch") == []


def test_a_mixed_site_is_described_with_each_node_counted_once(slurm, scripted):
    gpu = "mixed|8/24/0/32|256000|64000|gpu:a100:4(S:0,1),tmp:9G|gpu:a100:3(IDX:0-2),tmp:0"
    scripted.says(
        "sinfo",
        f"g1|gpu|up|2-00:00:00|5|{gpu}\ng1|all*|up|infinite|1|{gpu}\n"
        "c1|all*|up|infinite|1|drained*|0/0/16/16|64000|0|(null)|(null)\n"
        "c2|old|down|30:00|1|idle~|0/16/0/16|64000|0|(null)|gpu:0\n",
    )
    scripted.says("squeue", "gpu,all|PENDING|3-12%2\nall|RUNNING|N/A\n")
    described = slurm.call("describe")
    assert described.units["cpus"] == Unit(total=64, used=8, free=40)
    assert described.units["gpus"] == Unit(total=4, used=3, free=1)
    assert described.nodes == [
        NodeShape(count=2, cpus=16, mem_mib=64000),
        NodeShape(count=1, cpus=32, mem_mib=256000, gpus=4, gpu_type="a100"),
    ]
    assert [
        (q.name, q.default, q.open, q.max_time_s, q.waiting, q.running) for q in described.queues
    ] == [
        ("gpu", False, True, 172800, 10, 0),
        ("all", True, True, None, 10, 1),
        ("old", False, False, 1800, 0, 0),
    ]
