"""What a file of another tool asks for that no provider at hand can give."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from rota.model.config import LOCAL, ProviderConfig
from rota.model.draft import Passed, Refusal, Settled
from rota.model.job import JobSpec, StepSpec

_Providers = Mapping[str, ProviderConfig]


def judge(
    job: JobSpec,
    settings: Mapping[str, Settled],
    refusals: Sequence[Refusal],
    providers: _Providers,
    has_program: Callable[[str], bool],
) -> tuple[JobSpec, list[Refusal]]:
    """The job, confined to the providers that can honour it, and the refusals that still stand.

    `providers` is empty if the server is elsewhere. Then those that the user names are trusted.
    """
    standing = [refusal for refusal in refusals if not refusal.engine]
    for engine in dict.fromkeys(refusal.engine for refusal in refusals if refusal.engine):
        confined = [_confined(step, engine, providers) for step in job.steps]
        if all(confined):
            job = replace(job, steps=list(filter(None, confined)))
        else:
            standing += [refusal for refusal in refusals if refusal.engine == engine]
    runs_containers = {
        name
        for name, provider in providers.items()
        if provider.engine != LOCAL or has_program(provider.container_command)
    }
    for step in job.steps:
        if step.container and providers and runs_containers.isdisjoint(_open_to(step, providers)):
            standing.append(
                Refusal(
                    f'no provider has a runtime for the container "{step.container}".',
                    "Install Apptainer, or set a provider's container_command.",
                    settings[step.name]["container"].origin,
                )
            )
    return job, sorted(dict.fromkeys(standing), key=lambda r: (r.origin.file, r.origin.line or 0))


def not_passed(job: JobSpec, passed: Sequence[Passed], providers: _Providers) -> list[str]:
    """Warnings of what is for one engine alone, where the job may run without that engine."""
    places = {name for step in job.steps for name in _open_to(step, providers)}
    return [
        f"{origin}: {what} is ignored, except by a direct {engine} provider."
        for what, origin, engine in passed
        if not (places and all(_is_direct(providers.get(name), engine) for name in places))
    ]


def _is_direct(provider: ProviderConfig | None, engine: str) -> bool:
    """A pilot's shape is its provider's, so only direct submission passes a request on."""
    return provider is not None and provider.engine == engine and provider.mode == "direct"


def _open_to(step: StepSpec, providers: _Providers) -> Sequence[str]:
    return step.request.providers or [name for name, one in providers.items() if one.default]


def _confined(step: StepSpec, engine: str, providers: _Providers) -> StepSpec | None:
    if not providers:
        return step if step.request.providers else None
    able = tuple(n for n in _open_to(step, providers) if _is_direct(providers.get(n), engine))
    return replace(step, request=replace(step.request, providers=able)) if able else None
