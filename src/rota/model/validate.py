"""The rules that every resolved job obeys. The server applies them to whatever it is sent."""

import re
from collections.abc import Iterable
from itertools import filterfalse, pairwise, repeat

from msgspec import DecodeError
from msgspec.structs import replace

from rota.model.columns import Column
from rota.model.errors import InputError, suggest
from rota.model.job import JobSpec, StepSpec, StepTable, Table
from rota.model.limits import (
    MAX_BATCH_TASKS,
    MAX_STEPS,
    check_submission_size,
)
from rota.model.ranges import RangeSet
from rota.model.space import Parameters
from rota.model.step_checks import check_own, check_step
from rota.model.steps import Steps, graph_of, names_of, samples, sizes_of
from rota.model.value_checks import (
    STEP_NAME,
    check_job_name,
    check_namespace,
    check_parameter_name,
    check_step_name,
    check_task_count,
    check_unique,
    check_variables,
)

_WORDS = frozenset({"argv", "wrapper", "dir", "stdin", "stdout", "stderr", "inputs", "outputs"})
_EMPTY = re.compile(r"\[\s*\]")
_LARGEST_NUMBER = 10**18 - 1


def validate_job(job: JobSpec) -> Parameters:
    """Raise InputError unless the job can be run as it stands."""
    steps = job.steps
    if isinstance(steps, StepTable):
        _check_step_table(steps)
    check_unique("step", names_of(steps))
    parameters = check_settings(job, [steps[at] for at in samples(steps)])
    if isinstance(steps, StepTable):
        _check_rows(steps, parameters)
    else:
        _check_dependencies(steps)
    check_task_count(sum(sizes_of(steps, parameters)))
    if len(steps) > 1 or steps[0].after:
        _check_cycles(steps)
    _check_batches(job, parameters)
    return parameters


def check_settings(job: JobSpec, steps: Iterable[StepSpec]) -> Parameters:
    """The part of `validate_job` that is about the job's own settings, and these steps' own."""
    check_job_name(job.name)
    check_namespace(job.namespace)
    if not job.dir.startswith("/") or "\0" in job.dir:
        raise InputError(f'the job\'s folder "{job.dir}" is not an absolute path.')
    if not 1 <= len(job.steps) <= MAX_STEPS:
        raise InputError(f"a job has 1 to {MAX_STEPS:,} steps, and this has {len(job.steps):,}.")
    check_unique("parameter", [name for table in job.tables for name in table.names])
    for table in job.tables:
        _check_table(table)
    for environment in job.environments:
        check_variables(environment)
    parameters = Parameters(job.tables)
    for step in steps:
        try:
            check_step(job, step, parameters)
        except InputError as error:
            raise _about(step, error) from None
    return parameters


def step_order(job: JobSpec) -> list[int]:
    """The steps' places in the job, each after those that it waits for."""
    return graph_of(job.steps).by_depth()


def _about(step: StepSpec, error: InputError) -> InputError:
    return InputError(f'step "{step.name}": {error.cause}', error.mend)


def _check_step_table(table: StepTable) -> None:
    """That it can be read at all."""
    check_submission_size(sum(map(len, map(table.heads.get, table.kind, repeat("")))))
    try:
        sound = (
            len(table) == len(table.kind) == len(table.rows) == len(table.waits)
            and sum(table.waits) == len(table.after)
            and max(table.after, default=-1) < len(table)
            and max(table.kind, default=-1) < len(table.kinds)
            and len(set(table.fields)) == len(table.fields)
            and all(
                len(row) == len(table.fields)
                for row in map(table.decoder.decode, table.whole_rows())
            )
        )
    except DecodeError:
        sound = False
    if not sound:
        raise InputError("the table of steps is malformed.")


def _check_rows(table: StepTable, parameters: Parameters) -> None:
    """Words with no dollar sign are right for any step, so most rows need no closer look."""
    for name in filterfalse(STEP_NAME.fullmatch, table.names):
        check_step_name(name)
    plain = _WORDS.issuperset(table.fields) and all(kind.replicas == 1 for kind in table.kinds)
    for at, row in enumerate(table.whole_rows()):
        # A slot, an escape that may hide one or a NUL, or what may be an empty command.
        if not plain or "$" in row or "\\u" in row or _EMPTY.search(row):
            step = replace(table.kinds[table.kind[at]], name=table.names[at], **table.own(at))
            try:
                check_own(step, parameters)
            except InputError as error:
                raise _about(step, error) from None


def _check_dependencies(steps: list[StepSpec]) -> None:
    names = {step.name for step in steps}
    for step in steps:
        for dependency in step.after:
            if dependency.step not in names:
                cause = f'it runs after "{dependency.step}", but no step has that name.'
                raise _about(step, InputError(cause, suggest(dependency.step, names)))


def _check_cycles(steps: Steps) -> None:
    if cycle := graph_of(steps).cycle():
        names = names_of(steps)
        raise InputError(
            f"steps wait for each other: {' -> '.join(names[at] for at in reversed(cycle))}.",
            'Remove one of them from an "after".',
        )


def _check_table(table: Table) -> None:
    for name in table.names:
        check_parameter_name(name)
    if table.numbers:
        runs = table.numbers
        sound = (
            len(table.names) == 1
            and not table.columns
            and all(-_LARGEST_NUMBER <= a <= b <= _LARGEST_NUMBER and by > 0 for a, b, by in runs)
            and all(one[1] < two[0] for one, two in pairwise(runs))
        )
        if sound:
            check_task_count(sum((last - first) // by + 1 for first, last, by in runs))
    else:
        sound = (
            len(table.columns) == len(table.names)
            and all(map(_is_sound, table.columns))
            and len({len(column) for column in table.columns}) == 1
        )
    if not sound:
        raise InputError(f"the values of {', '.join(table.names) or 'a table'} are malformed.")


def _is_sound(column: Column) -> bool:
    if isinstance(column, list):
        return bool(column) and "\0" not in "".join(column)
    return column.is_sound


def _check_batches(job: JobSpec, parameters: Parameters) -> None:
    taken: dict[int, RangeSet] = {}
    sizes = sizes_of(job.steps, parameters) if job.batches else []
    for batch in job.batches:
        if not 0 < sum(stop - start for _, start, stop in batch.members) <= MAX_BATCH_TASKS:
            raise InputError(f"a batch has 1 to {MAX_BATCH_TASKS:,} tasks.")
        for at, start, stop in batch.members:
            if at >= len(sizes) or not start < stop <= sizes[at]:
                raise InputError("a batch names tasks that the job does not have.")
            tasks = taken.setdefault(at, RangeSet())
            if tasks.within(start, stop):
                raise InputError(f'a task of step "{job.steps[at].name}" is in two batches.')
            tasks.add(start, stop)
