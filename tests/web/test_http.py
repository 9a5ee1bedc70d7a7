"""Who is answered, and what scripts get: logins, cookies, metrics and the API's description."""

import html
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rota.api.app import MODULES
from rota.model.commit import Commit
from rota.model.sharing import ShareSample
from rota.store.store import Store
from rota.web.logs import WINDOW
from tests.support.accounts import Lab
from tests.support.clusters import entered, on
from tests.support.rota import DEFAULT_CONFIG, Rota
from tests.support.waiting import until
from tests.web.visitor import Visitor

together = pytest.mark.xdist_group("web-http")
CANCEL = "/v1/actions/cancel", '{"selection": {"ids": ["1"]}}'
ADDRESSES = (
    *("/", "/jobs", "/jobs/1", "/jobs/1/tasks", "/jobs/1/allocations", "/jobs/1/versions"),
    *("/tasks/1/echo:0", "/allocations/a1", "/providers", "/shares", "/log?id=1"),
    *("/static/base.css", "/metrics", "/openapi.json", "/v1/jobs", "/v1/log/data?id=1"),
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    top = tmp_path_factory.mktemp("http")
    driver = Rota(top / "home", top / "work")
    driver.configure(f'[server]\nlisten = "127.0.0.1:0"\n{DEFAULT_CONFIG}')
    with closing(Store(str(driver.home / "rota.db"))) as store:
        samples = [ShareSample(time.time() - hours * 3600, "eve", 0.5, hours) for hours in (30, 1)]
        store.commit(Commit(share_samples=samples))
    driver("run", "--", "echo", "hello")
    yield driver
    driver.close()


@pytest.fixture(scope="module")
def visitor(server):
    return Visitor(server.json("ui")["url"])


@together
def test_nothing_answers_a_stranger_and_a_code_works_once(server):
    url = server.json("ui")["url"]
    known, second = Visitor(url), Visitor(url)
    assert (known.first.status, second.first.status) == (200, 401)
    for path in ADDRESSES:
        reply = known.get(path)
        assert (reply.status, second.get(path).status) == (200, 401), path
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert "unsafe" not in reply.headers["content-security-policy"]
    for path in ("/nonsense", "/login", "/login?code=%ff", "/logout", "/favicon.ico"):
        assert second.get(path, Accept="text/html").status == 401

    [cookie] = known.jar
    assert cookie.has_nonstandard_attr("HttpOnly")
    assert cookie.get_nonstandard_attr("SameSite") == "Strict"
    secret = cookie.value.split("_")[2]
    assert secret not in url + known.first.text + server.server_log()
    server("token", "revoke", cookie.value)
    assert known.get("/").status == 401


@together
def test_a_cookie_serves_only_our_own_pages_and_never_runs_code(visitor):
    assert visitor.post(*CANCEL).status == 200
    for headers in (
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "same-site"},
    ):
        assert visitor.post(*CANCEL, **headers).status == 403
        assert visitor.get("/v1/jobs", **headers).status == 403
    assert visitor.get(CANCEL[0], CANCEL[1].encode()).status == 403
    for path in ("/v1/jobs", "/v1/tokens", "/v1/logins", "/v1/actions/purge", "/v1/server/stop"):
        assert visitor.post(path, "{}").status == 403
    [cookie] = visitor.jar
    assert Visitor(visitor.base).get("/", Authorization=f"Bearer {cookie.value}").status == 401


@together
def test_the_command_chooses_ports_opens_browsers_and_explains_tunnels(server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on port {port}" in server("ui", "--port", port, expect=3).stderr
    browser = server.write("browser", '#!/bin/sh\necho "$1" >> opened\n')
    browser.chmod(0o755)
    server.env.pop("SSH_CONNECTION", None)
    server("ui", "--no-open", env={"BROWSER": str(browser)})
    printed = server("ui", "--port", port, env={"BROWSER": str(browser)}).stdout
    assert printed.startswith(f"http://127.0.0.1:{port}/login?code=")
    assert (server.work / "opened").read_text() == printed
    remote = server("ui", env={"SSH_CONNECTION": "a 1 b 22"})
    assert f"ssh -N -L {port}:127.0.0.1:{port} " in remote.stderr


@together
def test_over_tls_a_session_ends_with_the_token_that_began_it(server):
    token = server.json("token", "create")
    env = {"ROTA_SERVER": token["url"], "ROTA_TOKEN": token["token"]}
    visitor, unused = Visitor(server.json("ui", env=env)["url"]), server.json("ui", env=env)["url"]
    assert (visitor.base, visitor.post(*CANCEL).status) == (token["url"], 200)
    assert [cookie.secure for cookie in visitor.jar] == [True]
    scraped = Visitor(token["url"]).get("/metrics", Authorization=f"Bearer {token['token']}")
    assert scraped.status == 200
    server("token", "revoke", token["id"])
    assert (visitor.get("/").status, Visitor(unused).first.status) == (401, 401)


@together
@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/nonsense", 404, "no such page"),
        ("/static/../site.py", 404, "no such page"),
        ("/jobs/999", 404, "no job 999"),
        (f"/jobs/{'9' * 30}", 404, "no such page"),
        ("/tasks/1/echo:7", 404, "has no task 7"),
        ("/allocations/a1?member=x", 404, "has no member"),
        ("/jobs?state=%3Cb%3E", 400, "&lt;b&gt;"),
        ("/jobs?q=%00%ff%22&before=1", 200, "No job matches"),
        ("/jobs/1/tasks?page=-1", 400, "whole number"),
        ("/jobs/1/tasks?page=99", 200, "1/echo:0"),
        ("/tasks/1/echo:0?stream=stdin", 400, "stdout or stderr"),
        (f"/tasks/1/echo:0?offset={'9' * 18}", 200, "From byte 6 of 6"),
    ],
)
def test_a_mistaken_address_is_explained(visitor, path, status, words):
    reply = visitor.get(path)
    assert reply.status == status
    assert words in reply.text


@together
def test_a_long_log_comes_in_windows_that_lose_no_character(server, visitor):
    whole = "".join(f"{number} é€😀\n" for number in range(20_000))
    job = server.submit("--", "cat", server.write("text", whole))
    server("wait", job)
    page = visitor.get(f"/tasks/{job}/cat:0").text
    assert "19999 é€😀" in page
    assert len(page) < 2 * WINDOW
    text, part = "", {"next": 0, "done": False}
    while not part["done"]:
        part = json.loads(visitor.get(f"/log?id={job}&offset={part['next']}").text)
        text += part["text"]
    assert text == whole
    behind = json.loads(visitor.get(f"/log?id={job}&offset=0&follow=1").text)
    assert behind["skipped"] == len(whole.encode()) - WINDOW
    assert whole.endswith(behind["text"])


@together
def test_large_jobs_are_paged(server, visitor):
    million = server.submit("--hold", "--array", "1-1000000", "--", "true")
    last = visitor.get(f"/jobs/{million}/tasks?page=20000").text
    assert re.findall(r'id="task-.*?:(\d+)"', last) == [str(n) for n in range(999_951, 1_000_001)]
    steps = "".join(f"  s{n}: {{run: 'true', after: s{n - 1}}}\n" for n in range(1, 130))
    chain = server.write("chain.yaml", f"steps:\n  s0: {{run: 'true'}}\n{steps}")
    graph = server.submit("--hold", chain)
    server("cancel", f"{graph}/s128")
    for query, drawn in (("page=3", range(120, 130)), ("state=cancelled", [128])):
        text = visitor.get(f"/jobs/{graph}?{query}").text
        assert re.findall(r'id="step-s(\d+)"', text) == list(map(str, drawn))
    server("cancel", million, graph)

    many = server.submit("--array", "1-70", "--", "true")
    server("wait", many)
    newest = visitor.get(f"/jobs/{many}/allocations").text
    query = html.unescape(re.search(r'href="([^"]*)">Older', newest)[1])
    older = visitor.get(f"/jobs/{many}/allocations{query}").text
    listed = re.findall(r'<tr id="(a\d+)"', newest + older)
    assert listed[::-1] == [held["id"] for held in server.json("allocs", many)]


@together
def test_prometheus_reads_the_metrics(server, visitor):
    job = server.submit("--array", "1-5", "--mem", "100M", "--", "sleep", "600")
    until(lambda: server.json("status", job)[0]["counts"].get("running") == 2)
    reply = visitor.get("/metrics")
    server("cancel", job)
    assert reply.headers["content-type"].startswith("text/plain; version=0.0.4")
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(reply.text)
        for sample in family.samples
    }
    assert found["rota_tasks", "running"] == found["rota_provider_used", "local", "cpus"] == 2
    assert found["rota_tasks", "queued"] == 3
    assert found["rota_provider_used", "local", "memory_bytes"] == 200 * 2**20
    assert found["rota_provider_state", "local", "ready"] == 1
    assert found[("rota_jobs_submitted_total",)] == job


@together
def test_shares_over_time_cover_a_day_unless_asked_for_more(visitor):
    for query, used in (("", [1]), ("?last_s=200000", [30, 1]), ("?last_s=60", [])):
        samples = json.loads(visitor.get(f"/v1/shares/samples{query}").text)
        assert [one["used"] for one in samples if one["consumer"] == "eve"] == used
    assert visitor.get("/v1/shares/samples?last_s=-1").status == 400


@together
def test_openapi_describes_every_route(visitor):
    from openapi_spec_validator import validate  # Slow, and every worker would import it.

    document = json.loads(visitor.get("/v1/openapi.json").text)
    validate(document)
    paths = document["paths"]
    assert {path for path in paths if not path.startswith("/v1/")} == {"/metrics"}
    operations = [operation for methods in paths.values() for operation in methods.values()]
    assert len(operations) == 1 + sum(len(module.HANDLERS) for module in MODULES)
    assert all(one["summary"] and "401" in one["responses"] for one in operations)
    assert paths["/v1/drain"]["post"]["description"] == "For admins."
    error = json.loads(visitor.get("/v1/why?id=999").text)
    assert list(error) == document["components"]["schemas"]["Error"]["required"]


def test_a_server_starts_without_the_pages():
    code = "import sys, rota.api.serve; print({'jinja2', 'rota.web'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_other_users_see_and_do_no_more_than_on_the_command_line():
    with Lab() as lab:
        ana, ben = lab.user("ana"), lab.user("ben")
        ana("run", "--", "sh", "-c", "echo {}; echo {} >&2; exit 4", ":::", "s3cret", expect=1)
        hers, his = Visitor(ana.json("ui")["url"]), Visitor(ben.json("ui")["url"])
        task = f"/tasks/{ana.json('tasks', 1)[0]['id']}"
        for path in ("/", "/jobs/1", "/jobs/1/tasks", task, "/allocations/a1"):
            assert "s3cret" in hers.get(path).text
            seen = his.get(path).text
            assert "exit 4" in seen or "failed" in seen
            assert not any(text in seen for text in ("s3cret", str(ana.work), "data-post")), path
        assert "data-post" not in his.get("/providers").text
        assert his.get("/log?id=1").status == his.get("/jobs/1/tasks?where=a=b").status == 403
        assert his.post(*CANCEL).status == his.post("/v1/drain", '{"name": "local"}').status == 403
        assert "only an admin" in ben("ui", "--port", "80", expect=3).stderr


@on("slurm")
def test_queues_and_pilots_are_shown(rota, slurm):
    with entered(slurm):
        rota.env |= slurm.env
        rota.configure(
            '[providers.local]\nenabled = false\n[providers.hpc]\nengine = "slurm"\n'
            'mode = "pilot"\n'
            f'dir = "{rota.work}"\npoll = "1s"\npilot = {{cpus = 2, time = "5m", max = 1}}\n'
        )
        rota.submit("--", "sleep", "600")
        visitor = Visitor(rota.json("ui")["url"])
        until(lambda: "1/sleep:0" in visitor.get("/providers").text, "a pilot to take the task")
        text, [provider] = visitor.get("/providers").text, rota.json("providers")
        assert f"pilot {provider['machines'][0]['pilot']['native_id']} " in text
        assert all(f"<td>{queue['name']} " in text for queue in provider["queues"])
        rota("server", "stop", "--cancel")
