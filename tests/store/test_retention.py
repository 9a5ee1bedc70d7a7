"""Old jobs and logs are kept to an age and a size."""

import asyncio
import os
import sqlite3
from contextlib import closing
from math import inf

import pytest
from msgspec.structs import replace

from rota.formats.config import read_config
from rota.model.commit import Commit
from rota.model.config import RetentionConfig
from rota.model.errors import InputError
from rota.model.hooks import HookPoints
from rota.model.job import JobDependency
from rota.service.logs import Logs
from rota.service.retention import FRESH_S, WAITER_RETURNS_S, Retention
from rota.service.service import Service
from rota.store import pruning
from tests.store.history import Past
from tests.support.rota import DEFAULT_CONFIG
from tests.support.waiting import until

DAY, MIB = 86400, 2**20


@pytest.fixture
def past(tmp_path):
    past = Past(tmp_path)
    yield past
    past.store.close()


def retention(past, lent=(), hooks=None, **limits):
    config = replace(past.config, retention=RetentionConfig(**limits))
    service = Service(config, past.store, {}, hooks or HookPoints(), None, lambda: past.now)
    return Retention(service, Logs(past.store, past.home.logs), lambda: set(lent))


def enforce(past, **limits):
    return asyncio.run(retention(past, **limits).enforce())


def rows_of(past, job):
    tables = past.sql(
        "SELECT t.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
        "WHERE t.type = 'table' AND c.name = 'job' AND t.name != 'counters'"
    )
    return sum(past.sql(f"SELECT count(*) FROM {t} WHERE job = ?", job)[0][0] for (t,) in tables)


def test_without_limits_nothing_goes_and_nothing_keeps_watch(past):
    past.ran(output=b"hello")
    past.advance(10_000 * DAY)
    asyncio.run(retention(past).run())
    assert past.kept() == past.logged() == [1]


def test_jobs_expire_by_when_they_finished_and_their_ids_are_not_used_again(past):
    late = past.sweep(1, job={"held": True})
    early = past.ran(3, output=b"hello")
    past.advance(2 * DAY)
    past.release(late)
    past.finish_all()
    assert rows_of(past, early)
    assert enforce(past, job_age_s=DAY) == past.now + DAY
    assert (past.kept(), past.logged(), rows_of(past, early)) == ([late], [], 0)

    past.advance(DAY)
    assert enforce(past, job_age_s=DAY) == inf
    past.restart()
    assert (past.kept(), past.ran()) == ([], 3)
    past.store.commit(Commit(purged_jobs=[3]))
    expired = "has expired, under the setting job_age in [retention]"
    assert [*map(past.store.pruning.fate, (1, 2, 3))] == [expired, expired, "has been purged"]
    assert past.sql("SELECT first, last FROM expired_jobs") == [(1, 2)]


def test_what_is_unfinished_or_still_needed_is_spared(past):
    needed, lent, unannounced, _ = (past.ran(output=b"hello") for _ in range(4))
    waiting = past.sweep(1, job={"held": True, "after": [JobDependency(job=str(needed))]})
    past.store.commit(Commit(hooks_due=[unannounced]))
    past.advance(9 * DAY)
    limits = {"job_age_s": DAY, "log_age_s": DAY}
    assert enforce(past, lent=[lent], hooks=HookPoints(on_job_end=True), **limits) < inf
    assert past.kept() == [needed, lent, unannounced, waiting]
    assert past.logged() == [needed, lent, unannounced]

    past.cancel(waiting)
    enforce(past, **limits)
    assert (past.kept(), past.logged()) == ([waiting], [])


def test_a_job_that_is_waited_for_stays_until_its_waiter_has_gone(past):
    first, _ = past.ran(), past.ran()
    past.advance(9 * DAY)
    keeper = retention(past, job_age_s=DAY)
    keeper.spare([first])
    assert asyncio.run(keeper.enforce()) < inf
    assert past.kept() == [first]
    past.advance(WAITER_RETURNS_S)
    asyncio.run(keeper.enforce())
    assert past.kept() == []


def test_the_oldest_logs_make_room_and_a_retry_has_its_own(past):
    failed = past.sweep(1)
    past.fail("1/work:0")
    past.log(failed).parent.mkdir(parents=True)
    past.log(failed).write_bytes(os.urandom(400 * 1024))
    for _ in range(3):
        past.ran(output=os.urandom(400 * 1024))
    assert enforce(past, log_mib=1) == past.store.job(failed).finished + FRESH_S
    assert past.logged() == [1, 2, 3, 4]
    past.advance(FRESH_S)
    assert enforce(past, log_mib=1) == inf
    assert (past.kept(), past.logged()) == ([1, 2, 3, 4], [3, 4])

    past.retry(failed)
    past.finish_all()
    logs, [step] = Logs(past.store, past.home.logs), past.job(failed).steps
    assert "log_size" in logs.describe(step, 0, "stdout", 1).expired
    assert logs.describe(step, 0, "stdout", 2).expired is None
    past.log(failed, 2).parent.mkdir(parents=True)
    past.log(failed, 2).write_bytes(os.urandom(400 * 1024))
    enforce(past, log_mib=1)
    assert past.logged() == [1, 4]


def test_the_database_is_kept_to_its_size_and_gives_the_room_back(past):
    for _ in range(20):
        past.ran(env={"BALLAST": "x" * 100_000, "MORE": "y" * 100_000})
    past.advance(FRESH_S)
    enforce(past, database_mib=1)
    assert past.kept() == [17, 18, 19, 20]
    assert past.database.stat().st_size <= 2 * MIB


def test_a_large_job_goes_in_slices_and_a_crash_between_them_leaves_nothing(past, monkeypatch):
    monkeypatch.setattr(pruning, "ROWS_PER_SLICE", 10)
    job = past.ran(30, output=b"hello")
    before = rows_of(past, job)
    past.store.pruning.expire([job], "job_age")
    assert past.kept() == []
    assert before - 10 <= rows_of(past, job) <= before
    enforce(past)
    assert (rows_of(past, job), past.logged()) == (0, [])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("job_age = 30", "needs a unit"),
        ('log_size = "20"', "needs a unit"),
        ('log_age = "0d"', "zero"),
    ],
)
def test_a_limit_that_could_be_misread_is_refused(tmp_path, line, said):
    (path := tmp_path / "config.toml").write_text(f"[retention]\n{line}\n")
    with pytest.raises(InputError, match=rf"config.toml:2: .*{said}"):
        read_config(str(path))


def test_a_user_is_told_what_has_expired_and_keeps_the_outputs(rota):
    for name in "ab":
        rota("run", "--wrap", f"echo result > {name}.txt; echo noise >&2")
    assert "of logs" in rota("server", "status").stdout
    rota("server", "stop")
    with closing(sqlite3.connect(rota.home / "rota.db")) as database, database:
        database.execute("UPDATE jobs SET finished = finished - ? / id", (3 * DAY,))
    rota.configure(f'{DEFAULT_CONFIG}[retention]\njob_age = "2d"\nlog_age = "1s"\n')

    until(lambda: [job["id"] for job in rota.json("status")] == [2], "job 1 to expire")
    assert "expired, under the setting job_age" in rota("show", 1, expect=2).stderr
    assert "under the setting log_age" in rota("show", 2).stdout
    logs = rota("logs", "--stderr", 2)
    assert not logs.stdout
    assert "expired, under the setting log_age" in logs.stderr
    assert [(rota.work / f"{name}.txt").read_text() for name in "ab"] == ["result\n"] * 2

    awaited, unwatched = (rota.submit("--hold", "--wrap", "echo new") for _ in range(2))
    rota("wait", "--timeout", "1s", awaited, expect=124)
    for job in (awaited, unwatched):
        rota("release", job)
        until(lambda job=job: rota.json("status", job)[0]["finished"])
    until(lambda: not (rota.home / f"logs/{unwatched}").exists(), "a new job's logs to expire")
    assert rota("logs", awaited).stdout == "new\n"
