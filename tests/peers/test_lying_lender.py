"""A real borrower, in this process, whose lender says whatever it likes."""

import asyncio
import getpass
import hashlib
import logging
import os
import random
import threading
import time
from contextlib import asynccontextmanager

import pytest
from msgspec import json

from rota.formats.config import read_config
from rota.model.access import Caller
from rota.model.description import Cause
from rota.model.home import Home
from rota.model.job import BatchSpec, JobSpec
from rota.model.requests import Action, Selection, Submission, Verb
from rota.model.states import JobState, Outcome
from rota.runner import trees
from rota.service.assembly import lock_home, running_service
from rota.service.peers import line, loan, provider
from tests.support.simulation import numbers, step

CONFIG = """
[server]
lost_after = "1s"
[providers.local]
enabled = false
[peers.liar]
url = "https://127.0.0.1:1"
token_file = "unread"
poll = "1s"
"""
TERMS = {"machines": [{"cpus": 99, "mem_mib": 99, "free_cpus": 99}], "disk_mib": 99}
ME = Caller(name=getpass.getuser())


class Lender:
    """It takes every loan, and says that each runs for ever."""

    def __init__(self):
        self.blobs = {}

    def __call__(self, path, data):
        asked = json.decode(data)
        answers = {
            "poll": lambda: {
                "now": time.time(),
                "terms": TERMS,
                "reports": {number: self.report() for number in asked.get("wishes", ())},
            },
            "get": lambda: [self.blobs.get(piece["digest"], b"") for piece in asked],
            "claim": dict,
            "log": lambda: b"\x1b[2J",
        }
        return 200, json.encode(answers.get(path.rpartition("/")[2], lambda: 1)())

    def report(self):
        return {"runs": [{"task": 0, "started": 0}]}

    def keep(self, data):
        self.blobs[digest := hashlib.sha256(data).hexdigest()] = data
        return digest, len(data)

    def listing(self, *entries):
        return self.keep(trees.dump(entries))


@pytest.fixture
def borrower(tmp_path, monkeypatch, caplog):
    """Any error that the server logs fails the test."""
    monkeypatch.setattr(provider, "_BETWEEN_POLLS_S", 0.002)
    monkeypatch.setattr(loan, "_PAUSE_S", 0.01)
    (tmp_path / "work").mkdir()
    (tmp_path / "config.toml").write_text(CONFIG)
    home = Home(str(tmp_path / "home"), str(tmp_path / "config.toml"))

    @asynccontextmanager
    async def borrowing(lender):
        monkeypatch.setattr(line.Line, "_exchange", lambda _, *call: lender(*call))
        async with running_service(home, read_config(home.config_file)) as desk:
            yield Borrower(desk, str(tmp_path / "work"))

    lock = lock_home(home)
    yield borrowing
    lock.release()
    assert not [one for one in caplog.get_records("call") if one.levelno >= logging.ERROR]


class Borrower:
    def __init__(self, desk, folder):
        self.desk, self._folder = desk, folder

    async def submit(self, tasks=1, batches=(), **settings):
        work = step(providers=("liar",), each=["n"], outputs=["out/$n"], grace_s=0, **settings)
        more = {"tables": [numbers("n", tasks)], "batches": list(batches)}
        job = JobSpec(name="job", dir=self._folder, steps=[work], **more)
        return (await self.desk.submissions.submit(ME.name, Submission(job=job))).id

    async def cancel(self, job):
        await self.desk.actions.perform(
            ME, Verb.CANCEL, Action(selection=Selection(ids=[f"{job}"]))
        )

    async def reaches(self, job, condition):
        await self.desk.service.until(lambda: condition(self.desk.lookup.record(job)), 30)
        assert condition(self.desk.lookup.record(job))

    def outcomes(self, job):
        tasks = self.desk.reports.tasks(ME.name, Selection(ids=[f"{job}"]), 0, 100)
        return [attempt.outcome for task in tasks for attempt in task.attempts]


def test_it_can_write_nothing_but_the_declared_outputs(borrower, tmp_path):
    lender, top = Lender(), trees.Entry("", trees.FOLDER, 0o700)
    digest, size = lender.keep(b"forged")
    file = trees.Entry("", trees.FILE, 0o600, size, digest)
    forgeries = [
        [top, file._replace(name="../escaped")],
        [top, trees.Entry("up", trees.LINK, content="../.."), file._replace(name="up/escaped")],
        [trees.Entry("", trees.LINK, content="/etc")],
        [top, trees.Entry(".rota", trees.FOLDER)],
        [file._replace(mode=0o4755)],
        [file._replace(content="0" * 64)],
        [file],
    ]
    outputs = {f"out/{n}": lender.listing(*entries) for n, entries in enumerate(forgeries)}
    outputs |= dict.fromkeys(["other", "../escaped", f"{tmp_path}/escaped"], lender.listing(file))
    run = {"task": 0, "started": 0, "outcome": "succeeded", "outputs": outputs}
    lender.report = lambda: {"runs": [run], "over": True}

    async def story():
        async with borrower(lender) as lab:
            job = await lab.submit(len(forgeries))
            await lab.reaches(job, lambda record: record.finished)
            return lab.outcomes(job)

    assert asyncio.run(story()) == [Outcome.MISSING_OUTPUT] * 6 + [Outcome.SUCCEEDED]
    assert sorted(os.listdir(tmp_path / "work")) == [".rota", "out"]
    assert os.listdir(tmp_path / "work/out") == ["6"]
    assert not (tmp_path / "escaped").exists()


def test_no_report_upsets_the_borrower_or_keeps_a_job_from_being_cancelled(borrower):
    lender, pick = Lender(), random.Random(6).choice
    times = [0, -1e308, 1e308, time.time()]

    def run():
        end = {"finished": pick([None, *times]), "outcome": pick([None, *Outcome])}
        return {"task": pick([0, 1, 2, 2**31 - 1]), "started": pick(times), **end}

    def report():
        over = pick([False] * 5 + [True])
        return {
            "runs": [run() for _ in range(pick(range(4)))],
            "logs": [[pick([0, 7, "setup", "../x"]), "out", pick([0, 9])]],
            "pending": pick([None, "\0"]),
            "over": over,
            "cause": pick([None, None, None, Cause.PREEMPTED]),
        }

    async def story():
        async with borrower(lender) as lab:
            batches = [BatchSpec(members=[(0, at, at + 3)]) for at in range(0, 60, 3)]
            job = await lab.submit(60, batches, setup=["true"])
            await lab.reaches(job, lambda record: len(lab.outcomes(job)) >= 40)
            del lender.report
            stuck = await lab.submit()
            await lab.cancel(job)
            await lab.reaches(stuck, lambda record: record.state is JobState.RUNNING)
            await lab.cancel(stuck)
            for one in (job, stuck):
                await lab.reaches(one, lambda record: record.finished)
                lab.desk.why.explain(lab.desk.lookup.subject(f"{one}", ME.name))
            return lab.outcomes(stuck)

    lender.report = report
    assert asyncio.run(story()) == [Outcome.CANCELLED]


def test_an_answer_that_never_ends_is_silence(borrower, monkeypatch):
    monkeypatch.setattr(provider, "_LONGEST_CALL_S", -0.75)  # Polls then get half a second.
    lender, stalling, done = Lender(), threading.Event(), threading.Event()

    def exchange(*call):
        if stalling.is_set():
            done.wait()
        return lender(*call)

    async def story():
        async with borrower(exchange) as lab:
            job = await lab.submit()
            await lab.reaches(job, lambda record: record.state is JobState.RUNNING)
            stalling.set()
            await lab.reaches(job, lambda record: record.state is JobState.QUEUED)
            return lab.outcomes(job)

    try:
        assert asyncio.run(story())[-1] == Outcome.LOST
    finally:
        done.set()
