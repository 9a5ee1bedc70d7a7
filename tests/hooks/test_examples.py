import os
import re

import pytest
from msgspec.structs import replace

from rota.model.hooks import Answer
from rota.model.job import Request
from rota.model.states import JobState
from tests.hooks.questions import MACHINE, after, before, end, submit
from tests.hooks.receivers import Mail, Web, receiving
from tests.support.needs import ROOT

EXAMPLES = ROOT / "examples" / "hooks"


@pytest.fixture(autouse=True)
def nothing_leaves_this_machine(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    for name in list(os.environ):
        if name.startswith(("ROTA_SMTP", "ROTA_MAIL", "ROTA_WEBHOOK")):
            monkeypatch.delenv(name)


def test_the_policy(site):
    site.start(EXAMPLES / "policy.py")
    assert site.ask(submit()) == Answer()
    assert "256G of memory" in site.ask(submit(request=Request(mem_mib=2**20))).refusal
    assert "2d at most" in site.ask(submit(request=Request(time_s=3 * 86400))).refusal
    assert site.ask(submit(request=Request(gpus=1))).step.request.time_s == 4 * 3600
    assert site.ask(submit(request=Request(gpus=1), auto=["time"])) == Answer()
    assert site.ask(submit(tasks=1001)).step.priority == 0
    assert site.ask(before()) == Answer()
    there = replace(before(), machine=replace(MACHINE, ad='Datasets = "/fast"\n'))
    assert site.ask(there).amendment.env == {"DATASETS": "/fast"}


def test_the_retry_rule(site):
    site.start(EXAMPLES / "retry.py")
    assert site.ask(after(exit_code=1)) == Answer()
    assert site.ask(after(exit_code=127)) == Answer(retry=False)
    assert site.ask(after(exit_code=75, failures=2)) == Answer(retry=True, delay_s=16)
    assert site.ask(after(exit_code=75, failures=5)) == Answer()
    crash = site.ask(after("signal", None, 11))
    assert crash.retry
    assert site.ask(after("signal", None, 11, env=crash.amendment.env)) == Answer()


def test_the_webhook(site, monkeypatch):
    with receiving(Web) as (port, received):
        monkeypatch.setenv("ROTA_WEBHOOK_URL", f"http://127.0.0.1:{port}/hook")
        site.start(EXAMPLES / "webhook.py")
        assert site.ask(end(name="<!all>")) == Answer()
        [post] = received
        assert post["text"] == "ana's job 12 (&lt;!all&gt;) failed. Tasks: 2 succeeded, 1 failed."
        assert (post["job"]["name"], post["job"]["counts"]["failed"]) == ("<!all>", 1)

        monkeypatch.setenv("ROTA_WEBHOOK_URL", f"http://127.0.0.1:{port}/wrong")
        site.start(EXAMPLES / "webhook.py")
        assert "HTTP Error 404" in site.ask(end()).error


def test_the_mail(site, monkeypatch):
    with receiving(Mail) as (port, received):
        monkeypatch.setenv("ROTA_SMTP_HOST", "127.0.0.1")
        monkeypatch.setenv("ROTA_SMTP_PORT", str(port))
        monkeypatch.setenv("ROTA_MAIL_DOMAIN", "lab.invalid")
        site.start(EXAMPLES / "mail.py")
        for job in (
            end(name="größe"),
            end(state=JobState.SUCCEEDED, finished=101),
            end(state=JobState.CANCELLED),
            end(state=JobState.SUCCEEDED),
        ):
            assert site.ask(job) == Answer()
        failed, long = received
        assert (failed["To"], failed["Subject"]) == ("ana@lab.invalid", "Job 12 (größe) failed")
        assert "rota why 12" in failed.get_content()
        assert long["Subject"] == "Job 12 (sweep) succeeded"

        monkeypatch.setenv("ROTA_SMTP_USER", "rota")
        site.start(EXAMPLES / "mail.py")
        assert "STARTTLS extension not supported" in site.ask(end()).error
        assert len(received) == 2


def test_notifiers_without_an_address_say_what_to_set(site):
    site.start(EXAMPLES / "webhook.py", EXAMPLES / "mail.py")
    webhook, mail = site.ask(end()).error.splitlines()
    assert "ROTA_WEBHOOK_URL" in webhook
    assert "ROTA_SMTP_HOST" in mail


def test_the_hook_in_the_manual(site):
    manual = (ROOT / "docs" / "hooks.md").read_text()
    site.start(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0])
    assert site.ask(submit(request=Request(gpus=1))).refusal
    assert site.ask(submit()).step.request.mem_mib == 8192
    assert site.ask(before()).amendment.argv[0] == "nice"
    assert site.ask(after(exit_code=75)).delay_s == 300
    assert site.ask(end()) == Answer()
