"""Resources, limits and retries, through the real command."""

import sys

# Over its limit, it waits to be caught, so that no test depends on when samples are taken.
HOG = """
import os, sys, time
mib = int(sys.argv[1])
data = b"x" * (mib << 20)
time.sleep(100 if 0 < int(os.environ["ROTA_MEM_MIB"]) < mib else 0.3)
"""


def outcomes(rota, task="last"):
    return [attempt["outcome"] for attempt in rota.json("tasks", task)[0]["attempts"]]


def peak(attempts):
    """The most that ran at once."""
    edges = sorted([(a["started"], 1) for a in attempts] + [(a["finished"], -1) for a in attempts])
    return max(sum(change for _, change in edges[: at + 1]) for at in range(len(edges)))


def attempts_of(rota, job):
    return [attempt for task in rota.json("tasks", job) for attempt in task["attempts"]]


def test_short_tasks_never_exceed_the_cpus_or_their_limit(rota):
    rota.configure("[providers.local]\ncpus = 4\n")
    free, limited = (rota.submit(*j, "--array", "1-300", "--", "true") for j in ((), ("-j", "2")))
    rota("wait", free, limited)
    assert peak(attempts_of(rota, free) + attempts_of(rota, limited)) == 4
    assert peak(attempts_of(rota, limited)) <= 2


def test_no_gpu_is_ever_given_to_two_tasks_at_once(rota):
    rota.configure('[providers.local]\ncpus = 4\ngpus = ["0", "1"]\n')
    claim = 'set -C; : > "gpu.$CUDA_VISIBLE_DEVICES" && rm "gpu.$CUDA_VISIBLE_DEVICES"'
    rota("run", "--gpus", "1", "--array", "1-200", "--wrap", claim)
    assert {tuple(attempt["gpus"]) for attempt in attempts_of(rota, "last")} == {("0",), ("1",)}
    assert rota("run", "--wrap", 'echo "[$CUDA_VISIBLE_DEVICES]"').stdout == "[]\n"


def test_a_retry_after_running_out_of_memory_asks_for_more_and_says_so(rota):
    rota("run", "--mem", "100M", "--retries", "1", "--", sys.executable, "-c", HOG, "150")
    assert outcomes(rota) == ["out_of_memory", "succeeded"]
    assert "mem 100M -> 200M" in rota("show", "last:0").stdout


def test_auto_sizes_follow_an_earlier_job_and_grow_when_wrong(rota):
    rota.write("hog.py", HOG)
    path = rota.write(
        "job.yaml",
        f"params: {{mib: 20}}\nsteps:\n"
        f"  fit: {{run: [{sys.executable}, hog.py, $mib], mem: auto}}\n",
    )
    rota("run", path)
    assert rota.json("tasks", "last")[0]["mem_mib"] is None
    rota("run", path, "--param", "mib=150")
    assert outcomes(rota) == ["out_of_memory", "succeeded"]


def test_a_task_checkpoints_before_its_time_is_up_and_carries_on(rota):
    path = rota.write(
        "job.yaml",
        """
steps:
  train:
    time: 1m
    checkpoint: {signal: USR1, before: 57s, exit_code: 85}
    run: |
      if [ -e saved ]; then echo resumed; exit; fi
      trap 'touch saved; exit 85' USR1
      while :; do sleep 0.05 & wait; done
""",
    )
    assert rota("run", path).stdout == "resumed\n"
    assert outcomes(rota) == ["checkpointed", "succeeded"]


def test_retry_revives_the_jobs_that_a_failure_skipped(rota):
    first = rota.submit("--", "test", "-e", "mended")
    second = rota.submit("--dependency", f"afterok:{first}", "--", "true")
    third = rota.submit("--dependency", f"afterok:{second}", "--", "echo", "third")
    rota("wait", third, expect=1)
    assert f"job {second} had to succeed" in rota("why", third).stdout
    rota.write("mended", "")
    rota("retry", first)
    rota("wait", third)
    assert rota("logs", third).stdout == "third\n"


def test_retry_leaves_alone_what_the_user_cancelled(rota):
    job = rota.submit("--hold", "--array", "0-2", "--wrap", '[ "$ROTA_INDEX" = 0 -o -e mended ]')
    rota("cancel", f"{job}:2")
    rota("release", job)
    rota("wait", job, expect=1)
    rota.write("mended", "")
    rota("retry", job)
    rota("wait", job, expect=1)
    tasks = rota.json("tasks", job)
    assert [(t["state"], len(t["attempts"])) for t in tasks] == [
        ("succeeded", 1),
        ("succeeded", 2),
        ("cancelled", 0),
    ]


def test_max_fails_stops_a_broken_sweep_and_retry_resumes_it(rota):
    rota("run", "--max-fails", "3", "--array", "1-200", "--", "test", "-e", "mended", expect=1)
    assert rota.json("status")[0]["counts"]["cancelled"] >= 190
    assert "max_fails" in rota("why").stdout
    rota.write("mended", "")
    rota("retry", "last")
    rota("wait", "last")


def test_a_bad_machine_is_benched_for_all_to_see(rota):
    rota.configure(
        '[providers.local]\ncpus = 1\ngpus = ["bad"]\n'
        '[providers.spare]\nengine = "local"\ncpus = 1\ngpus = ["good"]\n'
    )
    path = rota.write(
        "job.yaml",
        "steps:\n  work:\n    gpus: 1\n    retries: {attempts: 1, elsewhere: true}\n"
        '    run: test "$CUDA_VISIBLE_DEVICES" = good\n',
    )
    for _ in range(3):
        rota("run", path)
    assert {p["name"]: p["state"] for p in rota.json("providers")} == {
        "local": "benched",
        "spare": "ready",
    }
    assert rota.json("why", rota.submit("--provider", "local", "--", "true"))["reason"] == "benched"


def test_bytes_that_are_not_text_in_a_failure_stop_nothing(rota):
    script = rota.work / "odd"
    script.write_bytes(b"#!/opt/caf\xe9/sh\n")
    script.chmod(0o755)
    rota("run", "--", script, expect=1)
    assert outcomes(rota) == ["launch_error"]
    rota("run", "--", "true")


NVIDIA_SMI = """#!/bin/sh
case $1 in
--query-gpu=*) echo "0, GPU-aa, 81559, $(cat {folder}/used), 580.1, 9.0, NVIDIA H100 80GB HBM3" ;;
*) cat {folder}/users ;;
esac
"""


def test_a_detected_gpu_is_offered_only_once_a_stranger_has_left_it(rota):
    rota.configure("")
    rota.write("bin/nvidia-smi", NVIDIA_SMI.format(folder=rota.work)).chmod(0o755)
    rota.env["PATH"] = f"{rota.work}/bin:{rota.env['PATH']}"
    rota.env.pop("CUDA_VISIBLE_DEVICES", None)
    rota.write("used", "9000")
    rota.write("users", "GPU-aa, 1\n")
    job = rota.submit("--gpu-type", "h100", "--wrap", 'echo "$CUDA_VISIBLE_DEVICES"')
    assert "a process outside rota is using GPU 0" in rota("why", job).stdout
    rota.write("used", "0")
    rota.write("users", "")
    rota("wait", job)
    assert rota("logs", job).stdout == "0\n"
