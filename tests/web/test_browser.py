"""Every page and action, in Chromium. A console error or a request to another host fails a test."""

import re
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import needs
from tests.support.rota import Rota
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("browser")

CONFIG = """
[providers.local]
cpus = 4
mem = "8G"
gpus = ["0"]
[scheduling]
min_run = 0
[peers.bio]
trust = 1
"""
FRUGAL = ["--disable-gpu", "--disable-software-rasterizer", "--process-per-site"]
HOSTILE = "<img src=x onerror=alert(1)>\"'</pre></title>{{7*7}}"
PIPELINE = r"""
name: pipeline
namespace: genomics
params: {sample: [good, flaky, bad]}
steps:
  fetch: {each: sample, run: echo fetched $sample}
  align:
    each: sample
    after: fetch
    retries: 1
    mem: 1G
    run: |
      echo "try $ROTA_ATTEMPT"
      if [ $sample = flaky ] && [ $ROTA_ATTEMPT = 1 ]; then kill -SEGV $$; fi
      if [ $sample = bad ] && [ ! -e mended ]; then echo "truncated reads" >&2; exit 3; fi
  merge: {after: align, run: "true"}
"""
SERVICE = """
name: notebook
steps:
  serve:
    ports: [http]
    gpus: 1
    preemptible: true
    setup: echo prepared
    sidecars: {watcher: sleep 600}
    run: touch lines; exec tail -f lines
"""


@pytest.fixture(scope="module")
def chromium():
    program = needs.program("chromium-headless-shell")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FRUGAL)


@pytest.fixture(scope="module")
def rota(chromium, tmp_path_factory):
    with Rota.inside(tmp_path_factory.mktemp("web"), CONFIG) as driver:
        yield driver


@pytest.fixture(scope="module")
def profile(chromium, rota):
    url = rota.json("ui")["url"]
    context = chromium.new_context(base_url=url.partition("/login")[0])
    context.set_default_timeout(60_000)
    context.new_page().goto(url)
    return context


@pytest.fixture
def page(profile):
    [page] = profile.pages
    with watched(page):
        yield page


@contextmanager
def watched(page):
    """`page.troubles` collects what must not happen. A test takes out what it means to cause."""
    page.troubles = troubles = []
    listeners = {
        "console": lambda said: said.type in ("error", "warning") and troubles.append(said.text),
        "pageerror": lambda error: troubles.append(str(error)),
        "dialog": lambda dialog: (troubles.append(dialog.message), dialog.dismiss()),
        "request": lambda r: urlsplit(r.url).hostname == "127.0.0.1" or troubles.append(r.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield
    page.goto("about:blank")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert troubles == []


def forgive(page, pattern):
    page.troubles[:] = [text for text in page.troubles if not re.search(pattern, text)]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def shows(page, selector, *texts):
    for text in texts:
        expect(page.locator(selector)).to_contain_text(text)


def state(page):
    return page.locator(".heading > .state")


def test_a_pipeline_from_an_empty_queue_to_a_retry(rota, page):
    page.goto("/")
    shows(page, "main", "Nothing has been submitted yet")
    job = rota.submit(rota.write("pipeline.yaml", PIPELINE), "--hold")
    shows(page, "#waiting", "pipeline", "It was put on hold")
    rota("edit", f"{job}/merge", "--mem", "2G")

    link(page, f"{job} pipeline").click()
    button(page, "Release").click()
    shows(page, "#toast", "Released 7 tasks.")
    expect(state(page)).to_have_text("failed")
    shows(page, "#failures", "exit 3", "2 attempts in align", "truncated reads", "now succeeded")
    shows(page, "#why", f"rota retry {job}/align:2")
    expect(page.locator("#step-fetch")).to_have_class("node good")
    expect(page.locator("#step-align")).to_have_class("node bad")
    shows(page, "#step-merge", "skipped")
    expect(page.locator("#graph .edge")).to_have_count(2)
    expect(page.locator("#timeline a")).to_have_count(8)
    expect(page.locator("#timeline a.bad")).to_have_count(3)

    page.get_by_role("link", name="Versions").click()
    expect(page.locator("#version-1 ins")).to_have_text("2G")
    link(page, "Overview").click()
    shows(page, "#failures", "SIGSEGV", "truncated reads")

    link(page, f"{job}/align:2").click()
    shows(page, ".log", "try 2")
    shows(page, "#usage", "of 1G")
    link(page, "Attempt 1").click()
    shows(page, ".log", "try 1")
    link(page, "stderr").click()
    expect(page.locator(".log")).to_have_text("truncated reads")
    page.locator("#attempt-2 .id").first.click()
    shows(page, "h1", "Allocation")
    shows(page, "#chain", "It was not tried again")
    shows(page, "#members", "Terminated")
    link(page, "Allocations").click()
    expect(page.locator("tbody tr")).to_have_count(8)

    page.goto(f"/jobs/{job}/tasks")
    page.get_by_label("Parameters").fill("sample=bad")
    page.get_by_label("Step").select_option("align")
    expect(page.locator("tbody tr")).to_have_count(1)
    rota.write("mended", "")
    page.locator("#chosen").get_by_text("Retry").click()
    expect(state(page)).to_have_text("succeeded")


def test_a_service_is_followed_preempted_drained_and_cancelled(rota, page):
    job = rota.submit(rota.write("service.yaml", SERVICE))
    page.goto(f"/jobs/{job}")
    shows(page, "#ports", "http")
    [held] = rota.json("allocs", job)
    shows(page, "#ports", f":{held['ports']['http']}")

    page.goto(f"/tasks/{job}/serve:0")
    with (rota.work / "lines").open("a", buffering=1) as lines:
        lines.writelines(f"line {number}\n" for number in range(200))
        shows(page, ".log", "line 199")
        log = page.locator(".log")
        assert log.evaluate("log => log.scrollTop") > 0
        log.evaluate("log => { log.focus(); log.scrollTop = 0 }")
        log.evaluate("log => getSelection().setBaseAndExtent(log.firstChild, 0, log.firstChild, 6)")
        lines.write("and one more\n")
    shows(page, ".log", "and one more")
    assert log.evaluate("log => [log.scrollTop, String(getSelection())]") == [0, "line 0"]
    expect(log).to_be_focused()
    shows(page, "#usage", re.compile(r"Memory now\s*[\d.]+[KM]"))
    link(page, "setup").click()
    expect(log).to_have_text("prepared")
    shows(page, "#member-watcher", "running")

    winner = rota.submit("--gpus", "1", "--priority", "9", "--", "true")
    shows(page, "#preemption", "It made way for")
    shows(page, "#chain", "replaced it")
    page.locator("#preemption a").click()
    shows(page, "#preemption", f"{held['id']} made way for it")
    shows(page, "#why", f"{winner}/true:0")

    link(page, "Shares").click()
    shows(page, "#consumers", "100% used")
    shows(page, "#peers", "bio")
    link(page, "7d").click()
    expect(page.locator(".plot .used").first).to_have_attribute("d", re.compile(r"V0\.0$"))

    link(page, "Providers").click()
    shows(page, "#provider-local", f"{job}/serve:0", "device 0")
    expect(page.locator(".meter", has_text="GPUs")).to_contain_text(
        f"{rota.json('status')[0]['owner']} 1"
    )
    button(page, "Drain").click()
    page.get_by_label("Move what still runs").select_option("now")
    button(page, "Yes, drain").click()
    shows(page, "#provider-local", "Drained", "1 moved")
    button(page, "Resume").click()
    shows(page, "#provider-local", "ready", f"{job}/serve:0")

    page.goto(f"/jobs/{job}")
    button(page, "Cancel").click()
    page.keyboard.press("Escape")
    assert rota.json("status", job)[0]["state"] == "running"
    expect(button(page, "Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    expect(button(page, "Go back")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(state(page)).to_have_text("cancelled")


def test_filters_live_in_the_address_and_updates_leave_typing_alone(rota, page):
    job = rota.submit("-J", "sweep-a", "--array", "1-120", "--cpus", "5", "--", "true")
    page.goto("/jobs")
    page.keyboard.press("/")
    page.keyboard.type("SWEEP")
    expect(page).to_have_url(re.compile(r"/jobs\?q=SWEEP$"))
    expect(page.locator("tbody tr")).to_have_count(1)
    rota.submit("-J", "sweep-b", "--hold", "--", "true")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.type("-c")
    shows(page, "main", "No job matches")
    expect(page.get_by_label("Search")).to_have_value("SWEEP-c")

    page.goto("/jobs?q=sweep&state=queued")
    expect(page.get_by_label("State")).to_have_value("queued")
    expect(page.locator("tbody tr")).to_have_count(1)
    link(page, f"{job} sweep-a").focus()
    rota.submit("-J", "sweep-c", "--cpus", "5", "--", "true")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Tasks").click()
    link(page, "Last").click()
    shows(page, ".pager", "101\N{EN DASH}120 of 120 tasks")
    link(page, f"{job}/true:120").click()
    button(page, "Hold").click()
    expect(state(page)).to_have_text("held")
    assert rota.json("status", job)[0]["counts"] == {"queued": 119, "held": 1}


def test_a_task_that_ran_out_of_time_is_retried_with_more(rota, page):
    job = rota.submit("--time", "1s", "--wrap", '[ "$ROTA_ATTEMPT" = 2 ] || sleep 600')
    page.goto(f"/tasks/{rota.json('tasks', job)[0]['id']}")
    button(page, "Retry with --time 2s").click()
    expect(state(page)).to_have_text("succeeded")
    assert rota.json("tasks", job)[0]["time_s"] == 2


def test_hostile_text_stays_text_and_every_page_fits_a_phone(rota, page):
    value = f"{HOSTILE}\x1b[31m\N{RIGHT-TO-LEFT OVERRIDE}"
    spelled = rf"{HOSTILE}\x1b[31m\u202e"
    script = rota.write("say.sh", 'echo "$1"; echo "$1" >&2; exit 1')
    job = rota.submit("-J", HOSTILE, "--", "sh", script, "{}", ":::", value, "x" * 400)
    rota("wait", job, expect=1)
    task = rota.json("tasks", job)[0]
    pages = {
        "/": HOSTILE,
        "/jobs": HOSTILE,
        f"/jobs?q={HOSTILE}&owner={HOSTILE}": "No job matches",
        f"/jobs/{job}": spelled,
        f"/jobs/{job}/tasks": spelled,
        f"/jobs/{job}/tasks?where={HOSTILE}": "is not a condition",
        f"/jobs/{job}/allocations": HOSTILE,
        f"/jobs/{job}/versions": HOSTILE,
        f"/jobs/{job}/report": "Makespan",
        f"/allocations/{task['attempts'][0]['allocation']}": spelled,
        "/providers": "local",
        "/shares": "deserved",
        f"/tasks/{task['id']}": spelled,
    }
    page.set_viewport_size({"width": 360, "height": 740})
    for path, text in pages.items():
        page.goto(path)
        shows(page, "main", text)
        facts = "[main.querySelectorAll('img').length, document.documentElement.scrollWidth]"
        assert page.evaluate(facts) == [0, 360], path
    expect(page.locator(".log")).to_have_text(spelled)
    page.set_viewport_size({"width": 1280, "height": 720})


def test_the_theme_follows_the_system_until_it_is_chosen(page):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    page.goto("/jobs")
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.locator("#theme").click()
    page.reload()
    assert not is_dark()


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_a_page_on_another_port_can_neither_act_nor_read(rota, page):
    job = rota.submit("--hold", "--", "true")
    page.goto("/")
    ours = page.url.rstrip("/")
    assert page.evaluate("document.cookie") == ""
    with serving(Blank) as theirs:
        page.goto(theirs)
        outcomes = page.evaluate(
            """async ([ours, body]) => {
              const send = (path, more) => fetch(ours + path, {credentials: "include", ...more});
              const src = `${ours}/static/theme.js`;
              const embed = (tag) => new Promise((onload, onerror) => document.body.append(
                Object.assign(document.createElement(tag), {src, onload, onerror})));
              return (await Promise.allSettled([
                send("/v1/jobs"),
                embed("script"),
                send("/v1/actions/cancel", {method: "POST", mode: "no-cors", body}),
                send("/logout", {method: "POST", mode: "no-cors"}),
              ])).map((one) => one.status);
            }""",
            [ours, f'{{"selection": {{"ids": ["{job}"]}}}}'],
        )
        assert outcomes[:2] == ["rejected"] * 2
        page.evaluate("address => { location = address }", f"{ours}/jobs/{job}")
        expect(state(page)).to_have_text("held")
    forgive(page, "CORS|Failed to load resource")


@contextmanager
def tunnel(port):
    """As `ssh -L` is: another local port, whose bytes are passed on unread."""

    def pump(source, target):
        with suppress(OSError), source:
            while data := source.recv(2**16):
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def test_logging_in_acting_and_signing_out_through_a_tunnel(chromium, rota):
    job, login = rota.submit("--hold", "--", "true"), rota.json("ui")
    with (
        tunnel(login["port"]) as port,
        chromium.new_context() as context,
        watched(page := context.new_page()),
    ):
        page.goto(login["url"].replace(f":{login['port']}/", f":{port}/"))
        assert page.url == f"http://127.0.0.1:{port}/"
        page.goto(address := f"{page.url}jobs/{job}")
        button(page, "Release").click()
        expect(state(page)).to_have_text("succeeded")
        button(page, "Sign out").click()
        shows(page, "h1", "You are signed out")
        assert page.goto(address).status == 401
        shows(page, "main", "rota ui")
        forgive(page, "status of 401")


def test_an_open_page_keeps_an_idle_server_up_and_outlives_it(rota, page):
    page.goto("/jobs")
    rota("server", "stop", "--cancel")
    shows(page, "#pulse", "Reconnecting")
    rota.configure(f'[server]\nidle_exit = "6s"\n{CONFIG}')
    rota("run", "-J", "after-restart", "--", "true")
    shows(page, "main", "after-restart")
    expect(page.locator("#pulse")).to_have_text("Live")
    # The job ended so long ago that a server with no page would have left.
    shows(page, "tbody tr:first-child time", re.compile(r"^(9s|\d\ds|\dm) ago"))
    page.goto("about:blank")
    until(lambda: "idle for" in rota.server_log(), "the server to leave")
    forgive(page, "Failed to load resource")
