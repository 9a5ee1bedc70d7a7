"""One task's command, made from its step's templates. Plans and real runs both use this."""

import posixpath
from collections.abc import Mapping

from rota.model import text
from rota.model.ids import task_id
from rota.model.job import JobSpec, Request, StepSpec
from rota.model.join import Join
from rota.model.ranges import RangeSet
from rota.model.space import Parameters

SHELL = ("bash", "-eu", "-o", "pipefail", "-c")

ATTEMPT_VARIABLES = frozenset(
    {"ROTA_JOB", "ROTA_TASK", "ROTA_INDEX", "ROTA_ATTEMPT", "ROTA_CPUS", "ROTA_MEM_MIB"}
)
RUNNER_VARIABLES = frozenset({"ROTA_SCRATCH", "ROTA_INPUTS"})
"""Paths that only the runner knows. Arguments and `env` may use them."""


def attempt_variables(
    job: int | None, step: str, index: int, attempt: int, request: Request
) -> dict[str, str]:
    """The `ROTA_*` variables of an attempt. In a plan there is no job number yet."""
    variables = {
        "ROTA_INDEX": str(index),
        "ROTA_ATTEMPT": str(attempt),
        "ROTA_CPUS": str(request.cpus),
        "ROTA_MEM_MIB": str(request.mem_mib or 0),
    }
    if job is not None:
        variables |= {"ROTA_JOB": str(job), "ROTA_TASK": task_id(job, step, index)}
    return variables


def path(job: JobSpec, template: str, values: Mapping[str, str]) -> str:
    """The absolute path that a template gives."""
    return posixpath.join(job.dir, text.fill(template, values))


def inputs(
    parameters: Parameters, step: StepSpec, position: int, values: Mapping[str, str]
) -> list[str]:
    """A task's inputs, as written. A parameter outside `each` takes every value that agrees."""
    found: dict[str, None] = {}
    for template in step.inputs:
        free = [name for name in text.names(template) if name in parameters and name not in values]
        if not free:
            found[text.fill(template, values)] = None
            continue
        wider = parameters.space([*step.each, *free])
        for at in Join(parameters.of(step), wider).image(RangeSet.of(position)):
            found[text.fill(template, {**values, **wider.params(at)})] = None
    return list(found)
