"""What `run` and `wait` say at the end: how it went, why not, and what to try next."""

import shlex
import sys
from collections.abc import Sequence

from msgspec.structs import replace

from rota.cli import wording
from rota.cli.output import COLOURS, harmless, note, paint
from rota.client.api import Client
from rota.model.requests import Selection
from rota.model.states import JobState, TaskState
from rota.model.units import plural
from rota.model.views import JobView, Progress, TaskView

_JOBS_LISTED = 10
_JOBS_EXPLAINED = 3


def summarise(client: Client, selection: Selection, progress: Progress) -> None:
    jobs = progress.jobs
    if not jobs:
        note("There is nothing to wait for.")
        return
    whole = not selection.where and all(text.isdigit() for text in selection.ids)
    if whole and len(jobs) <= _JOBS_LISTED:
        for job in jobs:
            _print_ending(job)
    else:
        subject = plural(len(jobs), "job") if whole else " ".join(selection.ids[:_JOBS_LISTED])
        note(f"{subject}: {wording.tally(progress.counts)}.")
    if progress.succeeded:
        return
    failure = next(client.tasks(replace(selection, states=[TaskState.FAILED]), limit=1), None)
    if failure and not whole:
        note(f"\n{failure.id}:\n{wording.causes(client.why(failure.id))}")
    elif failure or progress.counts.get(TaskState.SKIPPED):
        troubled = [str(job.id) for job in jobs if job.state is not JobState.SUCCEEDED]
        for reference in (troubled if whole else selection.ids)[:_JOBS_EXPLAINED]:
            heading = "" if whole and len(jobs) == 1 else f"{reference}:\n"
            note(f"\n{heading}{wording.causes(client.why(reference))}")
    if failure:
        _print_next(
            [
                (f"rota logs --stderr {shlex.quote(failure.id)}", "the first failure in full"),
                (f"rota tasks {failure.job} --state failed", "every failure"),
                _retry(client, failure),
            ]
        )


def summarise_lone_task(client: Client, progress: Progress) -> None:
    """Its output is already on the terminal, so success needs no words and failure few."""
    job = progress.jobs[0]
    if progress.succeeded:
        if progress.counts.get(TaskState.SKIPPED):
            print(f"{wording.title(job)} is up to date; --force runs it anyway.", file=sys.stderr)
        return
    task = next(client.tasks(Selection(ids=[str(job.id)])))
    last = task.attempts[-1] if task.attempts else None
    if task.state is TaskState.FAILED and last:
        tries = f" after {plural(last.number, 'attempt')}" if last.number > 1 else ""
        cause = harmless(last.message or wording.outcome(last) or "")
        print(f"{_verdict(job)}{tries}. {cause}", file=sys.stderr)
        _print_next([(f"rota why {job.id}", "more about it"), _retry(client, task)])
    elif task.state is TaskState.CANCELLED:
        print(f"{_verdict(job)}.", file=sys.stderr)
    else:
        note(client.why(str(job.id)).message)


def _verdict(job: JobView) -> str:
    was = "was " if job.state is JobState.CANCELLED else ""
    return f"{wording.title(job)} {was}{paint(job.state, COLOURS.get(job.state), sys.stderr)}"


def _print_ending(job: JobView) -> None:
    took = wording.elapsed(job.started, job.finished)
    when = f" {'in' if job.state is JobState.SUCCEEDED else 'after'} {took}" if took else ""
    tasks = plural(job.tasks, "task")
    if job.counts.get(TaskState.SUCCEEDED) != job.tasks:
        tasks = wording.tally(job.counts)
    print(f"{_verdict(job)}{when}: {tasks}.", file=sys.stderr)


def _retry(client: Client, failure: TaskView) -> tuple[str, str]:
    if more := client.why(failure.id).retry_options:
        return f"rota retry {failure.job} {more}", "try again with more"
    return f"rota retry {failure.job}", "run again what failed"


def _print_next(commands: Sequence[tuple[str, str]]) -> None:
    width = max(len(command) for command, _ in commands)
    print("\nNext:", file=sys.stderr)
    for command, purpose in commands:
        comment = paint(f"# {purpose}", "dim", sys.stderr)
        print(f"  {harmless(command).ljust(width)}  {comment}", file=sys.stderr)
