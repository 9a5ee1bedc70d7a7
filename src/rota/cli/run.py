"""`rota run`."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from rota.cli import wording
from rota.cli.adoption import adopt_outputs
from rota.cli.job_options import JOB_CONTEXT, job_options
from rota.cli.output import is_terminal, json_option, note, print_json, warn, write_bytes
from rota.cli.staleness import warn_if_stale
from rota.cli.summary import summarise, summarise_lone_task
from rota.cli.watch import Watcher
from rota.client.api import Client
from rota.client.logs import LogReader
from rota.client.prepare import Prepared, check_honoured
from rota.model.job import JobSpec
from rota.model.requests import Action, Selection, Verb
from rota.model.states import Outcome, TaskState
from rota.model.views import Progress

_QUICKEST_POLL_S, _SLOWEST_POLL_S = 0.05, 0.5
_EXPLAIN_AFTER_S = 2
_NO_NEWS = frozenset({"starting", "running", "succeeded", "cancelled", *Outcome})
_ORDINARY_WAITS = frozenset(
    {"resources", "reservation", "limit", "dependency", "retry_delay"}
    | {"fair_share", "preemption", "broker", "engine_queue", "pilot"}
)


@click.command(
    context_settings=JOB_CONTEXT,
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
        click.get_current_context().exit(_run_on_terminal(client, prepared.job, as_json))
    has_ports = any(step.request.ports for step in prepared.job.steps)
    warn_if_stale(client)  # While a server starts, Ctrl-C can still leave with nothing submitted.
    with _first_interrupt_deferred() as interrupts:
        submitted = client.submit(prepared.job, refuse_unrunnable=True)
        adopt_outputs(prepared.job)
        job = Selection(ids=[str(submitted.id)])
        lone = None
        if submitted.tasks == 1 and not as_json:
            lone = _LoneTask(
                client, job, has_ports, "stdout_shown" in prepared.settings[first.name]
            )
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
    if as_json:
        print_json(progress.jobs[0])
    if not progress.succeeded:
        click.get_current_context().exit(1)


def _run_on_terminal(client: Client, spec: JobSpec, as_json: bool) -> int:
    from rota.cli.interactive import attend, check_can_attach
    from rota.client.terminal import Attachment

    check_can_attach(client, as_json)
    warn_if_stale(client)
    attachment = Attachment()
    # If we leave before the job is known, it finds nobody when it starts, and ends at once.
    submitted = client.submit(attachment.invite(spec), refuse_unrunnable=True)
    for warning in submitted.warnings:
        warn(warning)
    job = Selection(ids=[str(submitted.id)])
    return attend(client, job, attachment.attach, _LoneTask(client, job, False).explain_a_wait)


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


class _LoneTask:
    """Passes on a task's two streams as if it ran here."""

    def __init__(
        self, client: Client, job: Selection, has_ports: bool, shown: bool = False
    ) -> None:
        """With `shown`, standard output is passed on even though it goes to a file."""
        self._client = client
        self._addresses: list[str] | None = [] if has_ports else None
        self._job = job
        self._readers = [
            (LogReader(client, job.ids[0], "stdout", first=1, read_files=shown), sys.stdout),
            (LogReader(client, job.ids[0], "stderr", first=1, read_files=False), sys.stderr),
        ]
        self._explain_at = time.monotonic() + _EXPLAIN_AFTER_S
        # In a pipe, stderr is the task's own, unless the wait is one that may never end.
        self._told = set(_NO_NEWS if is_terminal(sys.stderr) else _NO_NEWS | _ORDINARY_WAITS)

    def follow(self) -> Progress:
        wait_s = _QUICKEST_POLL_S
        while True:
            progress = self._client.progress(self._job, wait_s)
            wait_s = min(wait_s * 1.2, _SLOWEST_POLL_S)
            if self._addresses is not None and progress.counts.get(TaskState.RUNNING):
                self._tell_addresses()
            for reader, stream in self._readers:
                for data in reader.read():
                    write_bytes(stream, data)
                    wait_s = _QUICKEST_POLL_S
            if progress.done:
                for reader, _ in self._readers:
                    if reader.problem:
                        warn(reader.problem)
                return progress
            self.explain_a_wait(progress)

    def _tell_addresses(self) -> None:
        """Whenever they change, as they may when the task starts again."""
        for attempt in next(self._client.tasks(self._job)).attempts[-1:]:
            held = self._client.detail(attempt.allocation).allocation
            ports = held.ports.items() if held else ()
            addresses = [f"Port {label}: {held and held.host}:{number}" for label, number in ports]
            if addresses and addresses != self._addresses:
                self._addresses = addresses
                note("\n".join(addresses))

    def explain_a_wait(self, progress: Progress) -> None:
        """Once for each reason: silence would look like a slow command."""
        now = time.monotonic()
        if progress.counts.get(TaskState.RUNNING):
            self._explain_at = now + _EXPLAIN_AFTER_S
        elif now > self._explain_at:
            self._explain_at = now + _EXPLAIN_AFTER_S
            answer = self._client.why(self._job.ids[0])
            if answer.reason not in self._told:
                self._told.add(answer.reason)
                job = progress.jobs[0]
                note(f"{wording.title(job)} {'is waiting' if job.started else 'has not started'}.")
                note(wording.causes(answer))
