"""The process in which a server has its history read: an inquiry in, and JSON out."""

import filecmp
import os
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout, suppress

import msgspec

from rota.model.analyses import AskForecasts, AskReplay, Inquiry
from rota.model.errors import InputError, RotaError, UnavailableError
from rota.model.views import ErrorView
from rota.sim.simulation import rare_collections
from rota.store.store import Store

_COPY_WITHIN_S = 20


def answer(inquiry: Inquiry, store: Store) -> object:
    question = inquiry.question
    if isinstance(question, AskForecasts):
        from rota.sim.forecast import forecasts

        return forecasts(store, inquiry.config, time.time(), question)
    if isinstance(question, AskReplay):
        from rota.sim.replay import replay

        return replay(store, inquiry.config, question)
    from rota.sim.history import reported

    return reported(store, inquiry.config, question)


@contextmanager
def snapshot(database: str, on_network: bool) -> Iterator[Store]:
    if not on_network:
        with closing(Store(database, reading=True)) as store:
            yield store
        return
    with tempfile.TemporaryDirectory(prefix="rota-") as folder:
        copy = os.path.join(folder, "rota.db")
        _copy_between_commits(database, copy)
        with closing(Store(copy, reading=True)) as store:
            os.unlink(copy)  # It stays open, and is not left behind if this process is killed.
            yield store


def _copy_between_commits(database: str, copy: str) -> None:
    """There a database has no locks. A copy is sound if it still matches after a quiet moment."""
    give_up = time.monotonic() + _COPY_WITHIN_S
    while time.monotonic() < give_up:
        shutil.copyfile(database, copy)
        committing = False
        with suppress(FileNotFoundError), open(f"{database}-journal", "rb") as journal:
            committing = any(journal.read(8))
        filecmp.clear_cache()
        if not committing and filecmp.cmp(database, copy, shallow=False):
            return
        time.sleep(0.05)
    raise UnavailableError(
        "the database is on a network filesystem, and changes too fast to be copied.",
        "Try again when fewer tasks are ending.",
    )


def main() -> int:
    inquiry: Inquiry = pickle.load(sys.stdin.buffer)
    try:
        with (
            rare_collections(),
            redirect_stdout(sys.stderr),  # A custom policy may print.
            snapshot(inquiry.database, inquiry.on_network) as store,
        ):
            result, status = answer(inquiry, store), 0
    except RotaError as error:
        result = ErrorView(cause=error.cause, mend=error.mend)
        status = (InputError if isinstance(error, InputError) else UnavailableError).exit_status
    sys.stdout.buffer.write(msgspec.json.encode(result))
    return status


if __name__ == "__main__":
    sys.exit(main())
