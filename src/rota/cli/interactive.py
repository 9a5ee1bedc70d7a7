"""`rota run --pty`."""

import os
import signal
from contextlib import suppress

from rota.cli.lone_task import LoneTask
from rota.cli.output import note, warn
from rota.cli.staleness import warn_if_stale
from rota.cli.summary import summarise_lone_task
from rota.client import wire
from rota.client.api import Client
from rota.client.terminal import Attachment
from rota.model.errors import InputError, Origin, RotaError
from rota.model.job import JobSpec
from rota.model.requests import Action, Selection, Verb
from rota.model.states import Outcome
from rota.model.views import AttemptView

_POLL_S = 0.25
_OWN_ENDINGS = (Outcome.SUCCEEDED, Outcome.EXIT, Outcome.SIGNAL)


def run_on_terminal(client: Client, spec: JobSpec, as_json: bool) -> int:
    """Gives the command's exit status."""
    _check_can_attach(client, as_json)
    warn_if_stale(client)
    attachment = Attachment()
    # If we leave before the job is known, it finds nobody when it starts, and ends at once.
    submitted = client.submit(attachment.invite(spec), refuse_unrunnable=True)
    for warning in submitted.warnings:
        warn(warning)
    return _attend(client, Selection(ids=[str(submitted.id)]), attachment)


def _check_can_attach(client: Client, as_json: bool) -> None:
    if as_json:
        problem = "it cannot be used with --json.", "Leave one of them out."
    elif not os.isatty(0):
        problem = "the input here is not a terminal.", "Leave it out, or use `ssh -t`."
    elif not isinstance(client.connection.route, wire.Local):
        problem = "the server is on another machine.", "Log in there, and run this again."
    else:
        return
    raise InputError(*problem, Origin("--pty"))


def _attend(client: Client, job: Selection, attachment: Attachment) -> int:
    """However this ends, the job does not outlast it."""
    task = LoneTask(client, job, has_ports=False)
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    progress = attempt = None
    try:
        while not attachment.attach(_POLL_S):
            if (progress := client.progress(job)).done:
                summarise_lone_task(client, progress)
                if (attempt := _last(client, job)) and attempt.outcome is Outcome.CANCELLED:
                    note(attempt.message or "")
                return 1
            task.explain_a_wait(progress)
        while not (attempt and attempt.outcome):
            progress, attempt = client.progress(job, _POLL_S), _last(client, job)
    finally:
        if not (progress and progress.done):
            with suppress(RotaError):
                client.act(Verb.CANCEL, Action(selection=job))
    if attempt.outcome not in _OWN_ENDINGS:
        note(f"\nJob {job.ids[0]} has ended. {attempt.message}")
        return 1
    return 128 + attempt.signal if attempt.signal else attempt.exit_code or 0


def _last(client: Client, job: Selection) -> AttemptView | None:
    return next(reversed(next(client.tasks(job)).attempts), None)
