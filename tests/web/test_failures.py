"""The count of failures by cause, which is kept as attempts are stored."""

from contextlib import closing

from msgspec import json

from rota.model.commit import Commit
from rota.model.failures import Failures
from rota.model.records import AttemptRecord
from rota.model.states import Outcome
from rota.store.database import migrations, open_database
from rota.store.store import Store

ENDINGS = [
    {"outcome": Outcome.EXIT, "exit_code": 3},
    {"outcome": Outcome.SUCCEEDED, "exit_code": 0},
    {"outcome": Outcome.EXIT, "exit_code": 3},
    {"outcome": Outcome.SIGNAL, "signal": 11},
    {"outcome": Outcome.TIMEOUT, "signal": 15},
    {"outcome": Outcome.PREEMPTED},
    {},
]
PLACE = {"job": 1, "step": 0, "number": 1, "allocation": 1, "machine": "local", "started": 0}
ATTEMPTS = [
    AttemptRecord(**PLACE, position=at, finished=10 + at, **end) for at, end in enumerate(ENDINGS)
]
COUNTED = [
    Failures(1, 0, "exit", 3, attempts=2, time=12, position=2, number=1),
    Failures(1, 0, "timeout", 0, attempts=1, time=14, position=4, number=1),
    Failures(1, 0, "signal", 11, attempts=1, time=13, position=3, number=1),
]


def test_an_ending_counts_once_and_goes_with_its_job(tmp_path):
    with closing(Store(str(tmp_path / "rota.db"))) as store:
        store.commit(Commit(attempts=[AttemptRecord(**PLACE, position=0)]))
        store.commit(Commit(attempts=ATTEMPTS))
        store.commit(Commit(attempts=ATTEMPTS))
        assert store.failures_of(1, 10) == COUNTED
        assert store.latest_failures(13, 10) == COUNTED[1:]
        store.commit(Commit(purged_jobs=[1]))
        assert store.latest_failures(0, 10) == []


def test_an_upgrade_counts_what_had_failed_before(tmp_path):
    path = str(tmp_path / "rota.db")
    with closing(open_database(path, False, migrations()[:1])) as old:
        rows = [(one.position, json.encode(one)) for one in ATTEMPTS]
        old.executemany("INSERT INTO attempts VALUES (1, 0, ?, 1, ?)", rows)
    with closing(Store(path)) as store:
        assert store.failures_of(1, 10) == COUNTED
