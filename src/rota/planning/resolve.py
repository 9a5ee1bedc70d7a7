"""A draft and the command line's overrides, resolved into the job that a client submits."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rota.model.draft import (
    Chain,
    JobDraft,
    Layer,
    Overrides,
    Refusal,
    Setting,
    in_full,
)
from rota.model.errors import InputError, Origin
from rota.model.job import JobSpec, StepSpec
from rota.model.space import Parameters
from rota.model.validate import check_settings
from rota.model.value_checks import check_namespace, check_task_count
from rota.planning.building import Builder, Ruling
from rota.planning.environments import Environments
from rota.planning.freshness_scripts import find_scripts
from rota.planning.layers import settle
from rota.planning.outline import Outline
from rota.planning.paths import check_paths
from rota.planning.tables import Tables

_FEW_STEPS = 1000
"""Looking for scripts doubles the time to plan, so larger jobs do it only where it may matter."""


class Resolved(NamedTuple):
    job: JobSpec
    parameters: Parameters
    warnings: list[str]
    settings: Builder
    """For each step, the settings that held, with where each was written."""
    chains: dict[str, Chain]
    """For each step that is in one."""
    remarks: list[str]
    """Why rules were not used, or tasks do not share a batch. Splits are warnings too."""
    refusals: Sequence[Refusal] = ()
    """With any, the job may be shown, but not submitted."""


def resolve(
    draft: JobDraft,
    overrides: Overrides,
    environ: Mapping[str, str],
    host: str = "",
    elsewhere: Callable[[], bool] = lambda: False,
) -> Resolved:
    """`elsewhere` tells whether tasks may run on a machine that has other files than this one."""
    outline = Outline(draft, overrides)
    outline.check_order()
    tables = Tables(draft.params, overrides.params)
    warnings = [*draft.warnings, *tables.warnings]
    each = outline.each(tables)
    first = in_full(draft.steps[0])
    if first.indexed and not each[first.name]:
        cause = 'an array sweeps over its indices, so it cannot be without "each".'
        raise InputError(cause, 'Leave out the array, or the change to "each".', Origin("--set"))
    swept = {name for names in each.values() for name in names}
    constants = tables.constants(swept)
    rulings: Mapping[str, Ruling] = {}
    chains: dict[str, Chain] = {}
    remarks: list[str] = []
    if draft.rules:
        from rota.planning.chains import Shape
        from rota.planning.rules import apply_rules

        shaping = Parameters(tables.used(swept))
        _check_size(shaping, each, outline)
        shape = Shape(outline.after, each, shaping)
        rulings, chains, said, remarks = apply_rules(
            draft.rules(), draft, overrides, outline.places, shape
        )
        warnings += said
    environments = Environments(environ, warnings)
    settled = Builder(draft, overrides, rulings, tables, constants, environments, warnings)
    steps = list(map(settled.build, outline.steps))
    job_layers = [overrides.job, draft.settings, _from_environment(environ)]
    job = JobSpec(
        dir=draft.dir,
        steps=steps,
        tables=tables.used(settled.swept),
        environments=environments.captured,
        submit_host=host,
        **{key: found.value for key, found in settle(job_layers).items()},
    )
    apart = any(step.replicas > 1 or step.overflow for step in settled.in_full)
    if len(steps) <= _FEW_STEPS or apart or elsewhere():
        job = replace(job, steps=[s if s.outputs else _with_scripts(job, s) for s in steps])
    if job.tables:
        _check_size(Parameters(job.tables), {step.name: step.each for step in steps}, outline)
    _check_arrays(job, tables, constants)
    try:
        parameters = check_settings(job, settled.in_full)
    except InputError as error:
        raise error.at(draft.origin) from None
    if not draft.imported:  # Other tools' steps make files that they do not declare.
        warnings += check_paths(job, parameters, settled, elsewhere)
    if draft.if_staged and elsewhere():
        warnings += draft.if_staged
    warnings = list(dict.fromkeys(warnings))
    return Resolved(job, parameters, warnings, settled, chains, remarks, draft.refusals)


def _from_environment(environ: Mapping[str, str]) -> Layer:
    if not (namespace := environ.get("ROTA_NAMESPACE")):
        return {}
    origin = Origin("ROTA_NAMESPACE")
    try:
        check_namespace(namespace)
    except InputError as error:
        raise error.at(origin) from None
    return {"namespace": Setting(namespace, origin)}


def _with_scripts(job: JobSpec, step: StepSpec) -> StepSpec:
    """A task in scratch or on another host needs them. With outputs, freshness finds them."""
    scripts = find_scripts(job, step, lambda _: False)
    return replace(step, scripts=scripts) if scripts else step


def _check_size(parameters: Parameters, each: Mapping[str, list[str]], outline: Outline) -> None:
    sizes = {step: parameters.space(names).size for step, names in each.items()}
    try:
        check_task_count(sum(sizes.values()))
    except InputError as error:
        largest = outline.exact_place(max(sizes, key=sizes.__getitem__))
        raise error.at(largest["each"].origin) from None


def _check_arrays(job: JobSpec, tables: Tables, constants: Mapping[str, str]) -> None:
    if len(job.steps) == 1 and job.steps[0].indexed:
        for name in tables.names:
            if name not in constants and name not in job.steps[0].each:
                raise InputError(
                    f'an array cannot also sweep over "{name}".',
                    "Give it one value, or replace the array with --param 'i={range: 1-100}'.",
                    tables.origin(name),
                )
