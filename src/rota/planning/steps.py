"""One step's settled settings, as a StepSpec."""

import re
from collections.abc import Collection
from math import inf
from typing import Any

from rota.model import text
from rota.model.draft import AUTO, UNLIMITED, Export, Layer, Setting, Settled, StepDraft
from rota.model.errors import InputError
from rota.model.job import Checkpoint, Request, Retries, StepSpec
from rota.planning.environments import Environments
from rota.planning.layers import grouped, values
from rota.planning.scope import Scope

# For each key of a layer, the field that it fills.
_STEP = {
    **{key: key for key in ("priority", "max_parallel", "preemptible", "replicas", "restart")},
    **{key: key for key in ("overflow", "category", "abort_on", "pty")},
    "grace": "grace_s",
    "mem_floor": "mem_floor_mib",
}
_REQUEST = {
    **{key: key for key in ("cpus", "gpus", "gpu_type", "requires", "rank", "ports", "spread")},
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


def listed(settings: Settled, key: str) -> list[Any]:
    return settings[key].value if key in settings else []


def build_step(
    step: StepDraft,
    settings: Layer,
    scope: Scope,
    environments: Environments,
    warnings: list[str],
    imported: bool = False,
) -> StepSpec:
    if "run" not in settings:
        raise InputError(f'step "{step.name}" has no command.', 'Give it a "run".', step.origin)
    environment = environments.place(settings.get("export"))
    groups = grouped(settings)
    inherited, env = environments.captured[environment], groups["env"]
    around = {key: settings[key] for key in ("wrapper", "setup", "cleanup") if key in settings}
    for command in (settings["run"], *around.values(), *groups["sidecars"].values()):
        warnings += scope.check_shell(command, env, inherited)
    ports = dict(listed(settings, "ports"))
    fields: dict[str, Any] = {
        "argv": scope.command(settings["run"], ports),
        **{key: scope.command(command, ports) for key, command in around.items()},
        "sidecars": {name: scope.command(run, ports) for name, run in groups["sidecars"].items()},
        "outputs": [scope.path(path) for path in listed(settings, "outputs")],
        "modules": [scope.path(name) for name in listed(settings, "modules")],
        "inputs": [scope.input(path) for path in listed(settings, "inputs")],
        **{key: scope.path(settings[key]) for key in _PATHS if key in settings},
    }
    for name, setting in env.items():
        if not imported:  # Other formats have their own rules for a dollar sign.
            warnings += scope.check_literal(name, setting, inherited)
        if "mem" not in settings and "ROTA_MEM_MIB" in text.names(setting.value):
            warnings.append(
                f'{setting.origin}: {name} uses the memory of step "{step.name}", which is 0, '
                'since it states no "mem".'
            )
        if name == "CUDA_VISIBLE_DEVICES":
            warnings.append(
                f"{setting.origin}: {name} is ignored, since rota sets it to the GPUs that a task "
                'is given. Ask for them with "gpus".'
            )
        if name in scope.each or (name in scope.constants and not name.startswith("ROTA_")):
            cause = f'"{name}" is set here, and is a parameter of step "{step.name}" too.'
            raise InputError(cause, "Rename one.", setting.origin)
    constants = {name: text.escape(value) for name, value in scope.constants.items()}
    return StepSpec(
        name=step.name,
        each=scope.each,
        indexed=step.indexed,
        after=list(dict.fromkeys(dependency for dependency, _ in listed(settings, "after"))),
        request=_request(settings, groups["resources"]),
        auto=[key for key in ("mem", "time") if key in settings and settings[key].value == AUTO],
        retries=_retries(groups["retries"], warnings),
        checkpoint=_checkpoint(groups["checkpoint"], settings, warnings),
        attributes={name: found.value for name, found in groups["attributes"].items()},
        options={name: _option(name, found) for name, found in groups["options"].items()},
        environment=environment,
        exported=_exported(settings, inherited),
        env=constants | {name: setting.value for name, setting in env.items()},
        **values(settings, _STEP),
        **fields,
    )


def _exported(settings: Layer, captured: Collection[str]) -> list[str]:
    export: Export = settings["export"].value if "export" in settings else Export()
    return sorted({*export.names, *dict(export.values)}.intersection(captured))


def _option(name: str, setting: Setting) -> Any:
    """Engines take options a line at a time. YAML's folded text ends in a line break."""
    value = setting.value.rstrip("\n") if isinstance(setting.value, str) else setting.value
    if re.search(r"[\n\r]", "".join(value) if isinstance(value, list) else str(value)):
        cause = f'the option "{name}" holds a line break.'
        raise InputError(cause, "Write it on one line.", setting.origin)
    return value


def _request(settings: Layer, counts: Layer) -> Request:
    fields = values(settings, _REQUEST)
    for field in ("mem_mib", "time_s"):
        if fields.get(field) in (AUTO, UNLIMITED):
            del fields[field]
    if fields.setdefault("gpus", int("gpu_mem" in settings or "gpu_type" in settings)) == 0:
        # A step that opts out of GPUs also opts out of the kind that the defaults name.
        fields |= {"gpu_mem_mib": None, "gpu_type": None}
    resources = tuple(sorted((name, count) for name, (count, _) in counts.items() if count))
    return Request(resources=resources, **fields)


def _retries(given: Layer, warnings: list[str]) -> Retries | None:
    if not given:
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


def _checkpoint(given: Layer, settings: Layer, warnings: list[str]) -> Checkpoint | None:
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
