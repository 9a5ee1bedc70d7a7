"""`host` lends to `bio` and to `rider`. Only `bio` ever lends back."""

import base64
import hashlib
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.peers.labs import WAITS, Lab, free_ports
from tests.support import needs
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("three-labs")
GRACE_S = 1


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    needs.program("bwrap")
    top, names = tmp_path_factory.mktemp("labs"), ("host", "bio", "rider")
    with ExitStack() as stack:
        host, bio, rider = (Lab(top, *one) for one in zip(names, free_ports(3), strict=True))
        host.env["HOSTS_SECRET"] = "of-the-host"
        bio.borrow_from(host, f'grace = "{GRACE_S}s"\n')
        rider.borrow_from(host, 'disk = "1M"\n')
        rider.borrow_from(host, 'account = "daemon"\nsandbox = false\n', alias="plain")
        rider.borrow_from(host, 'account = "no-such-account"\n', alias="closed")
        host.borrow_from(bio)
        for lab in (host, bio, rider):
            stack.callback(lab.close)
            lab.start()
        bio.invite(host)
        tokens = {lab.name: host.invite(lab) for lab in (bio, rider)}
        yield SimpleNamespace(host=host, bio=bio, rider=rider, tokens=tokens)
        until(lambda: not list(top.glob("*/home/guests/*/pins/*")), "the guests to be cleared")


def occupy(lab):
    """Fill the lab's one CPU."""
    job = lab.submit("--provider", "local", "--", "sleep", "600")
    until(lambda: lab.attempts(job), "it to start")
    return job


def guest_ids(lab):
    """An earlier test's guest may still be ending."""
    return {job["id"] for job in lab.guests()}


PIPELINE = """\
params: {n: [1, 2]}
defaults: {overflow: true}
steps:
  count:
    each: n
    pack: 2
    setup: echo ready
    sidecars: {beside: 'echo up; touch "$ROTA_SCRATCH/up"; sleep 600'}
    inputs: [data, ../above.txt]
    outputs: ["out/$n"]
    run: |
      until [ -e "$ROTA_SCRATCH/up" ]; do sleep 0.01; done
      mkdir -p out/$n; ./count.sh data/words ../above.txt > "out/$n/of $n"; echo "$ROTA_TASK"
  total:
    after: count
    inputs: ["out/$n"]
    stdout: total.txt
    outputs: [half]
    run: cat out/*/*; echo woe | tee half >&2; exit 3
"""


def test_work_overflows_with_its_files_and_comes_home(labs):
    host, bio = labs.host, labs.bio
    bio.write("above.txt", "three\n")
    bio.write("project/data/words", "one\ntwo\n")
    bio.write("project/count.sh", '#!/bin/sh\ncat "$@" | wc -l\n').chmod(0o755)
    file, blocker = bio.write("project/job.yaml", PIPELINE), occupy(bio)
    stays_here = bio.submit("--", "true")

    job = bio.submit(file)

    assert bio.finish(job) == [("host", "succeeded"), ("host", "succeeded"), ("host", "exit")]
    assert (bio.work / "project/half").read_text() == "woe\n"
    assert (bio.work / "project/out/2/of 2").read_text() == "3\n"
    assert (bio.work / "project/total.txt").read_text() == "3\n3\n"
    assert "woe" in bio.why(job)
    batch, _ = bio.ask("allocations", id=job)
    logs = {f"{job}/count:1": f"{job}/count:1", "{id}/setup": "ready", "{id}/beside": "up"}
    for writer, line in logs.items():
        assert bio.fetch("log/data", id=writer.format(**batch)).body.decode() == f"{line}\n"
    guest = next(one for one in host.guests() if str(one["id"]) == batch["native_id"])
    assert (guest["owner"], guest["counts"]["succeeded"]) == ("peer:bio", 2)
    assert [task["up_to_date"] for task in bio.json("plan", file)["tasks"]] == [True, True, False]
    assert bio.story(stays_here) == []
    bio("cancel", stays_here, blocker)


def test_a_submit_file_takes_its_wrappers_along(labs):
    bio = labs.bio
    bio.write("condor/copy.sh", "#!/bin/sh\ncp words copied\n")
    bio.write("condor/in/words", "one\n")
    file = bio.write(
        "condor/copy.sub",
        "executable = copy.sh\nshould_transfer_files = yes\ntransfer_input_files = in/words\n"
        "transfer_output_files = copied\nqueue\n",
    )

    assert bio.finish(bio.submit("--provider", "host", file)) == [("host", "succeeded")]
    assert (bio.work / "condor/copied").read_text() == "one\n"


def test_a_guest_sees_neither_the_hosts_files_nor_its_senders_environment(labs):
    host, bio = labs.host, labs.bio
    private = host.write("private.txt", "secret")
    paths = f"{private} {host.home} {bio.work} /etc/passwd /home /root"
    script = f"env; id -u; for path in {paths}; do ! test -e $path || echo sees $path; done"
    env = {"SENDERS_SECRET": "of-the-sender", "NAMED": "a $b"}

    whole = bio("run", "--provider", "host", "--wrap", script, env=env).stdout
    named = bio("run", "--provider", "host", "--export", "NAMED", "--", "env", env=env).stdout

    assert "of-the-" not in whole + named
    assert "sees" not in whole
    assert "NAMED" not in whole
    assert whole.splitlines()[-1] != "0"
    assert "NAMED=a $b" in named.splitlines()


def test_the_lab_that_lent_is_served_ahead_of_a_free_rider(labs):
    host, bio, rider = labs.host, labs.bio, labs.rider
    favour = host.submit("--provider", "bio", "--wrap", WAITS)
    folder = host.quarters(favour)
    started = host.attempts(favour)[0]["started"]
    until(lambda: time.time() > started + 5, "a favour worth repaying")
    (folder / "go").touch()
    host.finish(favour)
    balances = {one["name"]: one["balance_s"] for one in host.ask("shares")}
    assert balances["peer:bio"] > balances["peer:rider"] == 0

    blocker, jobs = occupy(host), {}
    for lab in (rider, bio):
        jobs[lab] = lab.submit("--provider", "host", "--", "true")
        until(lambda: "busy" in lab.why(jobs[lab]), "it to queue")  # noqa: B023
    assert "sleep" not in rider.why(jobs[rider]) + rider("providers").stdout
    host("cancel", blocker)

    for lab, job in jobs.items():
        lab.finish(job)
    assert bio.attempts(jobs[bio])[0]["started"] < rider.attempts(jobs[rider])[0]["started"]


def test_the_owner_has_its_machine_back_within_the_grace_that_it_sets(labs):
    host, bio = labs.host, labs.bio
    file = bio.write(
        "stubborn.yaml",
        "steps:\n  train:\n    provider: host\n    grace: 1h\n    outputs: [state]\n"
        "    checkpoint: {signal: USR1}\n"
        f"    run: test -e state && exit; trap 'echo saved > state' USR1; {WAITS} || sleep 600\n",
    )
    folder = bio.quarters(job := bio.submit(file))

    host("run", "--provider", "local", "-J", "secret-name", "--", "true")

    assert bio.finish(job) == [("host", "preempted"), ("host", "succeeded")]
    assert bio.attempts(job)[0]["signal"] == 9
    assert (bio.work / "state").read_text() == "saved\n"
    assert "secret-name" not in str(bio.ask("detail", id=f"{job}:0"))
    until(lambda: not folder.parent.exists(), "the guest's folder to go")


def test_a_straggler_on_a_peer_is_outrun_by_a_copy_at_home(labs):
    bio, blocker = labs.bio, occupy(labs.bio)
    file = bio.write(
        "race.yaml",
        "steps:\n  race:\n    overflow: true\n    replicas: 2\n    outputs: [won]\n"
        f'    run: echo $ROTA_ATTEMPT > won; test "$ROTA_ATTEMPT" = 2 || {{ {WAITS}; }}\n',
    )
    bio.quarters(job := bio.submit(file))

    bio("cancel", blocker)

    until(lambda: all(outcome for _, outcome in bio.finish(job)), "the loser to be stopped")
    assert bio.story(job) == [("host", "cancelled"), ("local", "succeeded")]
    assert (bio.work / "won").read_text() == "2\n"


def test_cancelling_reaches_the_host_but_the_host_cannot_cancel_a_task(labs):
    host, bio = labs.host, labs.bio
    bio.quarters(job := bio.submit("--provider", "host", "--wrap", WAITS))
    host("cancel", host.guests()[-1]["id"])
    folder = bio.quarters(job, attempt=2)

    bio("cancel", job)

    assert bio.finish(job) == [("host", "preempted"), ("host", "cancelled")]
    until(lambda: not folder.exists(), "the guest's folder to go")
    assert host.guests()[-1]["state"] == "cancelled"


def test_what_cannot_be_a_guest_is_held_with_the_reason(labs):
    rider = labs.rider
    rider.write("large", "x" * 2**20)
    (rider.work / "link.sh").write_text(f"mkdir out; ln -s {labs.host.home}/config.toml out/a")
    file = rider.write(
        "unfit.yaml",
        "defaults: {provider: host}\nsteps:\n"
        f"  path: {{run: 'true', stdout: {rider.work}/said}}\n"
        "  large: {run: 'true', inputs: [large]}\n"
        "  flood: {run: 'head -c 3M /dev/urandom > /tmp/x; sleep 600'}\n"
        "  link: {run: [sh, link.sh], inputs: [link.sh], outputs: [out]}\n",
    )
    job = rider.submit(file)

    states = ["held", "held", "held", "failed"]
    until(lambda: [task["state"] for task in rider.ask("tasks", id=job)] == states, "verdicts")

    reasons = {"path": "a guest has no", "large": "1M", "flood": "1M", "link": "leads out"}
    for step, reason in reasons.items():
        assert reason in rider.why(f"{job}/{step}")
    assert not (rider.work / "out").exists()
    rider("cancel", job)


def test_a_guest_account_stands_in_for_the_sandbox(labs):
    needs.root("to run as a guest account")
    host, rider = labs.host, labs.rider
    host.invite(rider, alias="plain")
    script = f"id -un > who; ! ls {host.home}"
    file = rider.write(
        "plain.yaml", f"steps: {{who: {{provider: plain, outputs: [who], run: '{script}'}}}}"
    )

    rider("run", file)

    assert (rider.work / "who").read_text() == "daemon\n"


def test_a_host_that_cannot_lodge_a_guest_says_why(labs):
    host, rider = labs.host, labs.rider
    token, reason = host.invite(rider, alias="closed"), '"no-such-account" does not exist'

    job = rider.submit("--provider", "closed", "--", "true")

    until(lambda: reason in rider.why(job), "the reason")
    status, answer = host.call(token, "peer/loans/abc-1", {"tasks": [{"argv": ["true"]}]})
    assert status == 403
    assert reason in answer["cause"]
    rider("cancel", job)


def test_a_peer_gets_only_what_is_lent_and_only_its_own_blobs(labs):
    host, bio, rider = labs.host, labs.tokens["bio"], labs.tokens["rider"]
    digest = hashlib.sha256(b"theirs").hexdigest()
    piece = {"digest": digest, "offset": 0}
    put = {**piece, "data": base64.b64encode(b"theirs").decode(), "last": True}
    assert host.call(bio, "peer/loans/abc-1/claim", [digest]) == (200, {digest: 0})
    assert host.call(bio, "peer/blobs/put", [put])[0] == 200
    assert host.call(bio, "peer/loans/abc-1/claim", [digest]) == (200, {})

    assert host.call(rider, "peer/loans/abc-1/claim", [digest]) == (200, {digest: 0})
    assert host.call(rider, "peer/blobs/get", [{**piece, "length": 6}])[0] == 409
    assert host.call(rider, "peer/blobs/get", [{**piece, "digest": "../../rota.db"}])[0] == 400
    assert host.call(rider, "peer/loans/not.a.loan/claim", [])[0] == 400
    for route in ("jobs", "shares", "providers", "tokens"):
        assert host.call(rider, route)[0] == 403
    before = guest_ids(host)
    for more in ({"pty": True}, {"priority": 9}, {"container": "x"}, {"stdout": "/etc/x"}):
        batch = {"tasks": [{"argv": ["true"], **more}]}
        assert host.call(rider, "peer/loans/abc-1", batch)[0] == 400
    assert guest_ids(host) <= before

    batch = {"tasks": [{"argv": ["true"]}]}
    first = host.call(rider, "peer/loans/abc-1", batch)
    assert first[0] == 200
    assert host.call(rider, "peer/loans/abc-1", batch) == first
    for token in (bio, rider):
        assert host.call(token, "peer/poll", {"identity": "abc", "last": 1})[0] == 200
    assert host.call(rider, "peer/loans/abc-1", batch)[0] == 404


def test_a_wrong_or_revoked_token_gets_nothing(labs):
    host, bio, rider = labs.host, labs.bio, labs.rider
    file, good, before = rider.home / "host.token", labs.tokens["rider"], guest_ids(host)

    def diagnosis():
        checks = rider.ask("providers/checks", name="host")
        return next(check["message"] for check in checks if check["state"] == "failed")

    stranger = host("token", "create", "--peer", "stranger").stdout
    kind, name, _, *rest = good.split("_")
    wrong = {
        "_".join([kind, name, "0" * 40, *rest]): "the token is wrong",
        stranger: 'does not know the peer "stranger"',
        (host.home / "bio.token").read_text(): "certificate",
        "password": "does not hold a rota token",
    }
    for text, reason in wrong.items():
        file.write_text(text)
        assert reason in diagnosis()
    assert "does not hold a rota token" in rider("doctor", "host", expect=1).stdout
    assert "not in the config" in host("doctor", "--timeout", "0", expect=None).stdout
    assert guest_ids(host) <= before

    file.write_text(good)
    script = f'test "$ROTA_ATTEMPT" = 2 || {{ {WAITS}; }}'
    folder = rider.quarters(job := rider.submit("--provider", "host", "--wrap", script))
    host("token", "revoke", good)
    until(lambda: "revoked" in rider.why(job), "the reason")
    until(lambda: not folder.exists(), "its guest to be ended")
    assert [one["state"] for one in host.guests()[len(before) :]] == ["cancelled"]
    assert bio.ask("providers/checks", name="host")[0]["state"] == "ok"

    labs.tokens["rider"] = host.invite(rider)
    assert rider.finish(job) == [("host", "lost"), ("host", "succeeded")]


def test_killing_either_server_reruns_nothing(labs):
    host, bio = labs.host, labs.bio
    file = bio.write(
        "long.yaml",
        "steps:\n  long:\n    provider: host\n    outputs: [made]\n"
        f"    run: {WAITS}; echo 1 > made\n",
    )
    folder = bio.quarters(job := bio.submit(file))
    bio.crash()
    host.crash()
    (folder / "go").touch()
    host.start()
    bio.start()

    assert bio.finish(job) == [("host", "succeeded")]
    assert (bio.work / "made").read_text() == "1\n"
    assert bio("logs", job).stdout == f"{folder}\n"


def test_a_peer_that_vanishes_mid_task_loses_no_work_and_is_cleaned_up_after(labs):
    """It comes last, since it leaves the servers impatient."""
    host, bio = labs.host, labs.bio
    script = f'test "$ROTA_ATTEMPT" = 2 || {{ {WAITS}; }}'
    blocker = occupy(bio)
    folder = bio.quarters(job := bio.submit("--overflow", "--wrap", script))
    host.crash()
    bio("cancel", blocker)
    bio.crash()
    bio.start('lost_after = "2s"')

    assert bio.finish(job) == [("host", "lost"), ("local", "succeeded")]

    bio.crash()  # So that now it is the borrower which is silent.
    assert folder.exists()
    host.start('lost_after = "1s"')
    until(lambda: not folder.parent.exists(), "the guest's folder to go")
    assert host.guests()[-1]["state"] == "cancelled"
