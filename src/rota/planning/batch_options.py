"""A batch's options for the engine, from those of its members."""

import re
from collections.abc import Callable, Sequence
from math import ceil

from rota.model.batch import merged
from rota.model.gpus import gpu_type_matches
from rota.model.job import Options
from rota.planning.graph import Step
from rota.planning.gres import GPU_TYPE, Gres, entries, most_by_name, read_gres

_ONE_OF = ("queue", "partition", "account", "constraint")


def batch_options(steps: Sequence[Step], warn: Callable[[str], None]) -> Options:
    """An amount is the most that any step asks for. Else the first step that has it decides."""
    holders: dict[str, list[Step]] = {}
    for step in steps:
        for name in step.spec.options:
            holders.setdefault(name, []).append(step)
    options: Options = {}
    for name, having in holders.items():
        values = [step.spec.options[name] for step in having]
        options[name] = first = values[0]
        if name == "nodes":
            options[name] = max(values, key=_least_nodes)
        elif name in ("gres", "licenses"):
            wanted = (
                _gres([read_gres(value) for value in values], steps)
                if name == "gres"
                else most_by_name(entry for value in values for entry in entries(value))
            )
            if not wanted:
                del options[name]
            elif sorted(wanted) != sorted(entries(first)):
                options[name] = ",".join(wanted)
        elif name in _ONE_OF:
            for step, value in zip(having, values, strict=True):
                if value != first:
                    warn(
                        f'{step.settings[f"options.{name}"].origin}: "{step.name}" asks for the '
                        f'{name} "{value}", but shares a batch with "{having[0].name}", whose '
                        f'"{first}" is used.'
                    )
    return options


def _least_nodes(value: object) -> int:
    """Slurm takes a range too, as in `2-4`."""
    found = re.match(r"[0-9]{1,9}", str(value))
    return int(found[0]) if found else 0


def _gres(given: list[Gres], steps: Sequence[Step]) -> list[str]:
    others = most_by_name(entry for one in given for entry in one.others)
    whole = merged({step.spec.request: 1 for step in steps})
    if whole is None or not any(one.gpus for one in given):
        return others
    count, kind = ceil(whole.gpus), whole.gpu_type
    if kind is None:
        # Only a list of several types leaves the request without one, and each of those is needed.
        listed = (entry for one in given for entry in one.gpus)
        typed = most_by_name(entry for entry in listed if None not in read_gres(entry).gpu_types)
        untyped = count - read_gres(typed).gpu_count
        return [*typed, *[f"gpu:{untyped}"] * (untyped > 0), *others]
    # Slurm knows a type by one spelling, which is likeliest to be the one in a `gres`.
    spelled = sorted(name for one in given for name in one.gpu_types if name)
    kind = next((name for name in spelled if gpu_type_matches(kind, name)), kind)
    return [f"gpu:{kind}:{count}", *others] if GPU_TYPE.fullmatch(kind) else others
