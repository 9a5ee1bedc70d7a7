"""Reading the keys and options of a step's life."""

import pytest

from rota.client.prepare import prepare
from rota.model.batch import merged
from rota.model.errors import InputError
from rota.model.job import Request


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROTA_HOME", str(tmp_path / "home"))


def job(keys, top="", **options):
    with open("job.yaml", "w") as file:
        file.write(f"{top}\nsteps:\n  s: {{run: 'true', {keys}}}\n")
    return prepare(["job.yaml"], options).job


@pytest.mark.parametrize(
    "ports", ["[web, db=5432]", "{web: dynamic, db: 5432}", "[{db: 5432}, web]", "'web, db=5432'"]
)
def test_ports_have_several_spellings(ports):
    assert job(f"ports: {ports}").steps[0].request.ports == (("db", 5432), ("web", 0))


def test_options_replace_keys_and_a_step_drops_a_default_sidecar():
    top = "defaults: {sidecars: {a: x, b: {run: [y, $ROTA_PORT_p]}}}"
    options = {"port": ["p"], "preemptible": True, "overflow": True, "replicas": "3"}
    [step] = job("ports: q, sidecars: {a: null}", top, **options).steps
    assert (step.request.ports, step.sidecars) == ((("p", 0),), {"b": ["y", "$ROTA_PORT_p"]})
    assert (step.preemptible, step.overflow, step.replicas) == (True, True, 3)


def test_variables_that_export_names_are_told_from_the_rest(monkeypatch):
    for name in ("NAMED", "OTHER", "ROTA_TOKEN"):
        monkeypatch.setenv(name, "1")
    made = job("export: [all, NAMED, GIVEN=2, NOT_SET]")
    assert made.steps[0].exported == ["GIVEN", "NAMED"]
    assert made.environments[0].keys() & {"OTHER", "ROTA_TOKEN"} == {"OTHER"}


def test_scripts_are_found_without_outputs():
    assert job("", set=["run=python a.py > b.py"]).steps[0].scripts == ["a.py"]


def test_the_namespace_of_the_environment_is_the_weakest(monkeypatch):
    monkeypatch.setenv("ROTA_NAMESPACE", "shell")
    assert [job("").namespace, job("", "namespace: file").namespace] == ["shell", "file"]


@pytest.mark.parametrize(
    ("keys", "options", "said"),
    [
        ("ports: 8888", {}, "cannot be a port's label"),
        ("ports: {a: 70000}", {}, "too large"),
        ("ports: [a=80, b=80]", {}, "port 80 has 2 labels"),
        ("ports: [a, a=80]", {}, '2 ports called "a"'),
        ("setup: [x, $ROTA_PORT_web]", {}, 'List web in "ports"'),
        ("sidecars: {setup: x}", {}, "cannot be a sidecar's name"),
        ("sidecars: {../a: x}", {}, "cannot be a sidecar's name"),
        ("sidecars: {a: {}}", {}, "found a mapping"),
        ("restart: often", {}, "never, always"),
        ("replicas: 2, restart: always", {}, "never does"),
        ("replicas: 2, checkpoint: true", {}, "would be lost"),
        ("replicas: 2, outputs: /data/x", {}, "absolute"),
        ("stdout: x", {"pty": True}, "on a terminal cannot have a file"),
        ("each: n", {"pty": True}, "a job of one task"),
    ],
)
def test_what_makes_no_sense_is_refused(keys, options, said):
    with pytest.raises(InputError) as caught:
        job(keys, "params: {n: [1, 2]}", **options)
    assert said in str(caught.value)


def test_a_batch_has_all_its_members_ports_unless_they_clash():
    def joined(*ports):
        whole = merged({Request(ports=tuple(one.items())): 1 for one in ports})
        return whole and dict(whole.ports)

    assert joined({"a": 80}, {"a": 0, "b": 0}) == {"a": 80, "b": 0}
    assert joined({"a": 80}, {"a": 81}) is None
    assert joined({"a": 80}, {"b": 80}) is None
