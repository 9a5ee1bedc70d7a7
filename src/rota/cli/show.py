"""`rota show` and `rota why`: one job, step, task or allocation."""

import shlex
import sys
import time
from collections.abc import Sequence

import click

from rota.cli import wording
from rota.cli.arguments import complete_id
from rota.cli.job_tables import print_steps
from rota.cli.output import (
    COLOURS,
    harmless,
    harmless_lines,
    json_option,
    paint,
    print_fields,
    print_json,
    print_table,
)
from rota.client.api import Client
from rota.model import views
from rota.model.allocation_detail import PartState
from rota.model.units import format_duration

_PATHS_SHOWN = 5
_id_argument = click.argument(
    "reference", default="last", metavar="[ID]", shell_complete=complete_id
)


@click.command(
    epilog="""\b
Examples:
  rota why             your latest job
  rota why 12/map:3    one task"""
)
@_id_argument
@json_option
def why(reference: str, as_json: bool) -> None:
    """Say why a job, step or task waits, failed or was skipped, and what would help."""
    answer = Client().why(reference)
    if as_json:
        print_json(answer)
    else:
        print(harmless_lines(answer.message))


@click.command(
    epilog="""\b
Examples:
  rota show 12          a job
  rota show 12/map      a step
  rota show 12/map:3    a task, with its command and attempts
  rota show a57         an allocation"""
)
@_id_argument
@json_option
def show(reference: str, as_json: bool) -> None:
    """Show a job, step, task or allocation in detail, with its history."""
    detail = Client().detail(reference)
    if as_json:
        print_json(detail)
        return
    if detail.kind == "allocation" and detail.allocation:
        _show_allocation(detail.allocation, detail.job)
    elif detail.task:
        _show_task(detail.task, detail)
    elif detail.step:
        _show_step(detail.step, detail)
    else:
        _show_job(detail.job)
    _show_addresses(detail.allocations)
    _show_versions(detail.versions)
    if detail.history:
        print()
        rows = (
            (wording.date(e.time), e.subject, e.event, _one_line(e.message)) for e in detail.history
        )
        print_table(("TIME", "ID", "EVENT", "DETAILS"), rows, fit=False)


def _one_line(message: str) -> str:
    return " | ".join(filter(None, map(str.strip, message.split("\n"))))


def _heading(text: str, state: str = "") -> None:
    painted = paint(harmless(state), COLOURS.get(state), sys.stdout)
    print(f"{paint(harmless(text), 'bold', sys.stdout)}  {painted}".rstrip())


def _show_job(job: views.JobView) -> None:
    _heading(wording.title(job), job.state)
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
    _heading(f"Step {step.id}")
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
    _heading(f"Task {task.id}", task.state)
    print_fields(
        {
            "Job": f"{detail.job.id} ({detail.job.name})",
            "Reason": task.reason,
            "Parameters": wording.params(task.params),
            "Request": wording.request(task.cpus, task.mem_mib, task.gpus, task.time_s),
            "Priority": task.priority,
            "Allocations": " -> ".join(one.id for one in detail.allocations),
            "Next try": next(
                (_when(one.next_try) for one in detail.allocations if one.next_try), None
            ),
            **_command_fields(detail.command),
        }
    )
    if task.attempts:
        print()
        print_table(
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
    return {
        "Command": shlex.join(command.argv).split("\n"),
        "Folder": command.dir,
        "Inputs": _first_few(command.inputs),
        "Outputs": _first_few(command.outputs),
    }


def _first_few(items: Sequence[str]) -> list[str]:
    if len(items) <= _PATHS_SHOWN + 1:
        return list(items)
    return [*items[:_PATHS_SHOWN], f"and {len(items) - _PATHS_SHOWN:,} more"]


def _show_allocation(allocation: views.AllocationView, job: views.JobView) -> None:
    _heading(f"Allocation {allocation.id}", allocation.state)
    print_fields(
        {
            "Job": f"{job.id} ({job.name}), version {allocation.job_version}",
            "Tasks": _first_few(allocation.tasks),
            "Provider": allocation.provider,
            "Machine": allocation.machine,
            "Host": allocation.host,
            "Ports": _addresses(allocation),
            "Native id": allocation.native_id,
            "CPUs": allocation.cpus,
            "Memory": wording.size(allocation.mem_mib),
            "Disk": wording.size(allocation.disk_mib),
            "GPUs": ", ".join(allocation.gpus),
            "Time limit": allocation.time_s and format_duration(allocation.time_s),
            "Created": wording.date(allocation.created),
            "Finished": allocation.finished and wording.date(allocation.finished),
            "Cause": allocation.cause,
            "Note": (allocation.message or "").splitlines(),
            "Migrating": "yes" if allocation.migrating else None,
            "Previous": allocation.previous,
            "Next": allocation.next,
            "Next try": allocation.next_try and _when(allocation.next_try),
            "Preempted by": allocation.preempted_by,
            "Preempted": ", ".join(allocation.preempted),
            "In the engine": (own := allocation.engine) and f"{own.native_id}, {own.state}",
        }
    )
    _show_parts(allocation.states)
    if allocation.reschedule_events:
        print()
        print_table(
            ("RESCHEDULED", "AFTER", "ON", "DELAY", "WHY"),
            (
                (
                    wording.date(e.time),
                    e.previous,
                    e.machine,
                    format_duration(e.delay_s),
                    _one_line(e.message),
                )
                for e in allocation.reschedule_events
            ),
            fit=False,
        )


def _show_parts(parts: Sequence[PartState]) -> None:
    if parts:
        print()
        rows = ((part.name, part.state, part.restarts, _last_event(part)) for part in parts)
        print_table(("MEMBER", "STATE", "RESTARTS", "LAST EVENT"), rows, fit=False)


def _last_event(part: PartState) -> str | None:
    return _one_line(part.events[-1].message or part.events[-1].type) if part.events else None


def _when(moment: float) -> str:
    return f"{wording.date(moment)}, in {format_duration(max(0, moment - time.time()))}"


def _addresses(allocation: views.AllocationView) -> list[str]:
    host = allocation.host or allocation.machine
    return [f"{label} {host}:{port}" for label, port in allocation.ports.items()]


def _show_addresses(allocations: Sequence[views.AllocationView]) -> None:
    if open_now := [one for one in allocations if one.ports and one.finished is None]:
        print()
        rows = ((one.id, one.tasks[0], ", ".join(_addresses(one))) for one in open_now)
        print_table(("ALLOCATION", "TASK", "PORTS"), rows, fit=False)


def _show_versions(versions: Sequence[views.VersionView]) -> None:
    rows = [
        (version.version, wording.date(version.time), d.subject, f"{d.field} {d.old} -> {d.new}")
        for version in versions
        for d in version.diff
    ]
    if rows:
        print()
        print_table(("VERSION", "TIME", "ID", "CHANGE"), rows, fit=False)
