"""What real accounts may see and do on root's shared server, and on one without root."""

import os
import signal

import pytest

from rota.api.app import MODULES
from rota.model.errors import RotaError
from tests.access.clients import client
from tests.support.accounts import Lab, account
from tests.support.rota import DEFAULT_CONFIG, Rota
from tests.support.waiting import alive, until

pytestmark = pytest.mark.xdist_group("shared-lab")

SECRET = "hush7"
TELLTALE = f"""
name: telltale
params: {{word: [{SECRET}-param]}}
steps:
  loud:
    each: word
    env: {{OWN: {SECRET}-env}}
    setup: echo {SECRET}-setup
    run: echo {SECRET}-out "$CAPTURED"; echo {SECRET}-err >&2; exit 1
  lost: {{run: [{SECRET}-program]}}
"""


def routes_that_tell(user, ids):
    """Ask every route that can be read about each id, as the user."""
    issued, told = user.json("token", "create", "--expires", "1h"), set()
    connection = client(ROTA_SERVER=issued["url"], ROTA_TOKEN=issued["token"]).connection
    for route in (one for module in MODULES for one in module.HANDLERS):
        [path] = route.paths
        if "GET" in route.http_methods:
            for text in ids[:1] if path in ("/report", "/replay") else ids:  # Those take a while.
                query = [("id", text), ("export", "csv"), ("export", "html")]
                try:
                    answer = connection.send(f"/v1{path}", query).decode()
                except RotaError as error:
                    answer = str(error)
                told |= {path} if SECRET in answer else set()
    return told


def test_everyone_sees_the_queue_and_only_the_owner_and_admins_what_is_in_it(lab):
    ana, ben, cy = map(lab.user, ("ana", "ben", "cy"))
    job = ana.submit(ana.write(f"{SECRET}/job.yaml", TELLTALE), env={"CAPTURED": f"{SECRET}-all"})
    task = f"{job}/loud:0"
    waited = ben("wait", job, expect=1)
    assert SECRET not in waited.stdout + waited.stderr
    assert (job, ana.name) in [(one["id"], one["owner"]) for one in ben.json("status")]

    [allocation] = [one["id"] for one in ben.json("allocs", task)]
    ids = (job, task, f"{job}/lost", allocation, f"{allocation}/setup")
    assert routes_that_tell(ben, ids) == set()
    assert routes_that_tell(cy, ids) >= {"/jobs", "/tasks", "/detail", "/why", "/log/data"}
    assert "failed" in ben("show", task).stdout

    assert ana("logs", task).stdout == cy("logs", task).stdout == f"{SECRET}-out {SECRET}-all\n"
    for refused in (("logs", task), ("logs", allocation), ("tasks", job, "--where", "word=a")):
        assert f"belongs to {ana.name}" in ben(*refused, expect=3).stderr
    assert ben.account.sh(f"grep -rl {SECRET} {lab.socket.parents[1]}").stdout == ""


def test_users_change_only_their_own_jobs_and_admins_anyones(lab):
    ana, ben, cy = map(lab.user, ("ana", "ben", "cy"))
    hers = ana.submit("--hold", "-J", "same", "--", "true")
    his = ben.submit("-J", "same", "--dependency", f"afterok:{hers}", "--", "true")
    for verb in (("cancel", his), ("release",), ("retry",), ("purge",), ("edit", "--mem", "1G")):
        assert f"may not {verb[0]} it" in ben(*verb, hers, expect=3).stderr
    assert [one["state"] for one in ana.json("status", hers, his)] == ["held", "queued"]

    cy("cancel", hers)
    ana("retry", "same")
    ana("wait", hers)
    assert ben.json("tasks", "last")[0]["state"] == "skipped", "her retry is not his"


def test_only_those_allowed_get_in_and_only_admins_run_the_server(lab):
    ben, cy, dan = map(lab.user, ("ben", "cy", "dan"))
    assert f"{dan.name} may not use this server" in dan("status", expect=3).stderr
    assert [user.json("server", "status")["admin"] for user in (ben, cy)] == [False, True]
    for deed in (("server", "stop"), ("drain", "local"), ("token", "create", "--runner", "r")):
        assert "only an admin" in ben(*deed, expect=3).stderr
    assert "cannot be started from here" in cy("server", "restart", expect=2).stderr
    in_its_home = {"ROTA_SERVER": "", "ROTA_HOME": str(lab.admin.home)}
    assert "A home is private" in ben("status", env=in_its_home, expect=3).stderr


def test_a_token_gives_its_users_rights_and_no_more(lab):
    ana, ben, cy = map(lab.user, ("ana", "ben", "cy"))
    issued = cy.json("token", "create", "--user", ana.name)
    away = {"ROTA_SERVER": issued["url"], "ROTA_TOKEN": issued["token"]}
    assert lab.admin("run", "-D", "/", "--", "id", "-un", env=away, cwd="/").stdout.split() == [
        ana.name
    ]
    lab.admin("server", "stop", env=away, expect=3)

    assert issued["id"] not in ben("token", "list").stdout
    ben("token", "revoke", issued["id"], expect=3)
    ben("token", "create", "--user", ana.name, expect=3)
    cy("token", "create", "--user", "root", expect=3)
    assert "no account" in cy("token", "create", "--user", "no-such-account", expect=2).stderr
    ana("token", "revoke", issued["id"])
    lab.admin("status", env=away, expect=3)


def test_a_limit_on_queued_tasks_refuses_submissions_that_race_and_retries(lab):
    ana, ben = lab.user("ana"), lab.user("ben")
    three = ("submit", "--hold", "--namespace", "small", "--array", "1-3", "--", "true")
    racers = {user: user.popen(*three) for user in (ana, ben)}
    winner, loser = sorted(racers, key=lambda user: racers[user].wait())
    assert "may have 5 tasks queued" in racers[loser].stderr.read()
    assert (racers[winner].returncode, racers[loser].returncode) == (0, 2)

    winner("cancel", "last")
    loser(*three)
    assert "may have 5 tasks queued" in winner("retry", "last", expect=2).stderr


def test_without_root_only_named_users_get_in_and_all_run_as_the_servers_account():
    ana, cy = account("ana"), account("cy")
    with Lab(tables=f"{DEFAULT_CONFIG}[users.{ana.name}]\nweight = 1\n", owner=cy) as lab:
        for said in (lab.start_up, lab.admin.server_log()):
            assert "can do all that this account can" in said
            assert ana.name in said
        lab.user("ben")("status", expect=3)
        script = f"id -un; until [ -e {lab.admin.work}/go ]; do sleep 0.02; done"
        job = lab.user("ana").submit("--wrap", script, cwd="/")
        until(lambda: lab.user("ana")("logs", job).stdout == f"{cy.name}\n")

        # As a service manager stops it: a signal to the server alone.
        pid = lab.admin.server_pid()
        os.kill(pid, signal.SIGTERM)
        until(lambda: not alive(pid))
        assert "no server is running" in lab.user("ana")("status", expect=3).stderr
        by_root = Rota(lab.socket.parent / "root", lab.socket.parent)
        refusal = by_root("server", "start", env={"ROTA_HOME": str(lab.admin.home)}, expect=3)
        assert "another account's home" in refusal.stderr
        lab.admin("server", "start")
        lab.admin.write("go", "")
        lab.user("ana")("wait", job)
        assert len(lab.user("ana").json("tasks", job)[0]["attempts"]) == 1
