"""A plan for a person to read: steps, batches, totals and some commands."""

import shlex
from collections.abc import Iterator

from rota.cli.output import harmless, print_table
from rota.client.prepare import Prepared
from rota.model.command import SHELL
from rota.model.job import Options, Request, StepSpec
from rota.model.ranges import RangeSet
from rota.model.states import When
from rota.model.units import format_duration, format_size, plural
from rota.planning.preview import Kind, Preview

_LISTED_TASKS = 20
_SAMPLED_TASKS = 3
_LISTED_STEPS = 50
_LONGEST_LINE = 200


def print_summary(prepared: Prepared, preview: Preview, with_commands: bool) -> None:
    job = prepared.job
    sizes = [prepared.parameters.of(step).size for step in job.steps]
    done = [len(RangeSet(step.up_to_date)) for step in job.steps]
    any_done = any(done)
    limit = f", at most {job.max_parallel:,} at once" if job.max_parallel else ""
    counts = f"{plural(sum(sizes), 'task')} in {plural(len(job.steps), 'step')}{limit}"
    print(harmless(f"{job.name}: {counts}, in {job.dir}"), end="\n\n")
    print_table(
        ("STEP", "TASKS", *["UP TO DATE"] * any_done, "EACH", "AFTER", "NEEDS"),
        (
            (
                *(step.name, size, *[skipped] * any_done, ", ".join(step.each) or None),
                _after(step),
                ", ".join([*needs(step.request), *(f"auto {name}" for name in step.auto)]),
            )
            for step, size, skipped in zip(job.steps, sizes, done, strict=True)
        ),
    )
    kinds = preview.kinds()
    if job.batches or any(kind.options or kind.chain for kind in kinds):
        print()
        print_table(("BATCHES", "TASKS IN EACH", "CHAIN", "REQUEST", "OPTIONS"), map(_row, kinds))
    print()
    for remark in prepared.remarks:
        print(harmless(remark))
    print(_totals(kinds, sum(done)))
    if with_commands:
        print()
        _print_commands(prepared, preview, sizes)


def needs(request: Request) -> Iterator[str]:
    yield plural(request.cpus, "CPU")
    if request.mem_mib:
        yield format_size(request.mem_mib)
    if request.time_s:
        yield format_duration(request.time_s)
    if request.gpus:
        memory = f" of {format_size(request.gpu_mem_mib)}" if request.gpu_mem_mib else ""
        yield plural(request.gpus, f"{request.gpu_type or ''} GPU".strip()) + memory
    if request.disk_mib:
        yield f"{format_size(request.disk_mib)} disk"
    yield from (f"{count} {name}" for name, count in request.resources)
    if request.providers:
        yield f"on {' or '.join(request.providers)}"
    if request.requires:
        yield request.requires.replace("\n)", ")")


def _members(kind: Kind) -> str:
    return ", ".join(f"{n:,} {step}" if n > 1 else step for step, n in kind.members.items())


def shell_text(argv: list[str]) -> str:
    if tuple(argv[:-1]) not in (SHELL, ("bash", "-c")):
        return shlex.join(argv)
    first, _, rest = argv[-1].strip().partition("\n")
    return f"{first} ..." if rest else first


def _row(kind: Kind) -> tuple[object, ...]:
    request = ", ".join(needs(kind.request))
    return kind.count, _members(kind), kind.chain, request, _options(kind.options) or None


def _options(options: Options) -> str:
    return " ".join(
        name if value is True else f"{name}={','.join(value) if isinstance(value, list) else value}"
        for name, value in sorted(options.items())
    )


def _totals(kinds: list[Kind], done: int) -> str:
    if not kinds:
        return "Everything is up to date. --force runs it anyway."
    tasks = sum(kind.count * sum(kind.members.values()) for kind in kinds)
    batches = plural(sum(kind.count for kind in kinds), "batch", "batches")
    total = f"Total: {plural(tasks, 'task')} in {batches}"
    held = [(kind.count * (kind.request.time_s or 0), kind.request) for kind in kinds]
    hours = {
        "CPU hour": sum(time_s * request.cpus for time_s, request in held) / 3600,
        "GPU hour": sum(time_s * request.gpus for time_s, request in held) / 3600,
    }
    if asked := [plural(_rounded(count), unit) for unit, count in hours.items() if count]:
        total += f", asking for {' and '.join(asked)}"
        if untimed := sum(kind.count for kind in kinds if not kind.request.time_s):
            total += f", besides {plural(untimed, 'batch', 'batches')} with no stated time"
    return f"{total}." + (f" {plural(done, 'task is', 'tasks are')} up to date." if done else "")


def _rounded(hours: float) -> float:
    return round(hours) if hours >= 100 else float(f"{hours:.3g}")


def _print_commands(prepared: Prepared, preview: Preview, sizes: list[int]) -> None:
    shown = _LISTED_TASKS if sum(sizes) <= _LISTED_TASKS else _SAMPLED_TASKS
    listed = 0
    for step, size in zip(prepared.job.steps[:_LISTED_STEPS], sizes, strict=False):
        done = RangeSet(step.up_to_date)
        pending = (RangeSet.span(0, size) - done).slice(0, shown)
        for position in pending | done.slice(0, shown - len(pending)):
            params, argv = preview.command(step, position)
            values = " ".join(f"{name}={shlex.quote(value)}" for name, value in params.items())
            state = "(up to date)  " if position in done else ""
            print(_line(f"{preview.task_id(step, position)}  {state}{values}"))
            print(_line(f"    {shell_text(argv)}"))
            listed += 1
    if listed < sum(sizes):
        print(f"... and {sum(sizes) - listed:,} more. --json lists them all.")


def _after(step: StepSpec) -> str | None:
    parts = []
    for on in step.after:
        notes = ["all"] * on.all + [on.when.value] * (on.when is not When.SUCCESS)
        parts.append(f"{on.step} ({', '.join(notes)})" if notes else on.step)
    return ", ".join(parts) or None


def _line(text: str) -> str:
    text = text.rstrip()
    return harmless(text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}...")
