"""The program in an engine's job: `runner.pyz MAILBOXES`, of which it serves `MAILBOXES.INDEX`."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack

from . import folder
from .mailbox import ClosedError, Mailbox
from .messages import Terms
from .relay import Relay
from .signals import Signals

TASK_FAILED, CANNOT_START, NOT_WANTED, RUNNER_DIED = 1, 3, 4, 5
_INDEX_VARIABLE = "ROTA_ELEMENT"
_REACH_S = 15


def main(arguments: list[str]) -> int:
    if len(arguments) != 1:
        return _fail(CANNOT_START, "this file is for a rota server to submit. Try `rota runner`.")
    path = f"{arguments[0]}.{os.environ.get(_INDEX_VARIABLE) or 0}"
    signals = Signals()
    try:
        terms = folder.claim(path)
    except FileExistsError:
        return _fail(NOT_WANTED, f"{path} has been claimed before, so this job runs nothing.")
    except FileNotFoundError:
        return _fail(NOT_WANTED, f"{path} has been closed, or this node does not see it.")
    except (OSError, ValueError) as error:
        return _fail(CANNOT_START, f"cannot use {path}: {_words(error)}.")
    try:
        return _serve(path, terms, signals)
    except ClosedError:
        return _fail(NOT_WANTED, "the server no longer knows this job.")
    except OSError as error:
        return _fail(CANNOT_START, f"{_words(error)}.")


def _serve(path: str, terms: Terms, signals: Signals) -> int:
    with ExitStack() as stack:
        mailbox: Mailbox = folder.FolderMailbox(path)
        if "callback" in terms:
            # A job that uses its folder need not wait for this import.
            from .https import HttpsMailbox

            mailbox = HttpsMailbox(terms["callback"], path)
            stack.callback(mailbox.close)
            try:
                mailbox.reach(_REACH_S, lambda: bool(signals.received))
            except OSError as error:
                server = terms["callback"]["server"]
                raise OSError(f"cannot connect back to {server}: {error}") from None
        try:
            relay = Relay(mailbox, terms, signals)
            leaving = relay.run()
        except OSError as error:
            raise OSError(f"cannot start a runner on this node: {error}") from None
    if leaving.reason == "signal":
        return 128 + signals.received[0]
    if status := {"broken": RUNNER_DIED, "closed": NOT_WANTED}.get(leaving.reason):
        return _fail(status, leaving.message)
    return TASK_FAILED if "allocation" in terms and relay.outbox.failed else 0


def _words(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).rstrip(".")


def _fail(status: int, message: str) -> int:
    print(f"rota: {message}", file=sys.stderr)
    return status
