"""A draft and the command line's overrides, resolved into the job that a client submits."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from msgspec.structs import replace

from rota.model.draft import Chain, JobDraft, Layer, Overrides, Refusal, Setting
from rota.model.errors import InputError, Origin, suggest
from rota.model.job import JobSpec, StepSpec
from rota.model.space import Parameters
from rota.model.validate import check_namespace, check_task_count, validate_job
from rota.planning.environments import Environments
from rota.planning.freshness_scripts import find_scripts
from rota.planning.layers import settle, settle_place, settle_step
from rota.planning.paths import check_paths
from rota.planning.scope import Scope
from rota.planning.steps import build_step, listed
from rota.planning.tables import Tables

_FEW_STEPS = 1000
"""Looking for scripts doubles the time to plan, so larger jobs do it only where it may matter."""


class Resolved(NamedTuple):
    job: JobSpec
    parameters: Parameters
    warnings: list[str]
    settings: dict[str, Layer]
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
    places = {step.name: settle_place(draft, step, overrides) for step in draft.steps}
    _check_order(draft, places)
    tables = Tables(draft.params, overrides.params)
    warnings = [*draft.warnings, *tables.warnings]
    each = {name: tables.each(listed(settings, "each")) for name, settings in places.items()}
    if draft.steps[0].indexed and not each[draft.steps[0].name]:
        cause = 'an array sweeps over its indices, so it cannot be without "each".'
        raise InputError(cause, 'Leave out the array, or the change to "each".', Origin("--set"))
    swept = {name for names in each.values() for name in names}
    constants = tables.constants(swept)
    scopes = {name: Scope(name, names, tables, constants) for name, names in each.items()}
    chains: dict[str, Chain] = {}
    remarks: list[str] = []
    if draft.rules:
        from rota.planning.chains import Shape
        from rota.planning.rules import apply_rules

        shaping = Parameters(tables.used(swept))
        _check_size(shaping, each, places)
        after = {name: [on for on, _ in listed(found, "after")] for name, found in places.items()}
        ruled = apply_rules(draft.rules(), draft, overrides, places, Shape(after, each, shaping))
        settled, chains, remarks = ruled.settings, ruled.chains, ruled.remarks
        warnings += ruled.warnings
        for name, scope in scopes.items():
            entries = listed(settled[name], "config_keys")
            scope.constants["ROTA_CONFIG_KEYS"] = ",".join(entry for entry, _ in entries)
    else:
        settled = {step.name: settle_step(draft, step, overrides) for step in draft.steps}
    environments = Environments(environ, warnings)
    steps = [
        build_step(
            step, settled[step.name], scopes[step.name], environments, warnings, draft.imported
        )
        for step in draft.steps
    ]
    used = {name for scope in scopes.values() for name in (*scope.each, *scope.gathered)}
    job_layers = [overrides.job, draft.settings, _from_environment(environ)]
    job = JobSpec(
        dir=draft.dir,
        steps=steps,
        tables=tables.used(used),
        environments=environments.captured,
        submit_host=host,
        **{key: found.value for key, found in settle(job_layers).items()},
    )
    if len(steps) <= _FEW_STEPS or any(s.replicas > 1 or s.overflow for s in steps) or elsewhere():
        job = replace(job, steps=[s if s.outputs else _with_scripts(job, s) for s in steps])
    _check_size(Parameters(job.tables), {step.name: step.each for step in steps}, places)
    _check_arrays(job, tables, constants)
    try:
        parameters = validate_job(job)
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


def _check_order(draft: JobDraft, settled: Mapping[str, Layer]) -> None:
    graph = {
        name: {dependency.step: origin for dependency, origin in listed(settings, "after")}
        for name, settings in settled.items()
    }
    written: set[str] = set()
    for name, earlier in graph.items():
        if not written.issuperset(earlier):
            break
        written.add(name)
    else:
        return  # Each step comes after those that it waits for, as is usual.
    for name, earlier in graph.items():
        for other, origin in earlier.items():
            if other not in graph:
                known = [step.name for step in draft.steps if step.name != name]
                raise InputError(
                    f'step "{name}" runs after "{other}", but no step has that name.',
                    suggest(other, known, f"The steps are {', '.join(list(graph)[:20])}."),
                    origin,
                )
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-3:]]
        raise InputError(
            f"steps wait for each other in a cycle: {' -> '.join(shown)}.",
            'Remove one of them from an "after".',
            graph[cycle[0]][cycle[1]],
        ) from None


def _check_size(
    parameters: Parameters, each: Mapping[str, list[str]], places: Mapping[str, Layer]
) -> None:
    sizes = {step: parameters.space(names).size for step, names in each.items()}
    try:
        check_task_count(sum(sizes.values()))
    except InputError as error:
        raise error.at(places[max(sizes, key=sizes.__getitem__)]["each"].origin) from None


def _check_arrays(job: JobSpec, tables: Tables, constants: Mapping[str, str]) -> None:
    if len(job.steps) == 1 and job.steps[0].indexed:
        for name in tables.names:
            if name not in constants and name not in job.steps[0].each:
                raise InputError(
                    f'an array cannot also sweep over "{name}".',
                    "Give it one value, or replace the array with --param 'i={range: 1-100}'.",
                    tables.origin(name),
                )
