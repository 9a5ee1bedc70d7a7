"""Direct mode on each real engine, through the real command."""

import time

import pytest

from tests.relay.driver import python39
from tests.support.clusters import only
from tests.support.looking import asking
from tests.support.waiting import alive, until

PIPELINE = """
params: {n: [1, 2]}
steps:
  good: {each: n, run: 'echo "out $n"; echo "err $n" >&2'}
  after_good: {after: good, run: [printf, '%s|', "it's", 'a "b"', '$$HOME']}
  bad: {run: 'echo "try $ROTA_ATTEMPT"; exit $((2 + ROTA_ATTEMPT))', retries: 1}
  after_bad: {after: bad, run: [echo, never]}
  slow: {run: 'exec sleep 600', time: 1s, mem: 100M}
  endless: {run: 'echo waiting; touch "began.$ROTA_JOB"; exec sleep 600'}
"""


def account_of(lab, job):
    """All that must be the same wherever it ran."""

    def told(task, attempt):
        logs = (lab.client.log_data(task.id, s, attempt.number, 0) for s in ("stdout", "stderr"))
        return attempt.outcome, attempt.exit_code, *logs

    return {
        task.id.partition("/")[2]: (task.state, [told(task, one) for one in task.attempts])
        for task in lab.tasks(job)
    }


def test_a_pipeline_ends_as_it_does_locally_and_leaves_nothing_behind(usual):
    lab = usual
    lab.write("job.yaml", PIPELINE)
    jobs = here, there = [lab.submit("--provider", name, "job.yaml") for name in ("local", "hpc")]
    asking(lambda: len(list(lab.work.glob("began.*"))) == 2, "the endless tasks")
    lab("cancel", *(f"{job}/endless" for job in jobs))
    lab.finish(*jobs)

    ends = account_of(lab, there)
    assert ends == account_of(lab, here)
    assert ends["good:1"] == ("succeeded", [("succeeded", 0, b"out 2\n", b"err 2\n")])
    assert ends["after_good:0"][1][0][2] == b'it\'s|a "b"|$HOME|'
    assert ends["bad:0"] == ("failed", [("exit", 3, b"try 1\n", b""), ("exit", 4, b"try 2\n", b"")])
    assert [ends[f"{step}:0"][1][0][0] for step in ("slow", "endless")] == ["timeout", "cancelled"]
    allocations = lab.allocations(f"{there}/good")
    assert len({one.native_id for one in allocations if one.provider == "hpc"}) == 2
    lab.await_nothing_left()

    provider = lab.provider()
    assert (provider.kind, provider.units["cpus"].total) == ("queuing_system", 8)


def test_waiting_jobs_cost_one_query_a_poll_and_what_can_never_run_is_explained(usual):
    lab, engine = usual, usual.cluster.engine
    # Only the engine can know that these are hopeless.
    option, words = {
        "slurm": ("--time=1h", "It needs 1h, and short allows 10m. Use --partition long"),
        "htcondor": ("--option=requirements=HasUnobtainium =?= true", "HasUnobtainium"),
        "nomad": ("--option=datacenters=moon", "moon"),
    }[engine]
    never = lab.submit(option, "--", "true")
    asking(lambda: lab.tasks(never)[0].state == "held", "the refusal")
    assert words in lab.why(never)
    assert "CPUs" in lab("run", "-c", 64, "--", "true", expect=2).stderr

    submissions = lab.tap.count("submit")
    hogs = lab.submit("--array", "1-20", "-c", 3, "--wrap", lab.gated("hog"))
    lab.await_start("hog", 2)
    asking(lambda: len(lab.cluster.jobs()) == 6, "max_jobs to be reached")
    # Nomad has no arrays.
    assert lab.tap.count("submit") - submissions == (6 if engine == "nomad" else 1)
    assert lab("providers", "hpc").stdout.count(f" {hogs}/") == 6

    def reasons():
        return "".join(holder.pending or "" for holder in lab.provider().holders)

    if engine == "nomad":  # Only the dearer question gives this, and polls must not undo it.
        asking(lambda: "out of cpu" in reasons(), "the reason for the wait")
    began, queries, descriptions = time.monotonic(), *map(lab.tap.count, ("query", "describe"))
    lab.polls(2)
    # A description, and the one look at why jobs wait, may each have listed the queue too.
    extra = lab.tap.count("describe") - descriptions + 2
    assert lab.tap.count("query") - queries <= time.monotonic() - began + 1 + extra
    assert engine != "nomad" or "out of cpu" in reasons()

    lab("cancel", hogs, never)
    assert lab.finish(hogs) == {"cancelled"}
    lab.await_nothing_left()


def test_a_killed_server_and_a_stopped_controller_lose_and_repeat_nothing(usual):
    lab = usual
    lab.tap.kill_at_next_submission(pid := lab.client.server().pid)
    job = lab.submit("--wrap", lab.gated("task"))
    lab.tap.await_kill()
    until(lambda: not alive(pid), "the server to die")
    lab("server", "start")
    assert lab.native_id(job) in lab.cluster.jobs()
    lab.await_start("task")

    with lab.cluster.paused():
        later = lab.submit("--wrap", "echo $ROTA_ATTEMPT >> later.starts")
        asking(lambda: lab.tap.count("submit") == 2, "a submission that gets no answer")
        lab.open("task")
        assert lab.finish(job) == {"succeeded"}  # Results come by mailbox.
    assert lab.finish(later) == {"succeeded"}

    assert lab.starts("task") == lab.starts("later") == ["1"]
    assert lab.tap.count("submit") == 2
    lab.await_nothing_left()


def preempt_on_slurm(cluster, _):
    cluster.run("sbatch", "-p", "short", "-N", "2", "--exclusive", "-o", "/dev/null", "--wrap=true")


def fail_node_on_slurm(cluster, native_id):
    node = f"NodeName={cluster.run('squeue', '-h', '-j', native_id, '-o', '%N').strip()}"
    cluster.run("scontrol", "update", node, "State=DOWN", "Reason=test")
    cluster.run("scontrol", "update", node, "State=RESUME", check=False)  # It may be back already.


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
SUSPEND = {"slurm": ("scontrol", "suspend"), "htcondor": ("condor_suspend",)}


def test_a_job_ended_behind_rotas_back_runs_again_with_its_cause_and_no_retry_spent(usual):
    lab, mishaps = usual, MISHAPS[usual.cluster.engine]
    job = lab.submit("--partition", "long", "--wrap", lab.gated("task"))
    for count, (mishap, _, _) in enumerate(mishaps, 1):
        await_attempt(lab, job, count)
        mishap(lab.cluster, lab.native_id(job))
    await_attempt(lab, job, len(mishaps) + 1)
    if suspend := SUSPEND.get(lab.cluster.engine):
        # Its runner is frozen with it, so only the engine can carry out a cancel.
        lab.cluster.run(*suspend, lab.native_id(job))
        asking(lambda: "is suspended" in lab.why(job), "the suspension to show")
    lab("cancel", job)
    assert lab.finish(job) == {"cancelled"}

    *ended, last = lab.attempts(job)
    for attempt, (_, outcome, words) in zip(ended, mishaps, strict=True):
        assert (attempt.outcome, words in attempt.message) == (outcome, True), attempt
    # Had the engine run one again as well, a number would be there twice.
    assert lab.starts("task") == [str(number + 1) for number in range(last.number)]
    lab.await_nothing_left()


def await_attempt(lab, job, count):
    """One that is killed before its start is told is no attempt."""
    lab.await_start("task", count)
    asking(lambda: len(lab.attempts(job)) == count, f"attempt {count} to be heard of")


@pytest.mark.parametrize("cluster", only("slurm"), indirect=True)
def test_a_chain_is_one_submission_hooks_come_first_and_a_task_can_call_srun(lab):
    hook = 'def before_attempt(task, machine):\n    task.env["SEEN"] = machine.name\n'
    lab.use(lab.table("hpc", python=python39()), server=f'hooks = ["{lab.write("hook.py", hook)}"]')
    steps = [f"  s{n}: {{run: [echo, {n}], after: s{n - 1}}}" for n in range(1, 10)]
    lab.write("chain.yaml", "\n".join(["name: w", "steps:", "  s0: {run: [echo, 0]}", *steps]))
    tasks = ", ".join(f"s{n}" for n in range(10))
    lab.write("rules.yaml", f'chains: {{all: {{workflow: w, tasks: "{tasks}"}}}}')
    lab("run", "--rules", "rules.yaml", "chain.yaml")
    assert lab.tap.count("submit") == 1

    # These nodes record no disk sizes, like most.
    options = ("--option", "nodes=2", "--disk", "1M")
    spread = lab("run", *options, "--", "srun", "printenv", "SLURMD_NODENAME", "SEEN")
    assert sorted(spread.stdout.split()) == ["hpc", "hpc", "n1", "n2"]
