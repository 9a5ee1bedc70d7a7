"""A Snakemake job's threads and resources, as a step's settings."""

from collections.abc import Mapping
from math import ceil

_OWN = "rota_"
_SAME = {
    "runtime": "time",  # Both count bare minutes.
    **dict.fromkeys(("nvidia_gpu", "gpus", "gpu"), "gpus"),
    "gpu_model": "gpu_type",
    "mem_mib": "mem",
}


def settings_of(threads: int, resources: Mapping[str, object]) -> dict[str, object]:
    """Any key of a step may be given as a resource, like `rota_provider`, and then it wins."""
    stated = {name: value for name, value in resources.items() if value not in (None, 0, "")}
    settings: dict[str, object] = {"cpus": max(threads, 1)}
    if isinstance(megabytes := stated.get("mem_mb"), int | float):
        settings["mem"] = ceil(megabytes * 10**6 / 2**20)
    settings |= {key: stated[name] for name, key in _SAME.items() if name in stated}
    return settings | {
        name.removeprefix(_OWN): value for name, value in stated.items() if name.startswith(_OWN)
    }
