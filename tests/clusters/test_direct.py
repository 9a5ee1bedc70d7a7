"""Direct mode on each real engine, through the real command."""

import time

import pytest

from tests.clusters.lab import asking
from tests.relay.driver import python39
from tests.support.clusters import only
from tests.support.waiting import until

PIPELINE = """
params: {n: [1, 2, 3]}
steps:
  good: {each: n, run: 'echo "out $n"; echo "err $n" >&2'}
  after_good: {after: good, run: [printf, '%s|', "it's", 'a "b"', '$$HOME']}
  bad: {run: 'echo so far; exit 3'}
  after_bad: {after: bad, run: [echo, never]}
  slow: {run: 'echo started; sleep 600', time: 1s, mem: 100M}
  flaky: {run: 'echo "try $ROTA_ATTEMPT"; [ $ROTA_ATTEMPT = 2 ]', retries: 1}
  endless: {run: 'echo waiting; touch "began.$ROTA_JOB"; exec sleep 600'}
"""


def account_of(lab, job):
    """All that must be the same wherever it ran."""
    ends = {
        task["id"].partition("/")[2]: (
            task["state"],
            [(attempt["outcome"], attempt["exit_code"]) for attempt in task["attempts"]],
        )
        for task in lab.json("tasks", job)
    }
    logs = (
        lab("logs", job),
        lab("logs", "--stderr", job),
        lab("logs", "--attempt", 1, f"{job}/flaky"),
    )
    return ends, [(log.stdout + log.stderr).replace(f"{job}/", "") for log in logs]


def test_a_pipeline_ends_as_it_does_locally_and_leaves_nothing_behind(lab):
    lab.use(local=True)
    lab.write("job.yaml", PIPELINE)
    jobs = here, there = [lab.submit("--provider", name, "job.yaml") for name in ("local", "hpc")]
    for job in jobs:
        until((lab.work / f"began.{job}").exists, "the endless task", 120)
        lab("cancel", f"{job}/endless")
    lab("wait", *jobs, expect=1)

    ends, logs = account_of(lab, there)
    assert (ends, logs) == account_of(lab, here)
    assert [ends[f"{step}:0"][0] for step in ("after_good", "slow", "flaky", "endless")] == [
        *("succeeded", "failed", "succeeded", "cancelled")
    ]
    assert 'it\'s|a "b"|$HOME|' in logs[0]
    allocations = lab.json("allocs", f"{there}/good")
    assert {one["provider"] for one in allocations} == {"hpc"}
    assert len({one["native_id"] for one in allocations}) == 3
    lab.await_nothing_left()

    provider = lab.provider()
    assert (provider["kind"], provider["state"]) == ("queuing_system", "ready")
    assert provider["units"]["cpus"]["total"] == 8


def test_waiting_jobs_cost_one_query_a_poll_and_what_can_never_run_is_explained(lab):
    lab.use("max_jobs = 6")
    hogs = lab.submit("--array", "1-20", "-c", 3, "--wrap", lab.gated("hog"))
    lab.await_start("hog", 2)
    if lab.cluster.engine != "nomad":  # Which has no arrays.
        assert lab.tap.count("submit") == 1
    assert len(lab.cluster.jobs()) == 6

    began, queries, descriptions = time.monotonic(), *map(lab.tap.count, ("query", "describe"))
    until(lambda: lab.tap.count("query") >= queries + 3, "three polls")
    # A description, and the one look at why jobs wait, may each have listed the queue too.
    extra = lab.tap.count("describe") - descriptions + 2
    assert lab.tap.count("query") - queries <= time.monotonic() - began + 1 + extra

    table = lab("providers", "hpc").stdout
    assert all(f"{hogs}/" in line for line in table.splitlines()[-6:]), table
    lab("cancel", hogs)
    lab("wait", hogs, expect=1)
    lab.await_nothing_left()
    assert len(lab.attempts(hogs)) == 2

    assert "CPUs" in lab("run", "-c", 64, "--", "true", expect=2).stderr
    # Only the engine can know of these.
    option = {
        "slurm": ("--time", "1h", "--partition", "short"),
        "htcondor": ("--option", "requirements=HasUnobtainium =?= true"),
        "nomad": ("--option", "datacenters=moon"),
    }[lab.cluster.engine]
    never = lab.submit(*option, "--", "true")
    asking(lambda: lab.json("status", never)[0]["state"] == "held", "the refusal")
    words = {"slurm": "PartitionTimeLimit", "htcondor": "HasUnobtainium", "nomad": "moon"}
    assert words[lab.cluster.engine] in lab("why", never).stdout
    lab.await_nothing_left()


def test_a_killed_server_and_a_stopped_controller_lose_and_repeat_nothing(lab):
    lab.use(server='lost_after = "2s"')
    lab("server", "start")
    lab.tap.kill_at_next_submission(lab.server_pid())
    job = lab.submit("--wrap", lab.gated("task"))
    lab.tap.await_kill()
    assert lab.native_id(job) in (*lab.cluster.jobs(), *nomad_allocations(lab))
    lab.await_start("task")

    with lab.cluster.paused():
        queries = lab.tap.count("query")
        later = lab.submit("--wrap", "echo $ROTA_ATTEMPT >> later.starts")
        until(lambda: lab.tap.count("submit") == 2, "a submission that gets no answer")
        lab.open("task")
        lab("wait", job)  # Results come by mailbox.
        assert lab.tap.count("query") <= queries + 2
    lab("wait", later)

    assert lab.starts("task") == lab.starts("later") == ["1"]
    assert lab.tap.count("submit") == 2
    lab.await_nothing_left()


def nomad_allocations(lab):
    return [one["ID"] for one in lab.cluster.api("allocations")] if lab.cluster.address else []


def preempt_on_slurm(cluster, _):
    cluster.run("sbatch", "-p", "short", "-N", "2", "--exclusive", "-o", "/dev/null", "--wrap=true")


def fail_node_on_slurm(cluster, native_id):
    node = f"NodeName={cluster.run('squeue', '-h', '-j', native_id, '-o', '%N').strip()}"
    cluster.run("scontrol", "update", node, "State=DOWN", "Reason=test")
    cluster.run("scontrol", "update", node, "State=RESUME")


def preempt_on_nomad(cluster, _):
    task = {"Name": "t", "Driver": "raw_exec", "Config": {"command": "/bin/true"}}
    group = {"Name": "g", "Count": 2, "Tasks": [task | {"Resources": {"CPU": 3500}}]}
    job = {"ID": "urgent", "Type": "batch", "Priority": 100, "TaskGroups": [group]}
    cluster.api("jobs", {"Job": job | {"Datacenters": ["*"]}})
    asking(lambda: cluster.api("job/urgent")["Status"] == "dead", "the urgent job")
    cluster.api("job/urgent?purge=true", method="DELETE")


def drain_on_nomad(cluster, native_id):
    (node,) = {one["NodeID"] for one in cluster.api(f"job/{native_id}/allocations")}
    cluster.api(f"node/{node}/drain", {"DrainSpec": {"Deadline": -1}})
    asking(lambda: not cluster.api(f"node/{node}")["DrainStrategy"], "the drain")
    cluster.api(f"node/{node}/eligibility", {"Eligibility": "eligible"})


def remove(cluster, native_id):
    cluster.remove(native_id)


MISHAPS = {
    "slurm": [
        (remove, "lost", "was removed"),
        (preempt_on_slurm, "preempted", "was preempted"),
        (fail_node_on_slurm, "lost", "lost its node"),
    ],
    "htcondor": [
        (remove, "lost", "was removed"),
        (lambda cluster, job: cluster.run("condor_hold", job), "lost", "was held"),
        (lambda cluster, job: cluster.run("condor_vacate_job", job), "preempted", "was preempted"),
    ],
    "nomad": [
        (remove, "lost", "was removed"),
        (preempt_on_nomad, "preempted", "was preempted"),
        (drain_on_nomad, "lost", "lost its node"),
    ],
}


def test_a_job_ended_behind_rotas_back_runs_again_with_its_cause_and_no_retry_spent(lab):
    lab.use('options = {partition = "long"}' if lab.cluster.engine == "slurm" else "")
    job, mishaps = lab.submit("--wrap", lab.gated("task")), MISHAPS[lab.cluster.engine]
    for count, (mishap, _, _) in enumerate(mishaps, 1):
        lab.await_start("task", count)
        mishap(lab.cluster, lab.native_id(job))
    lab.await_start("task", len(mishaps) + 1)
    lab.open("task")
    lab("wait", job)

    *ended, last = lab.attempts(job)
    for attempt, (_, outcome, words) in zip(ended, mishaps, strict=True):
        assert (attempt["outcome"], words in attempt["message"]) == (outcome, True), attempt
    # Had the engine run one again as well, a number would be there twice.
    assert lab.starts("task") == [str(number + 1) for number in range(last["number"])]
    lab.await_nothing_left()


@pytest.mark.parametrize("cluster", only("slurm"), indirect=True)
def test_a_chain_is_one_submission_hooks_come_first_and_a_task_can_call_srun(lab):
    hook = 'def before_attempt(task, machine):\n    task.env["SEEN"] = machine.name\n'
    lab.use(server=f'hooks = ["{lab.write("hook.py", hook)}"]', python=python39())
    steps = [f"  s{n}: {{run: [echo, {n}], after: s{n - 1}}}" for n in range(1, 10)]
    lab.write("chain.yaml", "\n".join(["name: w", "steps:", "  s0: {run: [echo, 0]}", *steps]))
    tasks = ", ".join(f"s{n}" for n in range(10))
    lab.write("rules.yaml", f'chains: {{all: {{workflow: w, tasks: "{tasks}"}}}}')
    lab("run", "--rules", "rules.yaml", "chain.yaml")
    assert lab.tap.count("submit") == 1

    spread = lab("run", "--option", "nodes=2", "--", "srun", "printenv", "SLURMD_NODENAME", "SEEN")
    assert sorted(spread.stdout.split()) == ["hpc", "hpc", "n1", "n2"]
