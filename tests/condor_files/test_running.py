"""Submit files and DAGs, run to their end with the real command."""

import http.server
import os
import threading
from functools import partial

import pytest

from tests.support.rota import Rota
from tests.support.waiting import until


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("condor")
    driver = Rota(folder / "home", folder)
    driver.configure("[providers.local]\ncpus = 4\ngpus = []\n")
    yield driver
    driver.close()


@pytest.fixture
def rota(shared, tmp_path):
    shared.work = tmp_path
    return shared


def script(rota, name, text):
    rota.write(name, f"#!/bin/sh\n{text}\n").chmod(0o755)


def read(rota, name):
    return (rota.work / name).read_text()


def states(rota):
    return {task["id"].split("/")[1]: task["state"] for task in rota.json("tasks", "last")}


def test_a_sweep_runs_in_place_with_its_arguments_environment_and_streams(rota):
    script(rota, "bin/show", 'printf "[%s]" "$@" "$WHO" "${SECRET-none}" "$(cat)"; echo bad >&2')
    for name in "ab":
        rota.write(f"{name}/in.txt", f"from {name}")
    rota.write("list.txt", "a, $(touch x); `id`\r\nb, two words\r\n\r\n")
    rota.write(
        "job.sub",
        """executable = bin/show
        arguments = "$$([$(Process) + 1]) '$(text)' $$(Name)"
        environment = "WHO='$(Cluster) $(folder)'"
        initialdir = $(folder)
        input = in.txt
        output = out.txt
        error = logs/$(Process).err
        queue folder, text from list.txt""",
    )
    job = rota.submit("job.sub", env={"SECRET": "s"})
    rota("wait", job)
    host = os.uname().nodename
    assert read(rota, "a/out.txt") == f"[1][$(touch x); `id`][{host}][{job} a][none][from a]"
    assert read(rota, "b/out.txt") == f"[2][two words][{host}][{job} b][none][from b]"
    assert read(rota, "b/logs/1.err") == "bad\n"


def test_files_are_transferred_through_a_flat_scratch_folder(rota):
    rota.write("served/web.txt", "web")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=rota.work / "served")
    for name in ("data/deep/a.txt", "data/tree/b.txt", "data/loose/c.txt", "undeclared.txt"):
        rota.write(name, name)
    rota.write(  # HTCondor makes it executable.
        "bin/run.sh",
        """#!/bin/sh
        [ "$PWD" = "$_CONDOR_SCRATCH_DIR" ] || exit 9
        found=$(find . -type f ! -name '.*' | sort); echo $found > seen.txt
        mkdir kept left; echo $1 | tee kept/k.$1 kept/special left/l new.$1 >> c.txt""",
    )
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            rota.write(
                "job.sub",
                f"""executable = bin/run.sh
                arguments = $(Process)
                url = http://127.0.0.1:{server.server_port}/web.txt
                transfer_input_files = data/deep/a.txt, data/tree, data/loose/, $(url)
                transfer_output_remaps = "seen.txt = results/seen $(Process); kept/special = s"
                queue
                transfer_output_files = seen.txt, kept
                queue 2""",
            )
            before = set(rota.work.rglob("*"))
            rota("run", "job.sub")
            made = {str(p.relative_to(rota.work)) for p in set(rota.work.rglob("*")) - before}
            (rota.work / "results/seen 1").write_text("stale")
            rota("run", "job.sub")  # Nothing is ever up to date.
        finally:
            server.shutdown()
    assert read(rota, "results/seen 1") == "./a.txt ./c.txt ./run.sh ./tree/b.txt ./web.txt\n"
    assert sorted(name for name in made if not name.startswith(".rota")) == [
        *("c.txt", "kept", "kept/k.1", "kept/k.2", "new.0", "results"),
        *("results/seen 0", "results/seen 1", "results/seen 2", "s"),
    ]
    assert read(rota, "data/loose/c.txt") == "data/loose/c.txt"


def test_exit_codes_retry_succeed_and_checkpoint_as_the_file_says(rota):
    script(rota, "exit.sh", 'shift $((ROTA_ATTEMPT - 1)); exit "$1"')
    script(rota, "count.sh", "echo x >> n; wc -l < n; [ $(wc -l < n) = 3 ] || exit 85")
    script(rota, "pre.sh", 'echo "$1" > n')
    rota.write(
        "job.sub",
        """executable = exit.sh
        max_retries = 3
        retry_until = ExitCode > 6
        success_exit_code = $(good:0)
        queue arguments from (
          1 2 0
          1 7 0
        )
        good = 4
        arguments = 0 4
        queue
        good = 0
        max_retries = 0
        arguments = 0
        transfer_output_files = absent
        queue
        executable = count.sh
        checkpoint_exit_code = 85
        transfer_input_files = pre.sh
        +PreCmd = "pre.sh"
        +PreArguments = "'one word'"
        transfer_output_files = n
        output = counts
        queue""",
    )
    rota("run", "job.sub", expect=1)
    codes = [[one["exit_code"] for one in task["attempts"]] for task in rota.json("tasks", "last")]
    assert codes == [[1, 2, 0], [1, 7], [1, 0], [1], [0]]
    assert (read(rota, "counts"), read(rota, "n")) == ("2\n3\n", "one word\nx\nx\n")


def test_a_checkpoint_outlasts_its_attempt(rota):
    script(
        rota,
        "run.sh",
        "echo $ROTA_ATTEMPT >> n; case $(xargs < n) in 1) exit 85;; '1 1') exit 1; esac",
    )
    rota.write(
        "job.sub",
        "executable = run.sh\nshould_transfer_files = YES\ncheckpoint_exit_code = 85\n"
        "transfer_checkpoint_files = n\nmax_retries = 1\nqueue",
    )
    rota("run", "job.sub")
    assert read(rota, "n") == "1\n2\n"
    assert not list(rota.work.glob(".rota/checkpoints/*/*"))


SUBMIT = "executable = /bin/sh\narguments = \"-c '$(do)'\"\noutput = $(JOB).out\nqueue $(n:1)"


def test_whichever_part_of_a_node_runs_last_decides(rota):
    script(rota, "note", 'code=$1; shift; echo "$@" >> notes.$1; exit $code')
    script(rota, "third", 'echo "$@" >> notes.Again; [ $1 = 2 ]')
    script(rota, "later", "[ -e deferred ] || { touch deferred; exit 4; }; echo ready")
    rota.write("x.sub", SUBMIT)
    rota.write("Skipped.out", "from before")
    rota.write(
        "x.dag",
        """JOB Excused x.sub
        JOB Blamed x.sub
        JOB Stopped x.sub
        JOB Skipped x.sub
        JOB Again x.sub
        JOB Final x.sub
        JOB Many x.sub
        JOB Idle absent.sub NOOP
        JOB Next x.sub
        JOB Orphan x.sub
        VARS ALL_NODES do="echo ran $(RETRY)"
        VARS Excused do="kill -9 $(DOLLAR)$(DOLLAR)"
        VARS Final do="exit 3"
        VARS Many do="exit $INT(code)" code="$(Process) * 5" n="2"
        SCRIPT POST Excused note 0 $JOB $RETURN $PRE_SCRIPT_RETURN a$JOB
        SCRIPT POST Blamed note 1 $JOB $return
        SCRIPT PRE Stopped note 2 $JOB pre
        SCRIPT POST Stopped note 0 $JOB post
        SCRIPT PRE Skipped note 2 $JOB pre
        SCRIPT POST Skipped note 0 $JOB post
        PRE_SKIP Skipped 2
        SCRIPT PRE Again note 0 $JOB pre
        SCRIPT POST Again third $RETRY $MAX_RETRIES
        RETRY Again 4
        RETRY Final 4 UNLESS-EXIT 3
        SCRIPT PRE Many note 0 $JOB pre
        SCRIPT POST Many note 0 $JOB $RETURN $JOB_COUNT
        SCRIPT DEFER 4 0 DEBUG idle.log ALL PRE Idle later
        PARENT Excused Skipped Again Many Idle CHILD Next
        PARENT Blamed CHILD Orphan""",
    )
    rota("run", "x.dag", expect=1)
    assert {task: state for task, state in states(rota).items() if state != "succeeded"} == {
        **dict.fromkeys(("Blamed:0", "Stopped:0", "Final:0"), "failed"),
        "Orphan:0": "skipped",
    }
    assert {
        path.suffix[1:]: path.read_text().splitlines() for path in rota.work.glob("notes.*")
    } == {
        "Excused": ["Excused -9 -1 a$JOB"],
        "Blamed": ["Blamed 0"],
        "Stopped": ["Stopped pre"],
        "Skipped": ["Skipped pre"],
        "Again": ["Again pre", "0 4", "Again pre", "1 4", "Again pre", "2 4"],
        "Many": ["Many pre", "Many 5 2"],
    }
    outputs = [read(rota, name) for name in ("Again.out", "Skipped.out", "idle.log", "Next.out")]
    assert outputs == ["ran 2\n", "from before", "ready\n", "ran 0\n"]
    assert len(rota.json("tasks", "last/Final")[0]["attempts"]) == 1


def test_categories_throttle_across_splices_and_the_final_node_hears_of_success(rota):
    alone = "mkdir ../lock && sleep 0.05 && rmdir ../lock"
    rota.write("in/x.sub", SUBMIT)
    rota.write(
        "in/x.dag",
        f'JOB A x.sub\nJOB B x.sub\nVARS ALL_NODES do="{alone}"\nCATEGORY ALL_NODES +db',
    )
    rota.write("sub.dag", "SPLICE One x.dag DIR in\nSPLICE Two x.dag DIR in\nMAXJOBS +db 1")
    rota.write(
        "x.dag",
        'SUBDAG EXTERNAL S sub.dag\nFINAL F in/x.sub\nVARS F do="echo $(DAG_STATUS); ls in"',
    )
    rota("run", "x.dag")
    listed = [f"S+{splice}+{node}.out" for splice in ("One", "Two") for node in "AB"]
    assert read(rota, "F.out").split()[:5] == ["0", *listed]


def test_a_sub_dag_is_retried_where_it_failed_and_its_post_script_decides(rota):
    script(rota, "note", 'echo "$1 $2" >> notes; [ "$1" = Excused ] || exit "$2"')
    rota.write("x.sub", SUBMIT)
    rota.write("flaky.dag", 'JOB A x.sub\nVARS A do="[ $(RETRY) = 1 ]"')
    rota.write("bad.dag", 'JOB A x.sub\nVARS A do="[ -e mended ]"')
    rota.write(
        "x.dag",
        """SUBDAG EXTERNAL Flaky flaky.dag
        SUBDAG EXTERNAL Excused bad.dag
        SUBDAG EXTERNAL Blamed bad.dag
        SUBDAG EXTERNAL Last bad.dag
        RETRY Flaky 1
        SCRIPT POST Excused note $JOB $RETURN
        SCRIPT POST Blamed note $JOB $RETURN
        SCRIPT POST Last note $JOB $RETURN
        PARENT Flaky Excused CHILD Blamed
        PARENT Blamed CHILD Last""",
    )
    rota("run", "x.dag", expect=1)
    assert read(rota, "notes").splitlines() == ["Excused 1", "Blamed 1"]
    rota.write("mended", "")
    rota("retry", "last")
    rota("wait", "last")
    assert read(rota, "notes").splitlines()[-2:] == ["Blamed 0", "Last 0"]


def test_an_abort_stops_running_nodes_and_then_the_final_node_runs(rota):
    script(rota, "note", "touch post")
    rota.write("x.sub", SUBMIT)
    rota.write(
        "x.dag",
        """JOB Slow x.sub
        JOB Bad x.sub
        FINAL F x.sub
        VARS Slow do="touch started; exec sleep 600"
        SCRIPT POST Slow note
        VARS Bad do="until [ -e go ]; do sleep 0.02; done; exit 7"
        RETRY Bad 5
        ABORT-DAG-ON Bad 7
        VARS F do="echo $(DAG_STATUS)" """,
    )
    job = rota.submit("x.dag")
    until((rota.work / "started").exists, "the slow node to start")
    rota.write("go", "")
    rota("wait", job, expect=1)
    found = states(rota)
    assert (found["Slow:0"], found["Bad:0"], read(rota, "F.out")) == ("cancelled", "failed", "2\n")
    assert not (rota.work / "post").exists()
    assert "aborted" in rota("why", f"{job}/Slow:0").stdout


def test_a_jobs_own_retries_come_within_one_try_of_its_node(rota):
    script(rota, "note", 'echo "post $1" >> log; exit $1')
    rota.write("d/in", "")
    rota.write(
        "x.dag",
        f"""NODE A {{
            executable = /bin/sh
            arguments = "-c 'mkdir once && echo $(RETRY) >> {rota.work}/log; exit 1'"
            initialdir = d
            transfer_input_files = in
            max_retries = 1
        }}
        SCRIPT POST A note $RETURN
        RETRY A 1""",
    )
    rota("run", "x.dag", expect=1)
    assert read(rota, "log").splitlines() == ["0", "0", "post 1", "1", "1", "post 1"]
