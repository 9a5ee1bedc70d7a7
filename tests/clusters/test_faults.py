"""What a healthy cluster will not show, scripted in front of a real Slurm."""

import stat

import pytest

from tests.clusters.lab import PYTHON
from tests.support import accounts
from tests.support.clusters import only
from tests.support.looking import asking

pytestmark = pytest.mark.parametrize("cluster", only("slurm"), indirect=True)

TIMED_OUT = "echo 'error: Socket timed out on send/recv operation' >&2; exit 1"


def test_an_engine_that_fails_or_lists_nothing_costs_no_task(usual):
    lab = usual
    job = lab.submit("--wrap", lab.gated("task"))
    lab.await_start("task")

    lab.tap.spoil("squeue", TIMED_OUT)
    asking(lambda: "timed out" in (lab.provider().message or ""), "the cause to show")

    lab.tap.spoil("squeue", "exit 0")
    lab.tap.spoil("sbatch", f'rm "$0.fault"; {TIMED_OUT}')
    swallowed = lab.submit("--wrap", "echo $ROTA_ATTEMPT >> swallowed.starts")
    # This takes as long as an unlisted job is given, so the first has been unlisted for longer.
    lab.await_start("swallowed")
    lab.tap.spoil("squeue", "")
    lab.open("task")
    assert lab.finish(job, swallowed) == {"succeeded"}
    assert lab.starts("task") == lab.starts("swallowed") == ["1"]
    lab.await_nothing_left()


def test_a_sites_limits_slow_work_down_and_fail_none_of_it(usual):
    lab = usual
    lab.tap.spoil(
        "sbatch",
        """
        script=$(cat)
        refuse() {
            printf 'sbatch: error: %s\\n' "$1" "Batch job submission failed: $2" >&2
            exit 1
        }
        policy='Job violates accounting/QOS policy (job submit limit, user size and/or time limits)'
        case $script in
            *--time=00:06*) refuse QOSMaxWallDurationPerJobLimit "$policy" ;;
            *--array=0-[2-9]*) refuse QOSMaxSubmitJobPerUserLimit "$policy" ;;
        esac
        exec <<END
$script
END
        """,
    )
    # Five minutes is allowed, and the room for the runner is not.
    jobs = [lab.submit("-t", "5m", "--", "true"), lab.submit("--array", "1-3", "--", "true")]
    assert lab.finish(*jobs) == {"succeeded"}
    assert [attempt.number for job in jobs for attempt in lab.attempts(job)] == [1] * 4
    lab.await_nothing_left()


def test_work_stuck_in_the_queue_moves_and_a_removed_provider_finishes_what_it_holds(lab):
    def configure(hpc):
        lab.use(lab.table("hpc", hpc), local="cpus = 1\ngpus = []")

    configure("")
    blocker = lab.submit("--provider", "local", "--wrap", lab.gated("blocker"))
    running = lab.submit("--provider", "hpc", "--wrap", lab.gated("running"))
    stuck = lab.submit("--option", "begin=now+1hour", "--", "true")
    lab.native_id(stuck)
    lab.open("blocker")
    assert lab.finish(blocker, stuck) == {"succeeded"}
    assert [attempt.provider for attempt in lab.attempts(stuck)] == ["local"]

    lab.await_start("running")
    configure("enabled = false")
    lab("server", "restart")
    lab.open("running")
    assert lab.finish(running) == {"succeeded"}
    assert lab.starts("running") == ["1"]
    lab.await_nothing_left()


def test_under_a_root_server_each_account_submits_as_itself_from_its_own_folder(cluster):
    folder = cluster.folder() / "made-by-root"
    provider = f'engine = "slurm"\ndir = "{folder}"\npython = "{PYTHON}"\npoll = "1s"'
    with accounts.Lab("", f"[providers.hpc]\n{provider}\n") as lab:
        users = {name: lab.user(name) for name in ("ana", "ben")}
        script = "id -un; squeue -h -j $SLURM_JOB_ID -o %u"
        jobs = {n: user.submit("--provider", "hpc", "--wrap", script) for n, user in users.items()}
        for name, user in users.items():
            account = accounts.account(name)
            user("wait", jobs[name])
            assert user("logs", jobs[name]).stdout.split() == [account.name] * 2
            made = (folder / account.name).stat()
            assert (made.st_uid, stat.S_IMODE(made.st_mode)) == (account.uid, 0o700)
