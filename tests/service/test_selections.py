def sweep(rota, *options):
    return rota.submit(*options, "--param", "n=1,2,3", "--wrap", 'test "$n" != 2')


def test_where_takes_several_values_and_a_mistyped_name_is_an_error(rota):
    sweep(rota, "--hold")
    assert rota.json("cancel", "--where", "n=1,3")[0]["tasks"] == 2
    assert 'no parameter "m"' in rota("cancel", "--where", "m=1", expect=2).stderr


def test_a_selection_that_is_too_scattered_is_refused_at_once(rota):
    rota.submit("--hold", "--param", "a={range: 1-5000000}", "--param", "b=x,y", "--", "true")
    assert "limit" in rota("cancel", "last", "--where", "b=x", expect=2).stderr
    assert rota.json("cancel", "last", "--where", "a=7")[0]["tasks"] == 2


def test_purge_never_takes_a_job_for_the_sake_of_some_of_its_tasks(rota):
    mixed, good = sweep(rota), rota.submit("--", "true")
    rota("wait", mixed, good, expect=1)
    assert "whole jobs" in rota("purge", "--where", "n=1", expect=2).stderr
    rota("purge", "--state", "succeeded")
    assert [job["id"] for job in rota.json("status")] == [mixed]


def test_a_name_that_reads_as_an_id_is_refused_and_any_other_finds_its_job(rota):
    for name in ("12", "a7", "3_4", "last"):
        assert "id" in rota("submit", "-J", name, "--", "true", expect=2).stderr
    for name in ("2nd try", "a/b:3"):
        job = rota.submit("-J", name, "--", "true")
        assert [found["id"] for found in rota.json("status", name)] == [job]


def test_an_allocation_lists_the_tasks_that_ran_in_it_and_why_picks_the_failure(rota):
    rota.write("rules.yaml", "chains: {all: {tasks: 'a, b, c'}}")
    steps = "{a: {run: 'true'}, b: {after: a, run: 'false'}, c: {after: b, run: 'true'}}"
    rota("run", rota.write("job.yaml", f"rules: rules.yaml\nsteps: {steps}"), expect=1)
    [allocation] = rota.json("allocs")
    assert allocation["tasks"] == ["1/a:0", "1/b:0"]
    assert rota.json("why", allocation["id"])["id"] == "1/b:0"
