"""`rota tasks` and `rota allocs`: lists that may run to millions of rows."""

from collections.abc import Iterator
from itertools import chain

import click

from rota.cli import wording
from rota.cli.arguments import Whole, or_last, selection_arguments
from rota.cli.output import Painted, json_option, note, print_json_list, print_table
from rota.client.api import Client
from rota.model.requests import Selection
from rota.model.states import TaskState
from rota.model.views import AllocationView, TaskView

_limit_option = click.option(
    "-n", "--limit", type=Whole(1), metavar="N", help="List only the first N."
)


@click.command(
    epilog="""\b
Examples:
  rota tasks 12
  rota tasks 12/map --state failed
  rota tasks last --where lr=0.1 --json"""
)
@selection_arguments
@_limit_option
@json_option
def tasks(selection: Selection, limit: int | None, as_json: bool) -> None:
    """List the tasks of a job or a step, by default of your latest job."""
    found = Client().tasks(or_last(selection), limit)
    if as_json:
        print_json_list(found)
    elif (first := next(found, None)) is None:
        note("No task matches.")
    else:
        print_table(
            ("TASK", "STATE", "REASON", "ATTEMPTS", "TIME", "PEAK MEM", "PARAMETERS"),
            map(_task_row, chain([first], found)),
        )


def _task_row(task: TaskView) -> tuple[object, ...]:
    last = task.attempts[-1] if task.attempts else None
    return (
        task.id,
        task.state,
        wording.outcome(last) if last and task.state is TaskState.FAILED else task.reason,
        len(task.attempts),
        last and wording.elapsed(last.started, last.finished),
        last and wording.size(last.max_mem_mib),
        wording.params(task.params) or None,
    )


@click.command(
    epilog="""\b
Examples:
  rota allocs 12
  rota allocs 12/map:3     one for each attempt
  rota show a57            one of them in detail"""
)
@selection_arguments
@_limit_option
@json_option
def allocs(selection: Selection, limit: int | None, as_json: bool) -> None:
    """List the resources that were held for a job, by default for your latest job."""
    found: Iterator[AllocationView] = Client().allocations(or_last(selection), limit)
    if as_json:
        print_json_list(found)
    elif (first := next(found, None)) is None:
        note("There are no allocations: no such task has started. `rota why` says why.")
    else:
        print_table(
            ("ALLOCATION", "STATE", "PROVIDER", "CPUS", "MEM", "GPUS", "TIME", "TASKS", "NOTES"),
            map(_allocation_row, chain([first], found)),
        )


def _allocation_row(allocation: AllocationView) -> tuple[object, ...]:
    return (
        allocation.id,
        Painted.state(allocation.state),
        allocation.provider,
        allocation.cpus,
        wording.size(allocation.mem_mib),
        ",".join(allocation.gpus) or None,
        wording.elapsed(allocation.created, allocation.finished),
        " ".join(allocation.tasks),
        ", ".join(filter(None, _notes(allocation))) or None,
    )


def _notes(allocation: AllocationView) -> Iterator[str | None]:
    yield allocation.native_id and f"native id {allocation.native_id}"
    yield f"version {allocation.job_version}" if allocation.job_version else None
    yield from wording.addresses(allocation)
    yield allocation.cause and allocation.cause.replace("_", " ")
    yield allocation.previous and f"replaces {allocation.previous}"
    yield allocation.next and f"replaced by {allocation.next}"
    yield allocation.preempted_by and f"preempted by {allocation.preempted_by}"
    yield f"preempted {' '.join(allocation.preempted)}" if allocation.preempted else None
    yield "migrating" if allocation.migrating else None
