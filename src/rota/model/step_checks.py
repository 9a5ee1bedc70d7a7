"""The rules that one resolved step obeys."""

from itertools import chain

from rota.model.command import ATTEMPT_VARIABLES, RUNNER_VARIABLES, port_variable
from rota.model.errors import InputError, suggest
from rota.model.job import MAX_SIDECARS, JobSpec, StepSpec
from rota.model.space import Parameters, Space
from rota.model.value_checks import (
    SIGNALS,
    check_request,
    check_sidecar_name,
    check_step_name,
    check_template,
    check_variables,
)


def check_step(job: JobSpec, step: StepSpec, parameters: Parameters) -> None:
    check_step_name(step.name)
    check_request(step.request)
    for name in step.each:
        if name not in parameters:
            raise InputError(f'"{name}" is not a parameter.', suggest(name, parameters))
    if step.indexed and not _counts_from_zero(parameters.space(step.each), step):
        raise InputError("an array has one parameter, of whole numbers from 0 up.")
    check_own(step, parameters)
    _check_lifecycle(step)
    if step.pty and (len(job.steps) > 1 or parameters.of(step).size > 1):
        raise InputError("a terminal is for a job of one task.", "Give --pty one command.")
    if step.environment is not None and step.environment >= len(job.environments):
        raise InputError("it names an environment that the job does not hold.")
    if step.checkpoint and step.checkpoint.signal not in SIGNALS:
        raise InputError(
            f'"{step.checkpoint.signal}" is not a signal that a task can catch.',
            f"Use one of {', '.join(SIGNALS)}.",
        )


def _counts_from_zero(space: Space, step: StepSpec) -> bool:
    numbers = space.axes[0].numbers if len(step.each) == 1 else None
    return numbers is not None and numbers.number(0) >= 0


def _check_lifecycle(step: StepSpec) -> None:
    if len(step.sidecars) > MAX_SIDECARS:
        raise InputError(f"it has {len(step.sidecars):,} sidecars; the limit is {MAX_SIDECARS}.")
    for name, argv in step.sidecars.items():
        check_sidecar_name(name)
        if not argv:
            raise InputError(f'sidecar "{name}" has no command.')
    if step.replicas > 1 and step.restart == "always":
        raise InputError(
            "replicas race to finish, and with restart: always a task never does.", "Use one."
        )
    if step.replicas > 1 and step.checkpoint:
        raise InputError("replicas run in scratch, where a checkpoint would be lost.", "Use one.")
    unfit = {
        "replicas": step.replicas > 1,
        "restart": step.restart == "always",
        "overflow": step.overflow,
        "retries": step.retries and step.retries.attempts,
        "checkpoint": step.checkpoint,
        "a file for its input or output": step.stdin or step.stdout or step.stderr,
    }
    for name, given in unfit.items():
        if step.pty and given:
            raise InputError(f"a task on a terminal cannot have {name}.", "Leave one of them out.")


def check_own(step: StepSpec, parameters: Parameters) -> None:
    """All that rests on what may differ between steps of one kind."""
    if not step.argv:
        raise InputError("it has no command.")
    check_variables(step.env)
    commands = (step.argv, step.wrapper, step.setup, step.cleanup, *step.sidecars.values())
    paths = (step.dir, step.stdin, step.stdout, step.stderr, step.venv, step.conda, step.container)
    ports = [port_variable(label) for label, _ in step.request.ports]
    for templates, others in (
        (chain(*commands, step.env.values()), (RUNNER_VARIABLES, ports)),
        (chain(step.inputs, step.scripts, step.stale), (parameters,)),
        (chain(filter(None, paths), step.outputs, step.modules), ()),
    ):
        for template in templates:
            if "$" in template or "\0" in template:
                check_template(template, ATTEMPT_VARIABLES.union(step.each, *others))
    if step.replicas > 1 and any(output.startswith("/") for output in step.outputs):
        raise InputError(
            "replicas would all write to an output whose path is absolute.",
            "Give the path from the job's folder, in the command too.",
        )
    for start, stop in chain(step.up_to_date, *step.stale.values(), *step.skip_grounds.values()):
        if not 0 <= start < stop <= parameters.of(step).size:
            raise InputError("it calls tasks stale or up to date that it does not have.")
