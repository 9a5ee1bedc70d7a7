"""Planned batches on a real runner."""

from tests.support.waiting import until

GATE = "until [ -e go ]; do sleep 0.02; done"


def chain(rota, first, second, third):
    rota.write("rules.yaml", "chains: {all: {workflow: line, tasks: 'first, second, third'}}")
    rota.write(
        "job.yaml",
        f"""
        name: line
        rules: rules.yaml
        steps:
          first: {{{first}}}
          second: {{after: first, {second}}}
          third: {{after: second, {third}}}
        """,
    )
    return rota.submit("job.yaml")


def states(rota, job):
    return [task["state"] for task in rota.json("tasks", job)]


def allocations(rota, job):
    return [[one["allocation"] for one in task["attempts"]] for task in rota.json("tasks", job)]


def test_members_share_an_allocation_but_see_only_their_own_gpus(rota):
    rota.configure('[providers.local]\ncpus = 2\ngpus = ["4", "7"]\n')
    show = """run: 'echo "<$CUDA_VISIBLE_DEVICES>" >> seen'"""
    job = chain(rota, f"{show}, gpus: 0.5", show, f"{show}, gpus: 2")
    rota("wait", job)
    assert (rota.work / "seen").read_text().split() == ["<4>", "<>", "<4,7>"]
    first, second, third = allocations(rota, job)
    assert first == second == third


def test_holding_a_member_takes_effect_while_an_earlier_one_runs(rota):
    job = rota.submit("--array", "0-2", "--pack", "3", "--wrap", f"[ $ROTA_INDEX != 0 ] || {GATE}")
    until(lambda: states(rota, job)[0] == "running")
    rota("hold", f"{job}:1")
    until(lambda: states(rota, job) == ["running", "held", "succeeded"])
    rota.write("go", "")
    rota("release", job)
    rota("wait", job)
    assert [len(attempts) for attempts in allocations(rota, job)] == [1, 1, 1]


def test_a_chain_resumes_after_what_is_up_to_date(rota):
    steps = [f"run: 'echo {name} >> ran; touch {name}', outputs: [{name}]" for name in "abc"]
    rota("wait", chain(rota, *steps))
    job = chain(rota, steps[0], steps[1].replace("touch", "touch --"), steps[2])
    rota("wait", job)
    assert (rota.work / "ran").read_text().split() == ["a", "b", "c", "b", "c"]
    first, second, third = allocations(rota, job)
    assert (first, second) == ([], third)
