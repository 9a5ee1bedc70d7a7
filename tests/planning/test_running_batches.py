"""Planned batches, through the real command and server."""

JOB = """
name: Align
rules: site.yaml
params: {sample: [a, b]}
steps:
  trim:
    each: sample
    run: echo "$ROTA_CPUS $ROTA_CONFIG_KEYS $SITE"
  map:
    each: sample
    after: trim
    retries: 1
    run: |
      echo "$ROTA_CPUS $ROTA_CONFIG_KEYS $SITE"
      [ ! -e flaky ] || [ "$sample$ROTA_ATTEMPT" != b1 ]
  index: {each: sample, after: map, run: "true"}
"""
RULES = """
defaults: {time: 1h, config_keys: threads 1 x, env: {SITE: here}}
chains:
  align: {workflow: Align, tasks: "trim, map"}
Align:
  map: {task_cpus: 2, config_keys: threads 2 x}
  index: {skip: true, time: 5m}
"""


def allocations(rota):
    found = rota.json("allocs", 1)
    return sorted(
        (" ".join(one["tasks"]).replace("1/", ""), one["cpus"], one["time_s"]) for one in found
    )


def run_pipeline(rota):
    rota.write("site.yaml", RULES)
    rota("run", rota.write("job.yaml", JOB))


def test_a_chain_and_its_rider_run_in_one_allocation_each_with_its_own_settings(rota):
    run_pipeline(rota)
    assert allocations(rota) == [
        ("trim:0 map:0 index:0", 2, 7500),
        ("trim:1 map:1 index:1", 2, 7500),
    ]
    assert rota("logs", "1/trim:1").stdout == "1 threads 1 x here\n"
    assert rota("logs", "1/map:1").stdout == "2 threads 1 x,threads 2 x here\n"


def test_after_a_failure_the_rest_is_a_smaller_batch(rota):
    rota.write("flaky", "")
    run_pipeline(rota)
    assert ("map:1 index:1", 2, 3900) in allocations(rota)
    attempts = {task["id"]: len(task["attempts"]) for task in rota.json("tasks", 1)}
    assert {task: count for task, count in attempts.items() if count != 1} == {"1/map:1": 2}


def test_a_pack_carries_on_past_a_task_that_fails(rota):
    rota("run", "--array", "1-5", "--pack", 3, "--wrap", '[ "$ROTA_INDEX" != 1 ]', expect=1)
    assert sorted(len(one["tasks"]) for one in rota.json("allocs", 1)) == [2, 3]
    assert [task["state"] for task in rota.json("tasks", 1)] == ["failed", *["succeeded"] * 4]
