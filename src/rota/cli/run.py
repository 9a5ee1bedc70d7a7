"""`rota run`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from rota.cli.adoption import adopt_outputs
from rota.cli.job_options import JobCommand, job_options
from rota.cli.lone_task import LoneTask
from rota.cli.output import is_terminal, json_option, note, print_json, warn
from rota.cli.staleness import warn_if_stale
from rota.cli.summary import summarise, summarise_lone_task
from rota.cli.watch import Watcher
from rota.client.api import Client
from rota.client.prepare import Prepared, check_honoured
from rota.model.job import JobSpec
from rota.model.requests import Action, Selection, Verb
from rota.model.units import plural
from rota.model.views import Progress


@click.command(
    cls=JobCommand,
    epilog="""\b
Examples:
  rota run pipeline.yaml
  rota run --gpus 1 --mem 16G -- python train.py
  rota run --pty --gpus 1 -- bash
  rota run -j 4 -- gzip {} ::: *.txt
  rota run sweep.yaml --param lr=0.1,0.01 --set train.gpus=1""",
)
@job_options
@json_option
def run(prepared: Prepared, as_json: bool) -> None:
    """Submit a job file or a command, show its progress, and wait for it.

    The output of a lone task streams to the terminal. Ctrl-C cancels the job; losing the terminal
    does not.
    """
    for warning in prepared.warnings:
        warn(warning)
    check_honoured(prepared)
    watcher = Watcher()
    client = watcher.client
    first = prepared.job.steps[0]
    if first.pty:
        from rota.cli.interactive import run_on_terminal

        click.get_current_context().exit(run_on_terminal(client, prepared.job, as_json))
    has_ports = any(step.request.ports for step in prepared.job.steps)
    warn_if_stale(client)  # While a server starts, Ctrl-C can still leave with nothing submitted.
    with _first_interrupt_deferred() as interrupts:
        submitted = client.submit(prepared.job, refuse_unrunnable=True)
        adopt_outputs(prepared.job)
        job = Selection(ids=[str(submitted.id)])
        lone = None
        if submitted.tasks == 1 and not as_json:
            lone = LoneTask(client, job, has_ports, "stdout_shown" in prepared.settings[first.name])
        follow = lone.follow if lone else lambda: watcher.watch(job)
        for warning in submitted.warnings:
            warn(warning)
        if has_ports and not lone:
            note(f"`rota allocs {submitted.id}` shows the tasks' ports.")
    try:
        if interrupts:
            raise KeyboardInterrupt
        progress = follow()
    except KeyboardInterrupt:
        with _leaving(client, job):
            progress = follow()
    except BrokenPipeError:
        note(f"Nothing reads the output any more. Job {submitted.id} is not cancelled.")
        raise

    if lone:
        summarise_lone_task(client, progress)
    else:
        summarise(client, job, progress)
        _point_onwards(progress, prepared.job)
    if as_json:
        print_json(progress.jobs[0])
    if not progress.succeeded:
        click.get_current_context().exit(1)


def _point_onwards(progress: Progress, job: JobSpec) -> None:
    """Explain the two silences of a job that went well: what was skipped, and where output is."""
    if not progress.succeeded:
        return
    if fresh := sum(stop - start for step in job.steps for start, stop in step.up_to_date):
        were = "was" if fresh == 1 else "were"
        note(f"{plural(fresh, 'task')} {were} up to date; --force runs everything.")
    elif is_terminal(sys.stderr) and not any(step.outputs or step.stdout for step in job.steps):
        note(f"`rota logs {progress.jobs[0].id}` prints the tasks' output.")


@contextmanager
def _first_interrupt_deferred() -> Iterator[list[int]]:
    """A job can be cancelled only once its id is known, so Ctrl-C has to wait for that."""
    interrupts: list[int] = []
    usual = signal.getsignal(signal.SIGINT)

    def defer(number: int, _frame: object) -> None:
        interrupts.append(number)
        signal.signal(signal.SIGINT, usual)

    if usual is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, defer)
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def _leaving(client: Client, job: Selection) -> Iterator[None]:
    """Cancel the job. If the user will not wait for its end, say how things stand."""
    number = job.ids[0]
    standing = f"Job {number} may not have been cancelled. `rota cancel {number}` makes sure."
    try:
        client.connection.start_afresh()
        client.act(Verb.CANCEL, Action(selection=job))
        standing = f"Job {number} is cancelled; its tasks are still ending."
        note(f"\nCancelling job {number}. Ctrl-C again leaves at once.")
        yield
    except KeyboardInterrupt:
        note(f"\n{standing}")
        raise
