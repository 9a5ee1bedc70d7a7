"""`rota logs`."""

import sys
import time
from collections.abc import Iterator

import click
from msgspec.structs import replace

from rota.cli import wording
from rota.cli.arguments import Whole, or_last, selection_arguments
from rota.cli.output import harmless, note, paint, warn, write_bytes
from rota.client.api import Client, Stream
from rota.client.connection import Connection
from rota.client.logs import LogReader
from rota.model.companions import parse_companion
from rota.model.errors import InputError, NotFoundError
from rota.model.requests import Selection
from rota.model.states import TaskState
from rota.model.units import plural
from rota.model.views import TaskView

_POLL_S = 0.2
_ALWAYS_STARTED = (TaskState.RUNNING, TaskState.SUCCEEDED, TaskState.FAILED)
_MOST_SEARCHED = 5000


@click.command(
    epilog="""\b
Examples:
  rota logs -f                           follow your latest job
  rota logs 12/map:3 --attempt 1         an earlier attempt
  rota logs 12 --state failed --stderr   what the failures said
  rota logs 12/count > counts.txt        every task's output, in order
  rota logs a57/setup                    an allocation's setup, cleanup or sidecar"""
)
@selection_arguments
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the tasks end.")
@click.option("-e", "--stderr", is_flag=True, help="Print what went to stderr, not stdout.")
@click.option(
    "--attempt",
    type=Whole(1),
    metavar="N",
    help="This attempt, not the latest.",
)
@click.option("--of", metavar="NAME", help="Print the tasks' setup, cleanup or sidecar, not them.")
def logs(
    selection: Selection, follow: bool, stderr: bool, attempt: int | None, of: str | None
) -> None:
    """Print the output of a task, byte for byte.

    The tasks of a step or a job are printed in order, each under a heading that goes to stderr.
    """
    client = Client(Connection(on_outage=note if follow else None))
    stream: Stream = "stderr" if stderr else "stdout"
    if of or any(map(parse_companion, selection.ids)):
        _print_companions(client, _companions(client, selection, of, attempt), stream, follow)
        return
    selection = client.pin(or_last(selection))
    first = list(client.tasks(selection, limit=2))
    if not first:
        note("No task matches.")
        return
    several = len(first) > 1
    tasks = client.tasks(_without_crowds(client, selection, follow)) if several else first
    if not several and not follow and attempt and attempt > len(first[0].attempts):
        had = plural(len(first[0].attempts), "attempt")
        raise NotFoundError(f"task {first[0].id} has no attempt {attempt}: it has had {had}.")

    most_attempts, printed = 0, False
    problems: set[str] = set()
    for task in tasks:
        for at, data in enumerate(_output(client, task, stream, attempt, follow, problems)):
            if several and at == 0:
                _print_heading(f"{task.id} {wording.params(task.params)}".rstrip())
            write_bytes(sys.stdout, data)
            printed = True
        most_attempts = max(most_attempts, len(task.attempts))
    if attempt and attempt > most_attempts and not follow:
        raise NotFoundError(f"no task has an attempt {attempt}: the most is {most_attempts}.")
    if not (most_attempts or follow):
        note(f"Nothing has started, so there is no output. Try `rota why {first[0].id}`.")
    elif not (printed or problems) and sys.stdout.isatty():
        note(f"Nothing was written to {stream}." + ("" if stderr else " Try --stderr."))


def _print_heading(title: str) -> None:
    print(paint(harmless(f"==> {title} <=="), "dim", sys.stderr), file=sys.stderr, flush=True)


def _companions(
    client: Client, selection: Selection, name: str | None, attempt: int | None
) -> list[str]:
    """Ids like `a57/setup`: those given, or those of the allocations that the tasks ran in."""
    if any(map(parse_companion, selection.ids)):
        if name or attempt or not all(map(parse_companion, selection.ids)):
            raise InputError(
                "an id like a57/setup says it all.", "Leave out other ids, --of and --attempt."
            )
        return selection.ids
    allocations = {
        one.allocation: None
        for task in client.tasks(or_last(selection))
        for one in (task.attempts if attempt else task.attempts[-1:])
        if attempt in (None, one.number)
    }
    if not allocations:
        note("Nothing has started, so there is no output.")
    return [f"{allocation}/{name}" for allocation in allocations]


def _print_companions(client: Client, ids: list[str], stream: Stream, follow: bool) -> None:
    """Among several allocations, some may well be of steps that have no such companion."""
    missing: list[NotFoundError] = []
    for companion in ids:
        try:
            client.log(companion, stream)
        except NotFoundError as error:
            missing.append(error)
            continue
        if ids[1:]:
            _print_heading(companion)
        reader = LogReader(client, companion, stream)
        while True:
            for data in reader.read():
                write_bytes(sys.stdout, data)
            if reader.ended or not follow:
                break
            time.sleep(_POLL_S)
        if reader.problem:
            warn(reader.problem)
    if ids and len(missing) == len(ids):
        raise missing[0]


def _without_crowds(client: Client, selection: Selection, follow: bool) -> Selection:
    """A task in any state may have had an attempt, but a million queued ones are not searched."""
    if selection.states:
        return selection
    progress = client.progress(selection)
    crowds = {
        state: count
        for state, count in progress.counts.items()
        if state not in _ALWAYS_STARTED and count > _MOST_SEARCHED
    }
    if not crowds or (follow and not progress.done):
        return selection
    note(f"Leaving out {wording.tally(crowds)}. If any of them has run, --state finds its output.")
    return replace(selection, states=[state for state in TaskState if state not in crowds])


def _output(
    client: Client,
    task: TaskView,
    stream: Stream,
    attempt: int | None,
    follow: bool,
    told: set[str],
) -> Iterator[bytes]:
    """A problem that is among those `told`, as when a job's logs have expired, is not repeated."""
    this = Selection(ids=[task.id])
    while len(task.attempts) < (attempt or 1):
        if not follow or task.state in wording.ENDED:
            return
        if attempt is None:
            break
        client.progress(this, _POLL_S)
        task = next(client.tasks(this))
    # Output is followed from the first attempt that had not ended when the user asked.
    first = 1 if follow and not task.attempts else None
    reader = LogReader(client, task.id, stream, first=first, only=attempt)
    yield from reader.read()
    while follow and not reader.ended:
        client.progress(this, _POLL_S)
        yield from reader.read()
    if reader.problem and reader.problem not in told:
        told.add(reader.problem)
        warn(reader.problem)
