"""One step's settled settings, as a StepSpec."""

from math import inf
from typing import Any

from rota.model import text
from rota.model.draft import AUTO, Layer, StepDraft
from rota.model.errors import InputError
from rota.model.job import Checkpoint, Request, Retries, StepSpec
from rota.planning.environments import Environments
from rota.planning.layers import group, values
from rota.planning.scope import Scope

# For each key of a layer, the field that it fills.
_STEP = {"priority": "priority", "max_parallel": "max_parallel", "grace": "grace_s"}
_REQUEST = {
    **{key: key for key in ("cpus", "gpus", "gpu_type", "requires", "rank")},
    **{key: f"{key}_mib" for key in ("mem", "disk", "gpu_mem")},
    "time": "time_s",
    "provider": "providers",
}
_RETRIES = {
    **{key: key for key in ("attempts", "backoff", "final_exit_codes", "elsewhere", "grow")},
    **{key: f"{key}_s" for key in ("window", "delay", "max_delay")},
}
_CHECKPOINT = {"signal": "signal", "before": "before_s", "exit_code": "exit_code", "max": "max"}
_PATHS = ("dir", "stdin", "stdout", "stderr", "conda", "venv", "container")


def listed(settings: Layer, key: str) -> list[Any]:
    return settings[key].value if key in settings else []


def build_step(
    step: StepDraft, settings: Layer, scope: Scope, environments: Environments, warnings: list[str]
) -> StepSpec:
    if "run" not in settings:
        raise InputError(f'step "{step.name}" has no command.', 'Give it a "run".', step.origin)
    environment = environments.place(settings.get("export"))
    inherited, env = environments.captured[environment], group(settings, "env")
    warnings += scope.check_shell(settings["run"], env, inherited)
    fields: dict[str, Any] = {
        "argv": [scope.argument(word) for word in settings["run"].value.argv],
        "outputs": [scope.path(path) for path in listed(settings, "outputs")],
        "modules": [scope.path(name) for name in listed(settings, "modules")],
        "inputs": [scope.input(path) for path in listed(settings, "inputs")],
        **{key: scope.path(settings[key]) for key in _PATHS if key in settings},
    }
    for name, setting in env.items():
        warnings += scope.check_literal(name, setting, inherited)
        if "mem" not in settings and "ROTA_MEM_MIB" in text.names(setting.value):
            warnings.append(
                f'{setting.origin}: {name} uses the memory of step "{step.name}", which is 0, '
                'since it states no "mem".'
            )
        if name in scope.each:
            cause = f'"{name}" is set here, and is a parameter of step "{step.name}" too.'
            raise InputError(cause, "Rename one.", setting.origin)
    constants = {name: text.escape(value) for name, value in scope.constants.items()}
    return StepSpec(
        name=step.name,
        each=scope.each,
        indexed=step.indexed,
        after=list(dict.fromkeys(dependency for dependency, _ in listed(settings, "after"))),
        request=_request(settings),
        auto=[key for key in ("mem", "time") if key in settings and settings[key].value == AUTO],
        retries=_retries(settings, warnings),
        checkpoint=_checkpoint(settings, warnings),
        attributes={name: found.value for name, found in group(settings, "attributes").items()},
        options={name: found.value for name, found in group(settings, "options").items()},
        environment=environment,
        env=constants | {name: setting.value for name, setting in env.items()},
        **values(settings, _STEP),
        **fields,
    )


def _request(settings: Layer) -> Request:
    fields = values(settings, _REQUEST)
    for field in ("mem_mib", "time_s"):
        if fields.get(field) == AUTO:
            del fields[field]
    if fields.setdefault("gpus", int("gpu_mem" in settings or "gpu_type" in settings)) == 0:
        # A step that opts out of GPUs also opts out of the kind that the defaults name.
        fields |= {"gpu_mem_mib": None, "gpu_type": None}
    counts = group(settings, "resources")
    resources = tuple(sorted((name, count) for name, (count, _) in counts.items() if count))
    return Request(resources=resources, **fields)


def _retries(settings: Layer, warnings: list[str]) -> Retries | None:
    if not (given := group(settings, "retries")):
        return None
    fields = values(given, _RETRIES)
    if "attempts" not in given:
        origin = next(iter(given.values())).origin
        warnings.append(f'{origin}: "retries" has no "attempts", so nothing is retried.')
    if "backoff" in given and fields["backoff"] != "constant" and not fields.get("delay_s"):
        warnings.append(f'{given["backoff"].origin}: "backoff" has no "delay" to grow from.')
    if "window" in given and fields.get("delay_s", 0) >= (fields["window_s"] or inf):
        raise InputError(
            'the retries\' "delay" is no shorter than their "window", so they would never end.',
            "Make the window longer, or leave it out.",
            given["window"].origin,
        )
    if "max_delay" not in given:  # The usual cap must not cut a stated delay short.
        fields["max_delay_s"] = max(Retries().max_delay_s, fields.get("delay_s", 0))
    return Retries(**fields)


def _checkpoint(settings: Layer, warnings: list[str]) -> Checkpoint | None:
    given = group(settings, "checkpoint")
    if "on" not in given or not given["on"].value:
        return None
    checkpoint = Checkpoint(**values(given, _CHECKPOINT))
    time = settings["time"].value if "time" in settings else None
    if isinstance(time, int) and checkpoint.before_s >= time:
        warnings.append(
            f'{given["on"].origin}: the checkpoint\'s "before" is no shorter than "time", so the '
            "signal comes half way through."
        )
    return checkpoint
