"""`rota show`: one job, step, task or allocation."""

import shlex
from collections.abc import Sequence

import click

from rota.cli import wording
from rota.cli.arguments import id_argument
from rota.cli.job_tables import print_steps
from rota.cli.output import (
    json_option,
    print_fields,
    print_heading,
    print_json,
    print_section,
)
from rota.cli.show_allocation import show_allocation
from rota.client.api import Client
from rota.model import views
from rota.model.units import format_duration


@click.command(
    epilog="""\b
Examples:
  rota show 12          a job
  rota show 12/map      a step
  rota show 12/map:3    a task, with its command and attempts
  rota show a57         an allocation"""
)
@id_argument
@json_option
def show(reference: str, as_json: bool) -> None:
    """Show a job, step, task or allocation in detail, with its history."""
    detail = Client().detail(reference)
    if as_json:
        print_json(detail)
        return
    if detail.kind == "allocation" and detail.allocation:
        show_allocation(detail.allocation, detail.job)
    elif detail.task:
        _show_task(detail.task, detail)
    elif detail.step:
        _show_step(detail.step, detail)
    else:
        _show_job(detail.job)
    _show_addresses(detail.allocations)
    _show_versions(detail.versions)
    print_section(
        ("TIME", "ID", "EVENT", "DETAILS"),
        (
            (wording.date(e.time), e.subject, e.event, wording.one_line(e.message))
            for e in detail.history
        ),
        fit=False,
    )


def _show_job(job: views.JobView) -> None:
    print_heading(wording.title(job), job.state)
    print_fields(
        {
            "Tasks": wording.tally(job.counts),
            "Owner": job.owner,
            "Namespace": job.namespace,
            "Version": job.version,
            "Priority": job.priority,
            "At once": job.max_parallel and f"at most {job.max_parallel:,}",
            "Folder": job.dir,
            "Submitted": wording.date(job.submitted),
            "Started": job.started and wording.date(job.started),
            "Finished": job.finished and wording.date(job.finished),
            "Time": wording.elapsed(job.started, job.finished),
            "Time left": format_duration(job.time_left_s) if job.time_left_s else None,
        }
    )
    if job.steps:
        print()
        print_steps(job.steps)


def _show_step(step: views.StepView, detail: views.Detail) -> None:
    print_heading(f"Step {step.id}")
    print_fields(
        {
            "Job": f"{detail.job.id} ({detail.job.name})",
            "Tasks": wording.tally(step.counts),
            "After": ", ".join(step.after),
            "At once": step.max_parallel and f"at most {step.max_parallel:,}",
            "Mean time": None if step.mean_run_s is None else format_duration(step.mean_run_s),
            **_command_fields(detail.command),
        }
    )


def _show_task(task: views.TaskView, detail: views.Detail) -> None:
    print_heading(f"Task {task.id}", task.state)
    print_fields(
        {
            "Job": f"{detail.job.id} ({detail.job.name})",
            "Reason": task.reason,
            "Parameters": wording.params(task.params),
            "Request": wording.request(task.cpus, task.mem_mib, task.gpus, task.time_s),
            "Priority": task.priority,
            "Allocations": " -> ".join(one.id for one in detail.allocations),
            "Next try": next(
                (wording.date_ahead(one.next_try) for one in detail.allocations if one.next_try),
                None,
            ),
            **_command_fields(detail.command),
        }
    )
    print_section(
        ("ATTEMPT", "ALLOCATION", "PROVIDER", "TIME", "CPU TIME", "PEAK MEM", "OUTCOME"),
        map(_attempt_row, task.attempts),
        fit=False,
    )


def _attempt_row(attempt: views.AttemptView) -> tuple[object, ...]:
    return (
        attempt.number,
        attempt.allocation,
        attempt.provider,
        wording.elapsed(attempt.started, attempt.finished),
        None if attempt.cpu_s is None else format_duration(attempt.cpu_s),
        wording.size(attempt.max_mem_mib),
        attempt.message or wording.outcome(attempt),
    )


def _command_fields(command: views.CommandView | None) -> dict[str, object]:
    if command is None:
        return {}
    *words, last = command.argv
    # Shell text from a YAML block ends in a newline, which would leave a quote on a line alone.
    words.append(last.rstrip("\n") if words[-1:] == ["-c"] else last)
    return {
        "Command": shlex.join(words).split("\n"),
        "Folder": command.dir,
        "Inputs": wording.first_few(command.inputs),
        "Outputs": wording.first_few(command.outputs),
    }


def _show_addresses(allocations: Sequence[views.AllocationView]) -> None:
    open_now = (one for one in allocations if one.ports and one.finished is None)
    rows = ((one.id, one.tasks[0], ", ".join(wording.addresses(one))) for one in open_now)
    print_section(("ALLOCATION", "TASK", "PORTS"), rows, fit=False)


def _show_versions(versions: Sequence[views.VersionView]) -> None:
    rows = [
        (version.version, wording.date(version.time), d.subject, f"{d.field} {d.old} -> {d.new}")
        for version in versions
        for d in version.diff
    ]
    print_section(("VERSION", "TIME", "ID", "CHANGE"), rows, fit=False)
