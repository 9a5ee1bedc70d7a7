import pytest

from tests.support.rota import Rota
from tests.support.waiting import until

LAB = """
[providers.local]
cpus = 2
mem = "8G"
gpus = [{id = "0", type = "Tesla T4", mem = "16G"}]
attributes = {Site = "lab", Speed = 3}

[providers.night]
engine = "local"
cpus = 1
mem = "4G"
gpus = []
attributes = {Speed = 5}
start = "RequestMemory <= 1024"
"""
FOR_EVER = ("--", "sleep", "600")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Rota.inside(tmp_path_factory.mktemp("lab"), LAB) as rota:
        yield rota


def why(rota, subject, reason):
    answer = until(
        lambda: (said := rota.json("why", subject))["reason"] == reason and said, f"{reason=}"
    )
    return answer["message"]


def test_it_names_the_resource_the_provider_and_who_holds_it(rota):
    rota.submit("-J", "hog", "-c", "2", *FOR_EVER)
    message = why(rota, rota.submit(*FOR_EVER), "resources")
    assert "It needs 1 CPU, and local has 0 CPUs free; held by job 1 (hog," in message
    assert "has been running for" in why(rota, 1, "running")


def test_it_names_the_limit(rota):
    job = rota.submit("-j", "1", "--array", "1-3", *FOR_EVER)
    assert f"rota edit {job} -j 2" in why(rota, f"{job}:3", "limit")


def test_it_names_the_dependency_and_follows_skips_back_to_the_failure(rota):
    path = rota.write(
        "job.yaml",
        """
params: {sample: [x, y]}
steps:
  a: {each: sample, run: 'if [ $sample = x ]; then exec sleep 600; fi; echo oh no >&2; exit 3'}
  b: {each: sample, after: a, run: "true"}
  c: {each: sample, after: b, run: "true"}
""",
    )
    rota.submit(path)
    failure = why(rota, "1/a:1", "exit")
    assert all(part in failure for part in ("code 3", "| oh no", "rota retry 1/a:1"))
    assert "It waits for 1/a:0 (sample=x), which is running." in why(rota, "1/b:0", "dependency")
    assert "depends on 1/a:1 (sample=y), which failed" in why(rota, "1/c:1", "dependency")
    assert "oh no" in why(rota, "1", "exit")


def test_it_says_when_the_next_retry_is_due(rota):
    rota.submit(
        rota.write("j.yaml", "steps:\n  a: {run: 'false', retries: {attempts: 1, delay: 1h}}")
    )
    assert "The next retry is due in " in why(rota, "last", "retry_delay")


def test_it_sets_usage_against_the_request(rota):
    rota("run", "-t", "1s", *FOR_EVER, expect=1)
    message = why(rota, "last", "timeout")
    assert " of 1s" in message
    assert "--time 2s" in message


@pytest.mark.parametrize(
    ("options", "reason", "said"),
    [
        (["-c", "64"], "resources", "It needs 64 CPUs, and local has 2 CPUs in all."),
        (["--gpu-type", "A100"], "resources", "local has 1 x Tesla T4 with 16G"),
        (["--resource", "matlab=1"], "resources", "It needs 1 matlab, and local has none."),
        (["--provider", "locl"], "provider", 'Did you mean "local"?'),
        (
            ["--requires", "Cpus >= 1 && Speed >= 10"],
            "requirements",
            "`Speed >= 10` fails on 2 of 2 machines; the nearest on offer is Speed = 5, on night.",
        ),
        (["--requires", "foo(Speed)"], "requirements", "there is no function foo"),
        (["--requires", "Speed > 4 && Cpus > 1"], "requirements", "No machine meets all of them"),
        (["--requires", "Sped > 1"], "requirements", 'attribute Sped. Did you mean "Speed"?'),
        (
            ["--provider", "night", "--mem", "2G"],
            "start",
            "starts a task only if `RequestMemory <= 1024`; this one has RequestMemory = 2048",
        ),
    ],
)
def test_work_that_can_never_run_is_warned_of_refused_and_explained(lab, options, reason, said):
    before = lab.json("status")
    assert said in lab("run", *options, "--", "true", expect=2).stderr
    assert lab.json("status") == before
    assert said in lab("submit", *options, "--", "true").stderr
    assert said in why(lab, "last", reason)


def test_work_that_waits_for_the_clock_is_not_called_hopeless(rota):
    rota.configure('[providers.local]\nstart = "time() < 0"\n')
    assert "provider" not in rota("submit", "--", "true").stderr
    assert "No provider takes it now" in why(rota, "last", "start")


def test_it_quotes_stderr_from_the_users_own_file_too(rota):
    rota("run", "-e", "my errors.txt", "--wrap", "echo oh no >&2; exit 1", expect=1)
    assert "my errors.txt\n  | oh no" in why(rota, "last", "exit")


def test_it_says_how_many_failures_it_leaves_out(rota):
    rota("run", "--array", "1-5", "--wrap", 'exit "$ROTA_INDEX"', expect=1)
    assert "And 2 more failed tasks: rota tasks 1 --state failed" in why(rota, 1, "exit")


def test_run_says_why_a_lone_task_may_wait_for_ever(rota):
    run = rota.popen("run", "--hold", "--", "true")
    assert "has not started" in run.stderr.readline()
    assert "rota release" in run.stderr.readline()
