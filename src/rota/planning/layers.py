"""Which of several values for a setting holds."""

import re
from collections.abc import Sequence
from typing import Any

from rota.model.draft import JobDraft, Layer, Overrides, Setting, StepDraft
from rota.model.errors import InputError

_GRES = "options.gres"
_GPU_GRES = re.compile(r"gpu(?::(?![0-9]+$)([\w.-]+))?(?::([0-9]{1,6}))?")


def settle_step(
    draft: JobDraft,
    step: StepDraft,
    overrides: Overrides,
    above: Sequence[Layer] = (),
    below: Sequence[Layer] = (),
) -> Layer:
    """A step's settings. `above` and `below` are the rules that beat the job file, and the rest."""
    typed = [overrides.steps.get(step.name, {}), overrides.every_step]
    layers = [*typed, *above, step.settings, draft.defaults, *below]
    settled = settle(layers)
    if above or below:
        settled.pop("task_cpus", None)
        settled.pop("cpus", None)
        settled |= _cpus([typed, above, [step.settings, draft.defaults], below])
        settled |= _config_keys(layers)
    if _GRES in settled:
        _reconcile_gpus(settled, layers)
    return settled


def settle(layers: Sequence[Layer]) -> Layer:
    """The strongest setting for each key, with its origin. Those that end up unset are absent."""
    settled: Layer = {}
    for layer in reversed(layers):
        settled |= layer
    return {key: setting for key, setting in settled.items() if setting.value is not None}


def values(layer: Layer, fields: dict[str, str]) -> dict[str, Any]:
    """The values of these keys, under the names of the fields that they fill."""
    return {fields[key]: setting.value for key, setting in layer.items() if key in fields}


def group(layer: Layer, name: str) -> Layer:
    """The settings below a key such as `env`, by the rest of their keys."""
    prefix = f"{name}."
    return {key[len(prefix) :]: found for key, found in layer.items() if key.startswith(prefix)}


def _cpus(sources: Sequence[Sequence[Layer]]) -> Layer:
    """Rules have two keys, each inherited by itself, and a task gets enough for both.

    `sources` are by turns from outside the rules and from within. Outside, `cpus` stands for both.
    """
    found: Layer = {}
    for at, layers in enumerate(sources):
        stated = [(k, layer[k]) for layer in layers for k in ("cpus", "task_cpus") if k in layer]
        if stated and at % 2 == 0:
            found = found or {"cpus": stated[0][1]}
            break
        found = dict(reversed(stated)) | found
    amounts = [setting for setting in found.values() if setting.value]
    return {"cpus": max(amounts, key=lambda setting: setting.value)} if amounts else {}


def _config_keys(layers: Sequence[Layer]) -> Layer:
    """Every layer's entries, the weakest first, since the last one wins at run time."""
    stated = [layer["config_keys"] for layer in layers if "config_keys" in layer]
    entries: dict[str, Setting] = {}
    for setting in stated:
        for entry in reversed(setting.value or ()):
            entries.setdefault(entry.value, entry)
    return {"config_keys": Setting([*entries.values()][::-1], stated[0].origin)} if entries else {}


def _reconcile_gpus(settled: Layer, layers: Sequence[Layer]) -> None:
    """Slurm's `gres` reserves the GPUs that it names, unless `gpus` is as strong and differs."""
    given, origin = settled[_GRES]
    words = given if isinstance(given, list) else [str(given)]
    entries = [entry.strip() for word in words for entry in word.split(",")]
    others = [entry for entry in entries if entry.partition(":")[0] != "gpu"]
    gpus = [_GPU_GRES.fullmatch(entry) for entry in entries if entry not in others]
    if not all(gpus):
        raise InputError(
            f'"{",".join(words)}" is not a number of GPUs.',
            "Write it like gpu:2 or gpu:a100:2.",
            origin,
        )
    if not gpus:
        return

    def yields(key: str) -> bool:
        return key not in next(layer for layer in layers if key in layer or _GRES in layer)

    count = sum(int(found[2] or 1) for found in gpus if found)
    kinds = {found[1] for found in gpus if found}
    if yields("gpus"):
        settled["gpus"] = Setting(count, origin)
    if "gpus" in settled and settled["gpus"].value == count:
        if len(kinds) == 1 and None not in kinds and yields("gpu_type"):
            settled["gpu_type"] = Setting(kinds.pop(), origin)
    elif others:
        settled[_GRES] = Setting(others, origin)
    else:
        del settled[_GRES]
