import json

import pytest

from rota import classad
from rota.model.limits import MAX_NUMBER
from tests.formats.imported import Plan, as_people_save_it, error

pytestmark = pytest.mark.usefixtures("here")

SECOND = 10**9


def task(name="main", script="true", **more):
    config = {"command": "sh", "args": ["-c", script]}
    return {"Name": name, "Driver": "raw_exec", "Config": config, **more}


def job(*tasks, top=None, **group):
    groups = [{"Name": "work", "Tasks": tasks or [task()], **group}]
    return json.dumps(
        {"Job": {"ID": "demo", "Type": "batch", "TaskGroups": groups, **(top or {})}}, indent=1
    )


def line_of(text, words):
    return text[: text.index(words)].count("\n") + 1


def test_a_group_is_a_step_with_a_task_for_each_copy():
    main = task(
        script="${NOMAD_ALLOC_INDEX} ${NOMAD_META_WHO} ${A} ${NOMAD_PORT_web} ${unknown} $A",
        Env={"A": "in ${NOMAD_GROUP_NAME}"},
        Resources={"CPU": 1500, "MemoryMB": 64, "Devices": [{"Name": "nvidia/gpu", "Count": 2}]},
        KillTimeout=7 * SECOND,
    )
    beside = task("log", Lifecycle={"Hook": "prestart", "Sidecar": True}, Resources={"Cores": 1})
    ports = {"DynamicPorts": [{"Label": "web"}], "ReservedPorts": [{"Label": "db", "Value": 8001}]}
    top = {"Meta": {"who": "ana"}, "Priority": 70, "Namespace": "lab"}
    plan = Plan(job(main, beside, Count=3, Networks=[ports], top=top))
    assert (plan.job.name, plan.job.namespace, plan.job.priority) == ("demo", "lab", 20)
    assert [task.argv[-1] for task in plan.tasks] == [
        f"{index} ana in work ${{ROTA_PORT_web}} ${{unknown}} $A" for index in range(3)
    ]
    request = plan.step.request
    assert (request.cpus, request.mem_mib, request.gpus) == (3, 364, 2)
    assert request.ports == (("db", 8001), ("web", 0))
    assert (list(plan.step.sidecars), plan.step.grace_s) == (["log"], 7)
    assert plan.warnings == plan.refusals == []


@pytest.mark.parametrize(
    ("restart", "reschedule", "attempts", "delay_s", "backoff"),
    [
        (None, None, 7, 15, "constant"),
        ({"Attempts": 2, "Delay": SECOND}, {"Attempts": 0}, 2, 1, "constant"),
        ({"Attempts": 0}, {"Attempts": 4, "DelayFunction": "fibonacci"}, 4, 5, "fibonacci"),
        ({"Attempts": 1, "Mode": "delay", "Delay": "2m"}, None, MAX_NUMBER, 120, "constant"),
    ],
)
def test_restarts_and_reschedules_are_retries(restart, reschedule, attempts, delay_s, backoff):
    retries = Plan(job(RestartPolicy=restart, ReschedulePolicy=reschedule)).step.retries
    assert (retries.attempts, retries.delay_s, retries.backoff) == (attempts, delay_s, backoff)


def test_a_tasks_policy_beats_its_groups_and_a_service_is_kept_up():
    never = {"RestartPolicy": {"Attempts": 5}, "ReschedulePolicy": {"Attempts": 0}}
    assert Plan(job(task(RestartPolicy={"Attempts": 0}), **never)).step.retries is None
    assert Plan(job(top={"Type": None})).step.restart == "always"


@pytest.mark.parametrize(
    ("left", "operand", "right", "matches"),
    [
        ("${attr.kernel.name}", "=", "linux", True),
        ("${attr.cpu.arch}", "is", "amd64", True),
        ("${attr.cpu.numcores}", ">=", "10", False),
        ("${meta.rack}", "regexp", "^r[0-9]$", True),
        ("${meta.missing}", "!=", "x", True),
        ("${meta.missing}", "=", "x", False),
        ("${meta.missing}", "is_not_set", "", True),
        ("${meta.tools}", "set_contains", "a,c", True),
        ("${meta.tools}", "set_contains_any", "x,y", False),
        ("${meta.cuda}", "version", ">= 11.9, < 13", True),
        ("${meta.cuda}", "version", "~> 11.2", False),
    ],
)
def test_constraints_mean_what_they_do_in_nomad(left, operand, right, matches):
    step = Plan(job(Constraints=[{"LTarget": left, "Operand": operand, "RTarget": right}])).step
    facts = {"OpSys": "LINUX", "Arch": "X86_64", "Cpus": 8}
    facts |= {"rack": "r1", "tools": "a, b,c", "cuda": "12.10"}
    wants = classad.Ad.of({"Requirements": classad.parse(step.request.requires)})
    assert classad.match(wants, classad.Ad.of(facts), now=0).matched is matches


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (job(top={"Periodic": {"Spec": "@daily"}}), "Periodic"),
        (job(top={"Type": "system"}), "Type"),
        (job(Count=0), "Count"),
        (job(task(Artifacts=[{"GetterSource": "x"}])), "Artifacts"),
        (job(task(Driver="qemu")), "Driver"),
        (job(task(script="${node.unique.id}")), "${node"),
        (job(task(Templates=[{"DestPath": "a", "EmbeddedTmpl": '{{ key "a" }}'}])), "Embedded"),
        (job(Networks=[{"DynamicPorts": [{"Label": "a", "To": 80}]}]), '"To"'),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_line(text, words):
    (refusal,) = Plan(text).refusals
    assert refusal.startswith(f"file:{line_of(text, words)}: ")


def test_a_container_needs_a_provider_with_a_runtime(here):
    text = job(task(Driver="docker", Config={"image": "debian:12", "command": "ls"}))
    config = here / "home/config.toml"
    config.write_text('[providers.local]\ncontainer_command = "no-such-runtime"\n')
    (refusal,) = Plan(text).refusals
    assert refusal.startswith(f"file:{line_of(text, 'image')}: no provider has a runtime")
    config.write_text('[providers.local]\ncontainer_command = "sh"\n')
    plan = Plan(text)
    assert (plan.refusals, plan.step.container, plan.step.argv) == (
        [],
        "docker://debian:12",
        ["ls"],
    )


def test_what_serves_only_nomad_itself_does_not_stop_a_job():
    ports = [{"DynamicPorts": [{"Label": "db", "To": 6379}]}]
    consul = [{"LTarget": "${attr.consul.version}", "Operand": "semver", "RTarget": ">= 1.8"}]
    plan = Plan(job(Networks=ports, Constraints=consul))
    assert (plan.step.request.ports, plan.step.request.requires) == ((("db", 6379),), None)
    assert (len(plan.warnings), plan.refusals) == (2, [])


def test_a_parameterized_job_is_dispatched_by_the_command_line():
    text = job(task(script="${NOMAD_META_n}"), top={"ParameterizedJob": {"MetaRequired": ["n"]}})
    assert "--param n=VALUE" in Plan(text).refusals[0]
    plan = Plan(text, param=("n=1,2",))
    assert ([task.argv[-1] for task in plan.tasks], plan.refusals) == (["1", "2"], [])


def test_only_keys_that_ask_for_something_are_named_as_ignored():
    text = job(top={"Update": {"Canary": 1}, "Spreads": None, "Stop": False, "Version": 3})
    assert Plan(text).warnings == [f'file:{line_of(text, "Update")}: "Update" is ignored.']


def test_how_the_file_was_written_changes_nothing():
    text = job(Count=2)
    loose = text.replace("\n ", " // note\n\t").replace("TaskGroups", "taskgroups")
    for saved in (*as_people_save_it(text), loose, json.dumps(json.loads(text)["Job"])):
        assert Plan(saved, file="a.json").job == Plan(text, file="a.json").job


def test_a_broken_file_is_named_with_its_line():
    text = job(Count="many")
    assert error(text).startswith(f"file:{line_of(text, 'Count')}: expected a whole number")
    assert error(job().replace('"demo",', '"demo"')).startswith('file:4: expected "," or "}"')
    assert "nested more than 100" in error("[" * 5000, format="nomad")
    assert "nomad job run -output" in error('# HCL\njob "a" {\n}\n')
