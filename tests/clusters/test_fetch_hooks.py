"""The fetch-work hooks, on the ads that a real startd gave them."""

import json
import os
import pwd

import pytest

from rota.classad import parse_ads
from rota.service.clusters.fetch import hook
from tests.support import needs


def sample(name):
    return hook.read_ad(needs.shared(f"engines/samples/htcondor/hooks/{name}.stdin").read_text())


@pytest.fixture
def offer(tmp_path):
    needs.root("to leave another account's offer")

    def leave(name, owner="nobody", **terms):
        path = tmp_path / f"{name}{hook.OFFER}"
        usual = {"script": f"{tmp_path}/it's.sh", "cpus": 1, "mem_mib": 64, "gpus": 0}
        path.write_text(json.dumps(usual | terms))
        path.chmod(0o644)
        os.chown(path, pwd.getpwnam(owner).pw_uid, -1)

    return leave


def test_an_offer_goes_to_one_idle_slot_that_fits_until_its_lease_ends(tmp_path, offer):
    def fetch(**changes):
        return hook.fetch_work(str(tmp_path), sample("fetch_work") | changes)

    offer("a.0", cpus=2)
    assert fetch(state="Claimed") == fetch(cpus="1") == fetch(memory="32") == ""
    ad = fetch()
    assert str(parse_ads(ad)[0]["Owner"]) == '"nobody"'
    assert fetch() == ""

    hook.end_lease(str(tmp_path), hook.read_ad(ad)["rotaoffer"])
    assert fetch() == ad
    os.utime(tmp_path / f"a.0{hook.LEASE}", (0, 0))  # It was accepted, and never started.
    assert fetch() == ad


def test_unsound_offers_are_passed_over(tmp_path, offer):
    offer("root", owner="root")
    offer("quote", script='x"\nOwner = "root')
    offer("sizeless", cpus=None)
    offer("gpu", gpus=1)
    (tmp_path / f"empty{hook.OFFER}").touch()
    assert hook.fetch_work(str(tmp_path), sample("fetch_work")) == ""


@pytest.mark.parametrize("how", ["exit", "evict"])
def test_an_end_is_noted_beside_the_script(tmp_path, how):
    (script := tmp_path / "a.sh").touch()
    hook.job_exit(how, sample(f"job_exit.{how}") | {"rotascript": str(script)})
    note = json.loads((tmp_path / f"a.sh{hook.EXIT}").read_text())
    assert (note["how"], note["exit_code"] is None) == (how, how == "evict")
