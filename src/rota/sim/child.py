"""The process in which a server has its history read: an inquiry in, and JSON out."""

import os
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout

import msgspec

from rota.model.analyses import AskForecasts, AskReplay, Inquiry
from rota.model.errors import InputError, RotaError, UnavailableError
from rota.model.views import ErrorView
from rota.sim.simulation import rare_collections
from rota.store.copies import copy_database
from rota.store.store import Store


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
        copy_database(database, copy, on_network=True)
        with closing(Store(copy, reading=True)) as store:
            os.unlink(copy)  # It stays open, and is not left behind if this process is killed.
            yield store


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
