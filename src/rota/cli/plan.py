"""`rota plan`: what a job would run."""

import shlex
import sys
from collections.abc import Iterable, Iterator

import click
import msgspec

from rota.cli.job_options import JOB_CONTEXT, job_options, planned_option
from rota.cli.output import harmless, json_option, print_table, warn
from rota.client.prepare import Prepared
from rota.model.command import SHELL
from rota.model.job import StepSpec
from rota.model.states import When
from rota.model.units import format_duration, format_size, plural
from rota.planning.preview import Preview

_LISTED_TASKS = 20
_SAMPLED_TASKS = 3
_LISTED_STEPS = 50
_LONGEST_LINE = 200


@click.command(
    context_settings=JOB_CONTEXT,
    epilog="""\b
Examples:
  rota plan pipeline.yaml --param sample=a,b
  rota plan --json -- gzip {} ::: *.txt""",
)
@job_options
@json_option
@planned_option("--explain", is_flag=True)
@planned_option("--graph")
@planned_option("--script", is_flag=True)
def plan(prepared: Prepared, as_json: bool) -> None:
    """Show what a job would run, and run nothing.

    It takes the same arguments as "rota run", checks them as fully, and needs no server.
    """
    for warning in prepared.warnings:
        warn(warning)
    preview = Preview(prepared.job, prepared.parameters)
    if as_json:
        _print_json(preview, prepared.warnings)
    else:
        _print_summary(prepared, preview)


def _print_json(preview: Preview, warnings: list[str]) -> None:
    """An item a line, so that a plan of any size needs little memory."""
    write = sys.stdout.buffer.write
    lists: dict[str, Iterable[object]] = {
        "tasks": preview.tasks(),
        "batches": preview.batches(),
        "warnings": warnings,
    }
    for at, (key, items) in enumerate(lists.items()):
        write((b"],\n" if at else b"{") + f'"{key}": ['.encode())
        for place, item in enumerate(items):
            write((b",\n " if place else b"\n ") + msgspec.json.encode(item))
    write(b"]}\n")


def _print_summary(prepared: Prepared, preview: Preview) -> None:
    job = prepared.job
    sizes = [prepared.parameters.of(step).size for step in job.steps]
    limit = f", at most {job.max_parallel:,} at once" if job.max_parallel else ""
    counts = f"{plural(sum(sizes), 'task')} in {plural(len(job.steps), 'step')}{limit}"
    print(harmless(f"{job.name}: {counts}, in {job.dir}"), end="\n\n")
    print_table(
        ("STEP", "TASKS", "EACH", "AFTER", "NEEDS"),
        (
            (step.name, size, ", ".join(step.each) or None, _after(step), ", ".join(_needs(step)))
            for step, size in zip(job.steps, sizes, strict=True)
        ),
    )
    print()
    shown = _LISTED_TASKS if sum(sizes) <= _LISTED_TASKS else _SAMPLED_TASKS
    listed = 0
    for step, size in zip(job.steps[:_LISTED_STEPS], sizes, strict=False):
        for position in range(min(size, shown)):
            params, argv = preview.command(step, position)
            values = " ".join(f"{name}={shlex.quote(value)}" for name, value in params.items())
            print(_line(f"{preview.task_id(step, position)}  {values}"))
            print(_line(f"    {_shell_text(argv)}"))
            listed += 1
    if listed < sum(sizes):
        print(f"... and {sum(sizes) - listed:,} more. --json lists them all.")


def _after(step: StepSpec) -> str | None:
    parts = []
    for on in step.after:
        notes = ["all"] * on.all + [on.when.value] * (on.when is not When.SUCCESS)
        parts.append(f"{on.step} ({', '.join(notes)})" if notes else on.step)
    return ", ".join(parts) or None


def _needs(step: StepSpec) -> Iterator[str]:
    request = step.request
    yield plural(request.cpus, "CPU")
    if request.mem_mib:
        yield format_size(request.mem_mib)
    if request.time_s:
        yield format_duration(request.time_s)
    yield from (f"auto {name}" for name in step.auto)
    if request.gpus:
        memory = f" of {format_size(request.gpu_mem_mib)}" if request.gpu_mem_mib else ""
        yield plural(request.gpus, f"{request.gpu_type or ''} GPU".strip()) + memory
    if request.disk_mib:
        yield f"{format_size(request.disk_mib)} disk"
    yield from (f"{count} {name}" for name, count in request.resources)
    if request.providers:
        yield f"on {' or '.join(request.providers)}"
    if request.requires:
        yield request.requires


def _shell_text(argv: list[str]) -> str:
    if tuple(argv[:-1]) not in (SHELL, ("bash", "-c")):
        return shlex.join(argv)
    first, _, rest = argv[-1].strip().partition("\n")
    return f"{first} ..." if rest else first


def _line(text: str) -> str:
    text = text.rstrip()
    return harmless(text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}...")
