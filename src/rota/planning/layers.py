"""Which of several values for a setting holds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rota.model.draft import UNLIMITED, JobDraft, Layer, Overrides, Setting, StepDraft
from rota.model.errors import InputError
from rota.model.gpus import gpu_type_matches
from rota.model.limits import MAX_NUMBER
from rota.model.units import parse_size
from rota.planning.gres import read_gres

_GRES = "options.gres"
_WHOLE_NODE = "options.mem"
_PER_CPU = ("options.mem_per_cpu", "options.mem-per-cpu")
_OTHER_MEMS = frozenset((_WHOLE_NODE, *_PER_CPU))


def settle_place(draft: JobDraft, step: StepDraft, overrides: Overrides) -> Layer:
    """A step's place in the job, which decides its rules, and which they cannot change."""
    given = draft.defaults | step.settings | overrides.every_step
    given |= overrides.steps.get(step.name, ())
    keys = ("after", "each", "rule")
    return {key: given[key] for key in keys if key in given and given[key].value is not None}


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
        if "task_cpus" in settled or "cpus" in settled:
            settled.pop("task_cpus", None)
            settled.pop("cpus", None)
            settled |= _cpus([typed, above, [step.settings, draft.defaults], below])
        settled |= _config_keys(layers)
    if "time" not in settled:
        _keep_unlimited(settled, layers, [*above, *below])
    if not _OTHER_MEMS.isdisjoint(settled):
        _reconcile_mem(settled, layers)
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


def grouped(layer: Layer) -> defaultdict[str, Layer]:
    """The settings below each key such as `env`, by the rest of their keys."""
    found: defaultdict[str, Layer] = defaultdict(dict)
    for key, setting in layer.items():
        if "." in key:
            name, _, rest = key.partition(".")
            found[name][rest] = setting
    return found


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
    if not stated:
        return {}
    entries: dict[str, Setting] = {}
    for setting in stated:
        for entry in reversed(setting.value or ()):
            entries.setdefault(entry.value, entry)
    return {"config_keys": Setting([*entries.values()][::-1], stated[0].origin)} if entries else {}


def _keep_unlimited(settled: Layer, layers: Sequence[Layer], rules: Sequence[Layer]) -> None:
    """Outside the rules, to undo `time` is to lift the limit. Within, it adds none to a batch."""
    for layer in layers:
        if "time" in layer:
            if not any(layer is block for block in rules):
                settled["time"] = Setting(UNLIMITED, layer["time"].origin)
            return


def _reconcile_mem(settled: Layer, layers: Sequence[Layer]) -> None:
    """Of the ways to ask for memory only the strongest holds, and `mem_per_cpu` becomes `mem`."""
    stated = {key: settled.pop(key) for key in (_WHOLE_NODE, "mem", *_PER_CPU) if key in settled}
    if _WHOLE_NODE not in next((one for one in layers if "mem" in one or _WHOLE_NODE in one), ()):
        stated.pop(_WHOLE_NODE, None)  # Even `mem: null` undoes `mem: 0`.
    way = next((key for layer in layers for key in stated if key in layer), None)
    if way not in _PER_CPU:
        settled |= {way: stated[way]} if way else {}
        return
    written, origin = stated[way]
    try:
        each = parse_size(str(written))
    except InputError as error:
        raise error.at(origin) from None
    mib = each * (settled["cpus"].value if "cpus" in settled else 1)
    if mib > MAX_NUMBER:
        cause = f'"{written}" for each CPU is too large a size.'
        raise InputError(cause, "Check the unit: G is 1024 M.", origin)
    settled |= {"mem": Setting(mib, origin)} if mib else {_WHOLE_NODE: Setting("0", origin)}


def _reconcile_gpus(settled: Layer, layers: Sequence[Layer]) -> None:
    """Slurm's `gres` reserves the GPUs that it names, unless `gpus` is as strong and differs."""
    given, origin = settled[_GRES]
    gres = read_gres(given, origin)
    if not gres.gpus:
        return

    def yields(key: str) -> bool:
        return key not in next(layer for layer in layers if key in layer or _GRES in layer)

    if yields("gpus"):
        settled["gpus"] = Setting(gres.gpu_count, origin)
    agrees = "gpus" in settled and settled["gpus"].value == gres.gpu_count
    if agrees and len(gres.gpu_types) == 1 and (kind := next(iter(gres.gpu_types))):
        if yields("gpu_type"):
            settled["gpu_type"] = Setting(kind, origin)
        agrees = "gpu_type" not in settled or gpu_type_matches(settled["gpu_type"].value, kind)
    if not agrees:
        del settled[_GRES]
        settled |= {_GRES: Setting(gres.others, origin)} if gres.others else {}
