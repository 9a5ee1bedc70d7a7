"""Slurm's lists of counted things: `gres` and `licenses`, as in `gpu:a100:2,tmp:9G`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rota.model.errors import InputError, Origin

GPU_TYPE = re.compile(r"[\w.-]+")

_GPUS = re.compile(rf"gpu(?::(?![0-9]+$)({GPU_TYPE.pattern}))?(?::([0-9]{{1,6}}))?")
_COUNTED = re.compile(r"(.*):([0-9]{1,18})([kmgtp]?)b?", re.IGNORECASE)


class Gres(NamedTuple):
    gpus: list[str]
    others: list[str]
    gpu_count: int
    gpu_types: set[str | None]


def entries(given: object) -> list[str]:
    words = given if isinstance(given, list) else [str(given)]
    return [entry.strip() for word in words for entry in word.split(",") if entry.strip()]


def read_gres(given: object, origin: Origin | None = None) -> Gres:
    gpus, others, count, types = [], [], 0, set()
    for entry in entries(given):
        if entry.partition(":")[0] != "gpu":
            others.append(entry)
        elif found := _GPUS.fullmatch(entry):
            gpus.append(entry)
            count += int(found[2] or 1)
            types.add(found[1])
        else:
            mend = "Write it like gpu:2 or gpu:a100:2."
            raise InputError(f'"{entry}" is not a number of GPUs.', mend, origin)
    return Gres(gpus, others, count, types)


def most_by_name(listed: Iterable[str]) -> list[str]:
    """For each name, the entry that asks for the most."""
    most: dict[str, tuple[int, str]] = {}
    for entry in listed:
        name, count = entry, 1
        if found := _COUNTED.fullmatch(entry):
            name, count = found[1], int(found[2]) * 1024 ** " kmgtp".index(found[3].lower() or " ")
        most[name] = max(most.get(name, (count, entry)), (count, entry))
    return [entry for _, entry in most.values()]
