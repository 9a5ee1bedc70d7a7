import subprocess
import sys

import pytest

from rota.client.prepare import prepare
from rota.model.errors import InputError, Origin
from tests.fuzz import campaign, engines
from tests.fuzz.targets import HERE, TARGETS, Target, samples


def python(*words):
    command = [sys.executable, *words]
    return subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True, check=False)


def test_no_parser_crashes_on_mutations_of_its_samples():
    done = python("-m", "tests.fuzz.campaign", "--inputs", "30", "--patience", "30")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.partition(":")[0] for line in done.stdout.splitlines()] == list(TARGETS)


def test_a_campaign_finds_a_planted_fault_and_an_error_with_no_place(monkeypatch):
    def read(text):
        if "\0" in text:
            raise InputError("it holds a NUL.", origin=Origin("input"))
        if "/" not in text and text not in samples("word"):
            raise InputError("it is no path.")
        return text in samples("word") or [0][text.count("//")]

    monkeypatch.setitem(TARGETS, "word", Target(read, ("model/units.py",)))
    found = campaign.Campaign("word", patience_s=0)
    found.mutate(seed=0, inputs=100, seconds=0)
    least = {place[0]: text for place, (text, _) in found.crashes.items()}
    assert least == {"IndexError": "//", "InputError": ""}


def test_a_fenced_process_reaches_only_its_folder(tmp_path):
    (tmp_path / "inside").mkdir()
    (tmp_path / "job.yaml").write_text("steps: {a: {run: 'true'}}")
    done = python("-m", "tests.fuzz.fence", tmp_path / "inside", "plan", tmp_path / "job.yaml")
    assert "permission denied" in done.stderr


# What campaigns have found.


def test_shell_text_of_countless_placeholders_is_refused_at_once():
    with pytest.raises(InputError, match="limit of 1,000 placeholders"):
        prepare([":::", "a"], {"wrap": "echo " + "{}" * 1001})


@pytest.mark.parametrize(
    "damaged",
    [
        '{"type":"started","allocation":1,"member":0,"tide":1.5}',
        '{"type":"ended","allocation":1,"member":0,"time":1.5,"outcome":"exjt"}',
        '{"type":"bound","allocation":1,"host":1,"ports":{}}',
        "[" * 100_000,
    ],
    ids=["key", "outcome", "type", "depth"],
)
def test_a_journal_is_read_up_to_damage_that_is_still_json(damaged, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sound = '{"type":"recalled","allocation":1}'
    assert len(TARGETS["journal"].read(f"{sound}\n{damaged}\n{sound}")) == 1


def test_an_engines_answer_with_a_value_of_the_wrong_type_is_no_answer():
    sound = samples("nomad_api")[0]
    assert engines.nomad(sound)["explain"]
    assert "explain" not in engines.nomad(sound.replace('["a0"]', "[{}]"))


def test_odd_ads_do_not_hide_the_rest_of_a_pool():
    odd = samples("htcondor")[0].replace('RotaTag = "t"\n', "").replace('"A100"', "1")
    answers = engines.htcondor(odd)
    assert (len(answers["explain"]), answers["describe"].units["gpus"].total) == (4, 1)
